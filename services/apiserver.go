package services

import (
	"encoding/csv"
	"errors"
	"net/netip"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

func (h host) apiServer() *builder {
	b := h.begin(APIServer, h.images.KubeAPIServer, "services.kube-api")
	b.Spec.Labels[VersionLabel] = h.Version.String()
	settings := h.Config.Services.KubeAPI
	f := flags{
		"service-cluster-ip-range": join(h.Config.ServiceCIDRs()),
		"allow-privileged":         "true",
		"service-node-port-range":  settings.ServiceNodePortRange,

		"anonymous-auth":     "false",
		"profiling":          "false",
		"authorization-mode": "Node,RBAC",
		"client-ca-file":     b.trust(pki.KubernetesCA),
		"tls-min-version":    "VersionTLS12",
		"tls-cipher-suites":  cipherSuites,

		"kubelet-certificate-authority":   b.trust(pki.KubernetesCA),
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",

		"service-account-issuer": h.Identity.TokenIssuer,
		"api-audiences":          strings.Join(h.Identity.TokenAudiences, ","),
		"service-account-key-file": b.file(sslPath("kube-service-account-token-public.pem"),
			strings.Join(h.PKI.Tokens.Accepted, "")),
		"service-account-signing-key-file": b.tokenKey(),

		"requestheader-client-ca-file":       b.trust(pki.FrontProxyCA),
		"requestheader-allowed-names":        pki.FrontProxyClient,
		"requestheader-username-headers":     "X-Remote-User",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",

		// Without this, open watches hold a stopping server for a minute.
		"shutdown-watch-termination-grace-period": "2s",
	}
	f["tls-cert-file"], f["tls-private-key-file"] = b.leaf(pki.APIServer)
	f["kubelet-client-certificate"], f["kubelet-client-key"] = b.leaf(pki.KubeletClient)
	f["proxy-client-cert-file"], f["proxy-client-key-file"] = b.leaf(pki.FrontProxyClient)
	if ip, ok := h.advertiseAddress(); ok {
		f["advertise-address"] = ip.String()
	}
	b.bindConfig(configDir)
	if h.UnverifiedKubelets {
		delete(f, "kubelet-certificate-authority")
	}
	if h.Config.Authorization.Mode == config.None {
		f["authorization-mode"] = "AlwaysAllow"
	}
	// The API server refuses --authorization-mode together with --authorization-config.
	if settings.ExtraArgs["authorization-config"] != "" {
		delete(f, "authorization-mode")
	}
	if auth := h.Config.Authentication; auth.UsesWebhook() {
		f["authentication-token-webhook-config-file"] = b.file(path.Join(configDir, "kube-api-authn-webhook.yaml"),
			string(auth.Webhook.ConfigFile))
		f["authentication-token-webhook-cache-ttl"] = auth.Webhook.CacheTimeout
	}
	b.staticToken(f)
	b.oidc(f)
	b.egress(f)
	b.etcdClient(f)
	b.admission(f)
	b.audit(f)
	b.encryption(f)
	b.runKubernetes([]string{"/usr/local/bin/kube-apiserver"}, f, settings.Service)
	b.serves(pki.APIServer, APIPort, settings.Service)
	b.Ports = []int{APIPort}
	b.Probe = APIProbe()
	return b
}

// APIProbe asks whether the API is ready at a host's local address.
func APIProbe() Probe {
	return Probe{URL: "https://" + LocalAPI + "/readyz", Authority: pki.KubernetesCA, Leaf: pki.Admin}
}

// advertiseAddress must be of the Service network's first IP family.
func (h host) advertiseAddress() (netip.Addr, bool) {
	wantsIPv4 := h.Config.ServiceCIDRs()[0].Addr().Is4()
	if ip, err := netip.ParseAddr(h.node.InternalAddress); err == nil && !ip.IsLoopback() && ip.Is4() == wantsIPv4 {
		return ip, true
	}
	if ips := nodeIPs(h.Config, h.facts); len(ips) > 0 {
		return ips[0], true
	}
	return netip.Addr{}, false
}

func (b *builder) tokenKey() string {
	return b.file(sslPath("kube-service-account-token-key.pem"), string(b.host.PKI.Tokens.Signing))
}

func (b *builder) staticToken(f flags) {
	if b.host.StaticToken == "" {
		return
	}
	user := b.host.Config.Authentication.Token
	record := []string{b.host.StaticToken, user.User, user.User}
	if len(user.Groups) > 0 {
		record = append(record, strings.Join(user.Groups, ","))
	}
	var text strings.Builder
	b.err = errors.Join(b.err, csv.NewWriter(&text).WriteAll([][]string{record}))
	f["token-auth-file"] = b.file(sslPath("static-token.csv"), text.String())
}
