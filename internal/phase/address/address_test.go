package address

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// twoNetworks has h1 to h3 on 192.0.2.0/24, and only h1 and h2 also on 198.51.100.0/24.
func twoNetworks(t *testing.T, roles, settings string) phase.Input {
	in := phasetest.NewCluster(t, roles, settings)
	for i := 1; i <= 3; i++ {
		facts := in.Host(fmt.Sprint("h", i)).Facts
		facts.Networks = []netip.Prefix{netip.PrefixFrom(facts.Address, 24)}
		if i < 3 {
			facts.Networks = append(facts.Networks, netip.MustParsePrefix(fmt.Sprintf("198.51.100.%d/24", i)))
		}
	}
	return in
}

func TestEveryHostThatMayAnnounceAnAddressMustBeOnItsNetwork(t *testing.T) {
	for _, c := range []struct{ roles, balancer, want string }{
		{"ec w w", "addresses: [192.0.2.16/28], api_address: 198.51.100.9", ""},
		{"ec w w", "addresses: [203.0.113.1]", "on the network of no host"},
		{"ec w w", "addresses: [192.0.2.250-192.0.3.5]", "on the network of no host"},
		{"ec w w", "addresses: [198.51.100.9]", "not on the network of h3\nset load_balancer.node_selector"},
		{"ec w w", "addresses: [198.51.100.9], node_selector: {kubernetes.io/hostname: h2}", ""},
		{"ec w w", "addresses: [198.51.100.9], node_selector: {no: such}", "matches no node"},
		{"ec c c", "api_address: 198.51.100.9", "all control-plane hosts share"},
		{"ec w w", "api_address: 198.51.100.2", "198.51.100.2 is in use on h2"},
	} {
		t.Run(c.balancer, func(t *testing.T) {
			phasetest.WantError(t, Check(nil, twoNetworks(t, c.roles, "load_balancer: {"+c.balancer+"}")), c.want)
		})
	}
}

// standInNetwork has the MAC address that answers for each IP address. A host's own is its name.
type standInNetwork struct {
	host    string
	answers map[string]string
}

func (n standInNetwork) Neighbours(_ context.Context, addresses ...string) (found []hosts.Neighbour, _ error) {
	for _, ip := range addresses {
		if link := n.answers[ip]; link != "" {
			found = append(found, hosts.Neighbour{IP: ip, Link: link})
		}
	}
	return found, nil
}

func (n standInNetwork) LinkAddresses(context.Context) ([]string, error) {
	return []string{n.host}, nil
}

func TestOnlyAnotherMachinesAnswerMeansThatAnAddressIsInUse(t *testing.T) {
	r := phasetest.Config(t, "ecw", "load_balancer: {addresses: [192.0.2.248/29]}").LoadBalancer.Ranges()[0]
	for want, answers := range map[string]map[string]string{
		"":                                       {"192.0.2.248": "h2", "192.0.2.255": "broadcast"},
		"answers for 192.0.2.254 (at printer)\n": {"192.0.2.248": "h2", "192.0.2.254": "printer"},
	} {
		step := AskNetwork{Host: "h1", Range: r, Own: []string{"h1", "h2"}}
		phasetest.WantError(t, step.ask(t.Context(), func(host string) neighbourhood { return standInNetwork{host, answers} }), want)
	}
}

func TestTheNetworkIsAskedOnlyWhenTheAddressesChange(t *testing.T) {
	in := twoNetworks(t, "ec w w", "load_balancer: {addresses: [192.0.2.9]}")
	pool := templates.Ref{APIVersion: "metallb.io/v1beta1", Kind: "IPAddressPool", Name: "slipway"}
	in.Desired.AddOns = []templates.Object{{Ref: pool}}
	for drift, want := range map[kube.Drift]string{kube.Same: "", kube.Differs: "h1 check that no other machine has 192.0.2.9"} {
		in.Actual.API = &actual.API{Objects: map[string]kube.Seen{pool.Key(): {Drift: drift}}}
		b := new(plan.Builder)
		if err := CheckFree(b, in); err != nil || phasetest.Steps(b.Plan) != want {
			t.Errorf("got %q and %v", phasetest.Steps(b.Plan), err)
		}
	}
}

func TestTheKubeconfigGetsTheAPIsAddressOnlyAfterThatWorks(t *testing.T) {
	in := twoNetworks(t, "ec w w", "load_balancer: {api_address: 192.0.2.9}")
	if got := in.Desired.AdminServers(in.Online); got[0] != "https://192.0.2.1:6443" {
		t.Errorf("at first, the server is %v", got)
	}
	in.ControlPlane = noCopies{}
	b := &plan.Builder{State: in.State}
	phasetest.WantError(t, UseForAPI(b, in), "")
	first, last := b.Stages[0].Steps[0].Describe(), b.Stages[len(b.Stages)-1].Steps[0].Describe()
	if first.String() != "await the API at 192.0.2.9" || last.Reason != "for https://192.0.2.9:6443" || b.State.APIAddress != "192.0.2.9" {
		t.Errorf("got %s", phasetest.Steps(b.Plan))
	}
}

type noCopies struct{ phase.ControlPlane }

func (noCopies) CopyState(*plan.Builder, phase.Input, *state.State) []plan.Step { return nil }

func TestThePublishedAddressesAreThoseOfTheControllersHosts(t *testing.T) {
	for _, c := range []struct {
		roles    string
		selector map[string]string
		want     string
	}{
		{"ec w w", nil, "192.0.2.2 192.0.2.3"},
		{"ec w w", map[string]string{"node-role.kubernetes.io/etcd": "true"}, "192.0.2.1"},
		{"ec" + strings.Repeat(" w", 30), nil, "20 addresses"},
	} {
		in := phasetest.NewCluster(t, c.roles, "")
		in.Config.Ingress.Provider, in.Config.Ingress.NodeSelector = "traefik", c.selector
		b := new(plan.Builder)
		phasetest.WantError(t, PublishIngressHosts(b, phasetest.Input(t, in.Config, in.Actual)), "")
		addresses := b.Stages[0].Steps[0].(Publish).Addresses
		if got := strings.Join(addresses, " "); got != c.want && fmt.Sprint(len(addresses), " addresses") != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
