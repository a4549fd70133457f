package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/step"
)

// SnapshotOptions say which snapshot, and where.
type SnapshotOptions struct {
	// Name is NAME, NAME.zip or a path in the hosts' folder. A restore also takes a file on the workstation, or s3://BUCKET/KEY.
	Name string
	// S3, if set, is used in place of the file's s3backupconfig. A restore then reads only from there.
	S3 *config.S3
	// Output, if set, is a file on the workstation that gets a copy of a saved snapshot.
	Output string
	// UseLocalState restores a snapshot whose own state cannot be decrypted, with only the keys that the cluster has now.
	UseLocalState bool
	// Rehearse restores onto empty hosts a copy that is safe to look at: it has new CAs and a new key for tokens,
	// runs only etcd and the API servers, and uploads nothing.
	Rehearse bool
}

// A Snapshot is one on the hosts, or in S3.
type Snapshot struct {
	Name  string    `json:"name"`
	Time  time.Time `json:"time"`
	Bytes int64     `json:"bytes"`
	Hosts []string  `json:"hosts"`
	S3    string    `json:"s3,omitempty"` // its URL
}

// openForEtcd is open, for work on the etcd and control-plane hosts alone.
func openForEtcd(c *config.Config, o Options) (*session, error) {
	if err := checkOwnEtcd(c); err != nil {
		return nil, err
	}
	s, err := open(c, o)
	if err != nil {
		return nil, err
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(n config.Node) bool { return !holdsLock(n) })
	return s, nil
}

func checkOwnEtcd(c *config.Config) error {
	if c.Services.Etcd.External() {
		return errors.New("etcd is external, so this is for whoever runs it")
	}
	return nil
}

// bucket is nil if there is none.
func (s *session) bucket(override *config.S3) (*bucket.Bucket, error) {
	backup := s.config.Services.Etcd.Backup
	if override == nil && backup.S3.Bucket == "" {
		return nil, nil
	}
	var through bucket.Dial
	if i := slices.IndexFunc(s.nodes, func(n config.Node) bool { return n.Is(config.Etcd) }); i >= 0 {
		through = s.env.Hosts[s.nodes[i].Name].Dial
	}
	return bucket.New(*cmp.Or(override, &backup.S3), backup.ExtraEnv, through)
}

// SaveSnapshot puts a snapshot of etcd, with the state that reads it, on every etcd host
// that answers, and in S3 if there is a bucket. It returns the name, which if empty is made from the time.
func SaveSnapshot(ctx context.Context, c *config.Config, o Options, where SnapshotOptions) (string, error) {
	name, err := snapshot.Name(cmp.Or(where.Name, "rke_etcd_snapshot_"+time.Now().Format(time.RFC3339)))
	if err != nil {
		return "", err
	}
	save := step.Snapshot{Name: name, Output: where.Output}
	if info, err := os.Stat(save.Output); err == nil && info.IsDir() {
		save.Output = filepath.Join(save.Output, name+".zip")
	}
	if _, err := os.Lstat(save.Output); err == nil {
		return "", fmt.Errorf("%s is there already: choose another --output", save.Output)
	}
	s, err := openForEtcd(c, o)
	if err != nil {
		return "", err
	}
	defer s.close(ctx)
	s.mustExist = true
	if ctx, err = s.survey(ctx, true); err != nil {
		return "", err
	}
	if err := s.checkExists(); err != nil {
		return "", err
	}
	if slices.ContainsFunc(s.snapshots(ctx), func(other Snapshot) bool { return other.Name == name }) {
		return "", fmt.Errorf("there is a snapshot %s already: choose another --name", name)
	}
	for _, n := range s.nodes {
		if n.Is(config.Etcd) {
			save.Hosts = append(save.Hosts, n.Name)
		}
	}
	save.Hosts = append(save.Hosts, s.world.Hosted.Keepers()...)
	recipients := c.Services.Etcd.Backup.AgeRecipients
	if save.Bucket, err = s.bucketToWrite(where.S3); err != nil {
		return "", err
	}
	if c.Hosted != nil && c.Hosted.Etcd.Storage.Type == config.EmptyDir && save.Bucket == nil && save.Output == "" {
		s.options.Log.Warn("with emptyDir, the snapshot goes with the pods: keep a copy with --output")
	}
	if save.State, err = s.world.State.SealedTo(recipients); err != nil {
		return "", err
	}
	if err := s.useKeys(s.world.State); err != nil {
		return "", err
	}
	return name, s.apply(ctx, plan.Plan{Stages: []step.Stage{{Name: "Take a snapshot", Steps: []step.Step{save}}}})
}

// ListSnapshots returns those on the hosts and in S3, newest first. It needs no state, and if there is a bucket, no host.
// If the bucket cannot be listed, the hosts' come with the error.
func ListSnapshots(ctx context.Context, c *config.Config, o Options, s3 *config.S3) ([]Snapshot, error) {
	s, err := openForEtcd(c, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	var unreachable error
	s.nodes, unreachable = s.connect(ctx, s.nodes)
	unreachable = errors.Join(unreachable, s.lookAtHostCluster(ctx))
	remote, err := s.bucket(s3)
	if err != nil || remote == nil && len(s.nodes) == 0 && unreachable != nil {
		return nil, cmp.Or(err, unreachable)
	} else if unreachable != nil {
		s.options.Log.Warn(unreachable)
	}
	for _, n := range s.nodes {
		if n.Is(config.Etcd) && !s.world.Hosts[n.Name].Containers[docker.HelperName].Running {
			s.options.Log.Warnf("%s: Slipway does not run there, so any snapshots in %s are not listed", n.Name, snapshot.Dir)
		}
	}
	return s.allSnapshots(ctx, remote)
}

// RemoveSnapshot deletes a snapshot from the hosts and from S3.
func RemoveSnapshot(ctx context.Context, c *config.Config, o Options, where SnapshotOptions) error {
	name, err := snapshot.Name(where.Name)
	if err != nil {
		return err
	}
	s, err := openForEtcd(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	if ctx, err = s.survey(ctx, true); err != nil {
		return err
	}
	remote, err := s.bucketToChange(where.S3)
	if err != nil {
		return err
	}
	all, err := s.allSnapshots(ctx, remote)
	if err != nil {
		return err
	}
	found, err := find(all, name)
	if err != nil {
		return err
	}
	// The hosts go first, or one might upload it again.
	stages := []step.Stage{{Name: "Delete the snapshot"}}
	for _, host := range found.Hosts {
		stages[0].Steps = append(stages[0].Steps, step.RemoveSnapshot{Host: host, Name: name})
	}
	if found.S3 != "" {
		stages = append(stages, step.Stage{Name: "Delete it from S3", Steps: []step.Step{step.RemoveSnapshot{Name: name, Bucket: remote}}})
	}
	if err := s.apply(ctx, plan.Plan{Stages: stages}); err != nil || s.unreachable == nil {
		return err
	}
	return &IncompleteError{s.unreachable}
}

func find(all []Snapshot, name string) (Snapshot, error) {
	var names []string
	for _, other := range all {
		if other.Name == name {
			return other, nil
		}
		names = append(names, other.Name)
	}
	return Snapshot{}, fmt.Errorf("neither the hosts nor any bucket has the snapshot %s\nthey have: %s", snapshot.Path(name), cmp.Or(step.Few(names), "none"))
}

func newestFirst(a, b Snapshot) int {
	return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.Name, b.Name))
}

// allSnapshots adds a bucket's, if there is one, to the hosts'.
func (s *session) allSnapshots(ctx context.Context, remote *bucket.Bucket) ([]Snapshot, error) {
	all := append([]Snapshot{}, s.snapshots(ctx)...)
	if remote == nil {
		return all, nil
	}
	files, err := remote.List(ctx)
	for _, f := range files {
		name, isZip := strings.CutSuffix(f.Name, ".zip")
		if i := slices.IndexFunc(all, func(other Snapshot) bool { return other.Name == name }); isZip && i >= 0 {
			all[i].S3 = remote.URL(f.Name)
		} else if isZip {
			all = append(all, Snapshot{name, f.Time.UTC().Truncate(time.Second), f.Size, []string{}, remote.URL(f.Name)})
		}
	}
	slices.SortFunc(all, newestFirst)
	return all, err
}

// snapshots lists those on the etcd and control-plane hosts, or in the members' pods, newest first.
func (s *session) snapshots(ctx context.Context) []Snapshot {
	found := map[string]Snapshot{}
	places := s.world.Hosted.Keepers()
	for _, n := range s.reached() {
		if holdsLock(n) && s.world.Hosts[n.Name].Containers[docker.HelperName].Running {
			places = append(places, n.Name)
		}
	}
	for _, place := range places {
		out, err := s.env.Shell(place).Script(ctx, `cd "$1" 2>/dev/null && stat -c '%Y %s %n' -- *.zip 2>/dev/null || true`, snapshot.Dir)
		if err != nil {
			s.options.Log.Warnf("%s: list the snapshots: %v", place, err)
		}
		for line := range strings.Lines(out) {
			if fields := strings.SplitN(strings.TrimSuffix(line, ".zip\n"), " ", 3); len(fields) == 3 {
				seconds, _ := strconv.ParseInt(fields[0], 10, 64)
				size, _ := strconv.ParseInt(fields[1], 10, 64)
				name := fields[2]
				found[name] = Snapshot{Name: name, Time: time.Unix(seconds, 0).UTC(), Bytes: size, Hosts: append(found[name].Hosts, place)}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), newestFirst)
}
