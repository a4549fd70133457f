package review

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// A Seal tells whether two plans do the same. Its digests are keyed with one of the cluster's keys, so a secret cannot
// be guessed from them. A new cluster has no key yet, so its digests leave the secrets out.
type Seal struct {
	// Cluster is the cluster's id. It is empty for a new cluster.
	Cluster string `json:"cluster"`
	// Serial is that of the state, which every other run that changes the state raises.
	Serial int64 `json:"serial"`
	// UnreadHosts are the new hosts, whose facts only a run can read.
	UnreadHosts []string `json:"unreadHosts,omitempty"`
	// Keys has a digest for each top-level key of cluster.yml.
	Keys map[string]string `json:"keys"`
	// Inputs has a digest for each object, chart, file and certificate that comes from the workstation.
	Inputs map[string]string `json:"inputs"`
	// Changes has a digest for each change, by its description.
	Changes map[string]string `json:"changes"`
	// Destroys describes the steps that need a yes.
	Destroys []string `json:"destroys,omitempty"`
	// Down names the workloads that are certain to be down.
	Down []string `json:"down,omitempty"`
}

// A sealer makes digests. Its key is nil for a new cluster.
type sealer struct{ key []byte }

func (s sealer) digest(shown, exact string) string {
	if s.key == nil {
		exact = ""
	}
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintf(mac, "%q %q", shown, exact)
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}

func sealOf(in phase.Input, p plan.Plan, items, inputs []item, impact *Impact) (Seal, error) {
	seal := Seal{Keys: map[string]string{}, Inputs: map[string]string{}, Changes: map[string]string{}}
	var s sealer
	if old := in.Actual.State; in.Actual.Established() {
		key := sha256.Sum256([]byte("saved plans\x00" + string(old.PKI.Tokens.Signing)))
		s.key, seal.Cluster, seal.Serial = key[:], old.ClusterID, old.Serial
	}
	sections, err := in.Config.Sections(s.key != nil)
	if err != nil {
		return Seal{}, err
	}
	for key, text := range sections {
		seal.Keys[key] = s.digest(text, "")
	}
	for _, one := range inputs {
		seal.Inputs[one.subject] = s.digest(one.diff, one.exact)
	}
	for _, one := range items {
		name := onHostName(one.host, string(one.effect)+" "+one.subject)
		seal.Changes[name] += s.digest(one.steadyDiff(), one.exact)
	}
	for step := range p.Steps() {
		if d := step.Describe(); d.Destroys {
			seal.Destroys = append(seal.Destroys, onHostName(d.Host, d.String()))
		}
	}
	for _, n := range in.Online {
		if h := in.Host(n.Name); h.Facts == nil {
			seal.UnreadHosts = append(seal.UnreadHosts, n.Name)
		}
	}
	if impact != nil {
		seal.addImpact(impact)
	}
	return seal, nil
}

// steadyDiff is the part of a diff that two plans of the same run have in common. The context of an object's diff has
// fields that controllers change, and a built-in object may get a certificate that the plan has made.
func (one item) steadyDiff() string {
	if one.effect == plan.Add || one.host != "" {
		return one.diff
	}
	return ""
}

func (s *Seal) addImpact(impact *Impact) {
	for _, host := range impact.Drains {
		s.Changes[onHostName(host, "drain the node")] = "drain"
	}
	for _, o := range impact.Down {
		if o.Certain {
			s.Down = append(s.Down, o.Workload)
		}
	}
}

func onHostName(host, text string) string { return strings.TrimPrefix(host+": ", ": ") + text }

// Agrees reports whether the sealed plan has a destructive step.
func (s Seal) Agrees(step plan.Step) bool {
	d := step.Describe()
	return slices.Contains(s.Destroys, onHostName(d.Host, d.String()))
}

// Differences says in what a plan that is made now differs from the sealed plan.
func (s Seal) Differences(now Seal) []string {
	if s.Cluster != now.Cluster {
		return []string{otherCluster(s, now)}
	}
	found := keyDifferences(s, now)
	for _, name := range differingKeys(s.Changes, now.Changes) {
		switch {
		case s.Changes[name] == "":
			found = append(found, "not in the saved plan: "+name)
		case now.Changes[name] == "":
			found = append(found, "no longer needed: "+name)
		default:
			found = append(found, "has other old or new values: "+name)
		}
	}
	for _, workload := range now.Down {
		if !slices.Contains(s.Down, workload) {
			found = append(found, "would now be down: "+workload)
		}
	}
	return found
}

// DifferencesOnceRead is [Seal.Differences] for a plan that has read the new hosts, and so has more steps.
// The sealed plan is a preview of the same run.
func (s Seal) DifferencesOnceRead(now Seal) []string {
	if s.Cluster != now.Cluster {
		return []string{otherCluster(s, now)}
	}
	found := keyDifferences(s, now)
	if s.Serial != now.Serial {
		found = append(found, "another run has just changed the cluster")
	}
	for _, step := range now.Destroys {
		if !slices.Contains(s.Destroys, step) {
			found = append(found, "not in the saved plan: "+step)
		}
	}
	return found
}

func otherCluster(saved, now Seal) string {
	switch {
	case saved.Cluster == "":
		return "the saved plan creates a cluster, and these hosts hold one already"
	case now.Cluster == "":
		return "the saved plan changes a cluster, and these hosts hold none"
	}
	return "the saved plan is for another cluster"
}

func keyDifferences(saved, now Seal) (found []string) {
	for _, key := range differingKeys(saved.Keys, now.Keys) {
		found = append(found, "changed in cluster.yml, or in a secret that it names: "+key)
	}
	for _, input := range differingKeys(saved.Inputs, now.Inputs) {
		found = append(found, "changed: "+input)
	}
	return found
}

func differingKeys(a, b map[string]string) []string {
	both := map[string]string{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool { return a[key] == b[key] })
}
