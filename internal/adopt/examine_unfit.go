package adopt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// IsUnfit reports whether the workstation's files show that an adoption cannot begin. It contacts no host.
func IsUnfit(s *observe.Session, c Command) bool {
	if s.Actual.State != nil || c.Finish || c.Rollback {
		return false
	}
	theirs := localState(s)
	return c.Problems != nil || theirs != nil && isTooOld(theirs)
}

// localState is nil if RKE's state file cannot be read. [findRKEState] says why.
func localState(s *observe.Session) *rke.State {
	data, err := os.ReadFile(s.Actual.Adoption.StateFile)
	if err != nil {
		return nil
	}
	states, err := rke.Parse(data)
	if err != nil {
		return nil
	}
	return states[0]
}

// ExamineUnfit is [Examine] for a cluster that Slipway cannot plan for: one that is too old, or whose cluster.yml has
// problems. It reads what it can, so that the owner learns of every blocker at once. It changes nothing.
func ExamineUnfit(ctx context.Context, s *observe.Session, c Command) (*Report, error) {
	e := &checker{in: phase.Input{Config: s.Config}}
	unread := readUnfit(ctx, s, e, c.Problems)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	e.in.Actual = s.Actual
	if e.RKE == nil && localState(s) != nil {
		e.RKE, e.Source = localState(s), s.Actual.Adoption.StateFile
	}
	e.checkUnfit(c.Problems)
	e.blockErrors(unread, staleState(s, e.RKE))
	_ = e.ignore(c.Ignore) // the version, or cluster.yml, blocks in any case
	return &e.Report, ErrBlocked
}

// staleState finds a state file that is older than the cluster: someone has upgraded the cluster with another copy.
func staleState(s *observe.Session, used *rke.State) error {
	stated, err := rke.ParseVersion(used.Config.KubernetesVersion)
	fileIsOld := localState(s) != nil && isTooOld(localState(s))
	if err != nil || !fileIsOld || s.Actual.API == nil {
		return nil
	}
	for _, node := range s.Actual.API.Nodes {
		runs, err := rke.ParseVersion(node.Status.NodeInfo.KubeletVersion)
		if err == nil && (runs.Minor > stated.Minor || !isTooOld(used)) {
			return fmt.Errorf("the node %s runs %s, which is newer than %s says\n"+
				"move that file away, and Slipway reads RKE's state from the cluster",
				node.Name, runs, s.Actual.Adoption.StateFile)
		}
	}
	return nil
}

func readUnfit(ctx context.Context, s *observe.Session, e *checker, problems config.Problems) error {
	if slices.ContainsFunc(problems, concernsLogins) {
		return errors.New("no host was read, since cluster.yml does not say how to reach each host\n" +
			"correct the file, and run the check again")
	}
	unconnected := slices.DeleteFunc(slices.Clone(s.Nodes), func(n config.Node) bool { return s.Env.Hosts[n.Name] != nil })
	_, err := s.Connect(ctx, unconnected)
	if err != nil {
		return err
	}
	if e.Inventory, err = readHosts(ctx, s); err != nil {
		return err
	}
	e.in.Online = s.Nodes
	source, inherited, err := findRKEState(ctx, s, &e.Inventory)
	if err != nil {
		return err
	}
	e.Source = source
	api, err := readDeprecatedAPIs(ctx, s, inherited.PKI, &e.Inventory)
	if err != nil {
		return fmt.Errorf("the workloads were not checked, since the API does not answer: %w\n%s", err, repairFirst)
	}
	nodes, err := api.Readiness(ctx)
	if err == nil {
		e.Workloads, err = kube.ReadWorkloads(ctx, api)
	}
	if err != nil {
		return err
	}
	s.Actual.API = &actual.API{Readiness: nodes}
	return findLocalImages(ctx, s, &e.Inventory)
}

func concernsLogins(p config.Problem) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(p.Path, prefix) }
	return p.Path == "" || slices.ContainsFunc([]string{"nodes", "bastion_host", "ssh_"}, hasPrefix)
}

// readDeprecatedAPIs asks every API server, since each knows only its own clients. It returns a client of one that
// answers.
func readDeprecatedAPIs(
	ctx context.Context, s *observe.Session, keys pki.Bundle, inventory *Inventory,
) (answering *kube.Client, _ error) {
	failure := errors.New("cluster.yml has no control-plane node")
	for _, n := range s.Config.NodesWith(config.ControlPlane) {
		api, err := apiOn(s, n.Name, keys, pki.Admin)
		var found []kube.DeprecatedAPI
		if err == nil {
			found, err = kube.RequestedDeprecatedAPIs(ctx, api)
		}
		if err != nil {
			failure = err
			continue
		}
		answering, inventory.DeprecatedAPIs = api, append(inventory.DeprecatedAPIs, found...)
	}
	if answering == nil {
		return nil, failure
	}
	return answering, nil
}

// apiOn returns a client of the API as one host reaches it.
func apiOn(s *observe.Session, host string, keys pki.Bundle, leaf string) (*kube.Client, error) {
	credentials, err := keys.ClientTLS(pki.KubernetesCA, leaf)
	if err != nil {
		return nil, err
	}
	return kube.New(credentials, []kube.Dial{func(ctx context.Context) (net.Conn, error) {
		return s.Env.Hosts[host].Dial(ctx, services.LocalAPI)
	}})
}

// checkUnfit runs the checks that need no desired cluster.
func (e *checker) checkUnfit(problems config.Problems) {
	// Without RKE's state, cluster.yml tells the version.
	if e.RKE == nil {
		e.RKE = &rke.State{}
		e.RKE.Config.KubernetesVersion = e.in.Config.KubernetesVersion
	}
	if runs, err := rke.ParseVersion(e.RKE.Config.KubernetesVersion); err == nil && isTooOld(e.RKE) {
		e.checkAge(runs)
	}
	e.checkOrigin()
	for _, p := range problems {
		if p.Path != "kubernetes_version" || e.Upgrades == nil {
			e.block("", "", "%s, %s", e.in.Config.Path(), p)
		}
	}
	e.checkWorkloads()
}

// blockErrors makes a blocker of each error. An error's first line is the problem, and the rest is the fix.
func (e *checker) blockErrors(errs ...error) {
	for _, err := range plan.Flatten(errors.Join(errs...)) {
		problem, fix, _ := strings.Cut(err.Error(), "\n")
		e.block("", fix, "%s", problem)
	}
}
