package config

import (
	"strings"
	"testing"
)

func TestHostedAndEdgeMistakes(t *testing.T) {
	const edge = "hosted: {namespace: a}\nnodes: [{address: e, user: u, role: [worker], edge: true}]\n"
	for _, c := range []struct{ text, path, says string }{
		{"hosted: {replicas: 2}", "hosted.namespace", "one of its own"},
		{"hosted: {namespace: a, advertise_address: api.example}", "hosted.advertise_address", "api_endpoint"},
		{"hosted: {namespace: a, etcd: {storage: {size: big}}}", "hosted.etcd.storage.size", "8Gi"},
		{"hosted: {namespace: a}\nnodes: [{address: a, user: u, role: [etcd]}]", "nodes[0].role", "only be a worker"},
		{"hosted: {namespace: a}\nservices: {kube-api: {extra_binds: ['/a:/a']}}", "services.kube-api.extra_binds", "hosted"},
		{"nodes: [{address: a, user: u, role: [etcd, controlplane], edge: true}]", "nodes[0].edge", "only a worker"},
		{edge + "network: {edge_cidr: 10.42.0.0/15}", "network.edge_cidr", "overlaps"},
		{edge + "network: {edge_cidr: 10.9.0.0/25}", "network.edge_cidr", "too small"},
		{edge + "konnectivity: {port: 6443}", "konnectivity.port", "the API server"},
		{edge + "konnectivity: {local_port: 8130}", "konnectivity.local_port", "8132 is taken by konnectivity.port"},
		{edge + "konnectivity: {port: 30001}", "konnectivity.port", "service_node_port_range"},
		{edge + "authentication: {strategy: x509|basic}", "authentication.strategy", "1.19"},
	} {
		wantOne(t, errorsOf(t, c.text), 1+strings.Count(c.text, "\n"), c.path, c.says)
	}
}
