package guard

import (
	"errors"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

func hostWith(labels map[string]string) map[string]*actual.Host {
	containers := map[string]docker.Container{"kubelet": {Name: "kubelet", Labels: labels}}
	return map[string]*actual.Host{"h1": {Containers: containers, Adoptable: recognize.Containers(containers)}}
}

func inPhase(p state.AdoptionPhase) *state.State {
	return &state.State{Adoption: state.Adoption{Phase: p}}
}

func TestOnlyAnAdoptionMayTouchRKEsHosts(t *testing.T) {
	ofRKE := hostWith(map[string]string{rke.Label: "kubelet"})
	marked := hostWith(map[string]string{rke.Label: "kubelet", services.ClusterLabel: "a"})
	for name, c := range map[string]struct {
		seen    actual.Cluster
		refused bool
	}{
		"a host without RKE":      {actual.Cluster{Hosts: hostWith(nil)}, false},
		"a host of RKE":           {actual.Cluster{Hosts: ofRKE}, true},
		"the command adopt":       {actual.Cluster{Hosts: ofRKE, Adoption: actual.Adoption{MayTakeOver: true}}, false},
		"an adoption in progress": {actual.Cluster{Hosts: marked, State: inPhase(state.Converting)}, false},
		"after a rollback":        {actual.Cluster{Hosts: ofRKE, State: inPhase(state.Reverting)}, true},
		"after the finish":        {actual.Cluster{Hosts: marked, State: inPhase(state.Finished)}, true},
		"only RKE's state file":   {actual.Cluster{Adoption: actual.Adoption{StateFile: "cluster.rkestate"}}, true},
	} {
		if err := CheckHosts(c.seen); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAHostWithAnotherCAIsNotTakenOver(t *testing.T) {
	s, err := state.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	c := &config.Config{PrefixPath: "/", Nodes: []config.Node{{Name: "h1"}, {Name: "unreachable"}}}
	seen := actual.Cluster{State: s, Hosts: hostWith(map[string]string{rke.Label: "kubelet"})}
	seen.Adoption.MayTakeOver = true
	for ca, refused := range map[string]bool{pki.KubernetesCA: false, pki.FrontProxyCA: true} {
		contents := map[string]string{services.CAPath(c): s.PKI.Authorities[ca].Issuer.Certificate}
		seen.Hosts["h1"].Facts = &hosts.Facts{Contents: contents}
		if err := CheckCA(c, seen); (err != nil) != refused {
			t.Errorf("with %s: got %v", ca, err)
		}
	}
}

func TestUploadsWaitWhileEtcdHoldsRKEsKeysUnencrypted(t *testing.T) {
	encrypted := inPhase(state.Converted)
	encrypted.Encryption = []services.EncryptionKey{state.NewEncryptionKey()}
	if CheckUploads(inPhase(state.Converted)) == nil {
		t.Error("unencrypted keys may be uploaded")
	}
	if err := errors.Join(CheckUploads(encrypted), CheckUploads(inPhase(state.Finished))); err != nil {
		t.Error(err)
	}
}
