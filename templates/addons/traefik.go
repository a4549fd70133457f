package addons

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

func traefik(v Values) ([]templates.Object, error) {
	i := v.Config.Ingress
	values := struct {
		pods
		Ingress                config.Ingress
		Args                   []string
		HostNetwork, HostPorts bool
		Web, WebSecure         int
		Policy, IsDefault      string
	}{
		Ingress: i, HostNetwork: i.NetworkMode == "hostNetwork", HostPorts: i.NetworkMode != config.None, Web: 8000,
		WebSecure: 8443,
	}
	values.pods = v.place(v.Images.Traefik, i.PriorityClass, "1", i.Placement)
	if len(i.NodeSelector) == 0 && len(v.Config.NodesWith(config.Worker)) > len(v.Config.EdgeNodes()) {
		values.Affinity = avoidEdgeNodes(corev1.NodeSelectorRequirement{
			Key: "node-role.kubernetes.io/worker", Operator: corev1.NodeSelectorOpExists,
		})
	}
	if len(i.Tolerations) == 0 {
		values.pods = values.tolerateAll()
	}
	values.Policy = cmp.Or(i.DNSPolicy, "ClusterFirstWithHostNet")
	values.IsDefault = strconv.FormatBool(*i.DefaultClass)
	if values.HostNetwork {
		values.Web, values.WebSecure = i.HTTPPort, i.HTTPSPort
	}
	userFlags, _ := i.Flags()
	values.Args = args(map[string]string{
		"entrypoints.web.address":         fmt.Sprint(":", values.Web),
		"entrypoints.web.asdefault":       "true",
		"entrypoints.websecure.address":   fmt.Sprint(":", values.WebSecure),
		"entrypoints.websecure.asdefault": "true",
		"entrypoints.websecure.http.tls":  "true",
		"entrypoints.health.address":      ":10254",
		"ping.entrypoint":                 "health",

		"providers.kubernetesingress.ingressclass":                  "traefik",
		"providers.kubernetesingressnginx.watchingresswithoutclass": values.IsDefault,
		"providers.kubernetesingressnginx.httpentrypoint":           "web",
		"providers.kubernetesingressnginx.httpsentrypoint":          "websecure",

		"global.checknewversion":    "false",
		"global.sendanonymoususage": "false",
		"log.level":                 "INFO",
	}, userFlags)
	return render("traefik.yaml", values)
}
