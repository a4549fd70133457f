package services

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/slipway-k8s/slipway/config"
)

// withType gives a user's object the apiVersion and kind that it may have left out.
func withType(object string, t typeMeta) (string, error) {
	head, err := json.Marshal(t)
	if err != nil {
		return "", err
	}
	merged, err := jsonpatch.MergePatch(head, []byte(object))
	return string(merged), err
}

func (b *builder) typed(object config.Object, apiVersion, kind string) string {
	text, err := withType(string(object), typeMeta{apiVersion, kind})
	b.err = errors.Join(b.err, err)
	return text
}

func (b *builder) audit(f flags) {
	log := b.host.Config.Services.KubeAPI.AuditLog
	if !*log.Enabled {
		return
	}
	c := log.Configuration
	policy := cmp.Or(c.Policy, `{"omitStages": ["RequestReceived"], "rules": [{"level": "Metadata"}]}`)
	// The user's own file may be at this very path.
	if b.host.Config.Services.KubeAPI.ExtraArgs["audit-policy-file"] == "" {
		f["audit-policy-file"] = b.file(path.Join(configDir, "audit-policy.yaml"),
			b.typed(policy, "audit.k8s.io/v1", "Policy")+"\n")
	}
	f["audit-log-path"], f["audit-log-format"] = c.Path, c.Format
	f["audit-log-maxage"] = strconv.Itoa(*c.MaxAge)
	f["audit-log-maxbackup"] = strconv.Itoa(*c.MaxBackup)
	f["audit-log-maxsize"] = strconv.Itoa(c.MaxSize)
	if c.Path != "-" {
		b.Spec.Binds = append(b.Spec.Binds, b.host.Config.HostPath(path.Dir(c.Path))+":"+path.Dir(c.Path))
	}
}

func (b *builder) admission(f flags) {
	api := b.host.Config.Services.KubeAPI
	plugins := api.AdmissionPlugins()
	configure := func(name, configuration string) {
		if !slices.ContainsFunc(plugins, func(p config.AdmissionPlugin) bool { return p.Name == name }) {
			plugins = append(plugins, config.AdmissionPlugin{Name: name, Configuration: json.RawMessage(configuration)})
		}
	}
	f["enable-admission-plugins"] = "NodeRestriction"
	if api.AlwaysPullImages {
		f["enable-admission-plugins"] += ",AlwaysPullImages"
	}
	if api.EventRateLimit.Enabled {
		f["enable-admission-plugins"] += ",EventRateLimit"
		limits := cmp.Or(api.EventRateLimit.Configuration,
			`{"limits": [{"type": "Server", "qps": 5000, "burst": 20000}]}`)
		configure("EventRateLimit", b.typed(limits, "eventratelimit.admission.k8s.io/v1alpha1", "Configuration"))
	}
	if level := api.PodSecurity; level != "privileged" {
		configure("PodSecurity", encode(b, struct {
			typeMeta
			Defaults   map[string]string   `json:"defaults"`
			Exemptions map[string][]string `json:"exemptions"`
		}{
			typeMeta{"pod-security.admission.config.k8s.io/v1", "PodSecurityConfiguration"},
			map[string]string{"enforce": level, "audit": level, "warn": level},
			map[string][]string{"namespaces": {"kube-system", "ingress-nginx"}},
		}))
	}
	if len(plugins) > 0 {
		f["admission-control-config-file"] = b.file(path.Join(configDir, "admission.yaml"), encode(b, struct {
			typeMeta
			Plugins []config.AdmissionPlugin `json:"plugins"`
		}{typeMeta{"apiserver.config.k8s.io/v1", "AdmissionConfiguration"}, plugins}))
	}
}
