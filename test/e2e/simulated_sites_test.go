//go:build lab && bench

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
)

// A standInAgent speaks an agent's protocol to the real Konnectivity server. It leads to its simulated host's ports.
type standInAgent struct {
	engine   *standInEngine
	serveSSH func(net.Conn, *standInEngine)

	sending sync.Mutex
	stream  grpc.ClientStream
}

func (a *standInAgent) run(ctx context.Context, flags map[string]string) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.engine.content(flags["ca-cert"]))
	pair := must(tls.X509KeyPair(a.engine.content(flags["agent-cert"]), a.engine.content(flags["agent-key"])))
	conn := must(grpc.NewClient("passthrough:///10.77.0.11:8132",
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dialInLab(ctx, "tcp", address) }),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: "localhost", Certificates: []tls.Certificate{pair}}))))
	defer conn.Close()
	ctx = metadata.AppendToOutgoingContext(ctx, "agentID", flags["agent-id"], "agentIdentifiers", flags["agent-identifiers"])
	var err error
	a.stream, err = conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/AgentService/Connect", grpc.WaitForReady(true))
	open := map[int64]chan []byte{}
	for id := int64(1); err == nil; id++ {
		var packet client.Packet
		switch err = a.stream.RecvMsg(&packet); {
		case packet.GetDialRequest() != nil:
			open[id] = make(chan []byte, 1024)
			a.accept(packet.GetDialRequest(), id, open[id])
		case packet.GetData() != nil && open[packet.GetData().GetConnectID()] != nil:
			open[packet.GetData().GetConnectID()] <- packet.GetData().GetData()
		case packet.GetCloseRequest() != nil && open[packet.GetCloseRequest().GetConnectID()] != nil:
			close(open[packet.GetCloseRequest().GetConnectID()])
			delete(open, packet.GetCloseRequest().GetConnectID())
		}
	}
	return err
}

func (a *standInAgent) send(packet *client.Packet) {
	a.sending.Lock()
	defer a.sending.Unlock()
	_ = a.stream.SendMsg(packet)
}

func (a *standInAgent) accept(request *client.DialRequest, id int64, received <-chan []byte) {
	response := &client.DialResponse{Random: request.GetRandom(), ConnectID: id}
	a.send(&client.Packet{Type: client.PacketType_DIAL_RSP, Payload: &client.Packet_DialResponse{DialResponse: response}})
	ours, theirs := net.Pipe()
	go func() {
		defer ours.Close()
		for data := range received {
			_, _ = ours.Write(data)
		}
	}()
	go func() {
		for {
			buffer := make([]byte, 32<<10)
			n, err := ours.Read(buffer)
			if err != nil {
				closed := &client.Packet_CloseResponse{CloseResponse: &client.CloseResponse{ConnectID: id}}
				a.send(&client.Packet{Type: client.PacketType_CLOSE_RSP, Payload: closed})
				return
			}
			a.send(&client.Packet{Type: client.PacketType_DATA, Payload: &client.Packet_Data{Data: &client.Data{ConnectID: id, Data: buffer[:n]}}})
		}
	}()
	go func() {
		defer theirs.Close()
		if strings.HasSuffix(request.GetAddress(), ":"+strconv.Itoa(simulatedPort)) {
			a.serveSSH(theirs, a.engine)
			return
		}
		kubelet := tls.Server(theirs, &tls.Config{Certificates: []tls.Certificate{a.engine.kubeletPair()}})
		if _, err := http.ReadRequest(bufio.NewReader(kubelet)); err == nil {
			fmt.Fprint(kubelet, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")
		}
	}()
}

// Host 1 is real, with a real Konnectivity server. The sites are simulated, and so are their agents.
func TestBenchSites(t *testing.T) {
	const sites, timeout = 200, 10 * time.Second
	t.Setenv("LAB_TUNNEL", "1")
	c, f := newCluster(t, "ecw"), newFigures(t)
	// The simulated kubelets send no heartbeats.
	c.merge(t, "services: {kube-controller: {extra_args: {node-monitor-grace-period: 24h, kube-api-qps: 500, kube-api-burst: 500}}}")
	c.up(t)
	var links sync.Map // the function that cuts each site's link, by the site's name
	simulateWith(t, c, func(engine *standInEngine, serveSSH func(net.Conn, *standInEngine), flags map[string]string) {
		ctx, cut := context.WithCancel(t.Context())
		links.Store(flags["agent-id"], cut)
		if err := (&standInAgent{engine: engine, serveSSH: serveSSH}).run(ctx, flags); ctx.Err() == nil {
			fmt.Println("a stand-in agent has ended:", err)
		}
	})
	nodes := []string{"{address: 10.77.0.11, hostname_override: h1, user: admin, role: [etcd, controlplane, worker]}"}
	for i := range sites {
		nodes = append(nodes, fmt.Sprintf("{address: 10.78.0.%d, port: %d, hostname_override: s%03d, user: admin, role: [worker], edge: true}", i+1, simulatedPort, i))
	}
	c.set(t, "/nodes", "["+strings.Join(nodes, ", ")+"]")
	lacks(t, f.weigh(t, c, "add 200 sites, on the bench", "up", "--timings"), "do not ship")

	// From now on, what is sent to the sites' addresses gets no answer, which is the slowest way to fail.
	const shipped = `dev=$(ip -o route get 10.77.0.11 | awk '{ print $3 }')
		ip neigh replace 10.77.0.250 lladdr 02:77:00:00:00:fa dev "$dev"; ip route add 10.78.0.0/24 via 10.77.0.250 table local`
	c.run("", "sh", "-ec", shipped).ok(t)
	defer c.run("", "ip", "route", "del", "10.78.0.0/24", "table", "local")
	const online, halfOffline = "up, no change, 200 sites online", "up, no change, 100 of 200 sites offline"
	for range runs() {
		lacks(t, f.weigh(t, c, online, "up", "--timings"), "pending")
	}
	same(t, "the sites that are reached through the tunnel", strconv.Itoa(sites), strconv.Itoa(strings.Count(c.slipway("status").stdout, "SSH through the tunnel")))
	for i := 0; i < sites; i += 2 {
		cut, _ := links.Load(fmt.Sprintf("s%03d", i))
		cut.(context.CancelFunc)()
	}
	for range runs() {
		contains(t, f.weigh(t, c, halfOffline, "up", "--timings"), "Nothing to do", "more are pending")
	}
	same(t, "the sites that are pending", strconv.Itoa(sites/2), strconv.Itoa(strings.Count(f.time(t, c, "status, 100 of 200 sites offline", "status").stdout, "edge, pending")))
	if more := median(f.taken[halfOffline+", seconds"]) - median(f.taken[online+", seconds"]); more > timeout.Seconds() {
		t.Errorf("the offline sites cost %.1f s, which is more than one timeout", more)
	}
}
