package prepare

import (
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kernel"
)

var (
	//go:embed scripts/load-modules.sh
	loadModulesScript string
	//go:embed scripts/raise-sysctls.sh
	raiseSysctlsScript string
)

const (
	modulesFile = "/etc/modules-load.d/slipway.conf"
	// sysctlFile is read after the usual files, such as 99-sysctl.conf, which may turn forwarding off.
	sysctlFile = "/etc/sysctl.d/99-zz-slipway.conf"
)

// modulesIn names the node's modules that are in a state.
func (h hostPlan) modulesIn(state ModuleState) []string {
	var names []string
	for _, module := range kernel.Modules(h.config, h.node) {
		if h.Modules[module.Name] == state {
			names = append(names, module.Name)
		}
	}
	return names
}

// canGetModules reports whether a package that is not installed may have the modules that are missing.
func (h hostPlan) canGetModules() bool { return len(h.modulePackagesToInstall()) > 0 }

func (h hostPlan) modulePackagesToInstall() []string {
	d, known := distributionOf(h.Facts)
	if !known {
		return nil
	}
	return slices.DeleteFunc(d.extraModules, func(name string) bool { return h.Packages[name] })
}

func planKernel(h hostPlan) error {
	if names := h.modulesIn(missing); names != nil && !h.canGetModules() {
		return fmt.Errorf("the kernel %s lacks the modules %s\ninstall these modules, or boot a kernel that has them",
			h.System.Kernel, strings.Join(names, ", "))
	}
	var load, atBoot []string
	for _, module := range kernel.Modules(h.config, h.node) {
		state := h.Modules[module.Name]
		if !module.AtBoot || state == builtIn || state == unlisted {
			continue
		}
		atBoot = append(atBoot, module.Name)
		if state == notLoaded || state == missing {
			load = append(load, module.Name)
		}
	}
	if load != nil {
		h.add(moduleStage, newStep("load", strings.Join(load, ", "), "",
			"check that no file in /etc/modprobe.d forbids the module", loadModulesScript, load...))
	}
	// A module that only the running kernel has built in stays in the file, for the host's other kernels.
	if atBoot != nil {
		h.add(moduleStage, writeSteps(h.Facts, modulesFile, "at boot: "+strings.Join(atBoot, ", "), atBoot)...)
	}
	return planSysctls(h, load != nil)
}

// wickedSysctls are what Wicked reads from the sysctl files. Without them, it turns forwarding off on each device.
func wickedSysctls(c *config.Config) []kernel.Sysctl {
	settings := []kernel.Sysctl{{Name: "net.ipv4.conf.all.forwarding", AtLeast: 1}}
	if slices.ContainsFunc(c.PodCIDRs(), func(pods netip.Prefix) bool { return pods.Addr().Is6() }) {
		settings = append(settings, kernel.Sysctl{Name: ipv6Forwarding, AtLeast: 1})
	}
	return settings
}

const ipv6Forwarding = "net.ipv6.conf.all.forwarding"

// keepIPv6Route returns the settings with which a host that forwards still takes its default route from its router.
func (f *Facts) keepIPv6Route() []string {
	var lines []string
	for _, device := range f.AcceptRA {
		if slices.Contains(f.DefaultDevices, device) {
			// In a sysctl's name, a slash stands for a dot.
			lines = append(lines, "net.ipv6.conf."+strings.ReplaceAll(device, ".", "/")+".accept_ra=2")
		}
	}
	return lines
}

func planSysctls(h hostPlan, loadsModules bool) error {
	var raised, args []string
	settings := kernel.Sysctls(h.config)
	for _, s := range settings {
		value, exists := h.Sysctls[s.Name]
		if !exists && !loadsModules {
			return fmt.Errorf("the kernel %s has no %s, and no module for it is installed\n"+
				"if the kernel was updated, reboot the host; otherwise install the kernel's modules",
				h.System.Kernel, s.Name)
		}
		if value < s.AtLeast {
			raised = append(raised, s.String())
			args = append(args, s.Path(), strconv.Itoa(s.AtLeast))
		}
	}
	if raised != nil {
		h.add(settingStage, newStep("set", strings.Join(raised, ", "), "",
			"check that root can write to /proc/sys on the host", raiseSysctlsScript, args...))
	}
	if h.Traits[hasWicked] {
		settings = append(settings, wickedSysctls(h.config)...)
	}
	var lines []string
	if slices.Contains(settings, kernel.Sysctl{Name: ipv6Forwarding, AtLeast: 1}) {
		lines = h.keepIPv6Route()
	}
	for _, s := range settings {
		// A setting that another file makes high enough is left to that file, which Slipway's would override.
		if h.Configured[s.Name] < s.AtLeast {
			lines = append(lines, fmt.Sprintf("%s=%d", s.Name, max(s.AtLeast, h.Sysctls[s.Name])))
		}
	}
	h.add(settingStage, writeSteps(h.Facts, sysctlFile, "at boot: "+strings.Join(lines, ", "), lines)...)
	return nil
}
