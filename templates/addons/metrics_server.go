package addons

import (
	"cmp"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

func metricsServer(v Values) ([]templates.Object, error) {
	m := v.Config.Monitoring
	return render("metrics-server.yaml", struct {
		pods
		Replicas              int
		Args                  []string
		Certificate, Key, CAs []byte
		Hash                  string
	}{
		v.place(v.Images.MetricsServer, cmp.Or(m.PriorityClass, "system-cluster-critical"), "0", m.Placement),
		m.Replicas,
		args(map[string]string{
			"secure-port": "10250", "tls-cert-file": "/tls/tls.crt", "tls-private-key-file": "/tls/tls.key",
			"metric-resolution":               "15s",
			"node-selector":                   "!" + config.EdgeLabel, // the metrics server cannot reach edge nodes
			"kubelet-certificate-authority":   "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
			"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
		}, m.Options),
		v.Metrics.Certificate, v.Metrics.Key, v.Metrics.CAs, hashOf(string(v.Metrics.Certificate)),
	})
}
