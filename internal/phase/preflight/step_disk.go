package preflight

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

//go:embed scripts/time-writes.sh
var timeWritesScript string

// slowWrite is twice the 10 ms that etcd's makers advise, since each measured write also starts a program.
const slowWrite = 20 * time.Millisecond

// diskChecks covers each host that is about to get its first etcd member.
func diskChecks(in phase.Input) []plan.Step {
	var checks []plan.Step
	for _, n := range in.Online.With(config.Etcd) {
		if h := in.Host(n.Name); !h.MayRunEtcd() && in.Desired.Runs(n.Name, services.Etcd) {
			checks = append(checks, CheckDisk{Host: n.Name, Folder: cmp.Or(in.Folders().EtcdWAL, in.Folders().Etcd)})
		}
	}
	return checks
}

// CheckDisk times writes to the disk of etcd's log. It only warns, since a disk may be busy just for now.
type CheckDisk struct{ Host, Folder string }

// Describe implements [plan.Step].
func (s CheckDisk) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "check", Subject: "the speed of etcd's disk"}
}

// Run implements [plan.Step].
func (s CheckDisk) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	out, err := env.Hosts[s.Host].Docker.Script(ctx, timeWritesScript, s.Folder)
	if err != nil {
		return fmt.Errorf("write to the disk under %s: %w", s.Folder, err)
	}
	warning, err := s.judge(out)
	if warning != "" {
		env.Log.Warn(warning)
	}
	return err
}

// judge reads the script's output. The warning is empty if the disk is fast enough.
func (s CheckDisk) judge(out string) (warning string, err error) {
	var writes, began, ended float64
	if _, err := fmt.Sscan(out, &writes, &began, &ended); err != nil {
		return "", fmt.Errorf("read the time of the writes: %w", err)
	}
	mean := time.Duration((ended - began) / writes * float64(time.Second)).Round(time.Millisecond)
	if mean <= slowWrite {
		return "", nil
	}
	return fmt.Sprintf("%s: a flushed write under %s takes %s, and etcd needs under 10ms, "+
		"so the API will be slow and etcd may lose its leader; mount an SSD at that folder",
		s.Host, s.Folder, mean), nil
}
