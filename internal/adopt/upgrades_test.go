package adopt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func checkerAt(t *testing.T, version string) *checker {
	e := &checker{in: phasetest.NewCluster(t, "ecw", "")}
	e.in.Host("h1").Info.Version, e.in.Host("h1").Info.DefaultRuntime = "20.10.24", "runc"
	e.in.Host("h1").Info.DataDir = "/var/lib/docker"
	e.RKE, e.Hosts = &rke.State{}, map[string]*RKEHost{"h1": {}}
	e.RKE.Config.KubernetesVersion = version
	return e
}

func TestUpgradesGoThroughEveryMinorToTheOldestThatSlipwayRuns(t *testing.T) {
	for from := 20; from < oldestMinor(); from++ {
		e := checkerAt(t, fmt.Sprintf("v1.%d.3-rancher1-1", from))
		e.checkUnfit(nil)
		if len(e.Upgrades) != oldestMinor()-from || len(e.Blockers) != 1 {
			t.Fatalf("from 1.%d: %+v", from, e.Report)
		}
		for i, u := range e.Upgrades {
			if !strings.HasPrefix(u.Version, fmt.Sprintf("v1.%d.", from+i+1)) {
				t.Errorf("from 1.%d, step %d is %s", from, i+1, u.Version)
			}
		}
	}
}

func TestEachChangeComesBeforeTheUpgradeThatNeedsIt(t *testing.T) {
	e := checkerAt(t, "v1.20.15-rancher2-2")
	e.RKE.Config.Services.KubeAPI.PodSecurityPolicy, e.RKE.Config.CloudProvider.Name = true, "aws"
	e.in.Host("h1").Info.Version = "24.0.9"
	e.DeprecatedAPIs = []kube.DeprecatedAPI{
		{Name: "extensions/v1beta1/ingresses", RemovedIn: 22},
		{Name: "flowcontrol.apiserver.k8s.io/v1beta1/flowschemas", RemovedIn: 26},
	}
	e.checkUnfit(config.Problems{{Path: "kubernetes_version"}, {Line: 7, Path: "dns.provider", Message: "is wrong"}})
	want := map[int][]string{
		21: {"--ignore-docker-version"}, 22: {"extensions/v1beta1/ingresses", "--ignore-docker-version"},
		24: {"cri-dockerd"}, 25: {"PodSecurityPolicy"}, 27: {"cloud provider aws"},
	}
	for _, u := range e.Upgrades {
		if len(u.Before) != len(want[u.Minor]) {
			t.Fatalf("before 1.%d: %q", u.Minor, u.Before)
		}
		for i, text := range want[u.Minor] {
			if !strings.Contains(u.Before[i], text) {
				t.Errorf("before 1.%d: %q", u.Minor, u.Before)
			}
		}
	}
	if got := fmt.Sprint(e.Blockers); len(e.Blockers) != 3 || !strings.Contains(got, "line 7: dns.provider: is wrong") {
		t.Errorf("got %s", got)
	}
}
