package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
	"github.com/slipway-k8s/slipway/services"
)

// A Blocker keeps a cluster from being adopted.
type Blocker struct {
	// Topic is the name that --ignore takes for this blocker. It is empty if the blocker cannot be ignored.
	Topic        string
	Problem, Fix string
	// Ignored is set if the command names the topic.
	Ignored bool
}

// A Report says what an adoption would keep and change, and what blocks it.
type Report struct {
	// Source is where RKE's state was read.
	Source        string
	Kept, Changes []string
	// Down lists the workloads that will have no ready pod for some time.
	Down []string
	// Warnings are about the hosts and cluster.yml, and block nothing.
	Warnings []string
	Blockers []Blocker
	// Upgrades lead a cluster that is too old to a version that can be adopted.
	Upgrades []Upgrade
}

type checker struct {
	in phase.Input
	Inventory
	Report
}

func (e *checker) block(topic, fix, format string, args ...any) {
	e.Blockers = append(e.Blockers, Blocker{Topic: topic, Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// Check compares cluster.yml, RKE's state and the live cluster. It uses no client.
func Check(in phase.Input, inventory Inventory) Report {
	e, b := &checker{in: in, Inventory: inventory}, new(plan.Builder)
	e.checkOrigin()
	e.checkKind()
	for _, n := range e.in.Online {
		e.checkHost(n)
	}
	e.checkHealth()
	e.checkWorkloads()
	e.checkImages()
	e.blockErrors(CheckChanges(b, in), preflight.CheckImmutable(in), preflight.CheckHosts(b, e.withFacts()),
		snapshotstore.CheckSchedule(in.Config, in.State), errors.Join(e.FullDisks...))
	e.Warnings = append(b.Warnings, in.Desired.Constraints.Warnings...)
	e.describe()
	return e.Report
}

// withFacts returns the input as the adoption will have it, once the helpers have read the hosts.
func (e *checker) withFacts() phase.Input {
	in := e.in
	in.Actual.Hosts = maps.Clone(in.Actual.Hosts)
	for name, h := range in.Actual.Hosts {
		if read := e.Hosts[name]; h.Facts == nil && read != nil {
			known := *h
			known.Facts, in.Actual.Hosts[name] = read.Facts, &known
		}
	}
	return in
}

func (e *checker) checkWorkloads() {
	e.checkDocker()
	e.checkPods()
	e.checkVolumes()
	e.checkHiddenData()
	e.checkDrains()
}

// checkOrigin finds the kinds of cluster that Slipway does not take over.
func (e *checker) checkOrigin() {
	if plugin := e.RKE.Config.Network.Plugin; plugin == "weave" || plugin == "aci" {
		const fix = "set network.plugin to none, remove the plugin's other settings, and run `rke up`: the network " +
			"keeps running, as your own. Then adopt the cluster, or restore its snapshot onto new hosts"
		e.block("", fix, "its pod network is %s, which Slipway does not install or upgrade", plugin)
	}
	if name := e.RKE.Config.CloudProvider.Name; isInTree(name) {
		e.block("", "move to the cloud's external provider with RKE first",
			"it uses the in-tree cloud provider %s", name)
	}
}

func (e *checker) checkKind() {
	if name := e.RKE.Config.CloudProvider.Name; !isInTree(name) && (name != "") != e.in.Config.CloudProvider.External() {
		e.block("", "set cloud_provider to the value that RKE used",
			"the cloud_provider in cluster.yml differs from the cluster's cloud provider")
	}
	if err := preflight.CheckVersions(e.in); err != nil && CheckChanges(new(plan.Builder), e.in) == nil {
		problem, _, _ := strings.Cut(err.Error(), "\n")
		e.block("", "set kubernetes_version to what RKE runs, or leave it out", "%s", problem)
	}
	for _, name := range e.KeyNames {
		if !strings.Contains(e.in.Actual.State.EncryptionConfig(), strconv.Quote(name)) {
			const fix = "do not restart any API server: one may still have the key in memory. " +
				"Export the Secrets through that API server, or find an older .rkestate"
			e.block("", fix,
				"some Secrets are stored with the key %s, "+
					"which the hosts' encryption configuration does not have", name)
		}
	}
}

func (e *checker) checkHost(n config.Node) {
	const asRKE = "list the nodes and roles as RKE runs them, and change them after the adoption"
	h, folders := e.Hosts[n.Name], services.FoldersOf(e.in.Config)
	if mismatch := rolesMismatch(e.in, n.Name); mismatch != "" {
		e.block("", asRKE, "%s: %s", n.Name, mismatch)
		return
	}
	for _, f := range []struct{ what, actual, wanted string }{
		{"the configuration", h.HostPath(services.Kubelet, "/etc/kubernetes"), folders.Config},
		{"the kubelet's data", h.HostPath(services.Kubelet, h.flags(services.Kubelet)["root-dir"]), folders.Kubelet},
		{"etcd's data", h.HostPath(services.Etcd, h.flags(services.Etcd)["data-dir"]), folders.On(n).Etcd},
		{"etcd's log", h.HostPath(services.Etcd, h.flags(services.Etcd)["wal-dir"]), folders.On(n).EtcdWAL},
	} {
		if f.actual != f.wanted {
			e.block("", "set prefix_path, extra_args and extra_binds so that the paths agree",
				"%s: %s is in %q, but cluster.yml puts it in %q", n.Name, f.what, f.actual, f.wanted)
		}
	}
	for _, f := range []struct{ component, flag, fallback string }{
		{services.Kubelet, "hostname-override", ""},
		{services.Etcd, "initial-advertise-peer-urls", ""},
		{services.APIServer, "etcd-prefix", "/registry"},
		{services.APIServer, "service-cluster-ip-range", ""},
		{services.ControllerManager, "cluster-cidr", ""},
	} {
		component, runs := e.in.Desired.Component(n.Name, f.component)
		ours := cmp.Or(rke.FlagsOf(component.Spec.Command)[f.flag], f.fallback)
		if theirs := h.flags(f.component)[f.flag]; runs && !strings.EqualFold(theirs, ours) {
			e.block("", "use the cluster.yml of RKE's last run", "%s: %s runs with --%s=%s, but cluster.yml gives %s",
				n.Name, f.component, f.flag, theirs, ours)
		}
	}
}

const repairFirst = "repair the cluster first; to restore a dead cluster, run `slipway etcd snapshot-restore`"

func (e *checker) checkHealth() {
	dead := e.in.Actual.Etcd.Dead()
	unhealthy := dead != nil || e.in.Actual.Etcd == nil
	if unhealthy && !e.in.Config.Services.Etcd.External() {
		e.block("", repairFirst, "some etcd members do not answer on the hosts in cluster.yml: %s",
			cmp.Or(plan.ShortList(dead), "all of them"))
	}
	api := e.in.Actual.API
	if api == nil {
		e.block("", repairFirst, "no API server answers")
		return
	}
	for _, n := range e.in.Online {
		if why := kube.NotReady(api.Nodes[n.Name]); why != "" {
			e.block("", repairFirst, "the node %s %s", n.Name, why)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(api.Nodes)) {
		runs, _ := config.ParseVersion(api.Nodes[name].Status.NodeInfo.KubeletVersion)
		if e.in.Actual.Hosts[name] == nil {
			e.block("", "add the node to cluster.yml, or delete the node if its host is gone",
				"the node %s is not in cluster.yml", name)
		} else if stated, _ := config.ParseVersion(e.in.Actual.State.Version); runs.Minor != stated.Minor {
			e.block("", "finish the upgrade with RKE", "the node %s runs %s, but RKE's state has %s", name,
				api.Nodes[name].Status.NodeInfo.KubeletVersion, stated)
		}
	}
}

func (e *checker) describe() {
	s := e.in.State
	keep := func(format string, args ...any) { e.Kept = append(e.Kept, fmt.Sprintf(format, args...)) }
	change := func(format string, args ...any) { e.Changes = append(e.Changes, fmt.Sprintf(format, args...)) }
	keep("etcd's data, and the members %s",
		cmp.Or(plan.ShortList(slices.Sorted(maps.Values(s.Identity.EtcdMembers))), "of the external etcd"))
	keep("the CA, so the kubeconfig stays valid")
	keep("the service-account key, the issuer %s and the audience %s, so every token stays valid",
		s.Identity.TokenIssuer, strings.Join(s.Identity.TokenAudiences, ", "))
	if s.EncryptionConfig() != "" {
		keep("the keys that Secrets are encrypted with")
	}
	keep("the nodes' names, pod ranges, labels and taints")
	for _, addOn := range e.in.Desired.Constraints.KeptAddOns {
		if provider := s.Adoption.AddOns[addOn]; provider != config.None {
			keep("%s: RKE's %s, as it is running", addOn, provider)
		}
	}

	change("the components run from the upstream images, at Kubernetes %s; RKE's containers are stopped and kept",
		e.in.Desired.Version)
	change("each node is drained once, and its pods move from Docker to containerd")
	change("each host gets its own certificates, and each kubelet gets permissions for its own node only")
	etcdNodes := len(e.in.Config.NodesWith(config.Etcd))
	etcdNeedsEveryNode := etcdNodes == 1 || etcdNodes == 2
	if etcdNeedsEveryNode || len(e.in.Config.NodesWith(config.ControlPlane)) == 1 {
		change("with so few etcd or control-plane nodes, the API is down while each of them is converted")
	}
	if len(e.in.Config.NodesWith(config.Worker)) == 1 {
		change("with one worker, the worker's pods are down while that worker is converted")
	}
	own := e.in.Config.Services
	for name, ours := range map[string]config.Service{
		"etcd": own.Etcd.Service, "kube-api": own.KubeAPI.Service, "kube-controller": own.KubeController.Service,
		"scheduler": own.Scheduler, "kubelet": own.Kubelet.Service, "kubeproxy": own.KubeProxy,
	} {
		for flag, value := range e.RKE.ExtraArgs()[name] {
			if now, set := ours.ExtraArgs[flag]; !set || now != value {
				change("services.%s.extra_args.%s differs from the value in RKE's last run", name, flag)
			}
		}
	}
	for _, n := range e.in.Online {
		if api := e.in.Actual.API; api != nil && api.Nodes[n.Name] != nil {
			if mark, needed := node.LabelUpdate(e.in, n); needed && !mark.OnlyRecords {
				change("%s, at the next up or --finish, as cluster.yml says: %s", n.Name, mark.Reason)
			}
		}
	}
	for _, o := range e.in.Desired.UserObjects {
		seen := e.in.Actual.API.Object(o.Ref)
		if e.in.Actual.API != nil && seen.Drift != kube.Same && !seen.Unmarked {
			change("%s is not as in your manifests, which are applied unless you add --skip-addons", o)
		}
	}
	slices.Sort(e.Changes[3:])
}
