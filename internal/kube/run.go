package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	spdystream "k8s.io/streaming/pkg/httpstream/spdy"
)

// Log returns the log of a pod that has one container. It does not retry: a failure is usually the kubelet's.
func (c *Client) Log(ctx context.Context, p PodRef) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := c.typed.CoreV1().Pods(p.Namespace).GetLogs(p.Name, &corev1.PodLogOptions{}).Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	log, err := result.Raw()
	return string(log), err
}

// Run runs a command in a pod that has one container, and returns the command's output and errors as one text.
// It needs a client from [New].
func (c *Client) Run(ctx context.Context, p PodRef, command []string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	executor, err := c.executor(p, command)
	if err != nil {
		return "", fmt.Errorf("run a command in the pod %s: %w", p.Name, err)
	}
	// A pipe, since a run that is cancelled leaves the library's goroutines writing.
	reader, writer := io.Pipe()
	streams := remotecommand.StreamOptions{Stdout: writer, Stderr: writer}
	go func() { writer.CloseWithError(executor.StreamWithContext(ctx, streams)) }()
	var output strings.Builder
	_, err = io.Copy(&output, reader)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output.String(), err
}

// executor connects in the same way as the client's other requests.
func (c *Client) executor(p PodRef, command []string) (remotecommand.Executor, error) {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.dial(ctx, network, address)
		if err == nil {
			// The library ignores the context while it waits for the server's answer.
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	upgrader, err := spdystream.NewRoundTripperWithConfig(spdystream.RoundTripperConfig{
		UpgradeTransport: &http.Transport{DialContext: dial, TLSClientConfig: c.transport.TLSClientConfig},
	})
	if err != nil {
		return nil, err
	}
	options := &corev1.PodExecOptions{Command: command, Stdout: true, Stderr: true}
	url := c.subresource(p, "exec").VersionedParams(options, scheme.ParameterCodec).URL()
	return remotecommand.NewSPDYExecutorForTransports(
		upgrader, spdy.NewUpgraderForStreaming(upgrader), http.MethodPost, url)
}
