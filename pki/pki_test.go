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
		if b, err = New(now); err != nil {
			t.Fatal(err)
		}
	}
	if b, err = b.Ensure(Table(hosts, names), now); err != nil {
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
	if _, err := first.Ensure(Table(twoHosts(), nil), epoch.AddDate(11, 0, 0)); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("under an expired CA: %v", err)
	}
}

func TestCheckFindsASwappedKey(t *testing.T) {
	b := issue(t, Bundle{}, epoch, twoHosts())
	if err := b.Check(); err != nil {
		t.Fatal(err)
	}
	b.Leaves[Admin] = Pair{b.Leaves[Admin].Certificate, b.Leaves[Scheduler].Key}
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
