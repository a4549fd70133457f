package adopt

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/disruption"
	"github.com/slipway-k8s/slipway/internal/kube"
)

// conversionTime is about how long a node stays cordoned after its drain, as measured in the lab.
const conversionTime = time.Minute

// checkDrains finds what would stop a node's drain, and which workloads would be down.
func (e *checker) checkDrains() {
	if e.in.Actual.API == nil {
		return
	}
	input := e.in.Config.UpgradeStrategy.DrainInput
	forecast := disruption.Predict(e.Workloads, e.in.Actual.API.Nodes, disruption.Drains{
		Nodes: controlPlaneFirst(e.in.Online).Names(), Input: input, Gradual: true, NodeTime: conversionTime,
	})
	for _, p := range forecast.Problems {
		var topic string
		// A webhook's matchConditions are not read, so it may leave the pods alone after all.
		if p.Kind == disruption.Webhook {
			topic = "webhooks"
		} else if p.MayPass {
			topic = "budgets"
		}
		e.block(topic, p.Fix, "%s", p.Cause)
	}
	for _, outage := range forecast.Outages {
		e.Down = append(e.Down, outage.String())
	}
	slowest := map[string]time.Duration{}
	for _, pod := range e.Pods {
		if took, workload := disruption.StartTime(pod), kube.WorkloadOf(pod); took > patience(input) {
			slowest[workload] = max(slowest[workload], took)
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(slowest)) {
		fix := fmt.Sprintf("set upgrade_strategy.node_drain_input.timeout to %.0f", 2*slowest[workload].Seconds())
		e.block("", fix, "the %s took %s to be ready, and the adoption would wait only %s",
			workload, slowest[workload], patience(input))
	}
}
