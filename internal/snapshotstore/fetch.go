package snapshotstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A Query says which snapshot to restore, and how.
type Query struct {
	// Name is a snapshot's name, a file on the workstation, or s3://BUCKET/KEY.
	Name string
	// S3, if set, is the only place to read from.
	S3 *config.S3
	// UseLocalState restores a snapshot whose own state is missing or cannot be decrypted.
	UseLocalState bool
	Rehearse      bool
}

func (q Query) isFile() bool {
	_, err := os.Stat(q.Name)
	return err == nil && (strings.ContainsAny(q.Name, `/\`) || strings.HasSuffix(q.Name, ".zip"))
}

// Check refuses a name that cannot be a snapshot. It contacts no host.
func (q Query) Check() error {
	if _, err := snapshot.Name(q.Name); err != nil && !q.isFile() && !strings.HasPrefix(q.Name, "s3://") {
		return fmt.Errorf("%w\nthere is also no file here with that name, and it is not an s3://BUCKET/KEY URL", err)
	}
	return nil
}

// Fetch downloads and verifies the snapshot. One good copy is enough.
func (q Query) Fetch(ctx context.Context, s *observe.Session) (backup.Source, error) {
	copies, err := q.copies(ctx, s)
	if err != nil {
		return backup.Source{}, err
	}
	return q.firstGood(ctx, s, copies)
}

// A storedCopy is one place that has a snapshot.
type storedCopy struct {
	place string
	time  time.Time // when the snapshot got there, if that is known
	read  func(context.Context, io.Writer) error
}

func (q Query) copies(ctx context.Context, s *observe.Session) ([]storedCopy, error) {
	if q.isFile() {
		return []storedCopy{fileCopy(q.Name)}, nil
	}
	name, _ := snapshot.Name(q.Name) // Check has passed, so only a URL is not a valid name
	object := name + ".zip"
	if rest, isURL := strings.CutPrefix(q.Name, "s3://"); isURL {
		settings := *cmp.Or(q.S3, &s.Config.Services.Etcd.Backup.S3)
		settings.Bucket, object, _ = strings.Cut(rest, "/")
		settings.Folder, q.S3 = "", &settings
	}
	remote, err := openBucket(s, q.S3)
	if err != nil {
		return nil, err
	}
	var copies []storedCopy
	if q.S3 == nil {
		found, notFound := find(OnHosts(ctx, s), name)
		copies = hostCopies(s, found)
		if remote == nil {
			return copies, notFound
		}
	}
	download := func(ctx context.Context, to io.Writer) error { return remote.Get(ctx, object, to) }
	return append(copies, storedCopy{place: "S3", read: download}), nil
}

func fileCopy(path string) storedCopy {
	return storedCopy{place: path, read: func(_ context.Context, to io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(to, file)
		return err
	}}
}

func hostCopies(s *observe.Session, found Entry) []storedCopy {
	var copies []storedCopy
	for _, host := range found.Hosts {
		copies = append(copies, storedCopy{host, found.Time, func(ctx context.Context, to io.Writer) error {
			return s.ControlPlane.Shell(host).Download(ctx, snapshot.Path(found.Name), to)
		}})
	}
	return copies
}

func (q Query) firstGood(ctx context.Context, s *observe.Session, copies []storedCopy) (backup.Source, error) {
	var errs []error
	for _, c := range copies {
		file, err := snapshot.NewFile()
		if err != nil {
			return backup.Source{}, err
		}
		then, err := q.download(ctx, s, c, file)
		if err != nil {
			file.Discard()
			errs = append(errs, fmt.Errorf("%s: %w", c.place, err))
			continue
		}
		for _, err := range errs {
			s.Options.Log.Warnf("a copy of the snapshot is not used: %v", err)
		}
		return backup.Source{
			Name: q.Name, File: file, State: then, Taken: cmp.Or(file.Taken(), c.time), Rehearse: q.Rehearse,
		}, nil
	}
	return backup.Source{}, fmt.Errorf("there is no good copy of the snapshot %s, so nothing was changed\n%w",
		q.Name, errors.Join(errs...))
}

// download fills a file with one copy, verifies it, and returns the state that is in it.
func (q Query) download(
	ctx context.Context, s *observe.Session, c storedCopy, file snapshot.File,
) (*state.State, error) {
	if err := c.read(ctx, file); err != nil {
		return nil, err
	}
	stored, err := file.Verify()
	if errors.Is(err, snapshot.ErrNoState) {
		stored, err = recognize.MissingState(s.Actual, q.UseLocalState)
	}
	if err != nil {
		return nil, err
	}
	if converted, err := recognize.SnapshotState(stored); converted != nil || err != nil {
		return converted, err
	}
	return q.decodeState(s, stored)
}

func (q Query) decodeState(s *observe.Session, stored []byte) (then *state.State, err error) {
	seal := s.Env.Files.Seal
	if path := s.Options.SnapshotKeyFile; path != "" {
		seal, err = state.NewSeal(path, "")
		if err != nil {
			return nil, err
		}
	}
	then, err = seal.Decode(stored)
	switch sealed := errors.Is(err, state.ErrSealed); {
	case sealed && q.UseLocalState && s.Actual.State != nil:
		s.Options.Log.Warn("the snapshot's own state is not used, " +
			"so Slipway assumes that the snapshot belongs to this cluster, " +
			"and that the current keys can decrypt its Secrets")
		assumed := *s.Actual.State
		assumed.Bumped = 0
		return &assumed, nil
	case sealed:
		return nil, errors.New("its state is encrypted, and no key that was given can decrypt it\n" +
			"set SLIPWAY_SNAPSHOT_KEY_FILE, or SLIPWAY_AGE_KEY_FILE, to the private key of one of age_recipients")
	case err != nil:
		return nil, fmt.Errorf("its state: %w", err)
	}
	return then, nil
}

// NewestState returns the state in the newest snapshot of the cluster that the hosts hold.
func NewestState(ctx context.Context, s *observe.Session) (*state.State, error) {
	for _, listed := range OnHosts(ctx, s) {
		fetched, err := Query{Name: listed.Name}.firstGood(ctx, s, hostCopies(s, listed))
		if err != nil {
			s.Options.Log.Warn(err)
			continue
		}
		fetched.File.Discard()
		// Snapshots outlive their cluster, so this snapshot may belong to an earlier cluster on these hosts.
		id := fetched.State.ClusterID
		holdsIt := func(n config.Node) bool { return s.Actual.Hosts[n.Name].ClusterID() == id }
		if s.Actual.HostCluster.ClusterID == id || slices.ContainsFunc(s.Nodes, holdsIt) {
			s.Options.Log.Warnf("no host has a copy of the state, so the state in the snapshot %s is used", listed.Name)
			return fetched.State, nil
		}
	}
	return nil, errors.New("no host in cluster.yml has a copy of the state, or a snapshot of its cluster")
}
