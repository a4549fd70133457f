package cmd

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sirupsen/logrus"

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
		t.Errorf("a stage that was interrupted ends as %q", out.String())
	}
}

func TestALargeStageIsCountedButItsFailuresNamed(t *testing.T) {
	var out strings.Builder
	d := &plainDisplay{log: &logrus.Logger{Out: &out, Formatter: lineFormatter{}, Level: logrus.InfoLevel}, brief: true}
	d.show(cluster.Event{Kind: cluster.StageStarted, Stage: "Connect", Total: 1000})
	for i := range 1000 {
		e := cluster.Event{Kind: cluster.StepEnded, Step: cluster.Step{Host: fmt.Sprint("h", i), Action: "connect", Subject: "to Docker"}}
		if i == 7 {
			e.Err = errors.New("no")
		}
		d.show(e)
	}
	if text := out.String(); strings.Count(text, "\n") != 12 || !strings.Contains(text, "h7: connect to Docker: failed") || !strings.HasSuffix(text, "1000 of 1000 steps\n") {
		t.Errorf("got:\n%s", text)
	}
}
