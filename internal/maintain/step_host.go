package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
)

const notBackFix = "look at the host's console; no further host was touched, " +
	"and the same command goes on once the host is back"

// A duty is a host's part in the cluster, which it must hand over before it is maintained, and take up again after.
type duty interface {
	// drain cordons the node, and moves its pods.
	drain(ctx context.Context, report plan.Report) error
	// handOver returns once etcd and the API can do without the host.
	handOver(ctx context.Context) error
	// withdraw moves the load balancers' traffic to other hosts.
	withdraw(ctx context.Context) error
	// whyNotBack is nil once the host's components, its node and the node's DaemonSets work.
	whyNotBack(ctx context.Context, rebooted bool) error
	uncordon(ctx context.Context) error
}

// maintainHost takes one host through the whole maintenance. It goes on from where the host says that it is.
type maintainHost struct {
	node    config.Node
	request Request
	id      string
	seen    hostFacts
	locks   locks
	duty    nodeDuty
	helper  string // its image
}

func hostStep(in input, n config.Node) maintainHost {
	helper := in.Config.Images(in.Desired.Version).Helper
	return maintainHost{n, in.request, in.record.ID, in.hosts[n.Name], in.locks, dutyOf(in, n), helper}
}

// Describe implements [plan.Step].
func (s maintainHost) Describe() plan.Description {
	var parts []string
	if !s.underWay(s.seen.progress) {
		parts = append(parts, "drain")
	}
	switch {
	case s.seen.command == running:
		parts = append(parts, "wait for the command that runs there")
	case s.mustRun(s.seen.progress):
		parts = append(parts, "run as root `"+s.request.commandLine()+"`")
	}
	switch {
	case s.request.Reboot == "" || s.seen.rebooted():
	case s.seen.whyReboot != "":
		parts = append(parts, "reboot, since "+s.seen.whyReboot)
	case s.request.Reboot == IfNeeded:
		parts = append(parts, "reboot if needed")
	default:
		parts = append(parts, "reboot")
	}
	return plan.Description{
		Host: s.node.Name, Action: "maintain", Subject: "the host", Reason: strings.Join(append(parts, "uncordon"), "; "),
		Gate: "its components are healthy, and the node is Ready", Destroys: true,
	}
}

func (s maintainHost) mustRun(p progress) bool { return len(s.request.Command) > 0 && !p.succeeded() }

// underWay is true once it is too late to drain: the kubelet may be down.
func (s maintainHost) underWay(p progress) bool { return p.command == running || p.rebootedFrom != "" }

// Run implements [plan.Step].
func (s maintainHost) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	s.duty.env = env
	script := revivingHelper(env.Hosts[s.node.Name].Docker, s.helper)
	return s.run(ctx, machine{script, s.id}, s.duty, env.Log, report)
}

// A scriptHost runs scripts through its helper container.
type scriptHost interface {
	Script(ctx context.Context, script string, args ...string) (string, error)
	StartHelper(ctx context.Context, image string) error
}

// revivingHelper starts the helper after a script has failed to reach it, so that the next script does.
// A Docker that restarts tries only once to start each container.
func revivingHelper(host scriptHost, image string) func(context.Context, string, ...string) (string, error) {
	return func(ctx context.Context, script string, args ...string) (string, error) {
		out, err := host.Script(ctx, script, args...)
		if _, ran := errors.AsType[*docker.ExitError](err); err != nil && !ran {
			_ = host.StartHelper(ctx, image) // if Docker is down, the script's error says so
		}
		return out, err
	}
}

func (s maintainHost) run(ctx context.Context, m machine, d duty, log logrus.FieldLogger, report plan.Report) error {
	p, err := m.progress(ctx)
	if err != nil || p.done {
		return err
	}
	if !s.underWay(p) {
		report(0, 0, "draining")
		if err := s.takeOut(ctx, d, p, report); err != nil {
			return err
		}
	}
	// The command may restart Docker, which ends the lock.
	if err := s.locks.release(ctx, s.node); err != nil {
		return err
	}
	if s.mustRun(p) {
		if p, err = s.runCommand(ctx, m, p, log, report); err != nil {
			return fmt.Errorf("%w\nthe node stays cordoned, and no further host was touched", err)
		}
	}
	if p, err = s.rebootIfDue(ctx, m, d, p, report); err != nil {
		return err
	}
	err = poll.Until(ctx, s.request.Timeout, func(ctx context.Context) error {
		why := d.whyNotBack(ctx, p.rebooted())
		if why != nil {
			summary, _, _ := strings.Cut(why.Error(), ":")
			report(0, 0, summary)
		}
		return poll.NotYet(why)
	})
	if err != nil {
		return fmt.Errorf("the host is not back in service: %w\nsee `slipway status`; the node stays cordoned, "+
			"and the same command goes on once the host is repaired", err)
	}
	if err := s.locks.retake(ctx, s.node); err != nil {
		return err
	}
	if err := d.uncordon(ctx); err != nil {
		return err
	}
	return m.finish(ctx)
}

// takeOut uncordons the node after a failure, unless an earlier run has begun to change the host.
func (s maintainHost) takeOut(ctx context.Context, d duty, p progress, report plan.Report) error {
	err := d.drain(ctx, report)
	if err == nil {
		err = d.handOver(ctx)
	}
	if err != nil && !p.begun() {
		return errors.Join(err, d.uncordon(context.WithoutCancel(ctx)))
	}
	return err
}

// runCommand starts the command unless it runs already, and waits for it. A command that has failed runs again.
func (s maintainHost) runCommand(
	ctx context.Context, m machine, p progress, log logrus.FieldLogger, report plan.Report,
) (progress, error) {
	var startErr error
	if p.command != running {
		startErr = m.start(ctx, s.request.Command)
	}
	// A command that stops Docker at once also cuts off the answer that it has started.
	if exit, refused := errors.AsType[*docker.ExitError](startErr); refused && exit.Code < killed {
		return p, startErr
	}
	err := poll.Until(ctx, s.request.CommandTimeout, func(ctx context.Context) error {
		// The host is asked through its Docker, which the command may restart, or may have broken.
		err := poll.Until(ctx, s.request.Timeout, func(ctx context.Context) (err error) {
			p, err = m.progress(ctx)
			if err != nil {
				report(0, 0, "its Docker does not answer")
			}
			return poll.NotYet(err)
		})
		if err == nil && p.command == running {
			report(0, 0, "running the command")
			return poll.NotYet(errors.New("the command still runs"))
		}
		return err
	})
	if err != nil {
		return p, fmt.Errorf("%w\nthe command was not stopped, and its output is in %s on the host; "+
			"the same slipway command waits for it again", errors.Join(startErr, err), m.outputPath())
	}
	tail, err := m.outputTail(ctx)
	switch {
	case err != nil:
		return p, err
	case p.command == "":
		return p, cmp.Or(startErr, errors.New("the command did not start"))
	case p.command == lost:
		return p, fmt.Errorf("the command was killed, or the host restarted while it ran%s", tail)
	case p.exitCode != 0:
		return p, fmt.Errorf("the command exited with code %d%s\nall of its output is in %s on the host",
			p.exitCode, tail, m.outputPath())
	case tail != "":
		log.Infof("%s: the command's output ends:%s", s.node.Name, tail)
	}
	return p, nil
}

func (s maintainHost) rebootIfDue(
	ctx context.Context, m machine, d duty, p progress, report plan.Report,
) (progress, error) {
	if s.request.Reboot == "" || p.rebooted() {
		return p, nil
	}
	if s.request.Reboot == IfNeeded && p.rebootedFrom == "" {
		if why, err := m.whyReboot(ctx); why == "" {
			return p, err
		}
	}
	// Another host may have failed while the command ran.
	if err := d.handOver(ctx); err != nil {
		return p, err
	}
	if err := d.withdraw(ctx); err != nil {
		return p, err
	}
	report(0, 0, "rebooting")
	boot := p.boot
	if err := m.reboot(ctx, boot); err != nil {
		return p, err
	}
	err := poll.Until(ctx, s.request.Timeout, func(ctx context.Context) (err error) {
		p, err = m.progress(ctx)
		switch {
		case err != nil || p.rebooted():
			return poll.NotYet(err)
		case p.rebootedFrom == "":
			// A request that is lost on its way fails in the same way as one that has made the host go down.
			return cmp.Or(m.reboot(ctx, boot), poll.NotYet(errors.New("the request to reboot has not reached it")))
		}
		return poll.NotYet(errors.New("it has not gone down"))
	})
	if err != nil {
		return p, fmt.Errorf("the host has not come back from its reboot: %w\n%s", err, notBackFix)
	}
	return p, nil
}
