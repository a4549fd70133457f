package config

import (
	"strconv"
	"strings"
)

// UpgradeStrategy is how nodes are taken out of service when their kubelet or containerd is replaced.
type UpgradeStrategy struct {
	MaxUnavailableWorker       string     `json:"max_unavailable_worker" default:"10%" doc:"How many workers at once: a number or a percentage, rounded down to at least 1."`
	MaxUnavailableControlPlane string     `json:"max_unavailable_controlplane" default:"1" doc:"The same for etcd and control-plane nodes. etcd and the API servers themselves always go one at a time."`
	Drain                      *bool      `json:"drain" doc:"Drain a node first. Unset, only for a change of Kubernetes minor."`
	DrainInput                 DrainInput `json:"node_drain_input" doc:"How to drain, also a node that is removed."`
}

// DrainInput is how a node is drained. Disruption budgets are always respected.
type DrainInput struct {
	Force            bool  `json:"force" doc:"Also evict pods that no controller will make again."`
	IgnoreDaemonSets *bool `json:"ignore_daemonsets" default:"true" doc:"Leave DaemonSets' pods running."`
	DeleteLocalData  bool  `json:"delete_local_data" doc:"Also evict pods with emptyDir volumes, whose data is lost."`
	GracePeriod      int   `json:"grace_period" default:"-1" doc:"Seconds that a pod gets to stop; -1 is the pod's own."`
	Timeout          int   `json:"timeout" default:"120" doc:"Seconds after which the drain fails."`
}

func share(text string, of int) (int, bool) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	if percent {
		return max(1, n*of/100), err == nil && n > 0 && n <= 100
	}
	return max(1, n), err == nil && n > 0
}

// AtOnce is how many of so many nodes may be out of service.
func (u UpgradeStrategy) AtOnce(role Role, nodes int) int {
	text := u.MaxUnavailableControlPlane
	if role == Worker {
		text = u.MaxUnavailableWorker
	}
	n, _ := share(text, nodes)
	return n
}

func (u UpgradeStrategy) validate(r *report) {
	for key, text := range map[string]string{"max_unavailable_worker": u.MaxUnavailableWorker, "max_unavailable_controlplane": u.MaxUnavailableControlPlane} {
		if _, ok := share(text, 1); !ok {
			r.errorf("upgrade_strategy."+key, "%q is not a number from 1 up, or a percentage", text)
		}
	}
	if u.DrainInput.Timeout < 0 {
		r.errorf("upgrade_strategy.node_drain_input.timeout", "cannot be negative")
	}
}
