package addon

import (
	"testing"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestAnOptionalAddOnIsNotInstalledOverSomeoneElsesCopy(t *testing.T) {
	class := templates.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: "local-path"}
	const refusal = "storage.provider would replace the StorageClass local-path"
	for name, c := range map[string]struct {
		seen                  kube.Seen
		wasUsers, stillListed bool
		want                  string
	}{
		"missing":                      {},
		"ours":                         {seen: kube.Seen{Drift: kube.Differs, Ours: true}},
		"from kubectl or Helm":         {seen: kube.Seen{Drift: kube.Differs}, want: refusal},
		"from the user's manifests":    {seen: kube.Seen{Drift: kube.Differs, Ours: true}, wasUsers: true, want: refusal},
		"overridden by the user's own": {seen: kube.Seen{Drift: kube.Differs}, stillListed: true},
	} {
		t.Run(name, func(t *testing.T) {
			in := phasetest.NewCluster(t, "ecw", "storage: {provider: local-path}")
			in.Actual.API = &actual.API{Objects: map[string]kube.Seen{class.Key(): c.seen}}
			in.State.Objects = []state.Object{{Ref: class, Own: c.wasUsers}}
			in.Desired.Overrides[class.Key()] = c.stillListed
			phasetest.WantError(t, checkOwners(in), c.want)
		})
	}
}
