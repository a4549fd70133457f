package addons

import (
	"fmt"
	"strings"
)

// The metrics server cannot reach edge nodes. So in its pod, their addresses are local, and this proxy answers there.
// It asks the API, which has the tunnel. It alone has the credential for that, and it asks for nothing but metrics.
const edgeMetricsConfig = `global
  maxconn 6000
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server 10s
listen kubelets
  bind :10250 ssl crt /etc/edge-metrics/pair.pem
  tcp-request connection reject unless { src %s }
  http-request deny unless METH_GET { path /metrics/resource }
  http-request del-header authorization
  http-request set-path /api/v1/nodes/%%[dst,map_ip(/etc/edge-metrics/nodes)]/proxy/metrics/resource
  default-server ssl verify required verifyhost kubernetes crt /etc/edge-metrics/pair.pem
  server api "${KUBERNETES_SERVICE_HOST}:${KUBERNETES_SERVICE_PORT}" ca-file /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
`

// An edgeMetricsProxy is the second container of the metrics server's pod.
type edgeMetricsProxy struct {
	Image, HelperImage, User, Range string
	Config, NamesByAddress          string
	Names                           []string
	Pair                            []byte
}

// edgeMetrics is nil in a cluster with no edge node.
func edgeMetrics(v Values) *edgeMetricsProxy {
	if len(v.EdgeNodes) == 0 {
		return nil
	}
	all := edgeRange(v.Config)
	proxy := &edgeMetricsProxy{
		Image: v.Images.APIProxy, HelperImage: v.Images.Helper, User: v.EdgeMetrics.User, Range: all.String(),
		Config: fmt.Sprintf(edgeMetricsConfig, all), Pair: v.EdgeMetrics.Pair,
	}
	var lines strings.Builder
	for _, n := range v.EdgeNodes {
		fmt.Fprintln(&lines, n.Address, n.Name)
		proxy.Names = append(proxy.Names, n.Name)
	}
	proxy.NamesByAddress = lines.String()
	return proxy
}
