package address

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// mostAsked is how many addresses of a range are asked for. Each takes a place in the host's table of neighbours.
const mostAsked = 256

// CheckFree asks the network whether another machine has one of the addresses, in a run that changes them.
func CheckFree(b *plan.Builder, in phase.Input) error {
	changes := func(o templates.Object) bool {
		return o.Kind == "IPAddressPool" && in.Actual.API.Object(o.Ref).Drift != kube.Same
	}
	// A host that only SSH does not reach may answer for this cluster.
	mayAnswerUnseen := in.APIUnseen() && len(in.Unreachable) > 0
	if !slices.ContainsFunc(in.Desired.AddOns, changes) || mayAnswerUnseen {
		return nil
	}
	var steps []plan.Step
	for _, r := range in.Config.LoadBalancer.Ranges() {
		if from := announcers(in, r).Where(func(n config.Node) bool { return in.Host(n.Name) != nil }); from != nil {
			steps = append(steps, AskNetwork{Host: from[0].Name, Range: r, Own: slices.Sorted(maps.Keys(in.Actual.Hosts))})
		}
	}
	b.Add("Check the load balancer's addresses", steps...)
	return nil
}

// AskNetwork fails if a machine outside the cluster answers for an address of a range.
type AskNetwork struct {
	Host  string
	Range config.AddressRange
	// Own are the cluster's hosts, which answer for the addresses that are in use by its Services.
	Own []string
}

// Describe implements [plan.Step].
func (s AskNetwork) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "check", Subject: "that no other machine has " + s.Range.String()}
}

// Run implements [plan.Step].
func (s AskNetwork) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return s.ask(ctx, func(name string) neighbourhood { return env.Hosts[name] })
}

// A neighbourhood is the part of a host that [AskNetwork] uses.
type neighbourhood interface {
	Neighbours(ctx context.Context, addresses ...string) ([]hosts.Neighbour, error)
	LinkAddresses(ctx context.Context) ([]string, error)
}

func (s AskNetwork) ask(ctx context.Context, hostNamed func(string) neighbourhood) error {
	answers, err := hostNamed(s.Host).Neighbours(ctx, addressesOf(s.Range)...)
	if err != nil || len(answers) == 0 {
		return err
	}
	var own sync.Map
	var g errgroup.Group
	g.SetLimit(50)
	for _, name := range s.Own {
		g.Go(func() error {
			links, err := hostNamed(name).LinkAddresses(ctx)
			for _, link := range links {
				own.Store(link, true)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	var used []string
	for _, answer := range answers {
		if _, ours := own.Load(answer.Link); !ours {
			used = append(used, answer.IP+" (at "+answer.Link+")")
		}
	}
	if used == nil {
		return nil
	}
	key, _, _ := strings.Cut(s.Range.Key, "[")
	return fmt.Errorf("another machine answers for %s\nset %s to addresses that are free, and that no DHCP server gives out",
		plan.ShortList(used), key)
}

func addressesOf(r config.AddressRange) []string {
	var all []string
	for ip := range r.Usable {
		all = append(all, ip.String())
		if len(all) == mostAsked {
			break
		}
	}
	return all
}
