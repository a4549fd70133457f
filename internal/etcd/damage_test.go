package etcd

import (
	"testing"
)

func TestOnlyAMinorityDiverges(t *testing.T) {
	for _, c := range []struct {
		digests map[uint64]digest
		want    []bool
	}{
		{map[uint64]digest{1: {0, 7}, 2: {0, 7}, 3: {0, 7}}, []bool{false, false, false}},
		{map[uint64]digest{1: {0, 7}, 2: {0, 8}, 3: {0, 7}}, []bool{false, true, false}},
		{map[uint64]digest{1: {0, 7}, 2: {0, 8}}, []bool{true, true, false}},
		// One has compacted between the requests.
		{map[uint64]digest{1: {0, 7}, 2: {5, 8}, 3: {0, 7}}, []bool{false, false, false}},
	} {
		for i, m := range markDiverged(Members{{ID: 1}, {ID: 2}, {ID: 3}}, c.digests) {
			if m.Diverged != c.want[i] {
				t.Errorf("%v: member %d: got %t", c.digests, m.ID, m.Diverged)
			}
		}
	}
}

func TestAFullDiskIsNoDamage(t *testing.T) {
	if got := DamageIn(`{"msg":"failed to open database","error":"no space left on device"}`); got != "" {
		t.Error(got)
	}
	if got := DamageIn(`{"msg":"failed to open database","error":"invalid database"}`); got != "invalid database" {
		t.Error(got)
	}
}
