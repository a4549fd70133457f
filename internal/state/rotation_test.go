package state

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/services"
)

func keyNames(s *State) string {
	var names []string
	for _, key := range s.Encryption {
		names = append(names, cmp.Or(key.Name, "plain"))
	}
	return strings.Join(names, ",")
}

func keyNamed(name string) services.EncryptionKey {
	return services.EncryptionKey{Provider: "secretbox", Name: name, Secret: []byte(name)}
}

func TestAKeyIsAcceptedBeforeItIsUsedAndRemovedLast(t *testing.T) {
	old := []services.EncryptionKey{keyNamed("old")}
	for _, c := range []struct {
		from []services.EncryptionKey
		to   services.EncryptionKey
		want string
	}{
		{old, keyNamed("new"), "trust old,new; switch new,old; drop new"},
		{nil, keyNamed("new"), "trust plain,new; switch new,plain; drop new"},
		{old, services.EncryptionKey{Provider: services.Plain}, "trust old,plain; switch plain,old; drop "},
	} {
		s := &State{Encryption: c.from}
		var got []string
		for s.BeginEncryption(c.to); s.Rotations.Encryption.Phase != ""; s.AdvanceEncryption() {
			got = append(got, fmt.Sprint(s.Rotations.Encryption.Phase, " ", keyNames(s)))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("want %s, got %q", c.want, got)
		}
	}
}

func TestOnlyAnUnwantedKeyThatHasWrittenNothingIsAbandoned(t *testing.T) {
	for _, c := range []struct {
		switched, wanted bool
		want             string
	}{{false, false, ""}, {false, true, "plain,new"}, {true, false, "new,plain"}} {
		s := &State{}
		s.BeginEncryption(keyNamed("new"))
		if c.switched {
			s.AdvanceEncryption()
		}
		s.AbandonEncryptionUnless(c.wanted)
		if got := keyNames(s); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAGainedKeyNeverBecomesTheKeyThatWrites(t *testing.T) {
	s := &State{Encryption: []services.EncryptionKey{keyNamed("ours")}}
	s.GainKeys([]services.EncryptionKey{keyNamed("theirs"), keyNamed("ours"), {Provider: services.Plain}})
	if got := keyNames(s); got != "ours,theirs" {
		t.Error(got)
	}
}

func TestASuccessorKnowsItsAncestorAndNoneOfItsHosts(t *testing.T) {
	original := &State{ClusterID: "a", Nodes: []Node{{Name: "h1"}}}
	next := original.Successor()
	if _, known := next.Node("h1"); known || !next.Inherits(original) || original.Inherits(next) {
		t.Errorf("got %+v", next)
	}
}

func TestARetiredStateIsKeptWhereNoRunLoadsIt(t *testing.T) {
	f, s := saved(t)
	path, err := f.Retire(s)
	if err != nil {
		t.Fatal(err)
	}
	if left, err := f.Load(); left != nil || err != nil {
		t.Errorf("a run would load %v, %v", left, err)
	}
	if kept, err := (Files{State: path}).Load(); err != nil || !kept.Equal(s) {
		t.Errorf("the kept state differs: %v", err)
	}
}
