package docker

import (
	"context"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
)

// HelperName is the idle container through which scripts run on a host.
const HelperName = "slipway-helper"

// HelperSpec describes the helper. It binds nothing, because older Engines
// leak mounts when files are copied into a container that binds the host's root.
func HelperSpec(image string) Spec {
	return Spec{
		Name: HelperName, Image: image, Privileged: true,
		Command: []string{"/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"},
	}
}

// onHost enters the host's mount namespace, and brings BusyBox along: $HELPER
// is the container's root, seen through this shell, which stays behind for that.
const onHost = `export HELPER=/proc/$$/root
export PATH=$HELPER/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
script=$1; shift
/bin/nsenter -t 1 -m -- $HELPER/bin/sh -euc "$script" sh "$@" || exit $?
`

// Flush begins every script. It sets $flush to the program that writes the files which it is given to the disk.
// The published BusyBox has fsync for that: its sync ignores the names, and waits for every file system, a dead NFS
// mount too. Other builds have no fsync, and a sync that takes names.
const Flush = "flush=sync; ! command -v fsync >/dev/null || flush=fsync\n"

// ScriptCommand runs a script as [Engine.Script] does, in a privileged container of the helper's image.
func ScriptCommand(script string, args ...string) []string { return commandThen("", script, args) }

func commandThen(onSuccess, script string, args []string) []string {
	return append([]string{"/bin/sh", "-c", onHost + onSuccess, "sh", Flush + script}, args...)
}

// Script runs a shell script as root among the host's own files. The script
// is fixed text: whatever varies goes in args, and no secret does.
func (e *Engine) Script(ctx context.Context, script string, args ...string) (string, error) {
	return e.ScriptWithInput(ctx, script, "", args...)
}

// ScriptWithInput is [Engine.Script] with a standard input.
func (e *Engine) ScriptWithInput(ctx context.Context, script, input string, args ...string) (string, error) {
	return e.Exec(ctx, HelperName, commandThen(saySucceeded, script, args), input)
}

// ScriptSession is [Engine.Script] for a script that prints a line and then reads until its input ends.
func (e *Engine) ScriptSession(ctx context.Context, script string, args ...string) (*Session, error) {
	return e.startSession(ctx, HelperName, ScriptCommand(script, args...))
}

// StartHelper leaves a helper of this image running. Two runs can safely do this at the same time.
func (e *Engine) StartHelper(ctx context.Context, image string) error {
	spec := HelperSpec(image)
	status, err := e.Inspect(ctx, HelperName)
	if err != nil {
		return err
	}
	if status.Exists {
		// A Docker that a script has restarted keeps that helper's kernel keyring, and runc then cannot start the
		// container again. A new container has another keyring.
		isCurrent := len(spec.Differences(status.Container)) == 0
		if isCurrent && (status.Running || e.Start(ctx, HelperName) == nil) {
			return nil
		}
		if err := e.Remove(ctx, HelperName); err != nil {
			return err
		}
	}
	if err := e.create(ctx, spec, container.RestartPolicyAlways); err != nil && !errdefs.IsConflict(err) {
		return err
	}
	return e.Start(ctx, HelperName)
}
