package cmd

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/cluster"
)

func TestAPauseNamesTheRotationToFinish(t *testing.T) {
	some := []string{"one"}
	for want, pauses := range map[string][]cluster.Pause{
		"run: slipway cert rotate --rotate-ca --finish":       {{Dependents: some}, {Offline: some}, {Offline: some, Switched: true}},
		"run: slipway cert rotate --service-account --finish": {{ServiceAccount: true}, {ServiceAccount: true, Dependents: some}},
	} {
		for _, pause := range pauses {
			if text := pauseText(pause); !strings.Contains(text, want) {
				t.Errorf("%+v: want %q in:\n%s", pause, want, text)
			}
		}
	}
}
