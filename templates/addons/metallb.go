package addons

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// metalLB adjusts MetalLB's published manifest, and gives it the addresses of cluster.yml.
//
// It runs without its webhook. Slipway has validated the addresses, and a webhook would make every plan depend on the
// controller's one pod.
func metalLB(v Values) ([]templates.Object, error) {
	objects, err := templates.Parse(v.MetalLB)
	objects = slices.DeleteFunc(objects, func(o templates.Object) bool {
		return slices.Contains([]string{"ValidatingWebhookConfiguration", "Secret", "Service"}, o.Kind)
	})
	for i := 0; err == nil && i < len(objects); i++ {
		switch o := &objects[i]; o.Kind {
		case "Deployment":
			err = edit(o, v.metalLBController)
		case "DaemonSet":
			err = edit(o, v.metalLBSpeaker)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("adjust MetalLB's manifest: %w", err)
	}
	pools, err := render("metallb-pools.yaml", addressPools(v.Config.LoadBalancer))
	return append(objects, pools...), err
}

func (v Values) metalLBController(d *appsv1.Deployment) {
	placed := v.place(v.Images.MetalLBController, "system-cluster-critical", "1", config.Placement{})
	placeMetalLB(&d.Spec.Template, placed)
	spec := &d.Spec.Template.Spec
	spec.Containers[0].Args = append(spec.Containers[0].Args, "--webhook-mode=disabled")
	spec.Volumes, spec.Containers[0].VolumeMounts = nil, nil
}

func (v Values) metalLBSpeaker(set *appsv1.DaemonSet) {
	placed := v.place(v.Images.MetalLBSpeaker, "system-node-critical", "1", config.Placement{})
	placeMetalLB(&set.Spec.Template, placed.tolerateAll())
}

func placeMetalLB(template *corev1.PodTemplateSpec, placed pods) {
	template.Annotations[templates.StampAnnotation] = placed.Stamp
	spec := &template.Spec
	spec.PriorityClassName, spec.Tolerations, spec.Affinity = placed.PriorityClass, placed.Tolerations, placed.Affinity
	container := &spec.Containers[0]
	container.Image = placed.Image
	container.ReadinessProbe.InitialDelaySeconds = 0
	container.ReadinessProbe.TimeoutSeconds, container.LivenessProbe.TimeoutSeconds = 5, 5
}

// An addressPool is some addresses, and the nodes that may announce them.
type addressPool struct {
	Name         string
	Addresses    []string
	Shared       bool // any Service may get one of the addresses
	NodeSelector map[string]string
}

func addressPools(l config.LoadBalancer) []addressPool {
	var pools []addressPool
	shared := addressPool{Name: "slipway", Shared: true, NodeSelector: l.NodeSelector}
	for _, r := range l.Ranges() {
		addresses := []string{r.First.String() + "-" + r.Last.String()}
		switch r.Key {
		case config.APIAddressKey:
			pools = append(pools, addressPool{Name: "slipway-api", Addresses: addresses})
		case config.IngressAddressKey:
			pools = append(pools, addressPool{Name: "slipway-ingress", Addresses: addresses, NodeSelector: l.NodeSelector})
		default:
			shared.Addresses = append(shared.Addresses, addresses...)
		}
	}
	if shared.Addresses != nil {
		pools = append(pools, shared)
	}
	return pools
}
