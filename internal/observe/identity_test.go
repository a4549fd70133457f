package observe

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
)

func TestAKubeconfigTellsTwoClustersOfOneNameApart(t *testing.T) {
	var clusters []actual.Cluster
	for range 2 {
		c, err := config.Parse("cluster.yml",
			[]byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]"))
		if err != nil {
			t.Fatal(err)
		}
		d, err := desired.Build(c, actual.Cluster{}, desired.Request{}, desired.Constraints{Config: c}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		seen := actual.Cluster{State: d.State}
		if seen.Kubeconfig, err = d.AdminKubeconfig("https://127.0.0.1:1"); err != nil ||
			checkKubeconfig(seen, "kubeconfig") != nil {
			t.Fatal("its own is refused: ", err)
		}
		clusters = append(clusters, seen)
	}
	clusters[0].State = clusters[1].State
	if err := checkKubeconfig(clusters[0], "kubeconfig"); err == nil ||
		!strings.Contains(err.Error(), "of another cluster") {
		t.Errorf("got %v", err)
	}
}
