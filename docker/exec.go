package docker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

// dialledEarly is the key, in a request's context, of the connection that it is to use.
type dialledEarly struct{}

func (e *Engine) attach(
	ctx context.Context, name string, argv []string, stdin bool,
) (string, types.HijackedResponse, error) {
	var id string
	var stream types.HijackedResponse
	err := call(ctx, "run a command in", name, func(ctx context.Context) error {
		// The command needs a connection of its own, which is opened in parallel to save a round trip.
		take := sync.OnceValues(func() (net.Conn, error) { return e.dial(ctx) })
		go func() { _, _ = take() }()
		defer func() {
			if stream.Conn == nil {
				go closeUnused(take)
			}
		}()
		created, err := e.api.ContainerExecCreate(ctx, name, container.ExecOptions{
			Cmd: argv, AttachStdin: stdin, AttachStdout: true, AttachStderr: true,
		})
		if err != nil {
			return err
		}
		id = created.ID
		stream, err = e.api.ContainerExecAttach(context.WithValue(ctx, dialledEarly{}, take), id,
			container.ExecAttachOptions{})
		return err
	})
	return id, stream, err
}

func closeUnused(take func() (net.Conn, error)) {
	if conn, err := take(); err == nil {
		_ = conn.Close()
	}
}

// Exec runs a command in a container, and returns what it printed.
func (e *Engine) Exec(ctx context.Context, name string, argv []string, stdin string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var input io.Reader
	if stdin != "" {
		input = strings.NewReader(stdin)
	}
	var stdout capturedOutput
	err := e.stream(ctx, name, argv, input, &stdout)
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Output = strings.Trim(errorLines(stdout.String())+"\n"+exit.Output, "\n")
	}
	return strings.TrimSuffix(stdout.String(), succeeded), err
}

// succeeded is what a command may print last, to say that it exits with 0. That saves a request for the exit code.
const succeeded, saySucceeded = "\x00succeeded", `printf '\000succeeded'`

type capturedOutput struct{ strings.Builder }

func (e *Engine) stream(ctx context.Context, name string, argv []string, stdin io.Reader, stdout io.Writer) error {
	id, stream, err := e.attach(ctx, name, argv, stdin != nil)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	var sendErr error
	if stdin != nil {
		sending.Go(func() {
			_, sendErr = io.Copy(stream.Conn, stdin)
			_ = stream.CloseWrite()
		})
	}
	var stderr strings.Builder
	if _, err := stdcopy.StdCopy(stdout, &stderr, stream.Reader); err != nil || ctx.Err() != nil {
		return fmt.Errorf("read a command's output in %s: %w", name, errors.Join(err, ctx.Err()))
	}
	if out, kept := stdout.(*capturedOutput); !kept || !strings.HasSuffix(out.String(), succeeded) {
		if err := e.checkExit(ctx, name, id, stderr.String()); err != nil {
			return err
		}
	}
	sending.Wait()
	return sendErr
}

func (e *Engine) checkExit(ctx context.Context, name, id, stderr string) error {
	result, err := e.api.ContainerExecInspect(ctx, id)
	switch {
	case err != nil:
		return fmt.Errorf("read a command's exit code in %s: %w", name, err)
	case result.Running:
		return fmt.Errorf("the connection broke while a command ran in %s", name)
	case result.ExitCode != 0:
		return &ExitError{result.ExitCode, errorLines(stderr)}
	}
	return nil
}

// A Session is a command that runs until its input is closed, as it also is when this process dies.
type Session struct {
	// Greeting is the first line that the command printed.
	Greeting string
	stream   types.HijackedResponse
	ended    chan struct{}
	sending  sync.Mutex // an SSH channel must not be written to while its input is being closed
}

func (e *Engine) startSession(ctx context.Context, name string, argv []string) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, stream, err := e.attach(ctx, name, argv, true)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, stream.Close)()
	s := &Session{stream: stream, ended: make(chan struct{})}
	output, writer := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(writer, writer, stream.Reader)
		writer.CloseWithError(err)
	}()
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		stream.Close()
		return nil, fmt.Errorf("start a command in %s: %w", name, errors.Join(err, ctx.Err()))
	}
	s.Greeting = strings.TrimSpace(line)
	go func() {
		_, _ = io.Copy(io.Discard, output)
		close(s.ended)
	}()
	return s, nil
}

// Beat sends the command an empty line, to show that this process is still alive.
func (s *Session) Beat() {
	s.sending.Lock()
	defer s.sending.Unlock()
	_, _ = io.WriteString(s.stream.Conn, "\n") // a failure ends the session, which [Session.Ended] reports
}

// Ended is closed when the command has ended, or the connection to it.
func (s *Session) Ended() <-chan struct{} { return s.ended }

// Close ends the command, and waits for that as long as ctx allows.
func (s *Session) Close(ctx context.Context) {
	defer s.stream.Close()
	s.sending.Lock()
	err := s.stream.CloseWrite()
	s.sending.Unlock()
	if err == nil {
		select {
		case <-s.ended:
		case <-ctx.Done():
		}
	}
}
