package adopt

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/templates"
)

func TestStatusListsWhatIsLeftUntilEachIsReplaced(t *testing.T) {
	file, _ := rkeCluster(t)
	theirs, err := rke.Parse(file)
	wantError(t, "parse", err, "")
	converted, err := theirs[0].Convert()
	wantError(t, "convert", err, "")
	s := converted.Successor()
	want := func(when string, commands ...string) {
		t.Helper()
		var got []string
		for _, left := range Leftovers(s) {
			got = append(got, left.Next)
		}
		if !slices.Equal(got, commands) {
			t.Errorf("%s: got %q", when, got)
		}
	}
	want("before the adoption is finished")

	s.Adoption.Phase, s.Version = state.Finished, "v1.30.5"
	s.Adoption.AddOns = map[templates.AddOn]string{templates.Network: "canal", templates.Ingress: "none"}
	s.PKI.Authorities[pki.KubernetesCA] = pki.Authority{Accepted: []string{caAsRKEMakesIt(t)}}
	want("at first", "after the upgrade to 1.31: slipway adopt --addon network", "slipway cert rotate --rotate-ca",
		"slipway cert rotate --service-account", `set kubernetes_version to "1.31", and run slipway up`)

	own, err := state.New(pki.Policy{}, time.Now())
	wantError(t, "new keys", err, "")
	s.Adoption.AddOns, s.Version, s.PKI.Authorities = nil, "v1.35.0", own.PKI.Authorities
	s.PKI.Tokens, err = s.PKI.Tokens.Accept(own.PKI.Tokens.Signing)
	wantError(t, "accept", err, "")
	s.PKI.Tokens, s.Rotations.Tokens.Phase = s.PKI.Tokens.Promote(), state.Switch
	want("while the old key is accepted", "slipway cert rotate --service-account --finish")

	s.PKI.Tokens = s.PKI.Tokens.DropOld()
	want("at the end")
}

func caAsRKEMakesIt(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	wantError(t, "key", err, "")
	ca := &x509.Certificate{SerialNumber: new(big.Int), Subject: pkix.Name{CommonName: "kube-ca"}}
	signed, err := x509.CreateCertificate(nil, ca, ca, public, private)
	wantError(t, "sign", err, "")
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
}
