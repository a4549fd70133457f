package hosted

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

type planner struct{ plane *hosting.Plane }

func (planner) CheckReachable(phase.Input) error { return nil }

func (planner) OutlivesNodes() bool { return true }

func (planner) PlanMembers(phase.Input) (phase.Members, error) { return phase.Members{}, nil }

func (p planner) Images() []string { return image.Of(p.plane.Objects()) }

func (p planner) Check(_ *plan.Builder, in phase.Input) error {
	for _, o := range p.plane.Objects() {
		if seen := in.Actual.HostCluster.Objects[o.Key()]; seen.Drift != kube.Missing && !seen.Ours {
			return fmt.Errorf("in the host cluster, %s %s\n"+
				"set hosted.namespace to a namespace that only this cluster uses, and that the kubeconfig may manage",
				o, cmp.Or(seen.Unreadable, "is not Slipway's"))
		}
	}
	if in.Actual.State == nil || in.Actual.HostCluster.ClusterID == "" {
		return nil
	}
	return checkImmutable(in)
}

func checkImmutable(in phase.Input) error {
	fix := "this cannot be changed in a running cluster: undo the change in cluster.yml"
	if !in.Actual.Established() {
		fix = "the cluster holds no data yet: run `slipway remove --delete-volumes`, then `slipway up`"
	}
	was, now := in.Actual.State.Hosted, in.State.Hosted
	address := now.Endpoint.Address
	switch {
	case was.ServiceType != now.ServiceType:
		return fmt.Errorf("hosted.service_type changes from %s to %s\n%s", was.ServiceType, now.ServiceType, fix)
	case was.Storage != now.Storage:
		return fmt.Errorf("hosted.etcd.storage changes from %q to %q\n%s", was.Storage, now.Storage, fix)
	case was.Members != now.Members:
		return errors.New("hosted.etcd.replicas has changed since a first run\n" + fix)
	case address != "" && strings.Contains(address, ":") == in.Config.ServiceCIDRs()[0].Addr().Is4():
		return fmt.Errorf("the control plane's address %s is not in the IP family of service_cluster_ip_range\n"+
			"set hosted.advertise_address to an address of that family", address)
	}
	return nil
}

// applies returns a step for each object that the host cluster lacks, or that is not up to date.
func applies(in phase.Input, objects ...templates.Object) []plan.Step {
	var steps []plan.Step
	for _, o := range objects {
		switch in.Actual.HostCluster.Objects[o.Key()].Drift {
		case kube.Missing:
			steps = append(steps, Apply{Object: o})
		case kube.Differs:
			steps = append(steps, Apply{Object: o, Reason: "it differs"})
		case kube.Same:
		}
	}
	return steps
}

// AwaitAddress plans no further while the Service has no address, since the certificate and every worker depend on it.
func (p planner) AwaitAddress(b *plan.Builder, in phase.Input) error {
	if in.Actual.HostCluster.Endpoint.Address != "" {
		return nil
	}
	err := persist.State(b, in)
	b.Add("Services in the host cluster", applies(in, p.plane.Services...)...)
	b.Add("Wait for the address", AwaitAddress{})
	b.PlanLater("create", "the control plane and the nodes", "they depend on the Service's address")
	b.Stop()
	return err
}

// RollServers takes the API servers first, and removes etcd members only once no API server uses them.
func (p planner) RollServers(b *plan.Builder, in phase.Input) error {
	rollWorkloads(b, in, p.plane, "API servers", services.APIServer)
	shrinkEtcd(b, in, p.plane)
	rollWorkloads(b, in, p.plane, "controllers", services.ControllerManager, services.Scheduler)
	wanted := p.plane.Objects()
	unused := slices.DeleteFunc(slices.Clone(in.Actual.HostCluster.Secrets), func(secret templates.Ref) bool {
		return slices.ContainsFunc(wanted, func(o templates.Object) bool { return o.Ref == secret })
	})
	if len(unused) > 0 && !in.Options.UpdateOnly {
		b.Add("Delete old keys and files", Delete{Objects: unused, Reason: "no pod reads them"})
	}
	return nil
}

func rollWorkloads(b *plan.Builder, in phase.Input, plane *hosting.Plane, title string, names ...string) {
	var needs, workloads, awaits []plan.Step
	for _, name := range names {
		w := plane.Workloads[name]
		seen := in.Actual.HostCluster.Objects[w.Object.Key()]
		if in.Options.UpdateOnly && seen.Drift != kube.Missing {
			continue
		}
		var why string
		for _, pod := range in.Actual.HostCluster.PodsOf(name) {
			why = cmp.Or(why, whyOutOfDate(plane, pod))
		}
		needs = append(needs, applies(in, w.Needs...)...)
		if seen.Drift != kube.Same {
			workloads = append(workloads, Apply{Object: w.Object, Reason: why})
		}
		if seen.Drift != kube.Same || seen.Waiting != "" || why != "" {
			awaits = append(awaits, AwaitRollout{Object: w.Object.Ref, Reason: seen.Waiting})
		}
	}
	b.Add("Keys and files of the "+title, needs...)
	b.Add("Deploy the "+title, workloads...)
	b.Add("Wait for the "+title, awaits...)
}

// whyOutOfDate says which parts of a pod are out of date. It is empty if the pod is up to date.
func whyOutOfDate(plane *hosting.Plane, pod hosting.Pod) string {
	if differences := plane.Workloads[pod.Workload].Differences(pod); differences != nil {
		return "changed: " + plan.ShortList(differences)
	}
	return ""
}

func (planner) APIServersUse(in phase.Input, encryption string) bool {
	file := services.EncryptionFile(&config.Config{PrefixPath: "/"}, encryption)
	servers := in.Actual.HostCluster.PodsOf(services.APIServer)
	usesAnother := func(pod hosting.Pod) bool { return !pod.Containers[services.APIServer].StartedWith(file) }
	return len(servers) > 0 && !slices.ContainsFunc(servers, usesAnother)
}
