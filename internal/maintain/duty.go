package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// nodeDuty is the [duty] of a real node.
type nodeDuty struct {
	node       config.Node
	components []services.Component
	input      config.DrainInput
	pace       kube.Pace
	// otherServers are the other control-plane hosts.
	otherServers []string
	// needsReady is false if the pod network is the user's, which may not be there.
	needsReady bool
	env        *plan.Env
}

func dutyOf(in input, n config.Node) nodeDuty {
	r := in.request
	return nodeDuty{
		node: n, components: in.installed(n), input: in.Config.UpgradeStrategy.DrainInput,
		pace:         kube.Pace{Limit: r.Timeout, Missing: in.record.Baseline.Missing, GoOn: r.IgnoreWorkloads},
		otherServers: in.OtherAPIServers(n.Name),
		needsReady:   in.Config.Network.Plugin != config.None || kube.NotReady(in.Actual.API.Node(n.Name)) == "",
	}
}

func (d nodeDuty) drain(ctx context.Context, report plan.Report) error {
	api := d.env.API
	if err := api.Cordon(ctx, d.node.Name); err != nil {
		return err
	}
	live, err := api.Node(ctx, d.node.Name)
	// A kubelet that is down would never confirm that its pods have ended.
	if err != nil || kube.NotReady(live) != "" {
		return err
	}
	err = drainStep{d.node.Name, d.input, d.pace}.Run(ctx, d.env, report)
	if errors.Is(err, kube.ErrReplicasNotReady) {
		return fmt.Errorf("%w\n%s", err, workloadsFix)
	}
	return err
}

func (d nodeDuty) handOver(ctx context.Context) error {
	if d.node.Is(config.Etcd) {
		if err := d.handOverEtcd(ctx); err != nil {
			return err
		}
	}
	if d.node.Is(config.ControlPlane) && len(d.otherServers) > 0 {
		return probe.AnyAPIServer(ctx, d.env, d.otherServers)
	}
	return nil
}

func (d nodeDuty) handOverEtcd(ctx context.Context) error {
	peerURL := services.PeerURL(d.node)
	return poll.Until(ctx, 3*probe.Timeout, func(ctx context.Context) error {
		members := d.env.Etcd.Members(ctx)
		if dead := members.Without(peerURL).Dead(); members == nil || dead != nil {
			return poll.NotYet(fmt.Errorf("it is not safe to stop an etcd member while other members are down: %v\n"+
				"repair those members, and run the same command again", dead))
		}
		if own, _ := members.Find(peerURL); own.Leader && len(members) > 1 {
			return poll.NotYet(d.env.Etcd.HandOver(ctx, d.node.Name))
		}
		return nil
	})
}

func (d nodeDuty) withdraw(ctx context.Context) error {
	return kube.Withdraw(ctx, d.env.API, d.node.Name)
}

func (d nodeDuty) uncordon(ctx context.Context) error { return d.env.API.Uncordon(ctx, d.node.Name) }

func (d nodeDuty) whyNotBack(ctx context.Context, rebooted bool) error {
	name := d.node.Name
	for _, c := range d.components {
		if err := probe.Component(ctx, d.env, name, c); err != nil {
			// A Docker that restarts tries only once to start each container.
			startErr := d.env.Hosts[name].Docker.Start(ctx, c.Spec.Name)
			return fmt.Errorf("%s is not healthy: %w", c.Spec.Name, errors.Join(err, startErr))
		}
	}
	if !d.needsReady {
		return nil
	}
	kubelet, kubeletErr := d.env.Hosts[name].Docker.Inspect(ctx, services.Kubelet)
	live, nodeErr := d.env.API.Node(ctx, name)
	pods, podsErr := d.env.API.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err := errors.Join(kubeletErr, nodeErr, podsErr); err != nil {
		return err
	}
	started := kubelet.Started.Truncate(time.Second)
	if why := kube.NotReady(live); why != "" {
		return errors.New("the node " + why)
	}
	if kube.Reported(live).Before(started) {
		return errors.New("the kubelet has not reported to the API")
	}
	var booted time.Time
	if rebooted {
		booted = started
	}
	return d.whyPodsWait(pods, booted)
}

// whyPodsWait is nil once the DaemonSets' pods are ready. A status from before a reboot does not count.
func (d nodeDuty) whyPodsWait(pods []corev1.Pod, booted time.Time) error {
	fromBefore := func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil && c.State.Running.StartedAt.Time.Before(booted)
	}
	for _, pod := range pods {
		wasBroken := d.pace.Missing[kube.WorkloadOf(pod)] > 0
		if kube.OwnerKind(pod) != "DaemonSet" || wasBroken || d.pace.GoOn {
			continue
		}
		if !kube.Serves(pod) || slices.ContainsFunc(pod.Status.ContainerStatuses, fromBefore) {
			return fmt.Errorf("the pod %s/%s is not ready", pod.Namespace, pod.Name)
		}
	}
	return nil
}
