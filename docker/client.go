package docker

import (
	"context"
	"fmt"
	"io"

	"github.com/docker/docker/api/types/container"
)

// needDockerCommand begins each script that runs the host's own docker command.
const needDockerCommand = `command -v docker >/dev/null ||
	{ echo "the host has no docker command: install Docker's command-line client there" >&2; exit 1; }
`

// withDockerCommand begins a script whose first argument is Docker's socket.
const withDockerCommand = needDockerCommand + `socket=$1; shift
docker() { command docker -H "unix://$socket" "$@"; }
`

// CheckCommand returns an error if the host has no docker command.
func (e *Engine) CheckCommand(ctx context.Context) error {
	_, err := e.Script(ctx, needDockerCommand)
	return err
}

// FeedImage gives an image's archive to a command in a container. The archive does not pass through the workstation.
func (e *Engine) FeedImage(ctx context.Context, socket, image, name string, argv []string) error {
	const script = withDockerCommand + `image=$1; shift; docker save "$image" | docker exec -i "$@"`
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := e.Shell(ctx, script, append([]string{socket, image, name}, argv...), nil, io.Discard); err != nil {
		return fmt.Errorf("copy %s to %s: %w", image, name, err)
	}
	return nil
}

// Launch starts a script that has the docker command, in a container of its own. The script goes on without the
// workstation, and starts again after a failure or a reboot, until it has removed that container.
func (e *Engine) Launch(ctx context.Context, socket, name, script string, args ...string) error {
	helper, err := e.Inspect(ctx, HelperName)
	if err != nil {
		return err
	}
	if err := e.CheckCommand(ctx); err != nil {
		return err
	}
	spec := Spec{
		Name: name, Image: helper.Image, Privileged: true, Abrupt: true,
		Command: ScriptCommand(withDockerCommand+script, append([]string{socket}, args...)...),
	}
	if err := e.create(ctx, spec, container.RestartPolicyAlways); err != nil {
		return err
	}
	return e.Start(ctx, name)
}
