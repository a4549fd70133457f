//go:build lab && bench

package e2e

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const simulatedPort = 2222

// simulate makes a host of every address in 10.78.0.0/16, inside the lab's workstation. Each is an SSH server with
// a stand-in Engine behind it. Its kubelet is a Node object in the real API, whose pods are said to be ready.
func simulate(t *testing.T, c *cluster) { simulateWith(t, c, nil) }

// An agentPlayer plays a host's Konnectivity agent, which has these flags.
type agentPlayer func(engine *standInEngine, serveSSH func(net.Conn, *standInEngine), flags map[string]string)

func simulateWith(t *testing.T, c *cluster, playAgent agentPlayer) {
	c.run("", "ip", "route", "add", "local", "10.78.0.0/16", "dev", "lo").ok(t)
	t.Cleanup(func() { c.run("", "ip", "route", "del", "local", "10.78.0.0/16", "dev", "lo").ok(t) })
	rest := must(clientcmd.BuildConfigFromFlags("", filepath.Join(c.dir, "kube_config_cluster.yml")))
	rest.Dial, rest.QPS = dialInLab, -1
	api := must(kubernetes.NewForConfig(rest))
	go readyPods(t.Context(), api)

	allowed, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(c.run("", "sh", "-c", "cat ~/.ssh/id_ed25519.pub").ok(t)))
	server := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if ssh.FingerprintSHA256(key) != ssh.FingerprintSHA256(allowed) {
			return nil, ssh.ErrNoAuth
		}
		return nil, nil
	}}
	server.AddHostKey(must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))))
	var engines sync.Map
	accept(t, ":10250", func(net.Conn) {}) // for the check of ports
	serveSSH := func(conn net.Conn, engine *standInEngine) {
		_, channels, requests, err := ssh.NewServerConn(conn, server)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for asked := range channels {
			go forward(t.Context(), asked, engine)
		}
	}
	started := func(engine *standInEngine, container string, flags map[string]string) error {
		switch container {
		case "kubelet":
			return register(t.Context(), api, flags["hostname-override"], flags["node-ip"])
		case "konnectivity-agent":
			go playAgent(engine, serveSSH, flags)
		}
		return nil
	}
	accept(t, ":"+strconv.Itoa(simulatedPort), func(conn net.Conn) {
		address := conn.LocalAddr().(*net.TCPAddr).IP.String()
		engine, _ := engines.LoadOrStore(address, newStandInEngine(address, started))
		serveSSH(conn, engine.(*standInEngine))
	})
}

func forward(ctx context.Context, asked ssh.NewChannel, engine *standInEngine) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	_ = ssh.Unmarshal(asked.ExtraData(), &to)
	switch {
	case asked.ChannelType() != "direct-tcpip":
		engine.serve(channel)
	case to.Port == 6443:
		if server, err := dialInLab(ctx, "tcp", "10.77.0.11:6443"); err == nil {
			go func() { _, _ = io.Copy(server, channel); _ = server.Close() }()
			_, _ = io.Copy(channel, server)
		}
	case to.Port == 10250:
		_ = tls.Server(channelConn{Channel: channel}, &tls.Config{Certificates: []tls.Certificate{engine.kubeletPair()}}).Handshake()
	default:
		if _, err := http.ReadRequest(bufio.NewReader(channel)); err == nil {
			_, _ = io.WriteString(channel, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		}
	}
}

// channelConn is enough of a connection for a handshake.
type channelConn struct {
	net.Conn
	Channel ssh.Channel
}

func (c channelConn) Read(p []byte) (int, error)  { return c.Channel.Read(p) }
func (c channelConn) Write(p []byte) (int, error) { return c.Channel.Write(p) }

func register(ctx context.Context, api kubernetes.Interface, name, address string) error {
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")}
	_, err := api.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}, metav1.CreateOptions{})
	return err
}

func readyPods(ctx context.Context, api kubernetes.Interface) {
	const running = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	pods := api.CoreV1().Pods("kube-system")
	for ctx.Err() == nil {
		watch, err := pods.Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!=,spec.nodeName!=h1,status.phase=Pending"})
		if err != nil {
			return
		}
		for event := range watch.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == "ADDED" {
				_, _ = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(running), metav1.PatchOptions{}, "status")
			}
		}
	}
}
