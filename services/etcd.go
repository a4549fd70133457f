package services

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// PeerURL is where other members reach a node's etcd.
func PeerURL(n config.Node) string { return "https://" + hostPort(n.InternalAddress, EtcdPeerPort) }

// InitialCluster lists the desired members, as etcd's flag of that name takes them.
func (c Cluster) InitialCluster() string {
	var members []string
	for _, n := range c.Config.NodesWith(config.Etcd) {
		members = append(members, c.Identity.EtcdMembers[n.Name]+"="+PeerURL(n))
	}
	return strings.Join(members, ",")
}

func clientURL(n config.Node) string { return "https://" + hostPort(n.InternalAddress, EtcdPort) }

// listenAddress is the internal address if the host really has it, which behind NAT it does not.
func (h host) listenAddress() (address string, everywhere bool) {
	if ip, err := netip.ParseAddr(h.node.InternalAddress); err == nil && slices.Contains(h.facts.Addresses, ip) {
		return ip.String(), false
	}
	return anywhere, true
}

func (h host) etcd() *builder {
	b := h.begin(Etcd, h.images.Etcd, "services.etcd")
	trust := b.trust(h.Identity.EtcdCA)
	certificate, key := b.leaf(pki.Etcd)
	local := "https://" + LocalEtcd
	address, everywhere := h.listenAddress()
	listen := "https://" + hostPort(address, EtcdPort)
	if !everywhere {
		listen += "," + local
	}
	b.Spec.Binds = []string{h.Config.HostPath("/var/lib/etcd") + ":" + config.EtcdMount}
	if h.facts.ConfigClosed {
		b.bindConfig(sslDir)
	} else {
		b.bindConfig(configDir)
	}
	settings, folders := h.Config.Services.Etcd, FoldersOf(h.Config)
	b.Spec.User = fmt.Sprintf("%d:%d", settings.UID, settings.GID)
	b.Owns = slices.DeleteFunc([]string{folders.Etcd, folders.EtcdWAL}, func(dir string) bool { return dir == "" })
	b.Spec.Env = h.etcdctlEnv()
	f := flags{
		"name":                        h.Identity.EtcdMembers[h.node.Name],
		"data-dir":                    config.EtcdMount,
		"listen-client-urls":          listen,
		"listen-peer-urls":            "https://" + hostPort(address, EtcdPeerPort),
		"advertise-client-urls":       clientURL(h.node),
		"initial-advertise-peer-urls": PeerURL(h.node),
		"initial-cluster-token":       h.ID,
		"client-cert-auth":            "true",
		"trusted-ca-file":             trust,
		"cert-file":                   certificate,
		"key-file":                    key,
		"peer-client-cert-auth":       "true",
		"peer-trusted-ca-file":        trust,
		"peer-cert-file":              certificate,
		"peer-key-file":               key,
		"tls-min-version":             "TLS1.2",
		"cipher-suites":               cipherSuites,
	}
	// TLS 1.3 has no suites to choose from, and etcd refuses a list.
	if settings.ExtraArgs["tls-min-version"] == "TLS1.3" {
		delete(f, "cipher-suites")
	}
	b.Ports = []int{EtcdPort, EtcdPeerPort}
	// This listener serves only /metrics and the health checks. A certificate for the client port would read all data.
	if h.Config.Monitoring.ExposeComponents && settings.ExtraArgs["listen-metrics-urls"] == "" {
		f["listen-metrics-urls"] = "http://" + hostPort(address, EtcdMetricsPort)
		b.Ports = append(b.Ports, EtcdMetricsPort)
	}
	maps.Copy(f, corruptionChecks(h.images.Etcd, settings.ExtraArgs))
	b.run([]string{"/usr/local/bin/etcd"}, f, settings.Service)

	b.Spec.FirstStart = []string{"--initial-cluster=" + h.InitialCluster(), "--initial-cluster-state=new"}
	if h.Established {
		b.Spec.FirstStart[1] = "--initial-cluster-state=existing"
	}
	b.serves(pki.Etcd, EtcdPort, settings.Service)
	// A member that is out of space still votes, and raising its quota means replacing its container, so NOSPACE does
	// not count as unhealthy.
	b.Probe = Probe{URL: local + "/health?exclude=NOSPACE", Authority: h.Identity.EtcdCA, Leaf: pki.EtcdClient}
	return b
}

// EtcdVersion is the version in an etcd image's tag, or nil if it has none.
func EtcdVersion(image string) *version.Version {
	tag := regexp.MustCompile(`:v?(3\.\d+\.\d+)[^/:]*(@|$)`).FindStringSubmatch(image)
	if tag == nil {
		return nil
	}
	return version.MustParseGeneric(tag[1])
}

// corruptionChecks has members compare their data when one starts, after each compaction, and every few hours.
// There are none if the user has set any, or if the image's tag does not say how its etcd spells them.
func corruptionChecks(image string, user map[string]string) flags {
	for name := range user {
		if strings.Contains(name, "corrupt-check") || strings.Contains(name, "compact-hash-check") {
			return nil
		}
	}
	const period = "4h"
	switch v := EtcdVersion(image); {
	case v == nil || v.LessThan(version.MustParseGeneric("3.5.5")):
		return nil
	case v.Minor() == 5:
		return flags{
			"experimental-initial-corrupt-check": "true", "experimental-compact-hash-check-enabled": "true",
			"experimental-corrupt-check-time": period,
		}
	}
	return flags{"feature-gates": "InitialCorruptCheck=true,CompactHashCheck=true", "corrupt-check-time": period}
}

func (h host) etcdctlEnv() []string {
	return []string{
		"ETCDCTL_ENDPOINTS=https://" + LocalEtcd, "ETCDCTL_CACERT=" + sslPath(h.Identity.EtcdCA+".pem"),
		"ETCDCTL_CERT=" + sslPath(pki.Etcd+".pem"), "ETCDCTL_KEY=" + sslPath(pki.Etcd+"-key.pem"),
	}
}

// readByEtcd is true of the files that belong to etcd's user, even where another component reads them too.
func (h host) readByEtcd(path string) bool {
	files := []string{sslPath(h.Identity.EtcdCA + ".pem"), sslPath(pki.Etcd + ".pem"), sslPath(pki.Etcd + "-key.pem")}
	return h.node.Is(config.Etcd) && slices.Contains(files, path)
}

// etcdClient points an API server at etcd.
func (b *builder) etcdClient(f flags) {
	if e := b.host.Config.Services.Etcd; e.External() {
		f["etcd-servers"], f["etcd-prefix"] = strings.Join(e.ExternalURLs, ","), e.Path
		f["etcd-cafile"] = b.file(sslPath("kube-etcd-client-ca.pem"), e.CACert)
		f["etcd-certfile"] = b.file(sslPath("kube-etcd-client.pem"), e.Cert)
		f["etcd-keyfile"] = b.file(sslPath("kube-etcd-client-key.pem"), string(e.Key))
		return
	}
	var servers []string
	for _, n := range b.host.Config.NodesWith(config.Etcd) {
		servers = append(servers, clientURL(n))
	}
	f["etcd-servers"], f["etcd-cafile"] = strings.Join(servers, ","), b.trust(b.host.Identity.EtcdCA)
	f["etcd-certfile"], f["etcd-keyfile"] = b.leaf(pki.EtcdClient)
}
