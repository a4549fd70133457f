package pki

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"
)

func accepts(b Bundle, ca string, leaf Pair) bool { return b.Authorities[ca].Signed(leaf.Parsed()) }

func TestNeighbouringPhasesOfACARotationTrustEachOther(t *testing.T) {
	old := issue(t, Bundle{}, epoch, nil)
	trusting := issue(t, must(old.TrustNext(Set{}, Policy{}, epoch)), epoch, nil)
	switched := issue(t, trusting.Promote(), epoch, nil)
	done := issue(t, switched.DropOld(), epoch, nil)
	phases := []Bundle{old, trusting, switched, done}
	for i, after := range phases[1:] {
		before := phases[i]
		if !accepts(before, KubernetesCA, after.Leaves[Admin]) || !accepts(after, KubernetesCA, before.Leaves[Admin]) {
			t.Errorf("phases %d and %d do not accept each other", i, i+1)
		}
	}
	if accepts(done, KubernetesCA, old.Leaves[Admin]) || done.HasLeaf(old.Leaves[Admin].Parsed()) {
		t.Error("the old admin certificate still works")
	}
	if done.Authorities[KubernetesCA].IsAmong(old.Authorities[KubernetesCA].Chains()) {
		t.Error("the old CA is still accepted")
	}
}

func TestRotatingOneCAKeepsTheLeavesOfTheOthers(t *testing.T) {
	old := issue(t, Bundle{}, epoch, nil)
	rotated := issue(t, must(old.TrustNext(Set{}, Policy{}, epoch, EtcdCA)).Promote().DropOld(), epoch, nil)
	if rotated.Leaves[Admin] != old.Leaves[Admin] || accepts(rotated, EtcdCA, old.Leaves[EtcdClient]) {
		t.Error("the wrong leaves were replaced")
	}
}

func TestARotationRefusesTheCAThatIsInUse(t *testing.T) {
	b := issue(t, Bundle{}, epoch, nil)
	same := Set{CAs: map[string]Pair{KubernetesCA: b.Authorities[KubernetesCA].Issuer}}
	if _, err := b.TrustNext(same, Policy{}, epoch); err == nil || !strings.Contains(err.Error(), "replace nothing") {
		t.Errorf("got %v", err)
	}
}

func TestSupplyReplacesACAOnlyIfAskedAndNeverDropsAKey(t *testing.T) {
	b := issue(t, Bundle{}, epoch, nil)
	own := b.Authorities[KubernetesCA].Issuer
	keyless := Set{CAs: map[string]Pair{KubernetesCA: {Certificate: own.Certificate}}}
	if must(b.Supply(keyless, false)).Authorities[KubernetesCA].Issuer.Key != own.Key {
		t.Error("the CA's key was dropped")
	}
	other := Set{CAs: map[string]Pair{KubernetesCA: b.Authorities[EtcdCA].Issuer}}
	if _, err := b.Supply(other, false); err == nil {
		t.Error("another CA was taken without a rotation")
	}
	if must(b.Supply(other, true)).Authorities[KubernetesCA].Issuer != other.CAs[KubernetesCA] {
		t.Error("the CA was not replaced")
	}
}

func TestATokenKeySignsOnlyAfterItIsAccepted(t *testing.T) {
	old := must(New(Policy{}, epoch)).Tokens
	accepted := must(old.Accept(must(ECDSAP256.NewKey())))
	switched := accepted.Promote()
	if accepted.KeyID() != old.KeyID() || switched.KeyID() == old.KeyID() {
		t.Error("the wrong key signs")
	}
	if len(switched.Accepted) != 2 || !slices.Equal(switched.DropOld().Accepted, switched.Accepted[1:]) {
		t.Error("the wrong keys are accepted")
	}
	token := base64.RawURLEncoding.EncodeToString([]byte(`{"kid": "k"}`)) + ".claims.signature"
	if KeyIDOf(token) != "k" || KeyIDOf("not a token") != "" {
		t.Error("a token's key id is misread")
	}
}

func TestExpiringByListsTheEarliestFirst(t *testing.T) {
	b := issue(t, Bundle{}, epoch, nil)
	for name, lifetime := range map[string]time.Duration{"a": 2 * time.Hour, "b": time.Hour} {
		b.Leaves[name] = must(Policy{Lifetime: lifetime}.Issue(UserRow(name, nil), b.Authorities[KubernetesCA], epoch))
	}
	names, first := b.ExpiringBy(epoch.AddDate(0, 0, 1))
	if !slices.Equal(names, []string{"b", "a"}) || !first.Equal(epoch.Add(time.Hour)) {
		t.Errorf("got %v, %v", names, first)
	}
}

func TestASigningRequestHasTheRowsNamesAndUses(t *testing.T) {
	row := HostedRows(nil, "etcd.example")[1]
	block, _ := pem.Decode([]byte(must(row.Request(must(ECDSAP256.NewKey())))))
	request := must(x509.ParseCertificateRequest(block.Bytes))
	// A CA that copies the request's extensions must produce a certificate that fits the row.
	ca := must(New(Policy{}, epoch)).Authorities[EtcdCA]
	template := &x509.Certificate{Subject: request.Subject, ExtraExtensions: request.Extensions}
	if err := row.check(must(Policy{}.sign(template, &ca.Issuer, epoch)), ca.pool(), epoch); err != nil {
		t.Error(err)
	}
}

func TestNoTunnelCertificateComesFromTheCAOfUsers(t *testing.T) {
	for _, row := range TunnelRows([]string{"a"}) {
		if row.Signer == UserRow("alice", nil).Signer {
			t.Errorf("any user could connect as %s", row.ID())
		}
	}
}
