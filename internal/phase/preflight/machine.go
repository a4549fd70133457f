package preflight

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// A candidate is a host that is about to become a node. Its Machine is set.
type candidate struct {
	*actual.Host
	node config.Node
	in   phase.Input
}

// A machineCheck returns what is wrong with a candidate. A [risk] only warns.
type machineCheck func(candidate) error

func machineChecks() []machineCheck {
	return []machineCheck{
		checkCgroups, checkModules, checkPrograms, checkMemory, checkDockerAtBoot,
		checkProgramFolders, checkDiskSpace,
		checkRoutes, checkWicked, checkNetworkManager, checkCloudSetup, checkLegacyIptables, checkVMware,
	}
}

// A risk is something that breaks some clusters and not others.
type risk struct{ error }

// refuseOrWarn makes a cause a risk on a host that shows, by running a cluster, that it can do with it.
func (c candidate) refuseOrWarn(cause error) error {
	if isNew(c.in, c.node.Name) {
		return cause
	}
	return risk{cause}
}

// checkMachines checks the hosts that are not in the cluster yet. Hosts with the same risk share a warning.
func checkMachines(b *plan.Builder, in phase.Input) error {
	var errs []error
	hostsAtRisk := map[string][]string{}
	for _, n := range in.Online {
		h := in.Host(n.Name)
		if h.Machine == nil || h.ClusterID() != "" {
			continue
		}
		var found []error
		for _, check := range machineChecks() {
			found = append(found, plan.Flatten(check(candidate{h, n, in}))...)
		}
		for _, cause := range found {
			if errors.As(cause, new(risk)) {
				hostsAtRisk[oneLine(cause)] = append(hostsAtRisk[oneLine(cause)], n.Name)
			} else {
				errs = append(errs, plan.Refuse(n.Name, cause))
			}
		}
	}
	for _, text := range slices.Sorted(maps.Keys(hostsAtRisk)) {
		b.Warn(plan.ShortList(hostsAtRisk[text]) + ": " + text)
	}
	return errors.Join(errs...)
}

func checkCgroups(c candidate) error {
	var missing []string
	for _, controller := range []string{"cpu", "cpuset", "memory"} {
		if !slices.Contains(c.Machine.Cgroups, controller) {
			missing = append(missing, controller)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the kubelet needs cgroup controllers that are turned off: %s\n"+
		"add `cgroup_enable=%s` to the kernel's command line, and reboot",
		strings.Join(missing, ", "), strings.Join(missing, " cgroup_enable="))
}

func checkModules(c candidate) error {
	var errs []error
	var missing []string
	for _, m := range kernel.Modules(c.in.Config, c.node) {
		if slices.Contains(c.Machine.MissingModules, m.Name) {
			missing = append(missing, fmt.Sprintf("%s (for %s)", m.Name, m.User))
		}
		if file, disabled := c.Machine.DisabledModules[m.Name]; disabled {
			errs = append(errs, fmt.Errorf("%s keeps the kernel module %s from loading, and %s needs that module\n"+
				"delete the line `install %[2]s` from that file", file, m.Name, m.User))
		}
	}
	if len(missing) > 0 {
		errs = append(errs, c.refuseOrWarn(fmt.Errorf("the kernel %s lacks the modules %s\n"+
			"run `slipway prepare`, which installs the distribution's extra modules; "+
			"if the kernel was upgraded since the host booted, reboot", c.Info.Kernel, strings.Join(missing, ", "))))
	}
	return errors.Join(errs...)
}

func checkPrograms(c candidate) error {
	if len(c.Machine.MissingPrograms) == 0 {
		return nil
	}
	return fmt.Errorf("the host lacks programs that the kubelet and the pod network run: %s\n"+
		"run `slipway prepare` for iptables; the others are in the package util-linux",
		strings.Join(c.Machine.MissingPrograms, ", "))
}

const mebibyte, gibibyte = 1 << 20, 1 << 30

// The limits are a little under the usual sizes of machines, since the kernel keeps some memory for itself.
const (
	leastMemory             = 400 * mebibyte
	leastControlPlaneMemory = 850 * mebibyte
	ampleControlPlaneMemory = 1700 * mebibyte
)

func checkMemory(c candidate) error {
	has, controlPlane := c.Info.Memory, c.node.Is(config.ControlPlane)
	tooLittle := func(user, wanted string) error {
		return fmt.Errorf("the host has %d MiB of memory, which is too little for %s\ngive the machine %s or more",
			has/mebibyte, user, wanted)
	}
	switch {
	case has == 0: // Docker does not say
		return nil
	case controlPlane && has < leastControlPlaneMemory:
		return c.refuseOrWarn(tooLittle("a control plane", "2 GiB"))
	case controlPlane && has < ampleControlPlaneMemory:
		return risk{tooLittle("a busy control plane", "2 GiB")}
	case has < leastMemory:
		return c.refuseOrWarn(tooLittle("a node", "512 MiB"))
	}
	return nil
}

func checkDockerAtBoot(c candidate) error {
	switch c.Machine.Units[actual.DockerUnit].Enabled {
	case "disabled":
		return c.refuseOrWarn(errors.New("docker.service is not enabled, so the node would stay down after a reboot\n" +
			"run `slipway prepare`, or on the host: sudo systemctl enable docker.service"))
	case "static", "indirect":
		return risk{errors.New("docker.service starts only when something needs it, " +
			"so the node may stay down after a reboot\n" +
			"run `slipway prepare`, or on the host: sudo systemctl add-wants multi-user.target docker.service")}
	}
	return nil
}
