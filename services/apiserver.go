package services

import (
	"net/netip"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

const auditDir = "/var/log/kube-audit"

func (h host) apiServer() *builder {
	b := h.begin(APIServer, h.images.KubeAPIServer, "services.kube-api")
	var etcdServers []string
	for _, n := range h.Config.NodesWith(config.Etcd) {
		etcdServers = append(etcdServers, clientURL(n))
	}
	f := flags{
		"service-cluster-ip-range": join(h.Config.ServiceCIDRs()),
		"allow-privileged":         "true",
		"etcd-servers":             strings.Join(etcdServers, ","),
		"etcd-cafile":              b.trust(h.Identity.EtcdCA),

		"anonymous-auth":           "false",
		"profiling":                "false",
		"authorization-mode":       "Node,RBAC",
		"enable-admission-plugins": "NodeRestriction",
		"client-ca-file":           b.trust(pki.KubernetesCA),
		"tls-min-version":          "VersionTLS12",
		"tls-cipher-suites":        cipherSuites,

		"kubelet-certificate-authority":   b.trust(pki.KubernetesCA),
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",

		"service-account-issuer":           h.Identity.TokenIssuer,
		"api-audiences":                    strings.Join(h.Identity.TokenAudiences, ","),
		"service-account-key-file":         b.file(sslPath("kube-service-account-token-public.pem"), strings.Join(h.PKI.Tokens.Accepted, "")),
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
	f["etcd-certfile"], f["etcd-keyfile"] = b.leaf(pki.EtcdClient)
	f["kubelet-client-certificate"], f["kubelet-client-key"] = b.leaf(pki.KubeletClient)
	f["proxy-client-cert-file"], f["proxy-client-key-file"] = b.leaf(pki.FrontProxyClient)
	if ip, ok := h.advertiseAddress(); ok {
		f["advertise-address"] = ip.String()
	}
	b.Spec.Binds = []string{configDir + ":" + configDir + ":ro"}
	b.audit(f)
	b.encryption(f)
	b.run([]string{"/usr/local/bin/kube-apiserver"}, f, h.Config.Services.KubeAPI.Service)
	b.Ports = []int{APIPort}
	b.Probe = Probe{URL: "https://" + LocalAPI + "/readyz", Authority: pki.KubernetesCA, Leaf: pki.Admin}
	return b
}

// advertiseAddress must be of the Service network's first IP family.
func (h host) advertiseAddress() (netip.Addr, bool) {
	if ip, err := netip.ParseAddr(h.node.InternalAddress); err == nil && ip.Is4() == h.Config.ServiceCIDRs()[0].Addr().Is4() {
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

func (b *builder) audit(f flags) {
	type rule struct {
		Level string `json:"level"`
	}
	policy := struct {
		typeMeta
		OmitStages []string `json:"omitStages"`
		Rules      []rule   `json:"rules"`
	}{typeMeta{"audit.k8s.io/v1", "Policy"}, []string{"RequestReceived"}, []rule{{"Metadata"}}}
	f["audit-policy-file"] = b.file(path.Join(configDir, "audit-policy.yaml"), encode(b, policy))
	f["audit-log-path"] = auditDir + "/audit-log.json"
	f["audit-log-maxage"], f["audit-log-maxbackup"], f["audit-log-maxsize"] = "30", "10", "100"
	b.Spec.Binds = append(b.Spec.Binds, auditDir+":"+auditDir)
}

func (b *builder) encryption(f flags) {
	if len(b.host.Encryption) == 0 {
		return
	}
	type key struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
	type provider struct {
		Keys []key `json:"keys,omitempty"`
	}
	type resource struct {
		Resources []string              `json:"resources"`
		Providers []map[string]provider `json:"providers"`
	}
	var providers []map[string]provider
	for _, k := range b.host.Encryption {
		providers = append(providers, map[string]provider{k.Provider: {[]key{{k.Name, k.Secret}}}})
	}
	f["encryption-provider-config"] = b.file(sslPath("encryption.yaml"), encode(b, struct {
		typeMeta
		Resources []resource `json:"resources"`
	}{
		typeMeta{"apiserver.config.k8s.io/v1", "EncryptionConfiguration"},
		[]resource{{[]string{"secrets"}, append(providers, map[string]provider{"identity": {}})}},
	}))
}
