package staticpod

import (
	"errors"
	"fmt"
	"slices"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-k8s/slipway/config"
)

// check refuses a pod that could not start with no API server, or that the kubelet would refuse only in its log.
func check(pod *corev1.Pod, n config.Node) error {
	spec := pod.Spec
	switch {
	case len(spec.Containers) == 0:
		return errors.New("it has no container: list them under spec.containers")
	case spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "":
		return errors.New("a static pod can have no service account: " +
			"remove it, and give the pod a kubeconfig in a Secret if it needs the API")
	case len(spec.ImagePullSecrets) > 0:
		return errors.New("a static pod can have no imagePullSecrets: put the login in private_registries")
	case len(spec.ResourceClaims) > 0 || spec.RuntimeClassName != nil:
		return errors.New("resourceClaims and runtimeClassName need the API server: remove them")
	case spec.NodeName != "" && spec.NodeName != n.Name:
		return fmt.Errorf("its nodeName is not %s, which is to run it: remove nodeName", n.Name)
	}
	names := map[string]bool{}
	for _, v := range spec.Volumes {
		if len(validation.IsDNS1123Label(v.Name)) > 0 {
			return fmt.Errorf("%q is not a valid name of a volume: use lower-case letters, digits and dashes", v.Name)
		}
	}
	for _, container := range containersOf(pod) {
		if names[container.Name] {
			return fmt.Errorf("two containers are called %q: rename one", container.Name)
		}
		names[container.Name] = true
		if err := checkContainer(container, spec.Volumes); err != nil {
			return fmt.Errorf("the container %q: %w", container.Name, err)
		}
	}
	return nil
}

func checkContainer(c *corev1.Container, volumes []corev1.Volume) error {
	readsObject := func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && (v.ValueFrom.SecretKeyRef != nil || v.ValueFrom.ConfigMapKeyRef != nil)
	}
	switch _, imageErr := reference.ParseDockerRef(c.Image); {
	case len(validation.IsDNS1123Label(c.Name)) > 0:
		return errors.New("it needs a name of lower-case letters, digits and dashes")
	case imageErr != nil:
		return fmt.Errorf("%q is no image: write one such as registry.example.com/till:1.4", c.Image)
	case c.ImagePullPolicy == corev1.PullAlways:
		return errors.New("with imagePullPolicy Always, it cannot start while the link is down: remove the policy")
	// The value would have to stand in the manifest, and anyone who may list pods could read it there.
	case len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, readsObject):
		return errors.New("a static pod cannot take variables from a ConfigMap or a Secret: " +
			"mount the object as a volume, or write a value that is no secret under env")
	}
	for _, mount := range c.VolumeMounts {
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
			return fmt.Errorf("it mounts the volume %q: add that under spec.volumes", mount.Name)
		}
	}
	return nil
}
