package firewall

import (
	"maps"
	"testing"

	"github.com/slipway-k8s/slipway/test/fakehost"
)

func TestCleanReadsEachBackEndApart(t *testing.T) {
	h := fakehost.New(t)
	h.Answer = func(string, []string) (string, error) { return "@iptables-legacy\nold\n@iptables-nft\nnew", nil }
	got := map[string]string{}
	err := Clean(t.Context(), h.Docker, func(program, saved string) string {
		got[program] = saved
		return ""
	})
	if err != nil || !maps.Equal(got, map[string]string{"iptables-legacy": "old", "iptables-nft": "new"}) {
		t.Errorf("got %v, %v", got, err)
	}
}
