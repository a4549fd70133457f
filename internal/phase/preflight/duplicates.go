package preflight

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// checkDuplicates refuses a new host that has another host's node address or machine id.
// Edge nodes are on separate networks, where neither matters.
func checkDuplicates(b *plan.Builder, in phase.Input) error {
	// The cluster's hosts come first, so that of two hosts the new one is named.
	var running, added []string
	for _, n := range in.Online.Edge(false) {
		switch {
		case in.Host(n.Name).Facts == nil:
		case isNew(in, n.Name):
			added = append(added, n.Name)
		default:
			running = append(running, n.Name)
		}
	}
	var errs []error
	refuse := func(host string, cause error) {
		if refuseIfNew(b, in, host, cause) != nil {
			errs = append(errs, plan.Refuse(host, cause))
		}
	}
	hostWithAddress, hostWithID := map[netip.Addr]string{}, map[string]string{}
	for _, host := range append(running, added...) {
		facts := in.Host(host).Facts
		if other, taken := hostWithAddress[facts.Address]; taken {
			refuse(host, sharedAddress(facts, other))
		} else if facts.Address.IsValid() {
			hostWithAddress[facts.Address] = host
		}
		if other, taken := hostWithID[facts.MachineID]; taken {
			refuse(host, sharedMachineID(other))
		} else if len(facts.MachineID) == machineIDLength {
			hostWithID[facts.MachineID] = host
		}
	}
	return errors.Join(errs...)
}

// machineIDLength tells an id from an empty file, and from the word "uninitialized".
const machineIDLength = 32

func sharedAddress(facts *hosts.Facts, other string) error {
	fix := "on both nodes, set internal_address to the IP address at which the other hosts reach the node"
	if len(facts.OtherAddresses) > 0 {
		var addresses []string
		for _, ip := range facts.OtherAddresses {
			addresses = append(addresses, ip.String())
		}
		fix += "; this host also has " + plan.ShortList(addresses)
	}
	return fmt.Errorf("the node would register the address %s, and so would %s\n%s", facts.Address, other, fix)
}

func sharedMachineID(other string) error {
	return fmt.Errorf("the host has the same /etc/machine-id as %s, so their network devices can get the same "+
		"MAC addresses\n"+
		"on this host, run `sudo rm -f /etc/machine-id /var/lib/dbus/machine-id && sudo systemd-machine-id-setup`, "+
		"and reboot", other)
}
