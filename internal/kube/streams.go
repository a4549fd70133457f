package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
)

// PodRef identifies a pod by namespace and name.
type PodRef struct{ Namespace, Name string }

func (c *Client) subresource(p PodRef, name string) *rest.Request {
	pod := c.typed.CoreV1().RESTClient().Post().Resource("pods").Namespace(p.Namespace).Name(p.Name)
	return pod.SubResource(name)
}

// Exec runs a command in a container. Its error has what the command wrote to its standard error.
// It needs a client from [Open].
func (c *Client) Exec(
	ctx context.Context, p PodRef, command corev1.PodExecOptions, stdin io.Reader, stdout io.Writer,
) error {
	command.Stdin, command.Stdout, command.Stderr = stdin != nil, true, true
	url := c.subresource(p, "exec").VersionedParams(&command, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutor(c.rest, http.MethodPost, url)
	if err != nil {
		return fmt.Errorf("run a command in the pod %s: %w", p.Name, err)
	}
	// A run that is cancelled leaves the library's goroutines writing.
	said, stderr := io.Pipe()
	heard := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(said)
		heard <- text
	}()
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	_ = stderr.Close()
	if text := bytes.TrimSpace(<-heard); err != nil {
		return fmt.Errorf("run a command in the pod %s: %w\n%s", p.Name, err, text[max(0, len(text)-2000):])
	}
	return nil
}

// Forward opens a connection to a port on a pod's loopback. If nothing listens there, the connection ends at once.
// It needs a client from [Open].
func (c *Client) Forward(ctx context.Context, p PodRef, port int) (_ net.Conn, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reach the pod %s through the host cluster: %w", p.Name, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	transport, upgrader, err := spdy.RoundTripperFor(c.rest)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.subresource(p, "portforward").URL().String(), nil)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	opened := make(chan error, 1)
	// The library heeds the context only while it dials.
	go func() {
		defer far.Close()
		link, _, err := spdy.NegotiateStreaming(upgrader, &http.Client{Transport: transport}, request, "portforward.k8s.io")
		if err != nil {
			opened <- err
			return
		}
		defer link.Close()
		open := func(kind string) (io.ReadWriteCloser, error) {
			headers := http.Header{}
			headers.Set(corev1.StreamType, kind)
			headers.Set(corev1.PortHeader, strconv.Itoa(port))
			headers.Set(corev1.PortForwardRequestIDHeader, "0")
			return link.CreateStream(headers)
		}
		failure, err := open(corev1.StreamTypeError)
		var data io.ReadWriteCloser
		if err == nil {
			data, err = open(corev1.StreamTypeData)
		}
		opened <- err
		if err == nil {
			relay(far, data, failure)
		}
	}()
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	return near, nil
}

// relay returns once either side has ended, or the kubelet has reported a failure.
func relay(local, remote io.ReadWriter, failure io.Reader) {
	ended := make(chan struct{}, 3)
	for _, direction := range [][2]io.ReadWriter{{local, remote}, {remote, local}} {
		go func() {
			_, _ = io.Copy(direction[0], direction[1]) // the user of the connection sees it end
			ended <- struct{}{}
		}()
	}
	go func() {
		if n, _ := io.Copy(io.Discard, failure); n > 0 {
			ended <- struct{}{}
		}
	}()
	<-ended
}

// Annotate sets one annotation of a pod.
func (c *Client) Annotate(ctx context.Context, p PodRef, key, value string) error {
	annotated := metav1.ObjectMeta{Annotations: map[string]string{key: value}}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: annotated})
	if err != nil {
		return fmt.Errorf("encode an annotation: %w", err)
	}
	return c.retry(ctx, func(ctx context.Context) error {
		options := metav1.PatchOptions{FieldManager: fieldManager}
		_, err := c.typed.CoreV1().Pods(p.Namespace).Patch(ctx, p.Name, types.MergePatchType, patch, options)
		return err
	})
}
