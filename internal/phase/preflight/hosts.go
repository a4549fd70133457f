// Package preflight refuses a run before it changes anything. Each check names the host, the cause and the fix.
// To add a check of every host, add its function to hostChecks. A check of new hosts alone goes in machineChecks.
package preflight

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A hostCheck returns what is wrong with one online host. It may add warnings to the plan.
type hostCheck func(*plan.Builder, phase.Input, config.Node) error

func hostChecks(in phase.Input) []hostCheck {
	return []hostCheck{
		checkDocker, checkSnap, checkClock(medianClock(in)), warnOfHiddenProxy,
		withFacts(checkMounts), withFacts(checkImageStore), withFacts(checkIPFamilies),
		withFacts(warnInCluster(checkCertificateFolder)), withFacts(warnInCluster(checkResolver)),
		withFacts(warnInCluster(checkSELinuxPolicy)),
		withFacts(unlessShared(checkPortsFree)), withFacts(unlessShared(checkFilesFree)),
		checkFirewalls(in),
	}
}

// CheckHosts runs every check on every online host, and reports all failures together.
func CheckHosts(b *plan.Builder, in phase.Input) error {
	var errs []error
	checks := hostChecks(in)
	for _, n := range in.Online {
		for _, check := range checks {
			for _, cause := range plan.Flatten(check(b, in, n)) {
				errs = append(errs, plan.Refuse(n.Name, cause))
			}
		}
	}
	warnOfUnconfinedPods(b, in)
	return errors.Join(append(errs, checkMachines(b, in), checkDuplicates(b, in))...)
}

// isNew is true of a host that runs no cluster yet.
func isNew(in phase.Input, host string) bool {
	return in.Host(host).ClusterID() == "" && !in.Desired.Constraints.SharedHosts[host]
}

// refuseIfNew only warns about a host that runs a cluster, since a refusal would keep that cluster from being repaired.
func refuseIfNew(b *plan.Builder, in phase.Input, host string, cause error) error {
	if cause == nil || isNew(in, host) {
		return cause
	}
	b.Warn(oneLine(plan.Refuse(host, cause)))
	return nil
}

// oneLine joins an error's cause and its fix.
func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// warnInCluster applies [refuseIfNew] to a check.
func warnInCluster(check hostCheck) hostCheck {
	return func(b *plan.Builder, in phase.Input, n config.Node) error {
		return refuseIfNew(b, in, n.Name, check(b, in, n))
	}
}

// withFacts skips a check on a host whose helper container is not running.
func withFacts(check hostCheck) hostCheck {
	return func(b *plan.Builder, in phase.Input, n config.Node) error {
		if in.Host(n.Name).Facts == nil {
			return nil
		}
		return check(b, in, n)
	}
}

// unlessShared skips a check on a host whose ports and files are about to become Slipway's.
func unlessShared(check hostCheck) hostCheck {
	return func(b *plan.Builder, in phase.Input, n config.Node) error {
		if in.Desired.Constraints.SharedHosts[n.Name] {
			return nil
		}
		return check(b, in, n)
	}
}

// Docker 20.10 is the first that can give a container the host's cgroup namespace.
const oldestDocker, newestDocker = 20, 29

func checkDocker(b *plan.Builder, in phase.Input, n config.Node) error {
	if in.Config.IgnoreDockerVersion || in.Options.IgnoreDockerVersion {
		return nil
	}
	runs := in.Host(n.Name).Info.Version
	first, _, _ := strings.Cut(runs, ".")
	major, err := strconv.Atoi(first)
	switch {
	case err != nil || major > newestDocker:
		b.Warn(fmt.Sprintf("%s: Docker %s is newer than Slipway knows; set ignore_docker_version to hide this warning",
			n.Name, runs))
	case major < oldestDocker:
		return fmt.Errorf("Docker %s is older than 20.10\n"+ //nolint:staticcheck // it is a name
			"upgrade Docker, or set ignore_docker_version to try anyway", runs)
	}
	return nil
}

func checkSnap(_ *plan.Builder, in phase.Input, n config.Node) error {
	if !in.Host(n.Name).Info.Snap {
		return nil
	}
	return errors.New("the host's Docker is a snap, which cannot use folders under /opt and /var/lib\n" +
		"run `sudo snap remove docker` on the host, which deletes its containers; then run `slipway prepare`")
}

// clockSpread is how far hosts' clocks may be apart. Leases and tokens tolerate more,
// but a host that is further off has no time service.
const clockSpread = 30 * time.Second

func medianClock(in phase.Input) time.Duration {
	var clocks []time.Duration
	for _, n := range in.Online {
		clocks = append(clocks, in.Host(n.Name).Info.ClockAhead)
	}
	if clocks == nil {
		return 0
	}
	slices.Sort(clocks)
	return clocks[len(clocks)/2]
}

func checkClock(median time.Duration) hostCheck {
	const fix = "correct the clocks, and keep them synchronized with a time service such as chrony"
	return func(b *plan.Builder, in phase.Input, n config.Node) error {
		h := in.Host(n.Name)
		fromOthers, fromHere := (h.Info.ClockAhead - median).Abs(), h.Info.ClockAhead.Abs()
		var cause string
		switch {
		case fromOthers > clockSpread:
			cause = fmt.Sprintf("the host's clock is %s off the other hosts' clocks", fromOthers.Round(time.Second))
		case fromHere > pki.Backdate/2:
			cause = fmt.Sprintf("the host's clock is %s off this workstation's clock, "+
				"which sets the certificates' dates", fromHere.Round(time.Second))
		default:
			return nil
		}
		if h.ClusterID() == "" {
			return errors.New(cause + "\n" + fix)
		}
		// The clock of a host in the cluster must not keep the cluster from being repaired.
		b.Warn(plan.Refuse(n.Name, errors.New(cause+"; "+fix)).Error())
		return nil
	}
}

func warnOfHiddenProxy(b *plan.Builder, in phase.Input, n config.Node) error {
	containerd, _ := in.Desired.Component(n.Name, services.Containerd)
	if in.Host(n.Name).Info.Proxy.Masked() && !SetsProxy(containerd.Spec.Env) {
		b.Warn(n.Name + ": Docker hides its proxy's login, so containerd pulls pods' images without that login: " +
			"set HTTPS_PROXY in services.containerd.extra_env")
	}
	return nil
}

// SetsProxy reports whether an environment names a proxy for HTTPS.
func SetsProxy(env []string) bool {
	return strings.Contains(strings.ToUpper(strings.Join(env, " ")), "HTTPS_PROXY=")
}

func checkMounts(_ *plan.Builder, in phase.Input, n config.Node) error {
	var errs []error
	for _, point := range in.Host(n.Name).Facts.PrivateMounts {
		errs = append(errs, fmt.Errorf("the mount %s is not shared, so pods would not see their volumes\n"+
			"run `mount --make-rshared %[1]s` on the host, now and at each boot", point))
	}
	return errors.Join(errs...)
}

// checkImageStore refuses file systems that Linux does not take as an overlay's writable layer.
// containerd would start on them and pull images, and then fail to run any pod.
func checkImageStore(_ *plan.Builder, in phase.Input, n config.Node) error {
	h, folder := in.Host(n.Name), in.Folders().Containerd
	if h.Has(services.Containerd) || in.Config.For(n).Services.Containerd.Mentions("snapshotter") {
		return nil
	}
	kind := h.Facts.FileSystems[folder]
	if !slices.Contains([]string{"overlay", "nfs", "nfs4", "cifs", "smb3", "ecryptfs", "vfat"}, kind) {
		return nil
	}
	return fmt.Errorf("%s is on a file system of type %s, which cannot hold containers' layers\n"+
		"mount a local file system there, such as ext4 or XFS, "+
		"or for a new cluster choose another services.containerd.data_dir",
		folder, kind)
}

func checkCertificateFolder(_ *plan.Builder, in phase.Input, n config.Node) error {
	folder := in.Folders().Certificates()
	if !in.Host(n.Name).ClosedToEtcd(in.Config, folder) {
		return nil
	}
	return fmt.Errorf("etcd runs as user %d, who may not enter %s to read etcd's certificate\n"+
		"run `sudo chmod a+x %[2]s` on the host; each key there can be read by its owner alone",
		in.Config.Services.Etcd.UID, folder)
}

func checkIPFamilies(_ *plan.Builder, in phase.Input, n config.Node) error {
	if n.Edge {
		return nil // the cluster does not use its host's addresses
	}
	var errs []error
	for _, pods := range in.Config.PodCIDRs() {
		sameFamily := func(ip netip.Addr) bool { return ip.Is4() == pods.Addr().Is4() }
		if !slices.ContainsFunc(in.Host(n.Name).Facts.Addresses, sameFamily) {
			errs = append(errs, fmt.Errorf("the host's network interface has no address in the IP family of the pod "+
				"network %s\n"+
				"give the host such an address, "+
				"or choose cluster_cidr and service_cluster_ip_range in the host's IP family", pods))
		}
	}
	return errors.Join(errs...)
}

func checkPortsFree(_ *plan.Builder, in phase.Input, n config.Node) error {
	h := in.Host(n.Name)
	var taken []string
	check := func(port hosts.Port, user string) {
		if h.Facts.Listening[port] {
			taken = append(taken, fmt.Sprintf("%s (for %s)", port, user))
		}
	}
	// The API server and the proxy take the port over from each other.
	hasAPIPort := h.Has(services.APIServer) || h.Has(services.APIProxy)
	for _, c := range in.Desired.Components[n.Name] {
		for _, port := range c.Ports {
			ours := h.Has(c.Spec.Name) || port == services.APIPort && hasAPIPort
			if !ours {
				check(hosts.Port{Number: port}, c.Spec.Name)
			}
		}
	}
	if port := in.Config.Network.Backend().Port; h.ClusterID() == "" && port != 0 && !n.Edge {
		check(hosts.Port{Number: port, UDP: true}, "Flannel")
	}
	if len(taken) == 0 {
		return nil
	}
	return fmt.Errorf("another program has the port %s\nfind the program with `ss -lntup` on the host, and stop it",
		strings.Join(taken, ", "))
}

func checkFilesFree(_ *plan.Builder, in phase.Input, n config.Node) error {
	if file := ForeignFile(in, n.Name); file != "" {
		return fmt.Errorf("%s already exists, and is not Slipway's\nmove the file away", file)
	}
	return nil
}

// ForeignFile names a file that a component needs, and that someone else has put on the host.
// It is empty if there is none.
func ForeignFile(in phase.Input, host string) string {
	h := in.Host(host)
	for _, c := range in.Desired.Components[host] {
		for _, f := range c.Files {
			if h.Exists(f.Path) && h.Facts.Files[f.Path] == "" && !f.Foreign {
				return f.Path
			}
		}
	}
	return ""
}
