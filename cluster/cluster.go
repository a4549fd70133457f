// Package cluster owns the operations on a cluster. Each one observes the
// hosts, plans, and applies the plan; so each can be previewed, interrupted and repeated.
package cluster

import (
	"context"
	"os"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/review"
	"github.com/slipway-k8s/slipway/internal/state"
)

// DefaultParallel is the default of [Options.Parallel].
const DefaultParallel = 50

// defaultParallelReads is higher, since to read a host is mostly to wait for the network.
const defaultParallelReads = 250

// Options are the choices of one run. The zero value works.
type Options struct {
	// Log receives warnings and details. If it is nil, they are discarded.
	Log logrus.FieldLogger
	// Progress is called for each stage and step, from many goroutines.
	Progress func(Event)
	// Interrupt, once closed, stops the run when its running steps have finished.
	// Cancelling the context stops it sooner, and rolls those steps back.
	Interrupt <-chan struct{}
	// Confirm is shown each plan that has a destructive step, and an error stops the run before that plan.
	// Nil refuses every such plan with a [ConsentError]. [Yes] agrees to all.
	Confirm func(Plan) error
	// Rename lets [Up] rename the cluster on the hosts to the cluster_name in cluster.yml.
	Rename bool
	// Parallel is the maximum number of hosts to work on at a time. Zero means [DefaultParallel], and 250 for reading.
	Parallel int
	// SkipPortCheck leaves out the check of ports between hosts.
	SkipPortCheck bool
	// UpdateOnly leaves alone the etcd and control-plane containers that exist.
	UpdateOnly bool
	// Limit, if it is not empty, names the only pools and nodes that [Up] changes. The add-ons stay as they are.
	Limit []string
	// ForApproval says that a person reads the plan before it is applied. The plan may then remove nodes that the
	// workstation's state does not know, as in a pipeline that keeps no state.
	ForApproval bool
	// PruneData lets a CustomResourceDefinition, a namespace or a volume be deleted after it is removed from
	// cluster.yml.
	PruneData bool
	// DeleteVolumes makes [Remove] delete a hosted etcd's data and snapshots too.
	DeleteVolumes bool
	// SkipAddOns leaves the user's manifests and charts unread, and prunes nothing.
	SkipAddOns bool
	// ImageArchive, if set, is a file from [SaveImages]. What it holds is not downloaded.
	ImageArchive string
	// CertDir, if set, is a folder of the user's own CAs and certificates.
	CertDir string
	// Passphrase asks the user for an SSH key's passphrase, once per key and run. If it is nil, nobody is asked.
	Passphrase func(key string) ([]byte, error)
	// SudoPassword asks for a user's password for [Prepare], if sudo wants one. If it is nil, nobody is asked.
	SudoPassword func(user string) ([]byte, error)
	// AgeKeyFile, or else StatePassphrase, encrypts the state on the workstation.
	AgeKeyFile      string
	StatePassphrase config.Secret
	// SnapshotKeyFile decrypts the state in a snapshot, instead of AgeKeyFile. It is used for nothing else.
	SnapshotKeyFile string
	// These options match ssh_agent_auth, ssh_strict_host_keys and ignore_docker_version in cluster.yml.
	SSHAgentAuth, StrictHostKeys, IgnoreDockerVersion bool
}

// SSHUsers returns what [config.Reader] needs to find users in ~/.ssh/config.
func SSHUsers() func(address string) string { return hosts.ConfiguredUsers() }

// KubeconfigPath is where [Up] writes a cluster's kubeconfig.
func KubeconfigPath(c *config.Config) string { return state.FilesBeside(c.Path()).Kubeconfig }

// Endpoint returns the server URL in the kubeconfig at [KubeconfigPath], or "" if there is no such kubeconfig.
func Endpoint(c *config.Config) string {
	kubeconfig, _ := os.ReadFile(KubeconfigPath(c)) // an unreadable kubeconfig has no server
	return serverOf(string(kubeconfig), c)
}

// Init writes the state of a new cluster, with its keys, and contacts no host. A state that exists stays as it is.
func Init(c *config.Config, o Options) (path string, err error) {
	run, err := open(c, o)
	if err != nil {
		return "", err
	}
	return run.Session.Env.Files.State, reconcile.Init(run)
}

// An IncompleteError means that some hosts were unreachable. The run did, or planned, everything that is safe without
// those hosts.
type IncompleteError struct{ Unreachable error }

func (e *IncompleteError) Error() string {
	return e.Unreachable.Error() + "\nwhile a host is down, a run does only what is safe without it; " +
		"run the command again when the host is back, or remove the host from cluster.yml"
}

func (e *IncompleteError) Unwrap() error { return e.Unreachable }

// Preview returns what [Up] would do. It changes nothing on the hosts or in
// the cluster. With an [IncompleteError], the plan is still returned.
func Preview(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	var reviewed *review.Review
	p, err := up(ctx, c, o, false, func(r *review.Review) (*review.Seal, error) {
		reviewed = r
		return nil, nil
	})
	if reviewed == nil || p.Stages == nil {
		return p, err
	}
	p.Changes, p.Impact, p.Totals = reviewed.Changes, reviewed.Impact, &reviewed.Totals
	p.ForApproval = o.ForApproval
	if err == nil {
		p.saved, p.incomplete = newSavedPlan(c, o, reviewed.Seal), reviewed.Incomplete
	}
	return p, err
}

// Up creates or updates the cluster to match the configuration, and returns the plan that it
// ran. With no error, every node is Ready and cluster DNS is available, unless the pod network is left to the user.
func Up(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	return up(ctx, c, o, true, nil)
}

func up(ctx context.Context, c *config.Config, o Options, apply bool, reviewer reconcile.Reviewer) (Plan, error) {
	if err := c.CheckBucket(); err != nil {
		return Plan{}, err
	}
	done, err := withRun(ctx, c, o, func(run *reconcile.Run) (Rotated, error) {
		run.Reviewer = reviewer
		result, err := run.Up(ctx, apply, o.Limit)
		done, err := outcome(run, result, err)
		done.Plan.Pending = run.Session.Deferred
		return done, err
	})
	if len(o.Limit) > 0 {
		done.Plan.Limit = o.Limit
	}
	return done.Plan, err
}

// ServerVersion asks a running cluster for its version of Kubernetes.
func ServerVersion(ctx context.Context, c *config.Config, o Options) (string, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) (string, error) {
		if err := observe.ConnectToAPI(ctx, run.Session); err != nil {
			return "", err
		}
		return run.Session.Env.API.Version(ctx)
	})
}
