package config

import (
	"strconv"
	"strings"
)

// UpgradeStrategy is how nodes are taken out of service when their kubelet or containerd is replaced.
type UpgradeStrategy struct {
	MaxUnavailableWorker       string     `json:"max_unavailable_worker" default:"10%" doc:"How many workers may be upgraded at a time: a number or a percentage, rounded down to at least 1."`
	MaxUnavailableControlPlane string     `json:"max_unavailable_controlplane" default:"1" doc:"The same for etcd and control-plane nodes. etcd and the API servers are always upgraded one at a time."`
	Drain                      *bool      `json:"drain" doc:"Drain a node before upgrading it. If unset, nodes are drained only when the Kubernetes minor version changes."`
	DrainInput                 DrainInput `json:"node_drain_input" doc:"How to drain a node that is upgraded or removed."`
}

// DrainInput is how a node is drained. Disruption budgets are always respected.
type DrainInput struct {
	Force            bool  `json:"force" doc:"Also evict pods that no controller will recreate."`
	IgnoreDaemonSets *bool `json:"ignore_daemonsets" default:"true" doc:"Leave DaemonSets' pods running."`
	DeleteLocalData  bool  `json:"delete_local_data" doc:"Also evict pods with emptyDir volumes, whose data is lost."`
	GracePeriod      int   `json:"grace_period" default:"-1" doc:"Seconds that a pod gets to stop; -1 uses the pod's own grace period."`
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

// AtOnce returns how many nodes of a role may be unavailable at a time, out of the given number.
func (u UpgradeStrategy) AtOnce(role Role, nodes int) int {
	text := u.MaxUnavailableControlPlane
	if role == Worker {
		text = u.MaxUnavailableWorker
	}
	n, _ := share(text, nodes)
	return n
}

func (u UpgradeStrategy) validate(r *report) {
	limits := map[string]string{
		"max_unavailable_worker":       u.MaxUnavailableWorker,
		"max_unavailable_controlplane": u.MaxUnavailableControlPlane,
	}
	for key, text := range limits {
		validateShare(r, "upgrade_strategy."+key, text)
	}
	if u.DrainInput.Timeout < 0 {
		r.errorf("upgrade_strategy.node_drain_input.timeout", "cannot be negative")
	}
}

func validateShare(r *report, at, text string) {
	if _, ok := share(text, 1); !ok {
		r.errorf(at, "%q is not valid: use a number of 1 or more, or a percentage", text)
	}
}
