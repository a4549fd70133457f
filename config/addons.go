package config

import (
	"crypto/x509"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Monitoring is the metrics server, and the components' own metrics.
type Monitoring struct {
	Provider         string            `json:"provider" default:"metrics-server" doc:"metrics-server or none."`
	Replicas         int               `json:"replicas" default:"1" doc:"Number of metrics-server pods."`
	Options          map[string]string `json:"options" doc:"Flags of metrics-server, without the leading dashes."`
	PriorityClass    string            `json:"metrics_server_priority_class_name" doc:"Priority class of the metrics-server pods."`
	ExposeComponents bool              `json:"expose_components" doc:"Let Prometheus scrape etcd, the scheduler, the controller manager and kube-proxy at each node's address. A change restarts these components."`
	Placement
}

// A Chart is a Helm release.
type Chart struct {
	Name         string            `json:"name" doc:"The release's name. Required."`
	Chart        string            `json:"chart" doc:"The chart's name in repository, oci://REGISTRY/PATH, or a local folder or .tgz file. Required."`
	Repository   string            `json:"repository" doc:"URL of the chart repository."`
	Version      string            `json:"version" doc:"Version of the chart. If unset, a new release gets the newest version, and an installed release keeps its version."`
	Namespace    string            `json:"namespace" default:"default" doc:"Namespace of the release. Slipway creates it if it is missing."`
	Values       Object            `json:"values" doc:"The chart's values."`
	ValuesFiles  []string          `json:"values_files" doc:"Files of values. They are merged in this order, and values is merged over them."`
	ValuesEnv    map[string]string `json:"values_env" doc:"Single values from the workstation's environment, as PATH.OF.VALUE: VARIABLE. They are strings, count as secrets, and win over the other values."`
	User         string            `json:"user" doc:"User name for the repository. For an OCI registry, use private_registries."`
	Password     Secret            `json:"password" doc:"Password for the repository."`
	PasswordEnv  string            `json:"password_env"`
	PasswordFile string            `json:"password_file"`
	CACert       string            `json:"ca_cert" doc:"The repository's CA certificate, in PEM."`

	envValues map[string]Secret
}

// EnvValues returns what the variables of values_env hold, by the keys of values_env.
func (c Chart) EnvValues() map[string]Secret { return c.envValues }

// SplitValuePath splits a key of values_env at its dots. As in Helm, a dot in a name is written as \. instead.
func SplitValuePath(key string) []string {
	names := strings.Split(strings.ReplaceAll(key, `\.`, "\x00"), ".")
	for i, name := range names {
		names[i] = strings.ReplaceAll(name, "\x00", ".")
	}
	return names
}

func (c Chart) validateValues(r *report, at string) {
	for key := range c.ValuesEnv {
		if slices.Contains(SplitValuePath(key), "") || strings.ContainsAny(key, "[]") {
			r.errorf(child(at+".values_env", key),
				"is not the path of a value, such as database.password; an item of a list cannot be set here")
		}
		for other := range c.ValuesEnv {
			if strings.HasPrefix(key, other+".") {
				r.errorf(child(at+".values_env", key), "is inside %s, which is a single value: keep one of them", other)
			}
		}
	}
	for i, file := range c.ValuesFiles {
		if file == "" {
			r.errorf(item(at+".values_files", i), "is empty: name a file, or remove the item")
		}
	}
}

// Remote reports whether the chart is downloaded.
func (c Chart) Remote() bool { return c.Repository != "" || strings.Contains(c.Chart, "://") }

// SplitInclude splits an entry of addons_include into its path or URL, and its checksum, which may be empty.
func SplitInclude(entry string) (place, sha256 string, remote bool) {
	place, sha256, _ = strings.Cut(entry, "#sha256=")
	return place, strings.ToLower(sha256), strings.HasPrefix(place, "http://") || strings.HasPrefix(place, "https://")
}

func (c *Config) validateAddons(r *report) {
	c.validateNetwork(r)
	c.validateDNS(r)
	c.validateIngress(r)
	c.validateLoadBalancer(r)
	c.Storage.validate(r)
	oneOf(r, "monitoring.provider", c.Monitoring.Provider, "metrics-server", None)
	c.Monitoring.validatePlacement(r, "monitoring")
	c.AddonTimeout.validate(r, "addon_timeout")
	if c.Monitoring.Replicas < 0 {
		r.errorf("monitoring.replicas", "cannot be negative")
	}
	for i, entry := range c.AddonsInclude {
		switch place, sum, _ := SplitInclude(entry); {
		case place != entry && !regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString(sum):
			r.errorf(item("addons_include", i), "the checksum after #sha256= is not 64 hexadecimal digits")
		case strings.HasPrefix(place, "http://") && sum == "":
			r.advisef(item("addons_include", i),
				"this URL uses plain http, so the manifest could be changed in transit: "+
					"use https, or append #sha256=CHECKSUM")
		}
	}
	seen := map[[2]string]bool{}
	for i, chart := range c.HelmCharts {
		at, key := item("helm_charts", i), [2]string{chart.Namespace, chart.Name}
		switch {
		case !isDomain(chart.Name) || len(chart.Name) > 53:
			r.errorf(at+".name", "%q is not a valid release name: use up to 53 lower-case letters, digits and dashes",
				chart.Name)
		case len(validation.IsDNS1123Label(chart.Namespace)) > 0:
			r.errorf(at+".namespace",
				"%q is not a valid namespace name: use up to 63 lower-case letters, digits and dashes", chart.Namespace)
		case seen[key]:
			r.errorf(at+".name",
				"another entry already has the release %s in this namespace: rename or remove one of them", chart.Name)
		case chart.Chart == "":
			r.errorf(at+".chart", "is missing: give a name with repository, an oci:// reference, or a folder")
		}
		seen[key] = true
		r.checkCA(at+".ca_cert", chart.CACert)
		chart.validateValues(r, at)
	}
}

func (r *report) checkCA(at, text string) {
	if text != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
		r.errorf(at, "is not a certificate in PEM: paste the content of the file, not its path")
	}
}

// hideAddonSecrets hides the secrets in the add-ons' settings. It copies each map and slice before changing it, because
// they are shared with the original configuration.
func (c *Config) hideAddonSecrets() {
	secret := regexp.MustCompile(`(?i)passw|\bpass\b|pwd|secret|token|credential|` +
		`(access|api|license|encryption|private|signing|shared).?key|dsn\b|hooks?[./]|://[^/\s]*@`)
	hideURL := func(text string) string {
		if strings.Contains(text, "://") && regexp.MustCompile(`://[^/]*@|\?`).MatchString(text) {
			return hidden
		}
		return text
	}
	hide := func(o Object) Object {
		if secret.MatchString(string(o)) {
			return `"` + hidden + `"`
		}
		return o
	}
	if secret.MatchString(c.Addons) {
		c.Addons = hidden
	}
	for i, n := range c.Nodes {
		c.Nodes[i].StaticPods = hideStaticPods(n.StaticPods, secret.MatchString)
	}
	for _, pool := range c.Pools {
		pool.StaticPods = hideStaticPods(pool.StaticPods, secret.MatchString)
	}
	c.Files = slices.Clone(c.Files)
	for i, f := range c.Files {
		if f.Content != "" && (f.IsSecret() || secret.MatchString(f.Content)) {
			c.Files[i].Content = hidden
		}
	}
	c.AddonsInclude, c.HelmCharts = slices.Clone(c.AddonsInclude), slices.Clone(c.HelmCharts)
	for i, entry := range c.AddonsInclude {
		c.AddonsInclude[i] = hideURL(entry)
	}
	for i, chart := range c.HelmCharts {
		c.HelmCharts[i].Values = hide(chart.Values)
		c.HelmCharts[i].Repository = hideURL(chart.Repository)
		c.HelmCharts[i].Chart = hideURL(chart.Chart)
	}
	c.Network.Manifest, c.Ingress.Options = hideURL(c.Network.Manifest), maps.Clone(c.Ingress.Options)
	for name, value := range c.Ingress.Options {
		c.Ingress.Options[name] = hideURL(value)
	}
	c.Ingress.ExtraEnvs, c.Ingress.ExtraArgs = slices.Clone(c.Ingress.ExtraEnvs), maps.Clone(c.Ingress.ExtraArgs)
	for i, variable := range c.Ingress.ExtraEnvs {
		if !strings.Contains(string(variable), `"valueFrom"`) {
			c.Ingress.ExtraEnvs[i] = hide(variable)
		}
	}
	for name, value := range c.Ingress.ExtraArgs {
		if secret.MatchString(name + " " + value) {
			c.Ingress.ExtraArgs[name] = hidden
		}
	}
}
