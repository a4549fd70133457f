package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

// OIDC is an OpenID Connect provider whose ID tokens the API accepts.
type OIDC struct {
	IssuerURL      string    `json:"issuer_url" doc:"The provider's URL, exactly as in its tokens' iss claim. Required."`
	ClientID       string    `json:"client_id" doc:"The client that tokens must be issued for. Required."`
	CACert         string    `json:"ca_cert" doc:"The provider's CA certificate, in PEM. Default: the public CAs."`
	UsernameClaim  string    `json:"username_claim" default:"sub" doc:"The claim that has the user's name, such as email."`
	UsernamePrefix string    `json:"username_prefix" default:"oidc:" doc:"Put before each user's name, so that no token can claim to be one of the cluster's own users."`
	GroupsClaim    string    `json:"groups_claim" default:"groups" doc:"The claim that lists the user's groups."`
	GroupsPrefix   string    `json:"groups_prefix" default:"oidc:" doc:"Put before each group's name, for the same reason."`
	Scopes         []string  `json:"scopes" doc:"What kubelogin asks for besides openid, such as email and groups."`
	Bindings       []Binding `json:"bindings" doc:"The rights of the provider's groups."`
}

// A Binding gives a group of the OIDC provider the rights of a ClusterRole.
type Binding struct {
	Group       string `json:"group" doc:"The group's name at the provider, without groups_prefix. Required."`
	ClusterRole string `json:"cluster_role" doc:"Such as view, edit, admin or cluster-admin. Required."`
	Namespace   string `json:"namespace" doc:"The one namespace in which the group has these rights. Default: the whole cluster."`
}

func (c *Config) validateOIDC(r *report) {
	const at = "authentication.oidc."
	o := c.Authentication.OIDC
	if o == nil {
		return
	}
	switch u, err := url.Parse(o.IssuerURL); {
	case err != nil || u.Scheme != "https" || u.Host == "":
		r.errorf(at+"issuer_url", "%q is not an https URL, such as https://login.example.com", o.IssuerURL)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		r.errorf(at+"issuer_url", "cannot have a login, a query or a fragment: use the issuer that the provider names")
	case strings.Contains(u.Path, "/.well-known/"):
		r.errorf(at+"issuer_url", "is the URL of the discovery document: leave out /.well-known/ and what follows")
	}
	if o.ClientID == "" {
		r.errorf(at+"client_id", "is missing: give the id of the client that you registered at the provider")
	}
	r.checkCA(at+"ca_cert", o.CACert)
	for key, prefix := range map[string]string{"username_prefix": o.UsernamePrefix, "groups_prefix": o.GroupsPrefix} {
		const reserved = "system:"
		if prefix == "-" || strings.HasPrefix(prefix, reserved) || strings.HasPrefix(reserved, prefix) {
			r.errorf(at+key, "%q would let the provider's users pass as the cluster's own: use a prefix such as oidc:", prefix)
		}
	}
	for i, b := range o.Bindings {
		b.validate(r, item(at+"bindings", i), o.GroupsPrefix)
	}
	if len(o.Bindings) > 0 && c.Authorization.Mode == None {
		r.errorf(at+"bindings", "would limit nobody, since authorization.mode is none: set it to rbac")
	}
	c.validateOIDCFlags(r)
}

func (b Binding) validate(r *report, at, prefix string) {
	switch {
	case b.Group == "":
		r.errorf(at+".group", "is missing: give the name of a group at the provider")
	case strings.HasPrefix(b.Group, prefix):
		r.advisef(at+".group", "gets the prefix %s a second time: write the name as the provider has it", prefix)
	}
	if b.ClusterRole == "" || len(content.IsPathSegmentName(b.ClusterRole)) > 0 {
		r.errorf(at+".cluster_role", "%q is not the name of a ClusterRole, such as view", b.ClusterRole)
	}
	if b.Namespace != "" && len(validation.IsDNS1123Label(b.Namespace)) > 0 {
		r.errorf(at+".namespace", "%q is not a valid namespace name", b.Namespace)
	}
}

func (c *Config) validateOIDCFlags(r *report) {
	api := c.Services.KubeAPI
	mayAdd := []string{"oidc-required-claim", "oidc-signing-algs"}
	for _, flag := range slices.Sorted(maps.Keys(api.ExtraArgs)) {
		overrides := strings.HasPrefix(flag, "oidc-") && !slices.Contains(mayAdd, flag)
		if overrides || flag == "authentication-config" {
			r.errorf("services.kube-api.extra_args."+flag, "would override authentication.oidc: keep only one of them")
		}
	}
}
