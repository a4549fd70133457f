package konnectivity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
)

// A standIn is a server whose agent echoes at "echo", never answers at "silent", and is refused anywhere else.
type standIn struct {
	client.UnimplementedProxyServiceServer
	ended chan struct{}
}

func (s standIn) Proxy(stream client.ProxyService_ProxyServer) error {
	defer func() { s.ended <- struct{}{} }()
	for {
		packet, err := stream.Recv()
		if err != nil {
			return err
		}
		if request := packet.GetDialRequest(); request != nil {
			response := &client.DialResponse{ConnectID: 7}
			if request.GetAddress() == "silent" {
				continue
			} else if request.GetAddress() != "echo" {
				response.Error = "connection refused"
			}
			packet = &client.Packet{Type: client.PacketType_DIAL_RSP, Payload: &client.Packet_DialResponse{DialResponse: response}}
		} else if packet.GetData().GetConnectID() != 7 {
			return errors.New("the data is for another connection")
		}
		if err := stream.Send(packet); err != nil {
			return err
		}
	}
}

func TestConnectionsShareOneSocketAndOutliveTheirContext(t *testing.T) {
	listener, server, ended := bufconn.Listen(1<<16), grpc.NewServer(), make(chan struct{}, 9)
	client.RegisterProxyServiceServer(server, standIn{ended: ended})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	var sockets atomic.Int32
	s, err := NewServer(func(context.Context) (net.Conn, error) { sockets.Add(1); return listener.Dial() })
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	ctx, cancel := context.WithCancel(t.Context())
	conn, err := s.Dial(ctx, "echo")
	if cancel(); err != nil {
		t.Fatal(err)
	}
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() { _, _ = conn.Write(sent) }()
	if got, err := io.ReadAll(io.LimitReader(conn, int64(len(sent)))); err != nil || !bytes.Equal(got, sent) {
		t.Error(len(got), err)
	}
	_ = conn.Close()
	<-ended

	if _, err := s.Dial(t.Context(), "closed"); err == nil || err.Error() != "connection refused" {
		t.Error(err)
	}
	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Dial(ctx, "silent"); !errors.Is(err, context.DeadlineExceeded) || sockets.Load() != 1 {
		t.Error(err, sockets.Load())
	}
}
