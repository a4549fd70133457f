package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// checkUploads refuses to send snapshots of a cluster with this state to a bucket, if any key would be in the clear there.
func (s *session) checkUploads(keys *state.State) error {
	backup := s.config.Services.Etcd.Backup
	switch {
	case !backup.MayUpload():
		return config.ErrKeysInTheClear
	case !backup.AllowUnencryptedKeys && keys.Adopted() && keys.Adoption.Reversible() && keys.EncryptionConfig() == "":
		return errors.New("RKE keeps every key in etcd itself, unencrypted, so age_recipients cannot keep them out of the bucket yet\n" +
			"until `slipway adopt --finish`, leave out s3backupconfig, or set services.etcd.backup_config.allow_unencrypted_keys to true")
	}
	return nil
}

// checkSchedule is checkUploads for the bucket of cluster.yml, if it has one.
func (s *session) checkSchedule(keys *state.State) error {
	if s.config.Services.Etcd.Backup.S3.Bucket == "" {
		return nil
	}
	return s.checkUploads(keys)
}

// bucketToWrite is [session.bucket] for an upload.
func (s *session) bucketToWrite(override *config.S3) (*bucket.Bucket, error) {
	remote, err := s.bucketToChange(override)
	if remote == nil {
		return nil, err
	}
	return remote, s.checkUploads(cmp.Or(s.env.Saved, s.world.State))
}

// bucketToChange is nil for a rehearsal, whose file may well name the original's bucket.
func (s *session) bucketToChange(override *config.S3) (*bucket.Bucket, error) {
	if s.world.State == nil || !s.world.State.Rehearsal {
		return s.bucket(override)
	}
	if override != nil {
		return nil, errors.New("this is a rehearsal, which changes no bucket: leave out --s3")
	}
	return nil, nil
}

// holdBackUploads keeps a command that must go on, a restore or a rotation, from starting to upload keys in the clear.
func (s *session) holdBackUploads(ctx context.Context) {
	refusal := s.checkSchedule(s.world.State)
	if refusal == nil {
		return
	}
	if s.uploadsAlready(ctx) {
		s.options.Log.Warnf("the schedule goes on as it is, but %v", refusal)
		return
	}
	s.options.Log.Warnf("scheduled snapshots stay on the hosts for now, since %v", refusal)
	held := *s.config
	held.Services.Etcd.Backup.S3, s.config = config.S3{}, &held
}

// uploadsAlready is true if some host's schedule sends this very bucket all that the file would have it send.
func (s *session) uploadsAlready(ctx context.Context) bool {
	backup := s.config.Services.Etcd.Backup
	return slices.ContainsFunc(s.nodes, func(n config.Node) bool {
		if !s.world.Hosts[n.Name].Containers[services.Snapshots].HasVariable(services.RemoteVariable(backup.S3)) {
			return false
		}
		first, err := s.env.Shell(n.Name).Script(ctx, `head -c 1 "$1"`, services.SnapshotState)
		inTheClear := err == nil && first == "{"
		return inTheClear || len(backup.AgeRecipients) > 0
	})
}
