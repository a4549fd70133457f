package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
)

// RestoreSnapshot brings the cluster back to a snapshot, on its own hosts or on new ones. One good
// copy is enough, and it is checked before anything stops. The old data is kept beside the new.
func RestoreSnapshot(ctx context.Context, c *config.Config, o Options, from SnapshotOptions) error {
	_, err := restoreSnapshot(ctx, c, o, from, true)
	return err
}

// PreviewRestore fetches and checks the snapshot, and returns what [RestoreSnapshot] would do with it. It changes nothing.
func PreviewRestore(ctx context.Context, c *config.Config, o Options, from SnapshotOptions) (Plan, error) {
	return restoreSnapshot(ctx, c, o, from, false)
}

func restoreSnapshot(ctx context.Context, c *config.Config, o Options, from SnapshotOptions, apply bool) (Plan, error) {
	_, statErr := os.Stat(from.Name)
	isFile := statErr == nil && (strings.ContainsAny(from.Name, `/\`) || strings.HasSuffix(from.Name, ".zip"))
	if _, err := snapshot.Name(from.Name); err != nil && !isFile && !strings.HasPrefix(from.Name, "s3://") {
		return Plan{}, fmt.Errorf("%w\nand it is no file here, nor s3://BUCKET/KEY", err)
	}
	return restore(ctx, c, o, apply, func(ctx context.Context, s *session) (plan.Snapshot, error) {
		copies, err := s.copiesOf(ctx, from, isFile)
		if err != nil {
			return plan.Snapshot{}, err
		}
		return s.fetchSnapshot(ctx, from, copies)
	})
}

// A dataSource gives a restore its snapshot, once the hosts have been read.
type dataSource func(context.Context, *session) (plan.Snapshot, error)

func restore(ctx context.Context, c *config.Config, o Options, apply bool, source dataSource) (Plan, error) {
	if err := checkOwnEtcd(c); err != nil {
		return Plan{}, err
	}
	s, err := open(c, o)
	if err != nil {
		return Plan{}, err
	}
	defer s.close(ctx)
	if ctx, err = s.surveyForRestore(ctx, apply); err != nil {
		return Plan{}, err
	}
	fetched, err := source(ctx, s)
	if err != nil {
		return Plan{}, err
	}
	defer fetched.File.Discard()
	p, err := s.planRestore(ctx, fetched)
	if err != nil {
		return Plan{}, err
	}
	if !apply {
		return s.preview(p), nil
	}
	if err := s.apply(ctx, p); err != nil {
		return Plan{}, err
	}
	// That plan has said what follows, and to stop at a question now would leave the cluster down.
	s.agreed = func(step.Step) bool { return true }
	if err := s.lookAgain(ctx); err != nil {
		return Plan{}, err
	}
	_, err = s.converge(ctx, true)
	return describe(p), cmp.Or(err, errors.Join(s.unresolved...))
}

func (s *session) surveyForRestore(ctx context.Context, toChange bool) (context.Context, error) {
	s.world.TakesRKE, s.restoring = true, true
	if err := errors.Join(s.readSupplied(), s.gather(ctx, false)); err != nil {
		return ctx, err
	}
	ctx, err := s.survey(ctx, toChange)
	if err != nil {
		return ctx, errors.Join(s.unreachable, err)
	} else if s.unreachable != nil {
		return ctx, fmt.Errorf("%w\nevery host of the file is needed, since one that came back would bring the old data with it\n"+
			"drop from the file those that are gone, and wipe them before they return", s.unreachable)
	}
	return ctx, s.checkFlags()
}

func (s *session) planRestore(ctx context.Context, from plan.Snapshot) (plan.Plan, error) {
	if !from.Rehearse {
		if err := s.checkOriginalIsGone(ctx, from.State); err != nil {
			return plan.Plan{}, err
		}
		s.holdBackUploads(ctx)
	}
	if err := s.gatherPlugin(ctx, plan.OwnPlugin(s.config, plan.World{State: from.State}, s.wish)); err != nil {
		return plan.Plan{}, err
	}
	return plan.Restore(s.config, s.world, from, s.wish, time.Now())
}

// checkOriginalIsGone refuses a second live cluster with the same keys and workloads. Hosts that RKE runs are the original's own.
func (s *session) checkOriginalIsGone(ctx context.Context, then *state.State) error {
	if !s.world.Fresh() || slices.ContainsFunc(slices.Collect(maps.Values(s.world.Hosts)), (*plan.Host).HasRKE) {
		return nil
	}
	served, _ := s.atEndpoint(ctx) // no answer is what a disaster looks like
	for _, keys := range []*state.State{then, s.world.State} {
		if served != nil && keys != nil && keys.PKI.Authorities[pki.KubernetesCA].Signed(served) {
			return fmt.Errorf("the original cluster still answers at api_endpoint %s, and this copy would have its keys and run its workloads too\n"+
				"to look at the snapshot, add --rehearse; to move the cluster, power off the old control plane first", s.config.APIEndpoint)
		}
	}
	return nil
}

// A snapshotCopy is one place that has a snapshot.
type snapshotCopy struct {
	place string
	time  time.Time // when it got there, if that is known
	read  func(context.Context, io.Writer) error
}

func (s *session) copiesOf(ctx context.Context, from SnapshotOptions, isFile bool) ([]snapshotCopy, error) {
	if isFile {
		return []snapshotCopy{{from.Name, time.Time{}, func(_ context.Context, to io.Writer) error {
			file, err := os.Open(from.Name)
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(to, file)
			return err
		}}}, nil
	}
	name, _ := snapshot.Name(from.Name) // it has been checked
	file := name + ".zip"
	if object, isURL := strings.CutPrefix(from.Name, "s3://"); isURL {
		settings := *cmp.Or(from.S3, &s.config.Services.Etcd.Backup.S3)
		settings.Bucket, file, _ = strings.Cut(object, "/")
		settings.Folder, from.S3 = "", &settings
	}
	var copies []snapshotCopy
	remote, err := s.bucket(from.S3)
	if from.S3 == nil {
		found, notFound := find(s.snapshots(ctx), name)
		if copies = s.hostCopies(found); remote == nil {
			return copies, cmp.Or(err, notFound)
		}
	}
	if err != nil {
		return nil, err
	}
	return append(copies, snapshotCopy{"S3", time.Time{}, func(ctx context.Context, to io.Writer) error { return remote.Get(ctx, file, to) }}), nil
}

func (s *session) hostCopies(found Snapshot) []snapshotCopy {
	var copies []snapshotCopy
	for _, host := range found.Hosts {
		copies = append(copies, snapshotCopy{host, found.Time, func(ctx context.Context, to io.Writer) error {
			return s.env.Shell(host).Download(ctx, snapshot.Path(found.Name), to)
		}})
	}
	return copies
}

// fetchSnapshot tries each copy until one is good.
func (s *session) fetchSnapshot(ctx context.Context, from SnapshotOptions, copies []snapshotCopy) (plan.Snapshot, error) {
	var errs []error
	for _, c := range copies {
		file, err := snapshot.NewFile()
		if err != nil {
			return plan.Snapshot{}, err
		}
		var stored []byte
		if err = c.read(ctx, file); err == nil {
			stored, err = file.Verify()
		}
		if errors.Is(err, snapshot.ErrNoState) && s.world.RKEState != "" && from.UseLocalState {
			stored, err = os.ReadFile(s.world.RKEState)
		} else if errors.Is(err, snapshot.ErrNoState) {
			err = fmt.Errorf("%w\nif RKE made it, put its .rkestate beside the cluster file, and add --use-local-state", err)
		}
		var then *state.State
		if err == nil {
			then, err = s.stateOfSnapshot(stored, from.UseLocalState)
		}
		if err == nil {
			for _, err := range errs {
				s.options.Log.Warnf("a copy of the snapshot is not used: %v", err)
			}
			return plan.Snapshot{Name: from.Name, File: file, State: then, Taken: cmp.Or(file.Taken(), c.time), Rehearse: from.Rehearse}, nil
		}
		file.Discard()
		errs = append(errs, fmt.Errorf("%s: %w", c.place, err))
	}
	return plan.Snapshot{}, fmt.Errorf("there is no good copy of the snapshot %s, so nothing was changed\n%w", from.Name, errors.Join(errs...))
}

func (s *session) stateOfSnapshot(stored []byte, orLocal bool) (*state.State, error) {
	if theirs, err := rke.Parse(stored); err == nil {
		return theirs[0].Convert()
	}
	seal := s.files.Seal
	if path := s.options.SnapshotKeyFile; path != "" {
		var err error
		if seal, err = state.NewSeal(path, ""); err != nil {
			return nil, err
		}
	}
	then, err := seal.Decode(stored)
	if errors.Is(err, state.ErrSealed) && orLocal && s.world.State != nil {
		s.options.Log.Warn("the snapshot's own state is not used, so it is taken on trust that it is this cluster's, and that the present keys read its Secrets")
		assumed := *s.world.State
		assumed.Bumped = 0
		return &assumed, nil
	} else if errors.Is(err, state.ErrSealed) {
		return nil, errors.New("its state is encrypted, and not to a key that was given\nset SLIPWAY_SNAPSHOT_KEY_FILE, or SLIPWAY_AGE_KEY_FILE, to the private key of one of age_recipients")
	} else if err != nil {
		return nil, fmt.Errorf("its state: %w", err)
	}
	return then, nil
}
