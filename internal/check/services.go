package check

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/slipway-k8s/slipway/services"
)

// A service is the run's Service, with the pods that reach it.
type service struct {
	ip      string
	clients []*pod
}

// checkServices has each pod connect to the run's Service, and to each API server.
func checkServices(ctx context.Context, r *run, m mesh, found paths) (service, Result) {
	f := m.newFindings("services")
	if len(m.pods) == 0 {
		return service{}, f.skipAll(noNetwork)
	}
	ip, ipErr := r.API.ClusterIP(ctx, r.namespace, serviceName)
	servers, serversErr := apiServers(ctx, r)
	if err := errors.Join(ipErr, serversErr); err != nil {
		f.failWith(err)
		return service{}, f.result(0, "")
	}
	var probes []podProbe
	for _, from := range m.pods {
		if !from.canExec() {
			continue
		}
		if found.connect(from, m.backend) {
			probes = append(probes, greet(from, m.backend, ip, servicePort))
		} else {
			f.skip(withoutPath, from.node.Name)
		}
		for _, s := range servers {
			probes = append(probes, podProbe{from: from, kind: connectProbe, target: s.ip, want: s.port})
		}
	}
	web, asked := service{ip: ip}, 0
	for _, o := range runProbes(ctx, r, f, probes, r.limits.settle) {
		if o.kind == getProbe {
			asked++
		}
		switch {
		case o.passed && o.kind == getProbe:
			web.clients = append(web.clients, o.from)
		case o.passed:
		case o.kind == getProbe:
			f.fail(explainService(r, o, ip))
		default:
			f.fail(explainAPIServer(r, o, servers))
		}
	}
	return web, f.result(asked, fmt.Sprintf("a ClusterIP and %s, from %s",
		counted(len(servers), "API server"), counted(asked, "pod")))
}

// An apiServer is an endpoint of the Service default/kubernetes. Its node is empty if the control plane is hosted.
type apiServer struct{ node, ip, port string }

// apiServers leaves out the servers whose host is down, since that is reported already.
func apiServers(ctx context.Context, r *run) ([]apiServer, error) {
	endpoints, err := r.API.APIEndpoints(ctx)
	var servers []apiServer
	for _, endpoint := range endpoints {
		node := nodeAt(r, endpoint.Addr())
		if _, down := r.down[node]; !down {
			servers = append(servers, apiServer{node, endpoint.Addr().String(), strconv.Itoa(int(endpoint.Port()))})
		}
	}
	return servers, err
}

func nodeAt(r *run, address netip.Addr) string {
	for name, node := range r.nodes {
		if addressOf(node) == address.String() {
			return name
		}
	}
	return ""
}

func explainService(r *run, o outcome, ip string) Problem {
	from, to := o.from.node.Name, o.to.node.Name
	p := Problem{
		From: from, To: to, Port: tcpPort(servicePort),
		Cause: fmt.Sprintf("pods on %s cannot reach the Service at %s, though they reach its pod on %s (%s)",
			from, ip, to, o.detail),
		Fix: fmt.Sprintf("read `slipway logs %s %s`, and check that net.bridge.bridge-nf-call-iptables is 1 there; "+
			"if every node fails, run `slipway status`", from, services.KubeProxy),
	}
	if backend := r.Config.Network.Backend(); backend.Port != 0 && from != to {
		p.Fix += "\n" + offloadAdvice(backend)
	}
	return p
}

func explainAPIServer(r *run, o outcome, servers []apiServer) Problem {
	p := Problem{From: o.from.node.Name, Port: o.want + "/tcp"}
	where := o.target
	for _, s := range servers {
		if s.ip == o.target && s.node != "" {
			p.To, where = s.node, s.node
		}
	}
	p.Cause = fmt.Sprintf("pods on %s cannot reach the API server on port %s of %s (%s)",
		p.From, p.Port, where, o.detail)
	p.Fix = fmt.Sprintf("open port %s of the control plane to the hosts, and to the pods' range %s",
		p.Port, podRanges(r.Config))
	return p
}
