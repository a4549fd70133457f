package pki

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func issue(t *testing.T, b Bundle, now time.Time, hosts []Host, names ...string) Bundle {
	t.Helper()
	var err error
	if b.Authorities == nil {
		if b, err = New(Policy{}, now); err != nil {
			t.Fatal(err)
		}
	}
	if b, err = b.Ensure(Table(hosts, names), Policy{}, now); err != nil {
		t.Fatal(err)
	}
	return b
}

func twoHosts() []Host {
	return []Host{{"a", []string{"192.0.2.1", "2001:db8::1"}, true, true}, {"w", []string{"W.example.com"}, false, false}}
}

func TestEachLeafVerifiesOnlyUnderItsOwnCA(t *testing.T) {
	b := issue(t, Bundle{}, epoch, twoHosts(), "lb.example.com")
	for _, row := range Table(twoHosts(), []string{"lb.example.com"}) {
		pair, err := b.Leaves[row.ID()].parse()
		if err != nil {
			t.Fatal(err)
		}
		for name, authority := range b.Authorities {
			_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: authority.pool(), CurrentTime: epoch, KeyUsages: row.Usages})
			if (err == nil) != (name == row.Signer) {
				t.Errorf("%s under %s: %v", row.ID(), name, err)
			}
		}
		for _, name := range row.Names {
			if err := pair.Leaf.VerifyHostname(name); err != nil {
				t.Error(err)
			}
		}
	}
	if node, _ := b.Leaves["kube-node@w"].parse(); node.Leaf.Subject.String() != "CN=system:node:w,O=system:nodes" {
		t.Errorf("the node is %s", node.Leaf.Subject)
	}
}

func TestOnlyWhatNoLongerFitsIsReissued(t *testing.T) {
	first := issue(t, Bundle{}, epoch, twoHosts())
	changed := func(b Bundle) []string {
		var ids []string
		for id, pair := range b.Leaves {
			if old, had := first.Leaves[id]; had && old != pair {
				ids = append(ids, id)
			}
		}
		return ids
	}
	more := append(twoHosts(), Host{"b", []string{"192.0.2.2"}, true, true})
	slices.Reverse(more)
	for _, now := range []time.Time{epoch.AddDate(1, 0, 0), epoch.AddDate(0, 0, -1)} {
		if ids := changed(issue(t, first, now, more)); ids != nil {
			t.Errorf("adding a host at %s reissued %v", now, ids)
		}
	}
	if ids := changed(issue(t, first, epoch, twoHosts(), "new.example.com")); !slices.Equal(ids, []string{"kube-apiserver@a"}) {
		t.Errorf("a new name reissued %v", ids)
	}
	if _, err := first.Ensure(Table(twoHosts(), nil), Policy{}, epoch.AddDate(11, 0, 0)); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("under an expired CA: %v", err)
	}
}

func TestCheckFindsASwappedKey(t *testing.T) {
	b := issue(t, Bundle{}, epoch, twoHosts())
	if err := b.Check(); err != nil {
		t.Fatal(err)
	}
	b.Leaves[Admin] = Pair{Certificate: b.Leaves[Admin].Certificate, Key: b.Leaves[Scheduler].Key}
	if err := b.Check(); err == nil || !strings.Contains(err.Error(), Admin) {
		t.Errorf("got %v", err)
	}
}

func TestKeysHideThemselves(t *testing.T) {
	b := issue(t, Bundle{}, epoch, twoHosts())
	if printed := fmt.Sprintf("%v %+v %#v", b, b, b); strings.Contains(printed, "PRIVATE KEY") {
		t.Error("a key was printed")
	}
}

func TestALeafIsRenewedInTheLastFifthOfItsLife(t *testing.T) {
	const day = 24 * time.Hour
	policy, rows := Policy{Lifetime: 100 * day, CALifetime: 150 * day}, Table(nil, nil)
	b := must(must(New(policy, epoch)).Ensure(rows, policy, epoch))
	for _, c := range []struct {
		day     int
		renewed bool
	}{{79, false}, {81, true}, {149, false}} { // the last one ends with its CA, as a new one would
		next := must(b.Ensure(rows, policy, epoch.AddDate(0, 0, c.day)))
		if (next.Leaves[Admin] != b.Leaves[Admin]) != c.renewed {
			t.Errorf("on day %d, renewed is not %t", c.day, c.renewed)
		}
		b = next
	}
	if names, first := b.ExpiringBy(epoch.AddDate(0, 0, 151)); len(names) != len(rows)+3 || !first.Equal(epoch.AddDate(0, 0, 150)) {
		t.Errorf("%v expire, from %s", names, first)
	}
}

func TestKeyTypes(t *testing.T) {
	for keyType, want := range map[KeyType]x509.SignatureAlgorithm{"": x509.ECDSAWithSHA256, ECDSAP384: x509.ECDSAWithSHA384, RSA2048: x509.SHA256WithRSA} {
		policy := Policy{KeyType: keyType}
		b := must(must(New(policy, epoch)).Ensure(Table(nil, nil)[:1], policy, epoch))
		if got := b.Leaves[Admin].Parsed().SignatureAlgorithm; got != want || b.Check() != nil {
			t.Errorf("%s: %s, %v", keyType, got, b.Check())
		}
	}
}

func TestAnExpiredCAIsReplacedAtOnce(t *testing.T) {
	later := epoch.AddDate(11, 0, 0)
	b := issue(t, must(issue(t, Bundle{}, epoch, twoHosts()).TrustNext(Set{}, Policy{}, epoch.AddDate(9, 0, 0))).SkipExpired(later), later, twoHosts())
	if names, _ := b.ExpiringBy(later); names != nil || len(b.Authorities[EtcdCA].Accepted) != 1 {
		t.Errorf("still expired: %v", names)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
