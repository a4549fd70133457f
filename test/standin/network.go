package standin

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

func (h *Host) serveSSH(key ssh.Signer) {
	server := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), key.PublicKey().Marshal()) {
			return nil, ssh.ErrNoAuth
		}
		return nil, nil
	}}
	server.AddHostKey(key)
	listener, err := net.Listen("tcp", h.sshAddress+":0")
	if err != nil {
		h.cluster.t.Skipf("this machine has only one loopback address: %v", err)
	}
	h.sshPort, h.hostKey = listener.Addr().(*net.TCPAddr).Port, ssh.FingerprintSHA256(key.PublicKey())
	h.closeSSH = func() { _ = listener.Close() }
	h.cluster.t.Cleanup(h.closeSSH)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go h.serveLogin(conn, server)
		}
	}()
}

func (h *Host) serveLogin(conn net.Conn, server *ssh.ServerConfig) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, server)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		go h.serveChannel(asked)
	}
}

func (h *Host) serveChannel(asked ssh.NewChannel) {
	serve := h.serveDocker
	if asked.ChannelType() == "direct-tcpip" {
		var to struct {
			Host string
			Port uint32
			Rest []byte `ssh:"rest"`
		}
		_ = ssh.Unmarshal(asked.ExtraData(), &to)
		h.cluster.locked(func() { serve = h.route(to.Host, int(to.Port)) })
	}
	if serve == nil {
		_ = asked.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	serve(channel)
}

// A listener is what a container serves on a port. With a CA, it asks for a client certificate of that CA.
type listener struct{ container, certificate, ca string }

func listeners() map[int]listener {
	return map[int]listener{
		2379:  {services.Etcd, pki.Etcd, pki.EtcdCA},
		2391:  {services.SalvagerName, pki.Etcd, pki.EtcdCA},
		6443:  {services.APIServer, pki.APIServer, pki.KubernetesCA},
		10257: {services.ControllerManager, pki.ControllerManager, ""},
		10259: {services.Scheduler, pki.Scheduler, ""},
		10250: {services.Kubelet, pki.Kubelet, ""},
		10248: {container: services.Kubelet},
		10256: {container: services.KubeProxy},
	}
}

// route returns what serves a connection from this host. It is nil if nothing listens there.
func (h *Host) route(address string, port int) func(io.ReadWriter) {
	if address != "127.0.0.1" {
		// Only the check of ports dials another host, and it sends nothing.
		if slices.ContainsFunc(h.cluster.hosts, func(other *Host) bool { return other.Address == address && !other.off }) {
			return func(io.ReadWriter) {}
		}
		return nil
	}
	if port == services.APIPort && h.runs(services.APIProxy) {
		if i := slices.IndexFunc(h.cluster.hosts, func(other *Host) bool { return other.runs(services.APIServer) }); i >= 0 {
			h = h.cluster.hosts[i]
		}
	}
	if !h.runs(listeners()[port].container) {
		return nil
	}
	if h.servers[port] == "" {
		h.servers[port] = h.listen(listeners()[port])
	}
	server := h.servers[port]
	return func(client io.ReadWriter) {
		conn, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(conn, client)
			_ = conn.Close()
		}()
		_, _ = io.Copy(client, conn)
	}
}

func (h *Host) listen(l listener) (address string) {
	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	switch l.container {
	case services.Etcd, services.SalvagerName:
		handler = h.etcdHandler(l.container == services.SalvagerName)
	case services.APIServer:
		handler = http.HandlerFunc(h.cluster.serveAPI)
	}
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	h.cluster.t.Cleanup(func() { _ = server.Close() })
	if l.certificate == "" {
		go func() { _ = server.Serve(socket) }()
	} else {
		server.TLSConfig = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.tlsOf(l) }}
		go func() { _ = server.ServeTLS(socket, "", "") }()
	}
	return socket.Addr().String()
}

// tlsOf reads the host's files for each connection.
func (h *Host) tlsOf(l listener) (*tls.Config, error) {
	read := func(name string) []byte { return []byte(h.File("/etc/kubernetes/ssl/" + name + ".pem")) }
	pair, err := tls.X509KeyPair(read(l.certificate), read(l.certificate+"-key"))
	config := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	if l.ca != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM(read(l.ca))
	}
	return config, err
}
