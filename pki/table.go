package pki

import (
	"crypto/x509"
	"slices"
)

// The authorities. Each name is also the name of its file on the hosts.
const (
	KubernetesCA = "kube-ca"
	EtcdCA       = "kube-etcd-ca"
	FrontProxyCA = "kube-apiserver-requestheader-ca"
)

func authorities() []string { return []string{KubernetesCA, EtcdCA, FrontProxyCA} }

// The leaves. Each name is also the name of its file on the hosts.
const (
	Admin             = "kube-admin"
	APIServer         = "kube-apiserver"
	KubeletClient     = "kube-apiserver-kubelet-client"
	EtcdClient        = "kube-apiserver-etcd-client"
	FrontProxyClient  = "kube-apiserver-proxy-client"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	KubeProxy         = "kube-proxy"
	APIProxy          = "api-proxy"
	Etcd              = "kube-etcd"
	Node              = "kube-node"
	Kubelet           = "kube-kubelet"
	TunnelServer      = "konnectivity-server"
	TunnelAgent       = "konnectivity-agent"
	MetricsServer     = "metrics-server" // in a Secret, and on no host
	APIAddress        = "api-address"    // likewise
	EdgeMetrics       = "edge-metrics"   // likewise
)

// A Host is what certificates need to know of a node.
type Host struct {
	Name               string
	Addresses          []string
	Etcd, ControlPlane bool
}

// A Row describes one leaf certificate.
type Row struct {
	Name       string
	Host       string // empty if hosts share it
	Signer     string
	CommonName string
	Groups     []string
	Usages     []x509.ExtKeyUsage
	Names      []string // DNS names and IP addresses
}

// ID is the row's key in [Bundle.Leaves].
func (r Row) ID() string { return ID(r.Name, r.Host) }

// ID is the key in [Bundle.Leaves] of a host's own certificate.
func ID(name, host string) string {
	if host == "" {
		return name
	}
	return name + "@" + host
}

// Table lists the leaves of a cluster whose API is also known by apiNames.
// No certificate names another host, so adding a node changes nothing on the rest.
func Table(hosts []Host, apiNames []string) []Row {
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	server := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	both := slices.Concat(server, client)
	loopback := loopbackNames()
	rows := []Row{
		{Admin, "", KubernetesCA, Admin, []string{"system:masters"}, client, nil},
		{KubeletClient, "", KubernetesCA, KubeletClient, nil, client, nil},
		{EtcdClient, "", EtcdCA, EtcdClient, nil, client, nil},
		{FrontProxyClient, "", FrontProxyCA, FrontProxyClient, nil, client, nil},
		{ControllerManager, "", KubernetesCA, "system:kube-controller-manager", nil, both, loopback},
		{Scheduler, "", KubernetesCA, "system:kube-scheduler", nil, both, loopback},
	}
	for _, h := range hosts {
		own := append([]string{h.Name}, h.Addresses...)
		rows = append(rows,
			Row{Node, h.Name, KubernetesCA, "system:node:" + h.Name, []string{"system:nodes"}, client, nil},
			Row{Kubelet, h.Name, KubernetesCA, Kubelet, nil, server, own},
			Row{KubeProxy, h.Name, KubernetesCA, "system:kube-proxy", nil, client, nil})
		if h.Etcd {
			rows = append(rows, Row{Etcd, h.Name, EtcdCA, Etcd, nil, both, slices.Concat(own, loopback)})
		}
		if h.ControlPlane {
			rows = append(rows, Row{
				APIServer, h.Name, KubernetesCA, APIServer, nil, server, slices.Concat(own, loopback, apiNames),
			})
		} else {
			rows = append(rows, proxyRow(h.Name))
		}
	}
	return rows
}

// UserRow describes a person's certificate.
func UserRow(user string, groups []string) Row {
	return Row{
		Signer: KubernetesCA, CommonName: user, Groups: groups, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// MetricsRow describes the certificate by which the API servers know the metrics server.
func MetricsRow() Row {
	server := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return Row{
		MetricsServer, "", FrontProxyCA, MetricsServer, nil, server, []string{MetricsServer + ".kube-system.svc"},
	}
}

// EdgeMetricsUser may ask the edge nodes' kubelets through the API.
const EdgeMetricsUser = "slipway:edge-metrics"

// EdgeMetricsRow describes the certificate of the proxy that answers the metrics server at the edge nodes' addresses.
func EdgeMetricsRow(addresses []string) Row {
	both := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return Row{EdgeMetrics, "", KubernetesCA, EdgeMetricsUser, nil, both, addresses}
}

func loopbackNames() []string { return []string{"localhost", "127.0.0.1", "::1"} }

// No role is bound to this user: it may read /readyz, as anyone who is authenticated may.
func proxyRow(host string) Row {
	return Row{
		APIProxy, host, KubernetesCA, "slipway:api-proxy", nil, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, nil,
	}
}

// APIAddressRow describes the certificate with which the proxies behind the API's own address check the API servers.
func APIAddressRow() Row {
	row := proxyRow("")
	row.Name = APIAddress
	return row
}

// HostedRows describes the certificates of a hosted control plane, which its replicas share.
func HostedRows(apiNames []string, etcdName string) []Row {
	server := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return []Row{
		{APIServer, "", KubernetesCA, APIServer, nil, server, append(loopbackNames(), apiNames...)},
		{Etcd, "", EtcdCA, Etcd, nil, append(server, x509.ExtKeyUsageClientAuth), append(loopbackNames(), etcdName)},
		proxyRow(""),
	}
}

// TunnelRows describes the certificates of Konnectivity's servers, and of the agents on some hosts.
// The Kubernetes CA does not sign them, because any user could then connect as an agent.
func TunnelRows(hosts []string) []Row {
	server := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	rows := []Row{{TunnelServer, "", FrontProxyCA, TunnelServer, nil, server, loopbackNames()}}
	for _, host := range hosts {
		rows = append(rows, Row{TunnelAgent, host, FrontProxyCA, TunnelAgent + ":" + host, nil, client, nil})
	}
	return rows
}
