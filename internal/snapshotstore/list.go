// Package snapshotstore finds, fetches and deletes the snapshots on a cluster's hosts and in its bucket.
// It also decides when a snapshot may go to a bucket.
package snapshotstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/services"
)

// An Entry is one snapshot, with the places that have it.
type Entry struct {
	Name  string
	Time  time.Time
	Bytes int64
	Hosts []string
	S3    string // its URL, if the bucket has it
}

func newestFirst(a, b Entry) int {
	return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.Name, b.Name))
}

// OnHosts lists the snapshots on the etcd and control-plane hosts, or in the members' pods, newest first.
// It warns of each place that it cannot read.
func OnHosts(ctx context.Context, s *observe.Session) []Entry {
	entries, unread := readPlaces(ctx, s)
	warnOfEach(s, unread)
	return entries
}

func warnOfEach(s *observe.Session, unread []error) {
	for _, err := range unread {
		s.Options.Log.Warn(err)
	}
}

func readPlaces(ctx context.Context, s *observe.Session) (entries []Entry, unread []error) {
	for _, pod := range s.Actual.HostCluster.PodsOf(services.Etcd) {
		if !pod.Helper {
			unread = append(unread, fmt.Errorf("%s: the pod is not running, so its snapshots are not listed", pod.Name))
		}
	}
	places := s.Actual.HostCluster.PodsWithShell()
	for _, n := range s.Reached() {
		if observe.HoldsLock(n) && s.Actual.Hosts[n.Name].Containers[docker.HelperName].Running {
			places = append(places, n.Name)
		}
	}
	found := map[string]Entry{}
	for _, place := range places {
		const list = `cd "$1" 2>/dev/null && stat -c '%Y %s %n' -- *.zip 2>/dev/null || true`
		out, err := s.ControlPlane.Shell(place).Script(ctx, list, snapshot.Dir)
		if err != nil {
			unread = append(unread, fmt.Errorf("%s: list the snapshots: %w", place, err))
		}
		for _, entry := range parseListing(out) {
			entry.Hosts = append(found[entry.Name].Hosts, place)
			found[entry.Name] = entry
		}
	}
	return slices.SortedFunc(maps.Values(found), newestFirst), unread
}

// parseListing reads lines of a time in seconds, a size and a file name.
func parseListing(text string) []Entry {
	var entries []Entry
	for _, fields := range regexp.MustCompile(`(?m)^(\d{1,18}) (\d{1,18}) (.*)\.zip$`).FindAllStringSubmatch(text, -1) {
		seconds, _ := strconv.ParseInt(fields[1], 10, 64) // both are digits that fit
		size, _ := strconv.ParseInt(fields[2], 10, 64)
		entries = append(entries, Entry{Name: fields[3], Time: time.Unix(seconds, 0).UTC(), Bytes: size})
	}
	return entries
}

// withBucket adds the snapshots in a bucket, which may be nil, to those on the hosts.
// If the bucket cannot be listed, the hosts' snapshots come with the error.
func withBucket(ctx context.Context, all []Entry, remote *bucket.Bucket) ([]Entry, error) {
	if remote == nil {
		return all, nil
	}
	files, err := remote.List(ctx)
	for _, f := range files {
		name, isZip := strings.CutSuffix(f.Name, ".zip")
		if !isZip {
			continue
		}
		i := slices.IndexFunc(all, func(other Entry) bool { return other.Name == name })
		if i < 0 {
			i, all = len(all), append(all, Entry{Name: name, Time: f.Time.UTC().Truncate(time.Second), Bytes: f.Size})
		}
		all[i].S3 = remote.URL(f.Name)
	}
	slices.SortFunc(all, newestFirst)
	return all, err
}

// List connects to the hosts that answer, and lists their snapshots and the bucket's.
// override, if set, replaces the bucket of cluster.yml.
func List(ctx context.Context, s *observe.Session, override *config.S3) ([]Entry, error) {
	controlPlaneErr := s.ReadControlPlane(ctx)
	var hostsErr error
	s.Nodes, hostsErr = s.Connect(ctx, s.Nodes)
	remote, err := openBucket(s, override)
	if err != nil {
		return nil, err
	}
	return listReached(ctx, s, remote, errors.Join(hostsErr, controlPlaneErr))
}

// listReached returns an empty list only if every place was read, since an admin takes it to mean "no backups".
func listReached(ctx context.Context, s *observe.Session, remote *bucket.Bucket, unreachable error) ([]Entry, error) {
	onHosts, unread := readPlaces(ctx, s)
	if unreachable != nil {
		unread = append(unread, unreachable)
	}
	for _, n := range s.Nodes {
		if n.Is(config.Etcd) && !s.Actual.Hosts[n.Name].Containers[docker.HelperName].Running {
			unread = append(unread, fmt.Errorf(
				"%s: Slipway does not run on this host, so any snapshots in %s are not listed", n.Name, snapshot.Dir))
		}
	}
	all, err := withBucket(ctx, onHosts, remote)
	if len(all) == 0 && len(unread) > 0 {
		return nil, fmt.Errorf("no snapshot was found, but there may be some where Slipway could not look\n%w",
			errors.Join(append(unread, err)...))
	}
	warnOfEach(s, unread)
	return all, err
}

func find(all []Entry, name string) (Entry, error) {
	var names []string
	for _, other := range all {
		if other.Name == name {
			return other, nil
		}
		names = append(names, other.Name)
	}
	return Entry{}, fmt.Errorf("neither the hosts nor any bucket has the snapshot %s\nthey have: %s",
		snapshot.Path(name), cmp.Or(plan.ShortList(names), "none"))
}
