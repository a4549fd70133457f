package check

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

var (
	//go:embed scripts/route-mtu.sh
	routeMTUScript string
	//go:embed scripts/largest-packet.sh
	largestPacketScript string
)

// sshHosts implements [Hosts]. The checks ask only the hosts that were reached.
type sshHosts map[string]*hosts.Host

// ProvideImage needs no registry, so it works without internet access, and uses up no rate limit.
// The image is not pinned, so the kubelet may garbage-collect it.
func (h sshHosts) ProvideImage(ctx context.Context, host, reference string) error {
	engine, name := h[host].Docker, docker.FullName(reference)
	present, err := engine.Exec(ctx, services.Containerd, []string{"ctr", "images", "ls", "-q"}, "")
	if err != nil || slices.Contains(strings.Fields(present), name) {
		return err
	}
	load := func(from io.Reader) error {
		return engine.Feed(ctx, services.Containerd, []string{"ctr", "images", "import", "-"}, from)
	}
	return image.ByTag(ctx, engine, name, func(tag string) error {
		return image.Pipe(func(to io.Writer) error { return engine.Save(ctx, tag, to) }, load)
	})
}

func (h sshHosts) Dial(ctx context.Context, host, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probe.DialTimeout, errNoAnswer)
	defer cancel()
	conn, err := h[host].Dial(ctx, address)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return conn, err
}

func (h sshHosts) Hears(ctx context.Context, host, address string) (bool, error) {
	answers, err := h[host].Neighbours(ctx, address)
	return len(answers) > 0, err
}

func (h sshHosts) Devices(ctx context.Context, host string, addresses ...string) ([]Device, error) {
	output, err := h[host].Docker.Script(ctx, routeMTUScript, addresses...)
	if err != nil {
		return nil, fmt.Errorf("read the routes of %s: %w", host, err)
	}
	devices := make([]Device, len(addresses))
	lines := strings.NewReader(output)
	for i := range devices {
		if _, err := fmt.Fscanln(lines, &devices[i].Name, &devices[i].MTU); err != nil {
			return nil, fmt.Errorf("read the route from %s to %s: %w", host, addresses[i], err)
		}
	}
	return devices, nil
}

func (h sshHosts) LargestPacket(ctx context.Context, host, address string, mtu int) (int, error) {
	output, err := h[host].Docker.Script(ctx, largestPacketScript, address, strconv.Itoa(mtu))
	if err != nil {
		return 0, fmt.Errorf("ping %s from %s: %w", address, host, err)
	}
	return strconv.Atoi(strings.TrimSpace(output))
}
