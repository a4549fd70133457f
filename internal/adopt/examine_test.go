package adopt

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/test/fakehost"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestAHostIsReadOnlyThroughRKEsRunningKubelet(t *testing.T) {
	for running, want := range map[bool]string{true: "", false: "RKE's kubelet is not running"} {
		kubelet := rkeKubelet()
		kubelet.Running = running
		h := fakehost.New(t, kubelet)
		h.Answer = func(script string, _ []string) (string, error) {
			if strings.HasSuffix(script, existsScript) {
				return "/sbin/mount.nfs\n", nil
			}
			if strings.Contains(script, "nsenter") {
				return "address 192.0.2.1 eth0\ndefault eth0\nprivate /run\n", nil
			}
			return "the CA", nil
		}
		s := &observe.Session{Env: envOf(h), Config: phasetest.Config(t, "ecw", "")}
		containers := map[string]docker.Container{kubelet.Name: kubelet}
		s.Actual.Hosts = map[string]*actual.Host{"h1": {Containers: containers, Adoptable: recognize.Containers(containers)}}
		got, err := readHost(t.Context(), s, config.Node{Name: "h1"})
		wantError(t, "read", err, want)
		if err == nil && (got.Files[SSLFile(pki.KubernetesCA)] != "the CA" || !got.Has["/sbin/mount.nfs"] || got.Facts.PrivateMounts[0] != "/run") {
			t.Errorf("got %+v", got)
		}
	}
}
