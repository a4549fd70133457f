package persist

import (
	"context"
	"path"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// SaveState writes the state on the workstation. It comes before any use of the keys in it.
type SaveState struct {
	State  *state.State
	Reason string
	// KeepOld keeps a copy of any existing state file, which from now on describes another cluster.
	KeepOld bool
}

// Describe implements [plan.Step].
func (s SaveState) Describe() plan.Description {
	return plan.Description{Action: "save", Subject: "the state", Reason: s.Reason, Local: true}
}

// Run implements [plan.Step].
func (s SaveState) Run(_ context.Context, env *plan.Env, _ plan.Report) error {
	if s.KeepOld {
		aside, err := env.Files.KeepCopy()
		if err != nil {
			return err
		}
		if aside != "" {
			env.Log.Warnf("the state file and the kubeconfig now belong to the new hosts; "+
				"the old hosts' state is kept as %s", aside)
		}
	}
	err := env.Files.Save(s.State)
	if err == nil {
		env.Saved = s.State
	}
	return err
}

// SaveKubeconfig writes the admin's kubeconfig on the workstation.
type SaveKubeconfig struct {
	Content, Server string
}

// Describe implements [plan.Step].
func (s SaveKubeconfig) Describe() plan.Description {
	return plan.Description{Action: "save", Subject: "the kubeconfig", Reason: "for " + s.Server, Local: true}
}

// Run implements [plan.Step].
func (s SaveKubeconfig) Run(_ context.Context, env *plan.Env, _ plan.Report) error {
	return state.WritePrivate(env.Files.Kubeconfig, s.Content)
}

// WriteFiles puts files on a host that no running container has to be told about.
type WriteFiles struct {
	Host  string
	Files []docker.File
}

// Describe implements [plan.Step].
func (s WriteFiles) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "write", Subject: FileNames(s.Files)}
}

// FileNames names a few files.
func FileNames(files []docker.File) string {
	if len(files) == 1 {
		return files[0].Path
	}
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = path.Base(f.Path)
	}
	return plan.ShortList(names)
}

// Run implements [plan.Step].
func (s WriteFiles) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.Hosts[s.Host].Docker.Put(ctx, s.Files)
}

// DeleteFiles removes files that a host has no use for any more, keys among them.
type DeleteFiles struct {
	Host  string
	Paths []string
}

// Describe implements [plan.Step].
func (s DeleteFiles) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: plan.ShortList(s.Paths),
		Reason: "the host no longer needs these files",
	}
}

// Run implements [plan.Step].
func (s DeleteFiles) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.Hosts[s.Host].Docker.Delete(ctx, s.Paths)
}
