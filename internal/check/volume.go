package check

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

//go:embed scripts/volumes.sh
var volumesScript string

// volumeName is the name of the pod, of its ConfigMap and of its claim.
const volumeName = "volume"

// checkVolume runs a pod that copies a ConfigMap's file to an emptyDir, and to a claim if that is safe.
// This pod is also the one that tries the scheduler.
func checkVolume(ctx context.Context, r *run, running []*pod) Result {
	f := newFindings("volume")
	if len(running) == 0 {
		return f.skipAll(noPods)
	}
	class, whyNot, err := classToClaim(ctx, r.API, r.Config.Storage)
	if err != nil {
		f.failWith(err)
		return f.result(0, "")
	}
	tried := "a ConfigMap and an emptyDir"
	if class == "" {
		f.skip("no claim was tried: " + whyNot)
	} else {
		tried = "a ConfigMap, an emptyDir and a claim of the StorageClass " + class
		defer removeClaim(ctx, r)
	}
	for _, o := range volumeObjects(r, class, running) {
		if err := apply(ctx, r.API, o); err != nil {
			f.failWith(err)
			return f.result(0, "")
		}
	}
	var live corev1.Pod
	err = poll.Until(ctx, r.limits.start, func(ctx context.Context) error {
		pods, err := r.API.Pods(ctx, r.namespace, metav1.ListOptions{LabelSelector: podLabel + "=" + volumeName})
		if len(pods) > 0 {
			live = pods[0]
		}
		if err == nil && !cannotStart(live) {
			return poll.NotYet(errors.New("the pod has not ended"))
		}
		return err
	})
	if live.Name == "" {
		f.failWith(err)
	} else if live.Status.Phase != corev1.PodSucceeded {
		f.fail(explainVolume(ctx, r, live, class))
	}
	return f.result(1, tried)
}

// removeClaim spares the namespace's deletion a second round, in which it would wait for the claim.
func removeClaim(ctx context.Context, r *run) {
	for _, kind := range []string{"Pod", "PersistentVolumeClaim"} {
		ref := templates.Ref{APIVersion: "v1", Kind: kind, Namespace: r.namespace, Name: volumeName}
		if err := r.API.Remove(ctx, ref, false); err != nil {
			r.Log.Debug(err) // it goes with the namespace
		}
	}
}

// classToClaim returns the built-in or the default StorageClass, or else why a claim must not be tried.
// A claim must get a new volume, and its deletion must delete that volume and no other.
func classToClaim(ctx context.Context, api API, builtIn config.Volumes) (name, whyNot string, err error) {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: config.LocalPath}}
	if builtIn.Provider != config.LocalPath {
		class, err = api.DefaultStorageClass(ctx)
	}
	switch {
	case err != nil:
		return "", "", err
	case class == nil:
		return "", "there is no default StorageClass", nil
	case class.Provisioner == "kubernetes.io/no-provisioner":
		return "", "the StorageClass " + class.Name + " creates no volumes", nil
	case class.ReclaimPolicy != nil && *class.ReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		return "", "the StorageClass " + class.Name + " would retain the volume", nil
	}
	volumes, err := api.Volumes(ctx)
	for _, volume := range volumes {
		if volume.Spec.StorageClassName == class.Name && volume.Spec.ClaimRef == nil {
			return "", "it could bind your PersistentVolume " + volume.Name, nil
		}
	}
	return class.Name, "", err
}

func volumeObjects(r *run, class string, running []*pod) []object {
	const configDir, claimDir = "/config", "/claim"
	meta := metav1.ObjectMeta{Namespace: r.namespace, Name: volumeName}
	files := map[string]string{"text": r.namespace}
	objects := []object{&corev1.ConfigMap{TypeMeta: coreKind("ConfigMap"), ObjectMeta: meta, Data: files}}
	p := scriptPod(r, volumeName, volumesScript, configDir+"/text", scratchDir)
	mount(p, "config", configDir, corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: volumeName}},
	})
	if class != "" {
		claim := &corev1.PersistentVolumeClaim{TypeMeta: coreKind("PersistentVolumeClaim"), ObjectMeta: meta}
		claim.Spec.StorageClassName = &class
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		objects = append(objects, claim)
		mount(p, "claim", claimDir, corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volumeName},
		})
		p.Spec.Containers[0].Command = append(p.Spec.Containers[0].Command, claimDir)
	}
	place(r, p, running)
	return append(objects, p)
}

// place lets the scheduler choose among the nodes that run pods. A storage driver may be only where users' pods run,
// so the pod tolerates taints only if each of these nodes has one.
func place(r *run, p *corev1.Pod, running []*pod) {
	var all, untainted []corev1.NodeSelectorTerm
	for _, other := range running {
		term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{other.node.Name}},
		}}
		all = append(all, term)
		if takesAnyPod(r.nodes[other.node.Name]) {
			untainted = append(untainted, term)
		}
	}
	terms := untainted
	if len(untainted) == 0 {
		terms, p.Spec.Tolerations = all, tolerateAll()
	}
	p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
}

func takesAnyPod(node *corev1.Node) bool {
	repels := func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	return !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, repels)
}

func explainVolume(ctx context.Context, r *run, live corev1.Pod, class string) Problem {
	p := Problem{To: live.Spec.NodeName, Fix: "run `slipway status`"}
	if p.To == "" && len(live.Status.Conditions) == 0 {
		p.Cause = "the scheduler has not placed the pod with the volumes"
	} else {
		p.Cause = "a pod could not use its volumes: " + podFailure(ctx, r, live)
	}
	if class != "" {
		p.Fix = fmt.Sprintf("read the log of the provisioner that `kubectl get storageclass %s` names", class)
	} else if p.To != "" && !kube.Ended(live) {
		p.Fix = readKubeletLog(p.To)
	}
	return p
}
