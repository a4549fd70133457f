package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestTheImageComesFromTheHostsDockerAndIsNotPinned(t *testing.T) {
	host := phasetest.NewDocker(t, "")
	err := sshHosts(host.Env.Hosts).ProvideImage(t.Context(), "h1", "busybox:1")
	if err != nil || !host.Got("images/get") || !host.Got("ctr images import") {
		t.Errorf("the image was not copied: %v", err)
	}
	if host.Got("images/create") || host.Got("pinned") {
		t.Error("the image was pulled or pinned")
	}
}

func TestAHostThatCannotRunPodsIsNamed(t *testing.T) {
	hostOf := func(cluster string, kubeletRuns bool) *actual.Host {
		labels := map[string]string{services.ClusterLabel: cluster}
		return &actual.Host{Containers: map[string]docker.Container{
			services.Containerd: {Running: true, Labels: labels}, services.Kubelet: {Running: kubeletRuns},
		}}
	}
	for want, host := range map[string]*actual.Host{
		"<nil>": hostOf("ours", true), "kubelet is not running": hostOf("ours", false),
		"not a host of this cluster": hostOf("theirs", true), "start the host": nil, "check the address": nil,
	} {
		s := &observe.Session{Actual: actual.Cluster{
			Hosts: map[string]*actual.Host{"h1": host}, State: &state.State{ClusterID: "ours"},
		}}
		if want != "check the address" {
			s.Actual.State.Nodes = []state.Node{{Name: "h1", Login: state.Login{Address: "192.0.2.1"}}}
		}
		if got := fmt.Sprint(hostProblem(s, phasetest.Config(t, "ecw", "").Nodes[0])); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// The scripts run in this machine's shell, with functions in place of the programs that use the network.
func TestScripts(t *testing.T) {
	const programs = `set +e
		timeout() { shift; "$@"; }
		ping() { [ $(($6 + 28)) -le "$7" ]; }
		wget() { case $8 in open) echo hello ;; *) echo "wget: refused" >&2; return 1 ;; esac; }
		nslookup() { printf 'Server:\t10.0.0.10\nAddress:\t10.0.0.10:53\n\nName:\t%s\nAddress: 10.0.0.1\n\n' "$2"; }
		ip() { case $1 in route) echo "$3 dev eth1  src 10.0.0.2" ;; *) echo "2: $5: <UP> mtu 1400 x" ;; esac; }
	`
	for _, c := range []struct{ script, args, want string }{
		{probeScript, "get open hello", "0 passed"},
		{probeScript, "get open bye", "0 failed another server answered"},
		{probeScript, "get closed hello", "0 failed wget: refused"},
		{probeScript, "download open 6", "0 passed"},
		{probeScript, "download open 7", "0 failed 6 of 7 bytes arrived"},
		{probeScript, "refused closed -", "0 passed"},
		{probeScript, "refused open -", "0 failed hello"},
		{probeScript, "resolve web 10.0.0.1", "0 passed"},
		{probeScript, "resolve web 10.0.0.10", "0 failed Address: 10.0.0.1"},
		{routeMTUScript, "10.0.0.5", "eth1 1400"},
		// The address is the size of the largest packet that passes.
		{largestPacketScript, "1500 1450", "1450"},
		{largestPacketScript, "1449 1450", "1440"},
		{largestPacketScript, "1350 8950", "1350"},
		{largestPacketScript, "0 1450", "0"},
	} {
		var output strings.Builder
		err := phasetest.LocalShell(t.Context(), programs+c.script, strings.Fields(c.args), nil, &output)
		if got := strings.TrimSpace(output.String()); err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", c.args, got, err, c.want)
		}
	}
}
