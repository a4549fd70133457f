package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// desireHosted notes in the state where the control plane is.
func desireHosted(c *config.Config, w World, s *state.State) {
	if c.Hosted == nil {
		s.Hosted = state.Hosted{}
		return
	}
	h := &s.Hosted
	if !s.Established || w.Hosted.ClusterID == "" {
		h.Members = c.Hosted.Etcd.Replicas
	}
	h.Namespace, h.ServiceType, h.Storage = c.Hosted.Namespace, c.Hosted.ServiceType, c.Hosted.Etcd.Storage.String()
	h.Endpoint = cmp.Or(w.Hosted.Endpoint, h.Endpoint)
}

// CheckHostCluster refuses a namespace that is not the state's. It comes before the lock, which would make one.
func CheckHostCluster(c *config.Config, w World, restoring bool) error {
	s, theirs, namespace := w.State, w.Hosted.ClusterID, cmp.Or(c.Hosted, &config.Hosted{}).Namespace
	switch {

	case s != nil && theirs != "" && theirs != s.ClusterID:
		return otherCluster("the namespace "+namespace, theirs, s.ClusterID)
	case s == nil || !s.Established || restoring && (w.Fresh() || theirs == "" && c.Hosted != nil && s.Hosted.Namespace != ""):
	case (s.Hosted.Namespace == "") != (c.Hosted == nil):
		return errors.New("a control plane cannot move between hosts and a host cluster while it runs\nput hosted back as it was, or restore a snapshot as a new cluster")
	case c.Hosted != nil && theirs == "":
		return fmt.Errorf("the namespace %s of that host cluster does not hold this cluster, which was in the namespace %s\n"+
			"check hosted.kubeconfig, context and namespace; if it is lost, run `slipway etcd snapshot-restore`", namespace, s.Hosted.Namespace)
	}
	return nil
}

// checkHosted refuses what the host cluster's objects could not follow.
func (p *planner) checkHosted() error {
	if p.Hosted == nil {
		return nil
	}
	for _, o := range p.Hosted.Objects() {
		if seen := p.world.Hosted.Objects[o.Key()]; seen.Drift != kube.Missing && !seen.Ours {
			return fmt.Errorf("in the host cluster, %s %s\ngive this cluster a namespace of its own, and the right to manage it", o, cmp.Or(seen.Unreadable, "is not Slipway's"))
		}
	}
	old, now := p.world.State, p.State.Hosted
	if old == nil || p.world.Hosted.ClusterID == "" {
		return nil
	}
	cure := "this cannot be done to a running cluster, so put it back"
	if !old.Established {
		cure = "the cluster holds no data yet: run `slipway remove --delete-volumes`, then `slipway up`"
	}
	switch was := old.Hosted; {
	case was.ServiceType != now.ServiceType:
		return fmt.Errorf("hosted.service_type changes from %s to %s\n%s", was.ServiceType, now.ServiceType, cure)
	case was.Storage != now.Storage:
		return fmt.Errorf("hosted.etcd.storage changes from %q to %q\n%s", was.Storage, now.Storage, cure)
	case was.Members != now.Members:
		return errors.New("hosted.etcd.replicas has changed since a first run\n" + cure)
	case now.Endpoint.Address != "" && strings.Contains(now.Endpoint.Address, ":") == p.Config.ServiceCIDRs()[0].Addr().Is4():
		return fmt.Errorf("the control plane's address %s is not in the IP family of service_cluster_ip_range\nname another in hosted.advertise_address", now.Endpoint.Address)
	}
	return nil
}

// Placed lists the objects in the host cluster, for comparing.
func (d *Desired) Placed() []templates.Object {
	return append(d.Hosted.Objects(), d.Hosted.State(d.State.Encode()))
}

// place is [planner.objects] for the host cluster.
func (p *planner) place(objects ...templates.Object) (steps []step.Step) {
	for _, o := range objects {
		switch p.world.Hosted.Objects[o.Key()].Drift {
		case kube.Missing:
			steps = append(steps, step.Place{Object: o})
		case kube.Differs:
			steps = append(steps, step.Place{Object: o, Reason: "it differs"})
		case kube.Same:
		}
	}
	return steps
}

// awaitsAddress plans no further than that if the Service has none, since the certificate and every worker depend on it.
func (p *planner) awaitsAddress() bool {
	if p.Hosted == nil || p.world.Hosted.Endpoint.Address != "" {
		return false
	}
	p.saveState()
	p.add("Services in the host cluster", 0, p.place(p.Hosted.Services...)...)
	p.add("Wait for the address", 0, step.AwaitAddress{})
	p.planLater("create the control plane and the nodes", "they depend on the Service's address")
	return true
}

// rollHosted takes the API servers first, and lets members leave etcd once none of them knows those.
func (p *planner) rollHosted() {
	if p.Hosted == nil {
		return
	}
	roll := func(title string, names ...string) {
		var needs, workloads, awaits []step.Step
		for _, name := range names {
			w, seen := p.Hosted.Workloads[name], p.world.Hosted.Objects[p.Hosted.Workloads[name].Object.Key()]
			if p.options.UpdateOnly && seen.Drift != kube.Missing {
				continue
			}
			needs = append(needs, p.place(w.Needs...)...)
			if seen.Drift != kube.Same {
				workloads = append(workloads, step.Place{Object: w.Object, Reason: p.whyRoll(name)})
			}
			if seen.Drift != kube.Same || seen.Waiting != "" || p.whyRoll(name) != "" {
				awaits = append(awaits, step.AwaitHosted{Object: w.Object.Ref, Reason: seen.Waiting})
			}
		}
		p.add("Keys and files of the "+title, 0, needs...)
		p.add("Deploy the "+title, 0, workloads...)
		p.add("Wait for the "+title, 0, awaits...)
	}
	roll("API servers", services.APIServer)
	p.shrinkHostedEtcd()
	roll("controllers", services.ControllerManager, services.Scheduler)
	wanted := p.Hosted.Objects()
	if old := slices.DeleteFunc(slices.Clone(p.world.Hosted.Secrets), func(secret templates.Ref) bool {
		return slices.ContainsFunc(wanted, func(o templates.Object) bool { return o.Ref == secret })
	}); len(old) > 0 && !p.options.UpdateOnly {
		p.add("Delete old keys and files", 0, step.Unplace{Objects: old, Reason: "no pod reads them"})
	}
}

// whyRoll says how some pod of a workload is behind. It is empty if none is.
func (p *planner) whyRoll(name string) (why string) {
	for _, pod := range p.world.Hosted.Pods {
		if pod.Workload == name {
			why = cmp.Or(why, p.whyBehind(pod))
		}
	}
	return why
}

func (p *planner) whyBehind(pod hosting.Pod) string {
	if differences := p.Hosted.Workloads[pod.Workload].Differences(pod); differences != nil {
		return "changed: " + step.Few(differences)
	}
	return ""
}

// hostedServersRun is [planner.apiServersRun] for a hosted control plane.
func (p *planner) hostedServersRun(encryption string) bool {
	file := services.EncryptionFile(&config.Config{PrefixPath: "/"}, encryption)
	servers := slices.DeleteFunc(slices.Clone(p.world.Hosted.Pods), func(pod hosting.Pod) bool { return pod.Workload != services.APIServer })
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(pod hosting.Pod) bool { return !pod.Containers[services.APIServer].StartedWith(file) })
}

// A Removal is what a namespace has beyond its workloads.
type Removal struct {
	Others, Claims []templates.Ref
	// Volumes is set if etcd's data is to go too.
	Volumes bool
}

// RemoveHosted plans taking the control plane out of its host cluster.
func RemoveHosted(w World, r Removal) Plan {
	var p Plan
	var stops, wipes []step.Step
	for _, name := range hosting.Deployments() {
		stops = append(stops, step.StopHosted{Workload: name})
	}
	for _, pod := range w.Hosted.Keepers() {
		if r.Volumes {
			wipes = append(wipes, step.Wipe{Pod: pod})
		}
	}
	p.add("Stop the control plane", 0, stops...)
	p.add("Empty the volumes", 0, wipes...)
	p.add("Stop etcd", 0, step.StopHosted{Workload: services.Etcd, Destroys: r.Volumes})
	// The state goes last, since it is what lets a later run see that there is something left.
	if objects := slices.Concat(r.Claims, r.Others); len(objects) > 0 {
		p.add("Delete the rest", 0, step.Unplace{Objects: objects, Destroys: r.Volumes})
	}
	return p
}
