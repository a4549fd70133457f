package check

import (
	"context"
	"fmt"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// metricsPorts lists the ports of a node's metrics. It leaves out a port that extra_args has moved.
func metricsPorts(c *config.Config, n config.Node) []int {
	var ports []int
	add := func(runs bool, port int, moved string) {
		if runs && moved == "" {
			ports = append(ports, port)
		}
	}
	s := c.For(n).Services
	add(n.Is(config.Etcd), services.EtcdMetricsPort, s.Etcd.ExtraArgs["listen-metrics-urls"])
	add(n.Is(config.ControlPlane), services.ControllerManagerPort, s.KubeController.ExtraArgs["secure-port"])
	add(n.Is(config.ControlPlane), services.SchedulerPort, s.Scheduler.ExtraArgs["secure-port"])
	add(true, services.KubeProxyMetricsPort, s.KubeProxy.ExtraArgs["metrics-bind-address"])
	return ports
}

// checkMetrics has each pod connect to the metrics ports of the next node, as Prometheus would.
func checkMetrics(ctx context.Context, r *run, m mesh, _ paths) Result {
	f := m.newFindings("metrics")
	var probes []podProbe
	for i, from := range m.pods {
		to := m.pods[(i+1)%len(m.pods)]
		for _, port := range metricsPorts(r.Config, to.node) {
			if from.canExec() {
				probes = append(probes, podProbe{from, to, connectProbe, addressOf(r.nodes[to.node.Name]), strconv.Itoa(port)})
			}
		}
	}
	if len(probes) == 0 {
		return f.skipAll(noNetwork)
	}
	outcomes := runProbes(ctx, r, f, probes, r.limits.network)
	for _, o := range failed(outcomes) {
		from, to, port := o.from.node.Name, o.to.node.Name, o.want+"/tcp"
		f.fail(Problem{
			From: from, To: to, Port: port,
			Cause: fmt.Sprintf("pods on %s cannot reach the metrics on port %s of %s (%s)", from, port, to, o.detail),
			Fix:   "run `slipway up`; if the host has a firewall, `slipway prepare` opens the port to the other nodes",
		})
	}
	return f.result(len(outcomes), counted(len(outcomes), "port")+" of the components, from pods")
}
