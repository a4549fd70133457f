package snapshotstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt/guard"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// openBucket opens the bucket of cluster.yml, or the override. It returns nil if no bucket is configured.
func openBucket(s *observe.Session, override *config.S3) (*bucket.Bucket, error) {
	settings := s.Config.Services.Etcd.Backup
	if override == nil && settings.S3.Bucket == "" {
		return nil, nil
	}
	if err := s.Config.CheckReferences(config.ForBucket); err != nil && override == nil {
		return nil, err
	}
	var through bucket.Dial
	if hosts := phase.Nodes(s.Nodes).With(config.Etcd); len(hosts) > 0 {
		through = s.Env.Hosts[hosts[0].Name].Dial
	}
	return bucket.New(*cmp.Or(override, &settings.S3), settings.ExtraEnv, through)
}

// bucketToChange returns nil for a rehearsal, whose cluster.yml may name the original cluster's bucket.
func bucketToChange(s *observe.Session, override *config.S3) (*bucket.Bucket, error) {
	if s.Actual.State == nil || !s.Actual.State.Rehearsal {
		return openBucket(s, override)
	}
	if override != nil {
		return nil, errors.New("this is a rehearsal, which changes no bucket: leave out --s3")
	}
	return nil, nil
}

// BucketForUpload opens the bucket, unless a key would be in the clear there. It is nil if there is no bucket.
func BucketForUpload(s *observe.Session, override *config.S3) (*bucket.Bucket, error) {
	remote, err := bucketToChange(s, override)
	if remote == nil {
		return nil, err
	}
	return remote, checkUploads(s.Config, cmp.Or(s.Env.Saved, s.Actual.State))
}

// checkUploads refuses to send the snapshots of a cluster to a bucket, if any key would be in the clear there.
func checkUploads(c *config.Config, keys *state.State) error {
	settings := c.Services.Etcd.Backup
	if !settings.MayUpload() {
		return config.ErrKeysInTheClear
	}
	if settings.AllowUnencryptedKeys {
		return nil
	}
	return guard.CheckUploads(keys)
}

// CheckSchedule refuses the bucket of cluster.yml, if it has one, and if any key would be in the clear there.
func CheckSchedule(c *config.Config, keys *state.State) error {
	if c.Services.Etcd.Backup.S3.Bucket == "" {
		return nil
	}
	return checkUploads(c, keys)
}

// HoldBackUploads turns off scheduled uploads that would put unencrypted keys in the bucket.
// It is for a restore or a rotation, which must continue where another command would refuse.
func HoldBackUploads(ctx context.Context, s *observe.Session) {
	refusal := CheckSchedule(s.Config, s.Actual.State)
	if refusal == nil {
		return
	}
	if uploadsAlready(ctx, s) {
		s.Options.Log.Warnf("scheduled snapshots are still uploaded as before, but %v", refusal)
		return
	}
	s.Options.Log.Warnf("scheduled snapshots stay on the hosts for now, since %v", refusal)
	held := *s.Config
	held.Services.Etcd.Backup.S3 = config.S3{}
	s.Config = &held
}

// uploadsAlready is true if a host already uploads to this bucket, so that cluster.yml would expose nothing new.
func uploadsAlready(ctx context.Context, s *observe.Session) bool {
	settings := s.Config.Services.Etcd.Backup
	return slices.ContainsFunc(s.Nodes, func(n config.Node) bool {
		if !s.Actual.Hosts[n.Name].Containers[services.Snapshots].HasVariable(services.RemoteVariable(settings.S3)) {
			return false
		}
		first, err := s.ControlPlane.Shell(n.Name).Script(ctx, `head -c 1 "$1"`, services.SnapshotState)
		inTheClear := err == nil && first == "{"
		return inTheClear || len(settings.AgeRecipients) > 0
	})
}
