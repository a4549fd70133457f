// Package addons is not part of the Go API.
// It has the built-in add-ons: their table, and for each add-on its manifest and the function that fills it in.
package addons

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

//go:embed *.yaml *.sh
var manifests embed.FS

// Values are what the manifests depend on.
type Values struct {
	Config *config.Config
	Images config.Images
	// KubeletClient is the user as which the API server calls kubelets.
	KubeletClient string
	// Taints are the taints that an add-on's pods must tolerate to have any node to run on.
	Taints      []config.Taint
	DNSReplicas int
	// Stamp restarts the pods when it changes.
	Stamp string
	// Kept are the add-ons that someone else has installed, and that are left out.
	Kept []templates.AddOn
	// Adopted is set if the pods have their addresses from an adopted Flannel, whose leases must carry on.
	Adopted bool
	// WasCanal is set if the pods have their addresses from Canal, which may still run on some nodes.
	WasCanal bool
	// TunnelOnDefaultRoute lets Flannel choose its interface, unless cluster.yml names one.
	TunnelOnDefaultRoute bool
	// CanalMTU is the pods' MTU with Canal, unless cluster.yml sets one.
	CanalMTU int
	// SELinux is set if any node confines its pods.
	SELinux bool
	// These are the published manifests of the add-ons that need one.
	Calico, MetalLB []byte
	GatewayAPI      [][]byte
	// PublishesIngresses is the default of ingress.publish_status.
	PublishesIngresses bool
	// APIAddress is the proxy behind load_balancer.api_address.
	APIAddress Proxy
	// API is where pods reach a hosted control plane.
	API struct {
		Address string
		Port    int
	}
	// Metrics is the metrics server's certificate, its key, and the CAs that may have signed it.
	Metrics struct{ Certificate, Key, CAs []byte }
	// StaticPodNamespaces are the namespaces of the static pods, other than those that every cluster has.
	StaticPodNamespaces []string
	// SitePods are the static pods that may run on the edge nodes.
	SitePods []templates.SitePod
	// EdgeNodes are sorted by name.
	EdgeNodes []EdgeNode
	// EdgeMetrics is the user that asks the edge nodes for their metrics, and that user's certificate and key.
	EdgeMetrics struct {
		User string
		Pair []byte
	}
}

// An addOnRow describes one built-in add-on. To add an add-on, add its row and the file with its render function.
type addOnRow struct {
	job    templates.AddOn // empty if no other tool can have installed it
	wanted bool
	render func(Values) ([]templates.Object, error)
}

// addOnTable lists the add-ons, each after those that it needs.
func addOnTable(v Values) []addOnRow {
	c := v.Config
	return []addOnRow{
		{"", true, rbac},
		{"", v.API.Address != "", apiEndpoint},
		{templates.Network, c.Network.Plugin == config.Flannel, flannel},
		{"", len(v.StaticPodNamespaces) > 0, staticPodNamespaces},
		{"", len(v.EdgeNodes) > 0, edge},
		{"", v.hasEdgePolicy(), policyGuard},
		{templates.Network, hasPolicyBesideFlannel(c) || v.hasEdgePolicy(), kubeRouter},
		{templates.Network, v.Calico != nil, calico},
		{templates.DNS, c.DNS.Provider != config.None, coreDNS},
		{templates.DNS, c.DNS.NodeLocal.Address != "", nodeLocalDNS},
		{templates.Ingress, c.Ingress.Provider != config.None, traefik},
		{templates.Ingress, c.Ingress.Provider != config.None && v.GatewayAPI != nil, gatewayAPI},
		{"", c.LoadBalancer.Enabled() && v.MetalLB != nil, metalLB},
		{"", c.LoadBalancer.APIAddress != "", apiAddress},
		{"", c.Storage.Provider == config.LocalPath, localPath},
		{"", c.Authentication.OIDC != nil, oidcBindings},
		{templates.Monitoring, c.Monitoring.Provider != config.None, metricsServer},
	}
}

// Render returns the objects of every add-on that is wanted, and that nobody else has installed.
func Render(v Values) ([]templates.Object, error) {
	var objects []templates.Object
	for _, addOn := range addOnTable(v) {
		if !addOn.wanted || slices.Contains(v.Kept, addOn.job) {
			continue
		}
		more, err := addOn.render(v)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func rbac(v Values) ([]templates.Object, error) { return render("rbac.yaml", v) }

func apiEndpoint(v Values) ([]templates.Object, error) {
	return render("api-endpoint.yaml", struct {
		Address, Family string
		Port            int
	}{v.API.Address, familyOf(v.API.Address), v.API.Port})
}

func familyOf(address string) string {
	if strings.Contains(address, ":") {
		return "IPv6"
	}
	return "IPv4"
}

// Applied returns the ConfigMap that holds the cluster file, without its secrets.
func Applied(c *config.Config) (templates.Object, error) {
	text, err := c.Shareable()
	if err != nil {
		return templates.Object{}, err
	}
	objects, err := render("config.yaml", text)
	if err != nil {
		return templates.Object{}, err
	}
	return objects[0], nil
}

// render fills a manifest. Each value goes through the json function, so text stays text.
func render[T any](name string, values T) ([]templates.Object, error) {
	manifest, err := template.New(name).Funcs(template.FuncMap{"json": toJSON}).ParseFS(manifests, name)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var text bytes.Buffer
	if err := manifest.Execute(&text, values); err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	objects, err := templates.Parse(text.Bytes())
	if err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	return objects, nil
}

func toJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
