// Package konnectivity opens connections through a Konnectivity server, as an API server does.
// Upstream's client needs a connection to the server for each of them. Here they all share one.
package konnectivity

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
)

// A Server is one Konnectivity server. It is first contacted when it is needed, and again after it has restarted.
type Server struct{ conn *grpc.ClientConn }

// NewServer takes a function that connects to the server's socket. The socket has no TLS: only root may open it.
func NewServer(dial func(context.Context) (net.Conn, error)) (*Server, error) {
	soon := backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 2, MaxDelay: 2 * time.Second}
	conn, err := grpc.NewClient("passthrough:///konnectivity",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: 20 * time.Second}))
	if err != nil {
		return nil, fmt.Errorf("make a client of Konnectivity: %w", err)
	}
	return &Server{conn}, nil
}

// Close ends every connection through the server.
func (s *Server) Close() { _ = s.conn.Close() } // it fails only if it is closed already

// Dial has the agent that serves an address connect to that address. The connection outlives ctx.
func (s *Server) Dial(ctx context.Context, address string) (net.Conn, error) {
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, end)
	stream, id, err := s.request(lifetime, address)
	if !detach() {
		err = context.Cause(ctx)
	}
	if err != nil {
		end()
		return nil, err
	}
	ours, theirs := net.Pipe()
	go func() {
		defer end() // the server then closes the agent's connection
		send(stream, id, theirs)
	}()
	go func() {
		defer theirs.Close()
		receive(stream, theirs)
	}()
	return ours, nil
}

func (s *Server) request(ctx context.Context, address string) (client.ProxyService_ProxyClient, int64, error) {
	stream, err := client.NewProxyServiceClient(s.conn).Proxy(ctx)
	if err != nil {
		return nil, 0, errors.New(status.Convert(err).Message())
	}
	request := &client.DialRequest{Protocol: "tcp", Address: address, Random: rand.Int64()}
	packet := &client.Packet{Type: client.PacketType_DIAL_REQ, Payload: &client.Packet_DialRequest{DialRequest: request}}
	if err := stream.Send(packet); err != nil {
		return nil, 0, fmt.Errorf("ask the Konnectivity server: %w", err)
	}
	answer, err := stream.Recv()
	switch response := answer.GetDialResponse(); {
	case err != nil:
		return nil, 0, fmt.Errorf("ask the Konnectivity server: %w", err)
	case response == nil:
		return nil, 0, errors.New("the Konnectivity agent did not answer")
	case response.GetError() != "":
		return nil, 0, errors.New(response.GetError())
	default:
		return stream, response.GetConnectID(), nil
	}
}

// send ends when either side closes.
func send(stream client.ProxyService_ProxyClient, id int64, from net.Conn) {
	for {
		buffer := make([]byte, 32<<10) // gRPC may keep a message after Send has returned
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		data := &client.Packet_Data{Data: &client.Data{ConnectID: id, Data: buffer[:n]}}
		if stream.Send(&client.Packet{Type: client.PacketType_DATA, Payload: data}) != nil {
			return
		}
	}
}

// receive ends when either side closes.
func receive(stream client.ProxyService_ProxyClient, to net.Conn) {
	for {
		packet, err := stream.Recv()
		if err != nil || packet.GetType() != client.PacketType_DATA {
			return
		}
		if _, err := to.Write(packet.GetData().GetData()); err != nil {
			return
		}
	}
}
