package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// attemptPause is how long ssh waits between two ConnectionAttempts.
const attemptPause = time.Second

// dialDirect opens a TCP connection from the workstation, as the SSH configuration says.
func dialDirect(ctx context.Context, reach sshconfig.Reach, address string) (net.Conn, error) {
	sources, err := sourceAddresses(ctx, reach)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		conn, err := dialFromAny(ctx, reach, sources, address)
		if err == nil || attempt >= reach.Attempts {
			return conn, err
		}
		select {
		case <-time.After(attemptPause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func dialFromAny(ctx context.Context, reach sshconfig.Reach, sources []net.Addr, address string) (net.Conn, error) {
	var errs []error
	for _, source := range sources {
		dialer := net.Dialer{Timeout: cmp.Or(reach.Timeout, dialTimeout), LocalAddr: source}
		conn, err := dialer.DialContext(ctx, "tcp"+reach.Family, address)
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// A bindError is a mistake on the workstation, which says nothing about the host.
type bindError struct{ error }

func (e *bindError) Unwrap() error { return e.error }

// sourceAddresses returns one address of each family to connect from. A nil address leaves the choice to the system.
func sourceAddresses(ctx context.Context, reach sshconfig.Reach) ([]net.Addr, error) {
	var ips []net.IP
	var err error
	option := "BindAddress " + reach.BindAddress
	switch {
	case reach.BindAddress != "":
		ips, err = net.DefaultResolver.LookupIP(ctx, "ip"+reach.Family, reach.BindAddress)
	case reach.BindInterface != "":
		option = "BindInterface " + reach.BindInterface
		ips, err = addressesOf(reach.BindInterface)
	default:
		return []net.Addr{nil}, nil
	}
	var sources []net.Addr
	hasFamily := map[bool]bool{}
	for _, ip := range ips {
		isIPv4 := ip.To4() != nil
		if !hasFamily[isIPv4] && isOwnAddress(ip) {
			sources, hasFamily[isIPv4] = append(sources, &net.TCPAddr{IP: ip}), true
		}
	}
	if sources == nil {
		return nil, &bindError{fmt.Errorf("%s: %w\ncorrect that option in the SSH configuration", option,
			cmp.Or(err, errors.New("this machine has no such address")))}
	}
	return sources, nil
}

func addressesOf(name string) ([]net.IP, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	addresses, err := device.Addrs()
	var ips []net.IP
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			ips = append(ips, network.IP)
		}
	}
	return ips, err
}

// isOwnAddress reports whether a socket can be bound to an address. It sends nothing.
func isOwnAddress(ip net.IP) bool {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip})
	return err == nil && socket.Close() == nil
}
