package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

// DescribeSwap describes the step that puts restored data in place on a host, or in a pod.
func DescribeSwap(place string) plan.Description {
	return plan.Description{
		Host: place, Action: "swap", Subject: "etcd's data", Reason: "the old data is kept as member.before-TIME",
		Destroys: true,
	}
}

// RoomToUnpack is how many free bytes a member needs to restore a snapshot of some size.
func RoomToUnpack(size int64) int64 {
	const newLog = 128e6 // etcd makes two files of its log, each at its full size
	return 2*size + newLog
}

// DeleteOldData deletes what earlier restores have set aside in a member's folder, and keeps the newest.
type DeleteOldData struct {
	Place, Dir string
	Paths      []string // if they are known
}

// Describe implements [plan.Step].
func (s DeleteOldData) Describe() plan.Description {
	return plan.Description{
		Host: s.Place, Action: "delete", Subject: cmp.Or(baseNames(s.Paths), "any older member.before-TIME"),
		Reason: "only the newest copy of replaced data is kept", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s DeleteOldData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	const script = `set -- "$1"/member.before-*; while [ $# -gt 1 ]; do rm -rf "$1"; shift; done`
	_, err := env.ControlPlane.Shell(s.Place).Script(ctx, script, s.Dir)
	return err
}

// SaveSnapshot saves etcd's data, with the state that reads it, on each of the hosts.
type SaveSnapshot struct {
	Name   string
	Prefix string // with no Name, it is named by this and its time
	Hosts  []string
	State  string // as it is to be stored
	Reason string
	// Bucket and Output, if set, get a copy too.
	Bucket *bucket.Bucket
	Output string
	// Upload sends the snapshot to the bucket of cluster.yml, and reads it back.
	Upload bool
	// Beside, if set, is the state to store in a snapshot that is saved beside cluster.yml, since the members'
	// volumes may not last.
	Beside *state.State
}

// Describe implements [plan.Step].
func (s SaveSnapshot) Describe() plan.Description {
	return plan.Description{Action: "save", Subject: strings.TrimSpace("a snapshot " + s.Name), Reason: s.Reason}
}

// Run implements [plan.Step]. The step succeeds if at least one host gets a copy.
func (s SaveSnapshot) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	s.Name = cmp.Or(s.Name, s.Prefix+"-"+time.Now().UTC().Format("20060102T150405Z"))
	if s.Upload {
		var err error
		s.Bucket, err = env.Bucket()
		if err != nil {
			return err
		}
	}
	if s.Beside != nil {
		var err error
		s.State, err = env.Files.Seal.Encode(s.Beside)
		if err != nil {
			return err
		}
		s.Output = filepath.Join(filepath.Dir(env.Files.State), s.Name+".zip")
		env.Log.Warnf("the members' volumes may not last, so the snapshot goes to %s, with the cluster's keys in it",
			s.Output)
	}
	file, err := snapshot.NewFile()
	if err != nil {
		return err
	}
	defer file.Discard()
	return s.Take(ctx, env, env.Etcd, file)
}

// A DataSource streams a snapshot of etcd's data. The client of etcd implements it.
type DataSource interface {
	Snapshot(ctx context.Context, to io.Writer) error
}

// Take saves the data of any etcd, by way of a file that the caller keeps.
func (s SaveSnapshot) Take(ctx context.Context, env *plan.Env, from DataSource, file snapshot.File) error {
	if err := file.Pack(s.Name, s.State, func(w io.Writer) error { return from.Snapshot(ctx, w) }); err != nil {
		return err
	}
	if _, err := file.Verify(); err != nil {
		return err
	}
	// The hosts come last, so that the name is still free after a mistake in the output path or the bucket.
	if s.Output != "" {
		if err := state.CopyPrivate(s.Output, file.Reader()); err != nil {
			return err
		}
	}
	var uploadErr error
	if s.Bucket != nil {
		uploadErr = s.upload(ctx, s.Bucket, env.Log, file)
	}
	if errors.Is(uploadErr, bucket.ErrRefused) || s.Beside != nil {
		return uploadErr
	}
	return errors.Join(s.copyToHosts(ctx, env, file), uploadErr)
}

// An objectStore is the part of a bucket that an upload uses.
type objectStore interface {
	Put(ctx context.Context, file string, content *io.SectionReader) error
	Get(ctx context.Context, file string, to io.Writer) error
	URL(file string) string
}

func (s SaveSnapshot) upload(ctx context.Context, store objectStore, log logrus.FieldLogger, file snapshot.File) error {
	name := s.Name + ".zip"
	if err := store.Put(ctx, name, file.Reader()); err != nil {
		return err
	}
	if s.Upload {
		sent, stored := sha256.New(), sha256.New()
		if _, err := io.Copy(sent, file.Reader()); err != nil {
			return err
		}
		switch err := store.Get(ctx, name, stored); {
		case errors.Is(err, bucket.ErrRefused):
			log.Warnf("these credentials may not read %s, so only the bucket's own checksum has verified it",
				store.URL(name))
		case err != nil:
			return err
		case !bytes.Equal(sent.Sum(nil), stored.Sum(nil)):
			return fmt.Errorf("%s does not read back as it was written\n"+
				"check the bucket, and any proxy in front of the bucket", store.URL(name))
		}
	}
	log.Infof("the snapshot is %s", store.URL(name))
	return nil
}

func (s SaveSnapshot) copyToHosts(ctx context.Context, env *plan.Env, file snapshot.File) error {
	errs := make([]error, len(s.Hosts))
	var copies sync.WaitGroup
	for i, host := range s.Hosts {
		copies.Go(func() {
			shell := env.ControlPlane.Shell(host)
			err := shell.CheckRoom(ctx, snapshot.Dir, file.Reader().Size())
			if err == nil {
				err = shell.Upload(ctx, snapshot.Path(s.Name), file.Reader())
			}
			if err != nil {
				errs[i] = fmt.Errorf("%s: %w", host, err)
			}
		})
	}
	copies.Wait()
	err := errors.Join(errs...)
	if !slices.Contains(errs, nil) {
		return err // no host has a copy
	}
	if err != nil {
		env.Log.Warnf("not every host has the snapshot: %v", err)
	}
	var have []string
	for i, host := range s.Hosts {
		if errs[i] == nil {
			have = append(have, host)
		}
	}
	env.Log.Infof("the snapshot is %s on %s", snapshot.Path(s.Name), plan.ShortList(have))
	env.LastSnapshot = s.Name
	return nil
}

// RemoveSnapshot deletes one copy of a snapshot: a host's, or else the bucket's.
type RemoveSnapshot struct {
	Host, Name string
	Bucket     *bucket.Bucket
}

// Describe implements [plan.Step].
func (s RemoveSnapshot) Describe() plan.Description {
	if s.Host == "" {
		return plan.Description{Action: "delete", Subject: s.Bucket.URL(s.Name + ".zip"), Destroys: true}
	}
	return plan.Description{Host: s.Host, Action: "delete", Subject: snapshot.Path(s.Name), Destroys: true}
}

// Run implements [plan.Step].
func (s RemoveSnapshot) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if s.Host == "" {
		return s.Bucket.Remove(ctx, s.Name+".zip")
	}
	_, err := env.ControlPlane.Shell(s.Host).Script(ctx, `rm -f "$1"`, snapshot.Path(s.Name))
	return err
}

// DeleteSnapshots deletes the snapshots of a host that has left etcd. The remaining hosts have a newer snapshot.
type DeleteSnapshots struct {
	Host  string
	Paths []string
}

// Describe implements [plan.Step].
func (s DeleteSnapshots) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "the snapshots " + baseNames(s.Paths),
		Reason: "they hold the cluster's keys, and the other etcd hosts have a newer snapshot", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s DeleteSnapshots) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	_, err := env.ControlPlane.Shell(s.Host).Script(ctx, `rm -f "$@"`, s.Paths...)
	return err
}

func baseNames(paths []string) string {
	names := make([]string, len(paths))
	for i, file := range paths {
		names[i] = path.Base(file)
	}
	return strings.Join(names, ", ")
}
