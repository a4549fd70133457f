package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// Join makes a host a member of etcd: a learner first, and a voter once it has caught up.
type Join struct {
	Host          string
	Component     services.Component
	Name, PeerURL string
	Folders       services.Folders
	Reason        string
}

// Describe implements [Step].
func (s Join) Describe() Description {
	return Description{Host: s.Host, Action: "join", Subject: services.Etcd, Reason: s.Reason, Gate: gateOf(s.Component)}
}

// Run implements [Step]. Whatever an earlier try left is undone first; a learner's data is only a copy.
func (s Join) Run(ctx context.Context, env *Env, report Report) error {
	engine := env.Hosts[s.Host].Docker
	report(0, 0, "adding it as a learner")
	if err := env.Etcd.Remove(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := engine.Retire(ctx, services.Etcd); err != nil {
		return err
	}
	if err := setDataAside(ctx, engine, s.Folders, ""); err != nil {
		return err
	}
	if err := env.Etcd.AddLearner(ctx, s.PeerURL); err != nil {
		return err
	}
	c := s.Component
	c.Spec.FirstStart = []string{"--initial-cluster=" + env.peersOf(ctx, s.Name, s.PeerURL), "--initial-cluster-state=existing"}
	return Deploy{Host: s.Host, Component: c, first: func(ctx context.Context) error { return env.Etcd.Promote(ctx, s.PeerURL) }}.Run(ctx, env, report)
}

// peersOf is a new member's initial cluster. It must be the list that the others have, which one of them has just changed.
func (env *Env) peersOf(ctx context.Context, name, peerURL string) string {
	peers := []string{name + "=" + peerURL}
	for _, m := range env.Etcd.Members(ctx).Without(peerURL) {
		peers = append(peers, fmt.Sprintf("%x=%s", m.ID, m.PeerURL))
	}
	return strings.Join(peers, ",")
}

// setDataAside keeps a member's data under another name, and puts any restored data in its place.
func setDataAside(ctx context.Context, engine *docker.Engine, f services.Folders, restored string) error {
	const script = `data=$1 wal=$2 restored=$3
aside=$data/member.before-$(date -u +%Y%m%dT%H%M%SZ)-$$
[ ! -e "$data/member" ] || mv "$data/member" "$aside"
for file in ${wal:+"$wal"/*.wal "$wal"/*.tmp}; do
	[ ! -e "$file" ] || { mkdir -p "$aside/wal"; mv "$file" "$aside/wal/"; }
done
[ -n "$restored" ] || exit 0
[ -z "$wal" ] || { mkdir -p "$wal"; mv "$restored"/member/wal/*.wal "$wal/"; rm -r "$restored/member/wal"; }
chown -R "$(stat -L -c %u:%g "$data")" "$restored" ${wal:+"$wal"}
mv "$restored/member" "$data/member"
rm -r "${restored%/*}"
$flush "$data"`
	if _, err := engine.Script(ctx, script, f.Etcd, f.EtcdWAL, restored); err != nil {
		return fmt.Errorf("move etcd's data aside: %w", err)
	}
	return nil
}

// Leave takes a member out of etcd, unless that would cost the quorum.
type Leave struct {
	Host    string // empty for a member that is none of our nodes
	PeerURL string
	Reason  string
	// Empty is set for a member that has no data to lose, and whose node stays.
	Empty bool
}

// Describe implements [Step].
func (s Leave) Describe() Description {
	return Description{Host: s.Host, Action: "remove", Subject: "the etcd member at " + s.PeerURL, Reason: s.Reason, Destroys: !s.Empty}
}

// Run implements [Step].
func (s Leave) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Etcd.Remove(ctx, s.PeerURL)
}

// DropData deletes the data of a host that has left etcd.
type DropData struct {
	Host    string
	PeerURL string
	Folders services.Folders
	Marker  docker.File // without the folders
	Existed []string    // before the cluster, and so stay
}

// Describe implements [Step].
func (s DropData) Describe() Description {
	return Description{Host: s.Host, Action: "delete", Subject: "etcd's data", Reason: "the node has left etcd", Destroys: true}
}

// Run implements [Step].
func (s DropData) Run(ctx context.Context, env *Env, _ Report) error {
	if err := env.checkLeft(ctx, s.PeerURL); err != nil {
		return err
	}
	engine := env.Hosts[s.Host].Docker
	if _, err := engine.Script(ctx, `rm -rf "$1"/member "$1"/member.before-*; [ -z "$2" ] || rm -f "$2"/*.wal "$2"/*.tmp`, s.Folders.Etcd, s.Folders.EtcdWAL); err != nil {
		return err
	}
	made := slices.DeleteFunc([]string{s.Folders.EtcdWAL, s.Folders.Etcd}, func(dir string) bool { return slices.Contains(s.Existed, dir) })
	if _, err := engine.Script(ctx, `rmdir "$@" 2>/dev/null || true`, made...); err != nil {
		return err
	}
	return engine.Put(ctx, []docker.File{s.Marker})
}

// checkLeft comes before a copy of the data is deleted: the others must be seen to carry on without it.
func (env *Env) checkLeft(ctx context.Context, peerURL string) error {
	return poll.Until(ctx, probeTimeout, func(ctx context.Context) error {
		members := env.Etcd.Members(ctx)
		if _, listed := members.Find(peerURL); listed || !members.Quorum() {
			return poll.NotYet(errors.New("its data is kept, since etcd has no quorum or still lists it"))
		}
		return nil
	})
}

// Defragment shrinks one member's database, while the others carry on.
type Defragment struct {
	Host    string
	Folders services.Folders
	Size    int64
}

// Describe implements [Step].
func (s Defragment) Describe() Description {
	return Description{Host: s.Host, Action: "defragment", Subject: services.Etcd, Gate: "every member is healthy"}
}

// Run implements [Step]. etcd writes a second database beside the first.
func (s Defragment) Run(ctx context.Context, env *Env, _ Report) error {
	if err := env.Shell(s.Host).CheckRoom(ctx, s.Folders.Etcd, s.Size); err != nil {
		return err
	}
	if err := env.spareMember(ctx, s.Host); err != nil {
		return err
	}
	if err := env.Etcd.Defragment(ctx, s.Host); err != nil {
		return err
	}
	return env.allMembersHealthy(ctx)
}

// ClearAlarms lets an etcd that was full take writes again.
type ClearAlarms struct{ Through string }

// Describe implements [Step].
func (ClearAlarms) Describe() Description {
	return Description{Action: "clear", Subject: "any space alarm", Gate: "etcd takes a write"}
}

// Run implements [Step].
func (s ClearAlarms) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Etcd.ClearSpaceAlarms(ctx, s.Through)
}

// ClearCorruptionAlarm lets etcd serve again, once its members are seen to have the same data.
type ClearCorruptionAlarm struct{}

// Describe implements [Step].
func (ClearCorruptionAlarm) Describe() Description {
	return Description{Action: "clear", Subject: "etcd's corruption alarm", Gate: "its members have the same data"}
}

// Run implements [Step].
func (ClearCorruptionAlarm) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Etcd.ClearCorruptionAlarm(ctx)
}

// Checkpoint has every member mark a new place in its log to start from. etcd has no request for that,
// and does it by itself whenever more than Interval entries have followed the last.
type Checkpoint struct{ Interval int }

// Describe implements [Step].
func (Checkpoint) Describe() Description {
	return Description{Action: "checkpoint", Subject: "etcd's log", Reason: "3.7 cannot replay what 3.5 wrote", Gate: "every member has caught up"}
}

// Run implements [Step].
func (s Checkpoint) Run(ctx context.Context, env *Env, _ Report) error {
	if err := env.allMembersHealthy(ctx); err != nil {
		return err
	}
	return env.Etcd.Pad(ctx, s.Interval+1)
}

// spareMember returns once etcd can do without a host's member.
func (env *Env) spareMember(ctx context.Context, host string) error {
	if err := env.allMembersHealthy(ctx); err != nil {
		return err
	}
	return env.Etcd.HandOver(ctx, host)
}

func (env *Env) allMembersHealthy(ctx context.Context) error {
	return poll.Until(ctx, probeTimeout, func(ctx context.Context) error {
		if members := env.Etcd.Members(ctx); members == nil || members.Dead() != nil {
			return poll.NotYet(fmt.Errorf("it is not safe to stop while other members are down: %v\nmend or remove them first", members.Dead()))
		}
		return nil
	})
}
