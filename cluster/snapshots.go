package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
)

// SnapshotOptions say which snapshot, and where.
type SnapshotOptions struct {
	// Name is NAME, NAME.zip or a path in the hosts' folder. A restore also takes a file on the workstation, or
	// s3://BUCKET/KEY.
	Name string
	// S3, if set, is used instead of s3backupconfig in cluster.yml. A restore then reads only from there.
	S3 *config.S3
	// Output, if set, is a file on the workstation that gets a copy of a saved snapshot.
	Output string
	// UseLocalState restores a snapshot whose own state cannot be decrypted, with only the keys that the cluster has
	// now.
	UseLocalState bool
	// Rehearse restores onto empty hosts a copy that is safe to look at: it has new CAs and a new key for tokens,
	// runs only etcd and the API servers, and uploads nothing.
	Rehearse bool
}

// A Snapshot describes an etcd snapshot on the hosts or in S3.
type Snapshot struct {
	Name  string    `json:"name"`
	Time  time.Time `json:"time"`
	Bytes int64     `json:"bytes"`
	Hosts []string  `json:"hosts"`
	S3    string    `json:"s3,omitempty"` // its URL
}

// withEtcdHosts is withRun, for work on the etcd and control-plane hosts alone.
func withEtcdHosts[T any](
	ctx context.Context, c *config.Config, o Options, do func(*reconcile.Run) (T, error),
) (result T, err error) {
	if err := checkOwnEtcd(c); err != nil {
		return result, err
	}
	return withRun(ctx, c, o, func(run *reconcile.Run) (T, error) {
		run.Session.Nodes = phase.Nodes(run.Session.Nodes).Where(observe.HoldsLock)
		return do(run)
	})
}

func checkOwnEtcd(c *config.Config) error {
	if c.Services.Etcd.External() {
		return errors.New("etcd is external (services.etcd.external_urls), so Slipway cannot run this command: " +
			"use your own tools for that etcd")
	}
	return nil
}

// SaveSnapshot puts a snapshot of etcd, with the state that reads it, on every etcd host
// that answers, and in S3 if there is a bucket. It returns the snapshot's name. If no name is given, the name is made
// from the current time.
func SaveSnapshot(ctx context.Context, c *config.Config, o Options, where SnapshotOptions) (string, error) {
	name, err := snapshot.Name(cmp.Or(where.Name, "rke_etcd_snapshot_"+time.Now().Format(time.RFC3339)))
	if err != nil {
		return "", err
	}
	output := where.Output
	if info, err := os.Stat(output); err == nil && info.IsDir() {
		output = filepath.Join(output, name+".zip")
	}
	if _, err := os.Lstat(output); err == nil {
		return "", fmt.Errorf("%s exists already: choose another --output", output)
	}
	return withEtcdHosts(ctx, c, o, func(run *reconcile.Run) (string, error) {
		ctx, err := observe.Survey(ctx, run.Session, observe.Request{Lock: true, MustExist: true})
		if err != nil {
			return "", err
		}
		p, err := snapshotstore.PlanSave(ctx, run.Session, name, output, where.S3)
		if err != nil {
			return "", err
		}
		return name, run.Apply(ctx, p)
	})
}

// ListSnapshots returns the snapshots on the hosts and in S3, newest first. It needs no state, and if there is a
// bucket, no host. If the bucket cannot be listed, the hosts' snapshots come with the error.
func ListSnapshots(ctx context.Context, c *config.Config, o Options, s3 *config.S3) ([]Snapshot, error) {
	return withEtcdHosts(ctx, c, o, func(run *reconcile.Run) ([]Snapshot, error) {
		entries, err := snapshotstore.List(ctx, run.Session, s3)
		if entries == nil && err != nil {
			return nil, err
		}
		list := []Snapshot{}
		for _, entry := range entries {
			list = append(list, snapshotOf(entry))
		}
		return list, err
	})
}

func snapshotOf(e snapshotstore.Entry) Snapshot {
	return Snapshot{Name: e.Name, Time: e.Time, Bytes: e.Bytes, Hosts: append([]string{}, e.Hosts...), S3: e.S3}
}

// RemoveSnapshot deletes a snapshot from the hosts and from S3.
func RemoveSnapshot(ctx context.Context, c *config.Config, o Options, where SnapshotOptions) error {
	name, err := snapshot.Name(where.Name)
	if err != nil {
		return err
	}
	_, err = withEtcdHosts(ctx, c, o, func(run *reconcile.Run) (Rotated, error) {
		ctx, err := observe.Survey(ctx, run.Session, observe.Request{Lock: true})
		if err != nil {
			return Rotated{}, err
		}
		p, err := snapshotstore.PlanRemove(ctx, run.Session, name, where.S3)
		if err == nil {
			err = run.Apply(ctx, p)
		}
		return outcome(run, reconcile.Result{Plan: p}, err)
	})
	return err
}
