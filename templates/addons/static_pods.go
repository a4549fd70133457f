package addons

import "github.com/slipway-k8s/slipway/templates"

// staticPodNamespaces makes the namespaces without which the API would not show the static pods.
func staticPodNamespaces(v Values) ([]templates.Object, error) {
	return render("static-pods.yaml", v.StaticPodNamespaces)
}
