package config

import (
	"crypto/tls"
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

func oneOf(r *report, at, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		r.errorf(at, "%q is not known: use %s", value, strings.Join(allowed, " or "))
	}
}

func (c *Config) validateAPI(r *report) {
	const at = "services.kube-api."
	api := c.Services.KubeAPI
	low, high, _ := strings.Cut(api.ServiceNodePortRange, "-")
	first, _ := strconv.Atoi(low)
	if last, _ := strconv.Atoi(high); !isPort(low) || !isPort(high) || first > last {
		r.errorf(at+"service_node_port_range", "%q is not a range of ports, such as 30000-32767",
			api.ServiceNodePortRange)
	}
	oneOf(r, at+"pod_security_configuration", api.PodSecurity, "privileged", "baseline", "restricted")
	api.AuditLog.Configuration.validate(r, at+"audit_log.configuration.")
	api.validateAdmission(r, at)
	e := api.SecretsEncryption
	if isGiven(Secret(e.Custom), e.CustomEnv, e.CustomFile) && e.Enabled != nil && !*e.Enabled {
		r.errorf(at+"secrets_encryption_config.enabled",
			"is false, so custom_config would not encrypt anything: set it to true, or remove custom_config")
	} else if e.Custom != "" {
		requireList(r, at+"secrets_encryption_config.custom_config", Object(e.Custom), "resources")
	}
	c.Authentication.validate(r)
	c.validateOIDC(r)
	if c.Authentication.UsesToken() && api.ExtraArgs["token-auth-file"] != "" {
		r.errorf(at+"extra_args.token-auth-file",
			"would override the token in authentication.strategy: keep only one of them")
	}
	oneOf(r, "authorization.mode", c.Authorization.Mode, "rbac", None)
	if c.Authorization.Mode == None {
		r.advisef("authorization.mode", "none lets every pod and every node do anything in the cluster: prefer rbac")
	}
	for gate := range c.FeatureGates {
		if !regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`).MatchString(gate) {
			r.errorf("feature_gates."+gate, "is not the name of a feature gate, such as ImageVolume")
		}
	}
}

func requireList(r *report, at string, object Object, key string) {
	var fields map[string]json.RawMessage
	var list []json.RawMessage
	if json.Unmarshal([]byte(object), &fields) != nil || json.Unmarshal(fields[key], &list) != nil || len(list) == 0 {
		r.errorf(at, "needs a list of %s", key)
	}
}

func (a AuditConfig) validate(r *report, at string) {
	oneOf(r, at+"format", a.Format, "json", "legacy")
	isFile := path.IsAbs(a.Path) && path.Dir(a.Path) != "/" && !strings.Contains(a.Path, ":")
	if a.Path != "-" && !isFile {
		r.errorf(at+"path", "%q is not - or the absolute path of a file in a folder", a.Path)
	}
	for key, value := range map[string]int{"max_age": *a.MaxAge, "max_backup": *a.MaxBackup, "max_size": a.MaxSize} {
		if value < 0 {
			r.errorf(at+key, "cannot be negative")
		}
	}
	if a.Policy != "" {
		requireList(r, at+"policy", a.Policy, "rules")
	}
}

// An AdmissionPlugin is one entry of an AdmissionConfiguration.
type AdmissionPlugin struct {
	Name          string          `json:"name"`
	Path          string          `json:"path,omitempty"`
	Configuration json.RawMessage `json:"configuration,omitempty"`
}

// AdmissionPlugins returns the entries of admission_configuration.
func (api KubeAPI) AdmissionPlugins() []AdmissionPlugin {
	var written struct{ Plugins []AdmissionPlugin }
	_ = json.Unmarshal([]byte(api.Admission), &written) // validation has checked it
	return written.Plugins
}

func (api KubeAPI) validateAdmission(r *report, at string) {
	if api.Admission != "" {
		validateObject[struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Plugins    []AdmissionPlugin `json:"plugins"`
		}](r, at+"admission_configuration", api.Admission)
	}
	for _, plugin := range api.AdmissionPlugins() {
		if plugin.Name == "PodSecurity" && api.PodSecurity != "privileged" {
			r.errorf(at+"pod_security_configuration",
				"admission_configuration sets up PodSecurity too: keep one of them")
		}
		if plugin.Name == "EventRateLimit" && api.EventRateLimit.Configuration != "" {
			r.errorf(at+"event_rate_limit.configuration",
				"admission_configuration sets up EventRateLimit too: keep one of them")
		}
	}
	if limit := api.EventRateLimit; limit.Configuration != "" {
		requireList(r, at+"event_rate_limit.configuration", limit.Configuration, "limits")
		if !limit.Enabled {
			r.warnf(at+"event_rate_limit.configuration", "has no effect: set enabled to true")
		}
	}
	hasSettings := api.Admission != "" || api.PodSecurity != "privileged" || api.EventRateLimit.Enabled
	if api.ExtraArgs["admission-control-config-file"] != "" && hasSettings {
		r.errorf(at+"extra_args.admission-control-config-file",
			"would override the admission settings in cluster.yml: put the file's content in admission_configuration")
	}
	if api.ExtraArgs["audit-policy-file"] != "" && api.AuditLog.Configuration.Policy != "" {
		r.errorf(at+"extra_args.audit-policy-file", "would override the policy in audit_log: keep only one of them")
	}
	if strings.Contains(api.ExtraArgs["enable-admission-plugins"], "PodSecurityPolicy") {
		r.errorf(at+"extra_args.enable-admission-plugins",
			"PodSecurityPolicy was removed in Kubernetes 1.25: remove it, and use pod_security_configuration")
	}
}

func (a Authentication) validate(r *report) {
	const at = "authentication.webhook."
	for strategy := range strings.SplitSeq(strings.ToLower(a.Strategy), "|") {
		switch strings.TrimSpace(strategy) {
		case "x509", "webhook", "token":
		case "basic":
			r.errorf("authentication.strategy", "basic authentication was removed in Kubernetes 1.19: use x509|token")
		default:
			r.errorf("authentication.strategy", "%q is not known: use x509, x509|webhook or x509|token", a.Strategy)
		}
	}
	if len(a.Token.Groups) > 0 && !a.UsesToken() {
		r.warnf("authentication.token", "has no effect: set strategy to x509|token")
	} else if strings.Contains(strings.Join(a.Token.Groups, ""), ",") {
		r.errorf("authentication.token.groups", "a group's name cannot contain a comma: list each group separately")
	}
	if _, err := time.ParseDuration(a.Webhook.CacheTimeout); err != nil {
		r.errorf(at+"cache_timeout", "%q is not a duration, such as 5s", a.Webhook.CacheTimeout)
	}
	given := isGiven(a.Webhook.ConfigFile, a.Webhook.ConfigFileEnv, a.Webhook.ConfigFileFile)
	switch {
	case !a.UsesWebhook() && given:
		r.warnf(at+"config_file", "has no effect: set strategy to x509|webhook")
	case given && a.Webhook.ConfigFile == "": // CheckReferences reports it
	case a.UsesWebhook() && !isKubeconfig(string(a.Webhook.ConfigFile)):
		r.errorf(at+"config_file", "must be the text of a kubeconfig for the webhook, not a path")
	}
}

func isKubeconfig(text string) bool {
	var kubeconfig struct{ Clusters []yaml.Node }
	return yaml.Unmarshal([]byte(text), &kubeconfig) == nil && len(kubeconfig.Clusters) > 0
}

func isEtcdURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	return u.Scheme == "https" && isHost(u.Hostname()) && isPort(u.Port())
}

func validateIDs(r *report, prefix string, uid, gid int) {
	for key, id := range map[string]int{"uid": uid, "gid": gid} {
		if id < 0 || int64(id) >= 1<<31 {
			r.errorf(prefix+key, "%d is not a user or group id", id)
		}
	}
}

func (c *Config) validateEtcd(r *report) {
	const at = "services.etcd."
	e := c.Services.Etcd
	validateIDs(r, at, e.UID, e.GID)
	parts := map[string]string{
		"path": e.Path, "ca_cert": e.CACert, "cert": e.Cert, "key": string(e.Key) + e.KeyEnv + e.KeyFile,
	}
	for key, value := range parts {
		if value != "" && !e.External() {
			r.warnf(at+key, "has no effect without external_urls")
		} else if value == "" && e.External() {
			r.errorf(at+key, "is missing: an external etcd needs path, ca_cert, cert and key")
		}
	}
	if !e.External() {
		return
	}
	if len(c.NodesWith(Etcd)) > 0 {
		r.errorf(at+"external_urls", "some nodes also have the role etcd: remove that role, or remove external_urls")
	}
	for i, text := range e.ExternalURLs {
		if !isEtcdURL(text) {
			r.errorf(item(at+"external_urls", i), "is not https://HOST:PORT")
		}
	}
	r.checkCA(at+"ca_cert", e.CACert)
	if _, err := tls.X509KeyPair([]byte(e.Cert), []byte(e.Key)); err != nil && e.Cert != "" && e.Key != "" {
		r.errorf(at+"cert",
			"cert and key are not a matching certificate and key in PEM: paste the content of both files (%v)", err)
	}
}

func (c *Config) validateCloud(r *report) {
	switch cloud := c.CloudProvider; {
	case cloud.External():
	case cloud.Name != "" && cloud.Name != None:
		r.errorf("cloud_provider.name", noInTreeCloud)
	case isGiven(cloud.Config, cloud.ConfigEnv, cloud.ConfigFile):
		r.errorf("cloud_provider.name", "must be external for customCloudProvider to be used")
	}
}
