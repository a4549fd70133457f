package config

import (
	"cmp"
	"regexp"
)

// Placement is where an add-on's pods run, and how they are replaced.
type Placement struct {
	NodeSelector   map[string]string `json:"node_selector" doc:"Labels that a node must have."`
	Tolerations    []Toleration      `json:"tolerations" doc:"The pods' tolerations."`
	UpdateStrategy UpdateStrategy    `json:"update_strategy" doc:"How the pods are replaced."`
}

// A Toleration lets pods onto a tainted node.
type Toleration struct {
	Key        string `json:"key" doc:"The taint's key. If unset, every key matches."`
	Operator   string `json:"operator" doc:"Equal or Exists."`
	Value      string `json:"value" doc:"The taint's value, for Equal."`
	Effect     string `json:"effect" doc:"The taint's effect. If unset, every effect matches."`
	Seconds    *int   `json:"tolerationSeconds" doc:"How long a NoExecute taint is tolerated."`
	RKESeconds *int   `json:"tolerationseconds" doc:"RKE's spelling of tolerationSeconds."`
}

// TolerationSeconds is the value of either spelling. It is nil if the taint is tolerated for ever.
func (t Toleration) TolerationSeconds() *int { return cmp.Or(t.Seconds, t.RKESeconds) }

// UpdateStrategy is how a workload's pods are replaced.
type UpdateStrategy struct {
	Strategy      string        `json:"strategy" doc:"RollingUpdate; or OnDelete for a DaemonSet, Recreate for a Deployment."`
	RollingUpdate RollingUpdate `json:"rollingUpdate" doc:"Limits of a rolling update."`
}

// RollingUpdate holds the limits of a rolling update.
type RollingUpdate struct {
	MaxUnavailable string `json:"maxUnavailable" doc:"How many pods may be unavailable: a number or a percentage."`
	MaxSurge       string `json:"maxSurge" doc:"How many extra pods may run: a number or a percentage."`
}

func (p Placement) validatePlacement(r *report, at string) {
	for i, t := range p.Tolerations {
		if t.Operator != "" {
			oneOf(r, item(at+".tolerations", i)+".operator", t.Operator, "Equal", "Exists")
		}
		if t.Effect != "" {
			oneOf(r, item(at+".tolerations", i)+".effect", t.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
		}
	}
	if strategy := p.UpdateStrategy.Strategy; strategy != "" {
		other := "OnDelete" // for a DaemonSet
		if at == "dns" || at == "monitoring" {
			other = "Recreate" // for a Deployment
		}
		oneOf(r, at+".update_strategy.strategy", strategy, "RollingUpdate", other)
	}
	limits := p.UpdateStrategy.RollingUpdate
	for key, text := range map[string]string{"maxUnavailable": limits.MaxUnavailable, "maxSurge": limits.MaxSurge} {
		if !regexp.MustCompile(`^(\d{1,6}%?)?$`).MatchString(text) {
			r.errorf(at+".update_strategy.rollingUpdate."+key, "%q is not a number or a percentage", text)
		}
	}
}
