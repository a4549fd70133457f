package cmd

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/slipway-k8s/slipway/cluster"
)

func TestLiveRowsFitTheTerminal(t *testing.T) {
	var out strings.Builder
	d := &liveDisplay{out: &out, size: func() (int, int) { return 50, 10 }}
	d.show(cluster.Event{Kind: cluster.StageStarted, Stage: "Pull images", Total: 100})
	for i := range 100 {
		s := cluster.Step{Host: fmt.Sprintf("h%02d", i), Action: "pull", Subject: strings.Repeat("long/", 30)}
		d.show(cluster.Event{Kind: cluster.StepStarted, Step: s})
		d.show(cluster.Event{Kind: cluster.StepProgressed, Step: s, Done: 5e6, Total: 10e6})
	}
	d.mu.Lock()
	rows := d.rows()
	d.mu.Unlock()
	if len(rows) >= 10 || !strings.Contains(rows[1], "h00: ██████████░░░░░░░░░░ 5/10 MB") || !strings.Contains(rows[len(rows)-1], "93 more hosts") {
		t.Errorf("got:\n%s", strings.Join(rows, "\n"))
	}
	for _, row := range rows {
		if utf8.RuneCountInString(row) >= 50 || strings.Contains(row, "\x1b") {
			t.Errorf("too wide, or coloured: %q", row)
		}
	}
	if d.finish(); !strings.Contains(out.String(), "✗ Pull images") {
		t.Errorf("a stage that was cut off ends as %q", out.String())
	}
}
