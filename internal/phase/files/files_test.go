package files

import (
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestWhatIsWrittenAndWhatIsRefused(t *testing.T) {
	const path = "/etc/a"
	summary := func(content, access string) string { return docker.Sum(content) + " " + access }
	for name, test := range map[string]struct {
		keys, onHost   string
		foreign        bool
		steps, refusal string
	}{
		"a new file":                    {steps: "h1 write " + path},
		"up to date":                    {onHost: summary("new", "600:0:0")},
		"drift":                         {onHost: summary("new", "666:0:0"), steps: "h1 write " + path},
		"new, and restarts":             {keys: ", restart: [kubelet]", steps: "h1 write " + path},
		"changes with its component":    {keys: ", restart: [kubelet]", onHost: summary("old", "600:0:0")},
		"the host's own, and the same":  {keys: ", mode: 644", onHost: summary("new", "644:0:0"), foreign: true},
		"the host's own":                {keys: ", mode: 644", onHost: summary("old", "644:0:0"), foreign: true, steps: "h1 write " + path},
		"the host's own would be shut":  {onHost: summary("old", "644:0:0"), foreign: true, refusal: "644:0:0, which the default would change"},
		"the host has a folder or link": {foreign: true, refusal: "is a folder or a link"},
	} {
		t.Run(name, func(t *testing.T) {
			host := phasetest.EmptyHost("192.0.2.1")
			host.Facts.Files[path], host.Facts.Foreign = test.onHost, map[string]bool{path: test.foreign}
			c := phasetest.Config(t, "ecw", "files: [{path: "+path+", content: new"+test.keys+"}]")
			in, b := phasetest.Input(t, c, actual.Cluster{Hosts: map[string]*actual.Host{"h1": host}}), new(plan.Builder)
			phasetest.WantError(t, Check(b, in), test.refusal)
			phasetest.WantError(t, Write(b, in), "")
			if got := phasetest.Steps(b.Plan); test.refusal == "" && got != test.steps {
				t.Errorf("got %q", got)
			}
		})
	}
}
