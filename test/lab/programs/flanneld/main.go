// Command flanneld is Flannel for the lab: Flannel's own packages under a
// small main, because its real main needs cloud SDKs. It takes a subset of the
// real one's flags, with their defaults.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/big"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/hostgw"
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/ipmatch"
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/iptables"
)

const resyncSeconds = 5

type options struct {
	iface, subnetFile, netConf string
	masquerade                 bool
}

func main() {
	var o options
	flag.StringVar(&o.iface, "iface", "", "name or address of the interface to other hosts")
	flag.StringVar(&o.subnetFile, "subnet-file", "/run/flannel/subnet.env", "where to write this node's lease")
	flag.StringVar(&o.netConf, "net-config-path", "/etc/kube-flannel/net-conf.json", "the network's configuration")
	flag.BoolVar(&o.masquerade, "ip-masq", false, "masquerade traffic that leaves the pod network")
	fromKubernetes := flag.Bool("kube-subnet-mgr", false, "keep leases in Node objects")
	flag.Parse()
	if !*fromKubernetes {
		log.Fatal("this build needs --kube-subnet-mgr")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	leases, err := kube.NewSubnetManager(ctx, "", "", "flannel.alpha.coreos.com", o.netConf, true)
	if err != nil {
		return fmt.Errorf("reach the API: %w", err)
	}
	conf, err := leases.GetNetworkConfig(ctx)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	var background sync.WaitGroup
	network, err := join(ctx, o.iface, leases, conf, &background)
	if err != nil {
		return fmt.Errorf("join the network: %w", err)
	}
	lease := network.Lease()
	rules := &iptables.IPTablesManager{}
	if err := rules.Init(ctx); err != nil {
		return fmt.Errorf("start iptables: %w", err)
	}
	if o.masquerade {
		none := ip.IP6Net{IP: (*ip.IP6)(new(big.Int))}
		err := rules.SetupAndEnsureMasqRules(ctx, conf.Network, ip.IP4Net{}, ip.IP4Net{},
			conf.IPv6Network, none, none, lease, resyncSeconds, false)
		if err != nil {
			return fmt.Errorf("masquerade: %w", err)
		}
	}
	rules.SetupAndEnsureForwardRules(ctx, conf.Network, conf.IPv6Network, resyncSeconds)
	if err := leases.HandleSubnetFile(o.subnetFile, conf, o.masquerade, lease.Subnet, lease.IPv6Subnet, network.MTU()); err != nil {
		return fmt.Errorf("write %s: %w", o.subnetFile, err)
	}
	background.Go(func() { network.Run(ctx) })
	if err := leases.CompleteLease(ctx, lease, &background); err != nil {
		log.Print("mark the node's network available: ", err)
	}
	<-ctx.Done()
	return nil
}

func join(ctx context.Context, iface string, leases subnet.Manager, conf *subnet.Config, wg *sync.WaitGroup) (backend.Network, error) {
	families, err := ipmatch.GetIPFamily(conf.EnableIPv4, conf.EnableIPv6)
	if err != nil {
		return nil, err
	}
	outside, err := ipmatch.LookupExtIface(iface, "", "", families, ipmatch.PublicIPOpts{})
	if err != nil {
		return nil, err
	}
	kind, err := backend.NewManager(ctx, leases, outside).GetBackend(conf.BackendType)
	if err != nil {
		return nil, err
	}
	return kind.RegisterNetwork(ctx, wg, conf)
}
