// Package templates is not part of the Go API.
// It owns the manifests of the built-in add-ons, and renders them from typed values.
package templates

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/slipway-k8s/slipway/config"
)

//go:embed manifests
var manifests embed.FS

// The add-ons' workloads, all in one namespace.
const (
	Namespace        = "kube-system"
	ConfigMap        = "slipway-config"
	DNSDeployment    = "coredns"
	PolicyDaemonSet  = "kube-router"
	IngressDaemonSet = "traefik"
)

// StampAnnotation holds [Values.Stamp] on each of the add-ons' pods.
const StampAnnotation = "slipway-k8s.github.io/stamp"

// An AddOn is a job that a built-in add-on does.
type AddOn string

// These are named as their blocks in cluster.yml.
const (
	Network    AddOn = "network"
	DNS        AddOn = "dns"
	Ingress    AddOn = "ingress"
	Monitoring AddOn = "monitoring"
)

// AddOns lists the jobs of the built-in add-ons.
func AddOns() []AddOn { return []AddOn{Network, DNS, Ingress, Monitoring} }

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
	Kept []AddOn
	// Adopted is set if the pods have their addresses from RKE's Flannel, whose leases must carry on.
	Adopted bool
	// SELinux is set if any node confines its pods.
	SELinux bool
	// Calico is Calico's published manifest, for the plugins that need one.
	Calico []byte
	// API is where pods reach a hosted control plane.
	API struct {
		Address string
		Port    int
	}
	// Metrics is the metrics server's certificate, its key, and the CAs that may have signed it.
	Metrics struct{ Certificate, Key, CAs []byte }
}

// An addOnRow describes one built-in add-on. To add an add-on, add its row and the file with its render function.
type addOnRow struct {
	job    AddOn // empty if no other tool can have installed it
	wanted bool
	render func(Values) ([]Object, error)
}

// addOnTable lists the add-ons, each after those that it needs.
func addOnTable(v Values) []addOnRow {
	c := v.Config
	return []addOnRow{
		{"", true, rbac},
		{"", v.API.Address != "", apiEndpoint},
		{Network, c.Network.Plugin == config.Flannel, flannel},
		{Network, c.Network.Plugin == config.Flannel && *c.Network.Policy, kubeRouter},
		{Network, v.Calico != nil, calico},
		{DNS, c.DNS.Provider != config.None, coreDNS},
		{DNS, c.DNS.NodeLocal.Address != "", nodeLocalDNS},
		{Ingress, c.Ingress.Provider != config.None, traefik},
		{Monitoring, c.Monitoring.Provider != config.None, metricsServer},
	}
}

// Render returns the objects of every add-on that is wanted, and that nobody else has installed.
func Render(v Values) ([]Object, error) {
	var objects []Object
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

func rbac(v Values) ([]Object, error) { return render("rbac.yaml", v) }

func apiEndpoint(v Values) ([]Object, error) {
	family := "IPv4"
	if strings.Contains(v.API.Address, ":") {
		family = "IPv6"
	}
	return render("api-endpoint.yaml", struct {
		Address, Family string
		Port            int
	}{v.API.Address, family, v.API.Port})
}

// Applied returns the ConfigMap that holds the cluster file, without its secrets.
func Applied(c *config.Config) (Object, error) {
	text, err := c.Shareable()
	if err != nil {
		return Object{}, err
	}
	objects, err := render("config.yaml", text)
	if err != nil {
		return Object{}, err
	}
	return objects[0], nil
}

// render fills a manifest. Each value goes through the json function, so text stays text.
func render[T any](name string, values T) ([]Object, error) {
	manifest, err := template.New(name).Funcs(template.FuncMap{"json": toJSON}).ParseFS(manifests, "manifests/"+name)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var text bytes.Buffer
	if err := manifest.Execute(&text, values); err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	objects, err := Parse(text.Bytes())
	if err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	return objects, nil
}

func toJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
