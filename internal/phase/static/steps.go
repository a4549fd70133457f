package static

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/services"
)

// Write gives a host one static pod. The kubelet then starts the pod, in place of any older pod of that name.
type Write struct {
	Host       string
	Pod        staticpod.Pod
	Replaces   bool
	DataFolder string
}

// Describe implements [plan.Step].
func (s Write) Describe() plan.Description {
	d := plan.Description{Host: s.Host, Action: "create", Subject: "the static pod " + s.Pod.String(), Effect: plan.Add}
	if s.Replaces {
		d.Action, d.Effect, d.Reason = "replace", plan.Restart, "its manifest or its data has changed"
	}
	return d
}

// Run implements [plan.Step]. Any user in the pod must be able to read the data, so its parent folder keeps others out.
func (s Write) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if len(s.Pod.Data) > 0 {
		if _, err := engine.Own(ctx, "0:0", []string{s.DataFolder}); err != nil {
			return err
		}
	}
	if err := engine.Put(ctx, s.Pod.Data); err != nil {
		return err
	}
	return engine.Put(ctx, []docker.File{s.Pod.Manifest})
}

// Delete removes the manifests that cluster.yml no longer has, and the data that no pod uses any more.
type Delete struct {
	Host    string
	Paths   []string
	Folders services.Folders
}

// Describe implements [plan.Step].
func (s Delete) Describe() plan.Description {
	var names []string
	for _, file := range s.Paths {
		if name := staticpod.NameOf(s.Folders, file); name != "" {
			names = append(names, name)
		}
	}
	if names == nil {
		return plan.Description{Host: s.Host, Action: "delete", Subject: "the static pods' old ConfigMaps and Secrets"}
	}
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "the static pod " + strings.Join(names, ", "),
		Reason: "it was removed from cluster.yml", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s Delete) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if err := engine.Delete(ctx, s.Paths); err != nil {
		return err
	}
	const removeEmptyFolders = `[ ! -d "$1" ] || find "$1" -depth -type d -exec rmdir {} + 2>/dev/null || true`
	_, err := engine.Script(ctx, removeEmptyFolders, s.Folders.StaticPodData())
	return err
}

// A KubeletAPI asks kubelets for their pods.
type KubeletAPI interface {
	KubeletPods(ctx context.Context, node string) ([]corev1.Pod, error)
}

// Running returns Slipway's static pods on a node, as its kubelet reports them.
func Running(ctx context.Context, api KubeletAPI, node string) ([]corev1.Pod, error) {
	pods, err := api.KubeletPods(ctx, node)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Annotations[staticpod.HashAnnotation] == "" }), err
}

// AsRunning returns what [Troubles] needs to judge the pods that a node has, whatever cluster.yml says.
func AsRunning(running []corev1.Pod) []staticpod.Pod {
	var pods []staticpod.Pod
	for _, pod := range running {
		pods = append(pods, staticpod.Pod{
			Namespace: pod.Namespace, Name: pod.Name, Hash: pod.Annotations[staticpod.HashAnnotation],
		})
	}
	return pods
}

// Troubles says why some of a node's static pods are not ready in their current form.
func Troubles(wanted []staticpod.Pod, running []corev1.Pod) []string {
	var troubles []string
	for _, p := range wanted {
		i := slices.IndexFunc(running, func(pod corev1.Pod) bool { return pod.Annotations[staticpod.HashAnnotation] == p.Hash })
		switch {
		case i < 0:
			troubles = append(troubles, "the kubelet has not started the static pod "+p.String())
		case running[i].Status.Phase == corev1.PodFailed:
			troubles = append(troubles, fmt.Sprintf("the static pod %s has failed: %s", p, running[i].Status.Message))
		case kube.PodTrouble(running[i]) != "":
			troubles = append(troubles, kube.PodTrouble(running[i]))
		}
	}
	return troubles
}

// AwaitPods waits until a node's static pods are ready.
type AwaitPods struct {
	Host    string
	Pods    []staticpod.Pod
	Timeout time.Duration
}

// Describe implements [plan.Step].
func (s AwaitPods) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "await", Subject: "its static pods", Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitPods) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.wait(ctx, env.API, func(pod *corev1.Pod) error { return env.API.CrashError(ctx, pod) }, report)
}

// settleTime is how long the pods must stay ready. A pod with no probe is ready until the moment that it crashes.
const settleTime = 5 * time.Second

func (s AwaitPods) wait(ctx context.Context, api KubeletAPI, crashError func(*corev1.Pod) error, report plan.Report) error {
	restarts, lastTrouble := map[string]int32{}, time.Now()
	err := poll.Until(ctx, s.Timeout, func(ctx context.Context) error {
		running, err := Running(ctx, api, s.Host)
		troubles := Troubles(s.Pods, running)
		if err == nil && troubles == nil {
			if time.Since(lastTrouble) < settleTime {
				return poll.NotYet(errors.New("the pods have only just become ready"))
			}
			return nil
		}
		lastTrouble = time.Now()
		if err != nil {
			return poll.NotYet(err)
		}
		if pod := (kube.Readiness{Pods: running}).Crashing(restarts); pod != nil {
			return crashError(pod)
		}
		report(0, 0, troubles[0])
		return poll.NotYet(errors.New(strings.Join(troubles, "\n")))
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\ncheck static_pods in cluster.yml; `slipway logs %s kubelet` says if a manifest is invalid",
			err, s.Host)
	}
	return err
}
