package addons

import (
	"cmp"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

func metricsServer(v Values) ([]templates.Object, error) {
	m, proxy := v.Config.Monitoring, edgeMetrics(v)
	flags := map[string]string{
		"tls-cert-file": "/tls/tls.crt", "tls-private-key-file": "/tls/tls.key",
		"metric-resolution":               "15s",
		"kubelet-certificate-authority":   "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
	}
	port, readAtStart := 10250, []string{string(v.Metrics.Certificate)}
	if proxy == nil {
		flags["node-selector"] = "!" + config.EdgeLabel // an edge node that is being removed
	} else {
		port++ // the proxy has the kubelets' port
		readAtStart = append(readAtStart, proxy.Config, proxy.NamesByAddress, string(proxy.Pair))
	}
	flags["secure-port"] = strconv.Itoa(port)
	return render("metrics-server.yaml", struct {
		pods
		Replicas, Port        int
		Args                  []string
		Certificate, Key, CAs []byte
		Hash                  string
		Edge                  *edgeMetricsProxy
	}{
		v.place(v.Images.MetricsServer, cmp.Or(m.PriorityClass, "system-cluster-critical"), "0", m.Placement),
		m.Replicas, port, args(flags, m.Options),
		v.Metrics.Certificate, v.Metrics.Key, v.Metrics.CAs, hashOf(readAtStart...), proxy,
	})
}
