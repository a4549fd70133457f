package canal

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

var (
	//go:embed scripts/why-not-ready.sh
	whyNotReadyScript string
	//go:embed scripts/use-bridge.sh
	useBridgeScript string
)

// MoveNode replaces Canal with Flannel and kube-router on one node.
//
// Calico's rules stay in force until kube-router has rules for every pod, and are gone before any pod joins the
// bridge: both mark packets with the same bit, so Calico's leave for a pod to send would let it reach such a pod.
type MoveNode struct {
	Host    string
	Timeout time.Duration
}

// Describe implements [plan.Step].
func (s MoveNode) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "replace", Subject: "Canal with Flannel and kube-router", Effect: plan.Change,
		Reason: "its pods keep running, with their addresses", Gate: "kube-router has rules for each of its pods",
	}
}

// Run implements [plan.Step].
func (s MoveNode) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := checkUnused(ctx, env.API); err != nil {
		return err
	}
	return s.move(ctx, env.API, env.Hosts[s.Host].Docker, report)
}

// nodeAPI is the part of the API that [MoveNode] uses.
type nodeAPI interface {
	Merge(ctx context.Context, r templates.Ref, patch string) error
	Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error)
	WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error
}

func (s MoveNode) move(ctx context.Context, api nodeAPI, host firewall.Host, report plan.Report) error {
	if err := api.Merge(ctx, nodeRef(s.Host), removeLabel); err != nil {
		return err
	}
	var pods []corev1.Pod
	err := poll.Until(ctx, s.Timeout, func(ctx context.Context) (err error) {
		if pods, err = s.pods(ctx, api); err != nil {
			return err
		}
		why, err := whyNotReady(ctx, host, pods)
		if why == "" || err != nil {
			return err
		}
		report(0, 0, why)
		return poll.NotYet(errors.New(why))
	})
	if err != nil {
		err = api.WithWarnings(ctx, err, slices.Concat(podsOf(pods, "flannel"), podsOf(pods, templates.PolicyDaemonSet)))
		return s.giveBack(ctx, api, host, err)
	}
	if err := firewall.CleanCalico(ctx, host); err != nil {
		return fmt.Errorf("delete Calico's firewall rules: %w", err)
	}
	if _, err := host.Script(ctx, useBridgeScript, cniConfig); err != nil {
		return fmt.Errorf("give new pods Flannel's bridge: %w", err)
	}
	return nil
}

func (s MoveNode) pods(ctx context.Context, api nodeAPI) ([]corev1.Pod, error) {
	return api.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Host})
}

// podsOf picks the pods of one of the network's DaemonSets.
func podsOf(pods []corev1.Pod, app string) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Namespace != templates.Namespace || pod.Labels["k8s-app"] != app
	})
}

// whyNotReady is empty once Flannel and kube-router do all that Canal did on a host.
func whyNotReady(ctx context.Context, host firewall.Host, pods []corev1.Pod) (string, error) {
	if len(podsOf(pods, "canal")) > 0 {
		return "Canal's pod has not ended", nil
	}
	for _, app := range []string{"flannel", templates.PolicyDaemonSet} {
		why := "the node has no pod of " + app
		for _, pod := range podsOf(pods, app) {
			why = cmp.Or(kube.PodTrouble(pod), why)
		}
		if !slices.ContainsFunc(podsOf(pods, app), kube.Serves) {
			return why, nil
		}
	}
	if why, err := host.Script(ctx, whyNotReadyScript, services.CNIConfig); why != "" || err != nil {
		return strings.TrimSpace(why), err
	}
	rules, err := firewall.Save(ctx, host)
	if err != nil {
		return "", err
	}
	policed := firewall.PolicedPods(rules)
	for _, pod := range pods {
		onPodNetwork := !pod.Spec.HostNetwork && pod.Status.PodIP != "" && !kube.Ended(pod)
		if onPodNetwork && !slices.Contains(policed, pod.Status.PodIP) {
			return "kube-router has no rules for the pod " + pod.Namespace + "/" + pod.Name, nil
		}
	}
	return "", nil
}

// giveBack starts Canal again on a node that could not be moved, so that policies there follow the cluster again.
func (s MoveNode) giveBack(ctx context.Context, api nodeAPI, host firewall.Host, cause error) error {
	err := api.Merge(ctx, nodeRef(s.Host), setLabel)
	if err == nil {
		err = poll.Until(ctx, s.Timeout, func(ctx context.Context) error {
			pods, err := s.pods(ctx, api)
			isBack := slices.ContainsFunc(podsOf(pods, "canal"), kube.Serves)
			if err == nil && (!isBack || len(podsOf(pods, templates.PolicyDaemonSet)) > 0) {
				return poll.NotYet(errors.New("Canal has not taken kube-router's place")) //nolint:staticcheck // a name
			}
			return err
		})
	}
	if err == nil {
		err = firewall.CleanPolicies(ctx, host)
	}
	if err != nil {
		return fmt.Errorf("%w\nnor could the node go back to Canal: %w\n"+
			"its pods run under the policies as they were; fix the cause, and run `slipway up` again", cause, err)
	}
	return fmt.Errorf("%w\nthe node runs Canal again, and reaches the nodes that have moved; "+
		"fix the cause, and run `slipway up` again", cause)
}
