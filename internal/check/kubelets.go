package check

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// A kubeletTrial is what came of using one pod through its kubelet.
type kubeletTrial struct {
	pod             *pod
	logErr, execErr error
	// blocked names the control-plane hosts that cannot connect to the kubelet, and dialErr says why.
	blocked []string
	dialErr error
}

// checkKubelets reads each pod's log, and runs a command in it. It sets the MTU of each pod in which exec works.
func checkKubelets(ctx context.Context, r *run, pods []*pod) Result {
	f := newFindings("logs-exec")
	if len(pods) == 0 {
		return f.skipAll(noPods)
	}
	r.Log.Info("running the checks")
	trials := make([]kubeletTrial, len(pods))
	observe.Each(pods, r.Parallel, func(i int, p *pod) { trials[i] = tryKubelet(ctx, r, p) })
	var failures []kubeletTrial
	reported := map[string]bool{}
	for _, t := range trials {
		failed := t.logErr != nil || t.execErr != nil || len(t.blocked) > 0
		if failed && !reported[t.pod.node.Name] {
			reported[t.pod.node.Name] = true
			failures = append(failures, t)
		}
	}
	failEach(f, failures, func(t kubeletTrial) Problem { return explainKubelet(ctx, r, t) })
	return f.result(len(pods), "logs and exec on "+counted(countNodes(pods), "node"))
}

func tryKubelet(ctx context.Context, r *run, p *pod) kubeletTrial {
	t := kubeletTrial{pod: p}
	// The requests below go through one API server, and a user's request may go through any.
	if !r.Config.ReachedByTunnel(p.node) {
		t.blocked, t.dialErr = dialKubelet(ctx, r, p.node.Name)
	}
	limit := r.limits.kubelet
	if len(t.blocked) > 0 {
		limit = r.limits.network
	}
	var requests sync.WaitGroup
	requests.Go(func() { t.logErr = readLog(ctx, r, p, limit) })
	requests.Go(func() { p.mtu, t.execErr = readMTU(ctx, r, p, limit) })
	requests.Wait()
	return t
}

func readLog(ctx context.Context, r *run, p *pod, limit time.Duration) error {
	return poll.Until(ctx, limit, func(ctx context.Context) error {
		log, err := r.API.Log(ctx, kube.PodRef{Namespace: r.namespace, Name: p.name})
		if err == nil && !strings.Contains(log, p.greeting) {
			return poll.NotYet(fmt.Errorf("the log lacks what the pod printed: %q", oneLine(log)))
		}
		return err
	})
}

func readMTU(ctx context.Context, r *run, p *pod, limit time.Duration) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	ref := kube.PodRef{Namespace: r.namespace, Name: p.name}
	output, err := r.API.Run(ctx, ref, []string{"/bin/cat", "/sys/class/net/eth0/mtu"})
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(output))
}

func dialKubelet(ctx context.Context, r *run, node string) (blocked []string, why error) {
	ip := addressOf(r.nodes[node])
	if ip == "" {
		return nil, nil
	}
	address, hosts := net.JoinHostPort(ip, strconv.Itoa(services.KubeletPort)), apiHosts(r)
	errs := make([]error, len(hosts))
	observe.Each(hosts, r.Parallel, func(i int, host string) { errs[i] = tryDial(ctx, r, host, address) })
	for i, err := range errs {
		if err != nil {
			blocked, why = append(blocked, hosts[i]), err
		}
	}
	return blocked, why
}

func tryDial(ctx context.Context, r *run, host, address string) error {
	conn, err := r.Hosts.Dial(ctx, host, address)
	if err == nil {
		_ = conn.Close() // nothing was sent
	}
	return err
}

func explainKubelet(ctx context.Context, r *run, t kubeletTrial) Problem {
	node, port := t.pod.node, tcpPort(services.KubeletPort)
	if len(t.blocked) > 0 {
		return Problem{
			From: t.blocked[0], To: node.Name, Port: port,
			Cause: fmt.Sprintf("the API server on %s cannot reach port %s of %s, so logs and exec fail there: %v",
				listOf(t.blocked), port, node.Name, t.dialErr),
			Fix: "open port " + port + " from the control-plane hosts to every node",
		}
	}
	cause := fmt.Sprintf("exec fails on %s: %v", node.Name, t.execErr)
	if t.execErr == nil {
		cause = fmt.Sprintf("logs fail on %s: %v", node.Name, t.logErr)
	}
	if r.Config.ReachedByTunnel(node) {
		port = tcpPort(r.Config.Konnectivity.Port)
		return Problem{
			To: node.Name, Port: port, Cause: cause,
			Fix: fmt.Sprintf("the API reaches this node through the tunnel: check that the node reaches port %s "+
				"of the control plane, and read `slipway logs %s %s`", port, node.Name, services.TunnelAgent),
		}
	}
	return orHostMTU(ctx, r, node, Problem{To: node.Name, Cause: cause, Fix: readKubeletLog(node.Name)})
}
