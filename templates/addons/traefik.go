package addons

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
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
		// Service, if it is not empty, has the controller's addresses in its status. Address is from MetalLB.
		Service, Address, Family string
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
	// Traefik serves a Gateway's listener only on the very port that the listener names.
	if values.HostNetwork || i.GatewayAPI {
		values.Web, values.WebSecure = i.HTTPPort, i.HTTPSPort
	}
	userFlags, _ := i.Flags()
	values.Address = v.Config.LoadBalancer.IngressAddress
	values.Family = familyOf(values.Address)
	publishes := *cmp.Or(i.PublishStatus, new(v.PublishesIngresses || i.GatewayAPI || values.Address != ""))
	switch {
	case values.Address != "":
		values.Service = "ingress-address"
	case publishes && values.HostPorts:
		values.Service = templates.IngressHostsService
	}
	flags := map[string]string{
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
	}
	if i.GatewayAPI {
		flags["providers.kubernetesgateway"] = "true"
	}
	if publishes && values.Service != "" && !setsStatus(userFlags) {
		maps.Copy(flags, statusFlags(values.Service, i.GatewayAPI))
	}
	values.Args = args(flags, userFlags)
	return render("traefik.yaml", values)
}

// statusFlags have Traefik copy a Service's addresses. So the addresses can change without a restart.
func statusFlags(service string, gateways bool) map[string]string {
	flags := map[string]string{
		"providers.kubernetesingress.ingressendpoint.publishedservice": templates.Namespace + "/" + service,
		"providers.kubernetesingressnginx.publishservice":              templates.Namespace + "/" + service,
	}
	if gateways {
		flags["providers.kubernetesgateway.statusaddress.service.namespace"] = templates.Namespace
		flags["providers.kubernetesgateway.statusaddress.service.name"] = service
	}
	return flags
}

// setsStatus reports whether the user's own flags say which addresses to publish.
func setsStatus(flags map[string]string) bool {
	publishing := regexp.MustCompile(`\.(ingressendpoint\.|publishs|statusaddress\.)`)
	return slices.ContainsFunc(slices.Collect(maps.Keys(flags)), publishing.MatchString)
}
