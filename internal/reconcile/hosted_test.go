package reconcile

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/services"
)

// hostedAt returns what is observed of a hosted cluster that is up to date with these settings.
func hostedAt(t *testing.T, settings string) actual.Cluster {
	t.Helper()
	seen := actual.Cluster{
		API: &actual.API{},
		HostCluster: hosting.Status{
			Endpoint: services.Endpoint{Address: "192.0.2.1", APIPort: 6443, TunnelPort: 8132},
			Objects:  map[string]kube.Seen{},
		},
	}
	c := hostedFile(t, settings)
	d, err := BuildDesired(c, seen, desired.Request{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	seen.State, seen.HostCluster.ClusterID, d.State.Established = d.State, d.ID, true
	plane, err := hosting.Describe(d.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	for i := range c.Hosted.Etcd.Replicas {
		pod, made := services.MemberPod(i), plane.Workloads[services.Etcd]
		seen.HostCluster.Pods = append(seen.HostCluster.Pods, hosting.Pod{
			Name: pod, Workload: services.Etcd, Spec: made.Spec, Files: made.Files, Helper: true,
		})
		seen.Etcd = append(seen.Etcd, etcd.Member{
			Name: pod, Host: pod, PeerURL: services.MemberURL(c, pod), Healthy: true,
		})
	}
	return seen
}

func hostedFile(t *testing.T, settings string) *config.Config {
	t.Helper()
	c, err := config.Parse("cluster.yml", []byte("hosted: {namespace: a, etcd: {"+settings))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAHostedEtcdNeverDependsOnDataThatIsAboutToGo(t *testing.T) {
	const flag = "\nservices: {etcd: {extra_args: {snapshot-count: 9}}}"
	const leave = "remove the etcd member at "
	for name, c := range map[string]struct {
		from, to, want string
		harm           func(actual.Cluster)
	}{
		"no change": {from: "}}", to: "}}"},
		"grow":      {from: "replicas: 1}}", to: "}}", want: "etcd-1 join etcd; etcd-2 join etcd"},
		"shrink": {
			from: "}}", to: "replicas: 1}}", want: "etcd-2 " + leave + "; etcd-1 " + leave + "; save a snapshot",
		},
		"a flag": {from: "replicas: 1}}", to: "replicas: 1}}" + flag, want: "save a snapshot; etcd-0 replace etcd"},
		"the only copy is in the pod": {from: "replicas: 1, storage: {type: emptyDir}}}", to: "replicas: 1, storage: " +
			"{type: emptyDir}}}" + flag,
			want: "save a snapshot; etcd-1 join etcd; etcd-0 replace etcd; etcd-1 " + leave},
		"two of five have " +
			"forgotten": {from: "replicas: 5}}", to: "replicas: 5}}",
			want: "etcd-0 " + leave + "; etcd-1 " + leave + "; etcd-0 join etcd; etcd-1 join etcd",
			harm: func(seen actual.Cluster) {
				seen.Etcd[0].Healthy, seen.Etcd[1].Healthy = false, false
				seen.HostCluster.Pods[0].Empty, seen.HostCluster.Pods[1].Empty = true, true
			}},
		"no quorum": {from: "}}", to: "replicas: 1}}", want: "etcd-0 start etcd; etcd-1 start etcd; etcd-2 start etcd",
			harm: func(seen actual.Cluster) { seen.Etcd[0].Healthy, seen.Etcd[1].Healthy = false, false }},
	} {
		seen := hostedAt(t, c.from)
		if c.harm != nil {
			c.harm(seen)
		}
		d, err := BuildDesired(hostedFile(t, c.to), seen, desired.Request{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		p, err := PlanUp(d, seen, phase.Options{})
		got := regexp.MustCompile(`save the \w+(; |$)|https\S*2380`).ReplaceAllString(
			lines(p, "save join replace remove start"), "",
		)
		if err != nil || strings.TrimSuffix(got, "; ") != c.want {
			t.Errorf("%s: %s %v", name, got, err)
		}
	}
}

func TestAnotherNamespaceIsNeverTakenForTheClusters(t *testing.T) {
	seen, c := hostedAt(t, "}}"), hostedFile(t, "}}")
	if err := KindOf(c).CheckLocation(seen, false); err != nil {
		t.Error(err)
	}
	for _, theirs := range []string{"", "another"} {
		seen.HostCluster.ClusterID = theirs
		if KindOf(c).CheckLocation(seen, false) == nil {
			t.Errorf("one that holds %q is", theirs)
		}
	}
	seen.HostCluster.ClusterID = ""
	if KindOf(file("ecw", "")).CheckLocation(seen, false) == nil {
		t.Error("a file that has dropped hosted is taken")
	}
}
