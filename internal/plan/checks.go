package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// clockSpread is how far hosts' clocks may be apart. Leases and tokens bear more; a host that is further off has no time service.
const clockSpread = 30 * time.Second

func (p *planner) checkHosts() error {
	var errs []error
	var clocks []time.Duration
	for _, n := range p.present {
		clocks = append(clocks, p.world.Hosts[n.Name].Info.ClockAhead)
	}
	slices.Sort(clocks)
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		errs = append(errs, p.checkDocker(n.Name, h.Info))
		if err := checkClock(n.Name, h.Info.ClockAhead, clocks[len(clocks)/2]); err != nil && h.ClusterID() == "" {
			errs = append(errs, err)
		} else if err != nil {
			// A member's clock must not keep the cluster from being mended.
			p.Warnings = append(p.Warnings, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		if c, _ := p.Component(n.Name, services.Containerd); h.Info.Proxy.Masked() && !strings.Contains(strings.ToUpper(strings.Join(c.Spec.Env, " ")), "HTTPS_PROXY=") {
			p.Warnings = append(p.Warnings, n.Name+": Docker hides its proxy's login, so pods' images are pulled without it: set HTTPS_PROXY in services.containerd.extra_env")
		}
		if h.Facts == nil {
			continue
		}
		for _, point := range h.Facts.PrivateMounts {
			errs = append(errs, refuse(n.Name, "the mount %s is not shared, so pods would not see their volumes\n"+
				"run `mount --make-rshared %[1]s` there, now and at each boot", point))
		}
		errs = append(errs, p.checkImageStore(n.Name, h))
		for _, prefix := range p.Config.PodCIDRs() {
			if !slices.ContainsFunc(h.Facts.Addresses, func(ip netip.Addr) bool { return ip.Is4() == prefix.Addr().Is4() }) {
				errs = append(errs, refuse(n.Name, "its interface has no address in the IP family of the pod network %s\n"+
					"give it one, or choose cluster_cidr and service_cluster_ip_range in the family that it has", prefix))
			}
		}
		// RKE's ports and files are about to change hands.
		if !h.HasRKE() || !p.State.Adopted() {
			errs = append(errs, p.checkPortsFree(n, h), p.checkFilesFree(n, h))
		}
	}
	return errors.Join(errs...)
}

// checkImageStore refuses file systems that Linux does not take as an overlay's writable layer.
// containerd would start on them and pull images, and then fail to run any pod.
func (p *planner) checkImageStore(host string, h *Host) error {
	folder := services.FoldersOf(p.Config).Containerd
	kind := h.Facts.FileSystems[folder]
	if h.has(services.Containerd) || strings.Contains(p.Config.Services.Containerd.ConfigPatch, "snapshotter") ||
		!slices.Contains([]string{"overlay", "nfs", "nfs4", "cifs", "smb3", "ecryptfs", "vfat"}, kind) {
		return nil
	}
	return refuse(host, "%s is on a file system of type %s, which cannot hold containers' layers\n"+
		"mount a local one there, such as ext4 or XFS, or for a new cluster choose another services.containerd.data_dir", folder, kind)
}

// Docker 20.10 is the first that can give a container the host's cgroup namespace.
const oldestDocker, newestDocker = 20, 29

func (p *planner) checkDocker(host string, info docker.Info) error {
	first, _, _ := strings.Cut(info.Version, ".")
	switch major, err := strconv.Atoi(first); {
	case p.Config.IgnoreDockerVersion || p.options.IgnoreDockerVersion:
	case err != nil || major > newestDocker:
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s: Docker %s is newer than Slipway knows; ignore_docker_version silences this", host, info.Version))
	case major < oldestDocker:
		return refuse(host, "Docker %s is older than 20.10\nupgrade it, or set ignore_docker_version to try anyway", info.Version)
	}
	return nil
}

func checkClock(host string, ahead, median time.Duration) error {
	const cure = "\nset the clocks right, and keep them so with a time service such as chrony"
	if (ahead - median).Abs() > clockSpread {
		return refuse(host, "its clock is %s off the other hosts'"+cure, (ahead - median).Abs().Round(time.Second))
	}
	if ahead.Abs() > pki.Backdate/2 {
		return refuse(host, "its clock is %s off this workstation's, which dates the certificates"+cure, ahead.Abs().Round(time.Second))
	}
	return nil
}

func (p *planner) checkPortsFree(n config.Node, h *Host) error {
	var taken []string
	check := func(port hosts.Port, user string) {
		if h.Facts.Listening[port] {
			taken = append(taken, fmt.Sprintf("%s (for %s)", port, user))
		}
	}
	for _, c := range p.Components[n.Name] {
		for _, port := range c.Ports {
			// The API server and the proxy take the port over from each other.
			if !h.has(c.Spec.Name) && (port != services.APIPort || !h.has(services.APIServer) && !h.has(services.APIProxy)) {
				check(hosts.Port{Number: port}, c.Spec.Name)
			}
		}
	}
	if port := p.Config.Network.Backend().Port; h.ClusterID() == "" && port != 0 && !n.Edge {
		check(hosts.Port{Number: port, UDP: true}, "Flannel")
	}
	if len(taken) == 0 {
		return nil
	}
	return refuse(n.Name, "another program has the port %s\nstop it; `ss -lntup` there names it", strings.Join(taken, ", "))
}

// checkPaths covers each connection of which one end is new.
func (p *planner) checkPaths() []step.Step {
	check := step.CheckPaths{Listeners: map[string][]int{}}
	with := func(role config.Role) []config.Node {
		return slices.DeleteFunc(slices.Clone(p.present), func(n config.Node) bool { return !n.Is(role) })
	}
	etcd, controlPlane := with(config.Etcd), with(config.ControlPlane)
	inner := slices.DeleteFunc(slices.Clone(p.present), isEdge)
	edges := slices.DeleteFunc(slices.Clone(p.present), func(n config.Node) bool { return !n.Edge })
	for _, need := range []struct {
		from, to       []config.Node
		client, server string
		port           int
	}{
		{etcd, etcd, services.Etcd, services.Etcd, services.EtcdPeerPort},
		{controlPlane, etcd, services.APIServer, services.Etcd, services.EtcdPort},
		{p.present, controlPlane, services.Kubelet, services.APIServer, services.APIPort},
		{controlPlane, inner, services.APIServer, services.Kubelet, services.KubeletPort},
		{edges, controlPlane, services.TunnelAgent, services.TunnelServer, p.Config.Konnectivity.Port},
	} {
		for _, to := range need.to {
			server := p.world.Hosts[to.Name]
			listening := server.Facts != nil && server.Facts.Listening[hosts.Port{Number: need.port}]
			if _, serves := p.Component(to.Name, need.server); !serves {
				continue // a rehearsal has no kubelets
			}
			if server.has(need.server) != listening {
				continue // it may come back for its port at any moment, or the proxy still has it
			}
			before := len(check.Paths)
			for _, from := range need.from {
				_, dials := p.Component(from.Name, need.client)
				if dials && (!server.has(need.server) || !p.world.Hosts[from.Name].has(need.client)) {
					check.Paths = append(check.Paths, step.Path{From: from.Name, To: to.Name, Address: services.AddressFrom(from, to), Port: need.port})
				}
			}
			if !listening && len(check.Paths) > before {
				check.Listeners[to.Name] = append(check.Listeners[to.Name], need.port)
			}
		}
	}
	for _, text := range p.Config.Services.Etcd.ExternalURLs {
		u, _ := url.Parse(text) // validation has seen to both
		port, _ := strconv.Atoi(u.Port())
		for _, from := range controlPlane {
			if !p.world.Hosts[from.Name].has(services.APIServer) {
				check.Paths = append(check.Paths, step.Path{From: from.Name, To: "the external etcd", Address: u.Hostname(), Port: port})
			}
		}
	}
	if len(check.Paths) == 0 {
		return nil
	}
	return []step.Step{check}
}

// checkOverlay tries the VXLAN port of each new host, from its neighbour in the list.
func (p *planner) checkOverlay() []step.Step {
	var checks []step.Step
	inner := slices.DeleteFunc(slices.Clone(p.present), isEdge)
	for i, to := range inner {
		from := inner[(i+1)%len(inner)]
		if port := p.Config.Network.Backend().Port; from.Name != to.Name && p.world.Hosts[to.Name].ClusterID() == "" && port != 0 {
			checks = append(checks, step.CheckDatagram{From: from.Name, To: to.Name, Address: to.InternalAddress, Port: port})
		}
	}
	return checks
}
