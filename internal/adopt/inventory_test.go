package adopt

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// rkeCluster returns RKE's state file, and a control-plane host that runs with its keys.
func rkeCluster(t *testing.T) (file []byte, host *RKEHost) {
	t.Helper()
	keys, err := pki.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	host = &RKEHost{Files: map[string]string{}, Containers: map[string]docker.Status{
		services.Etcd:      {Args: []string{"--name=etcd-live"}},
		services.APIServer: {Exists: true, Args: []string{"--service-account-issuer=live"}},
	}}
	bundle := map[string]map[string]string{rke.TokenKey: {"keyPEM": string(keys.Tokens.Signing)}}
	host.Files[SSLFile(rke.TokenKey+"-key")] = string(keys.Tokens.Signing)
	for _, name := range []string{pki.KubernetesCA, pki.FrontProxyCA} {
		ca := keys.Authorities[name].Issuer
		bundle[name] = map[string]string{"certificatePEM": ca.Certificate, "keyPEM": string(ca.Key)}
		host.Files[SSLFile(name)] = ca.Certificate
	}
	bundle[pki.Admin] = bundle[pki.KubernetesCA]
	encoded, err := json.Marshal(bundle)
	if err != nil {
		t.Fatal(err)
	}
	const settings = `{"kubernetesVersion": "v1.30.3-rancher1-1", "nodes": [{"address": "h1", "role": ["etcd"]}]}`
	return fmt.Appendf(nil, `{"currentState": {"rkeConfig": %s, "certificatesBundle": %s}}`, settings, encoded), host
}

func TestRKEsStateIsUsedOnlyIfItHasTheHostsKeys(t *testing.T) {
	file, ours := rkeCluster(t)
	_, other := rkeCluster(t)
	s := &observe.Session{Config: &config.Config{}, Env: &plan.Env{}}
	s.Env.Files = state.FilesBeside(filepath.Join(t.TempDir(), "cluster.yml"))
	wantError(t, "write", os.WriteFile(rke.StateFile(s.Env.Files), file, 0o600), "")
	for name, want := range map[string]string{
		pki.KubernetesCA: "its CA differs", pki.FrontProxyCA: "front-proxy CA",
		rke.TokenKey + "-key": "service-account key",
	} {
		host := &RKEHost{Containers: ours.Containers, Files: maps.Clone(ours.Files)}
		host.Files[SSLFile(name)] = other.Files[SSLFile(name)]
		_, _, err := findRKEState(t.Context(), s, &Inventory{Hosts: map[string]*RKEHost{"h1": host}})
		wantError(t, name, err, want)
	}
	_, found, err := findRKEState(t.Context(), s, &Inventory{Hosts: map[string]*RKEHost{"h1": ours}})
	if err != nil {
		t.Fatal(err)
	}
	if found.Identity.TokenIssuer != "live" || found.Identity.EtcdMembers["h1"] != "etcd-live" {
		t.Errorf("the running flags did not win: %+v", found.Identity)
	}
}
