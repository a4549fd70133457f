package cmd

import (
	"fmt"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/cluster"
)

// timings records how long each stage of a run takes. The time between stages is spent planning and reading the API.
type timings struct {
	now func() time.Time

	mu      sync.Mutex
	began   time.Time
	stages  []stageTime
	started map[cluster.Step]time.Time
}

type stageTime struct {
	name         string
	began, ended time.Time
	slowest      cluster.Step
	slowestTook  time.Duration
}

func newTimings(now func() time.Time) *timings {
	return &timings{now: now, began: now(), started: map[cluster.Step]time.Time{}}
}

func (t *timings) note(e cluster.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch now := t.now(); e.Kind {
	case cluster.StageStarted:
		t.stages = append(t.stages, stageTime{name: e.Stage, began: now, ended: now})
	case cluster.StepStarted:
		t.started[e.Step] = now
	case cluster.StepEnded:
		if len(t.stages) == 0 {
			return
		}
		stage := &t.stages[len(t.stages)-1]
		stage.ended = now
		if now.Sub(t.started[e.Step]) > stage.slowestTook {
			stage.slowest, stage.slowestTook = e.Step, now.Sub(t.started[e.Step])
		}
	default:
	}
}

type timingRow struct {
	name, slowest string
	took          time.Duration
}

func (t *timings) rows() []timingRow {
	t.mu.Lock()
	defer t.mu.Unlock()
	var rows []timingRow
	total := t.now().Sub(t.began)
	rest := total
	for _, s := range t.stages {
		row := timingRow{name: s.name, took: s.ended.Sub(s.began)}
		if s.slowestTook > 0 {
			row.slowest = fmt.Sprintf("%s (%.2fs)", stepText(s.slowest), s.slowestTook.Seconds())
		}
		rows, rest = append(rows, row), rest-row.took
	}
	return append(rows, timingRow{name: "Read the API and plan", took: rest}, timingRow{name: "Total", took: total})
}

func (t *timings) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STAGE\t   TIME\tSLOWEST STEP")
	for _, row := range t.rows() {
		fmt.Fprintf(table, "%s\t%6.2fs\t%s\n", row.name, row.took.Seconds(), row.slowest)
	}
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

// timed records a run's events, and returns a function that prints the timings, even with --quiet.
func (p *program) timed(o *cluster.Options) (report func()) {
	t, show := newTimings(time.Now), o.Progress
	o.Progress = func(e cluster.Event) { t.note(e); show(e) }
	return func() {
		p.display.finish()
		if _, isJSON := p.log.Formatter.(*logrus.JSONFormatter); !isJSON {
			fmt.Fprint(p.stderr, t.table())
			return
		}
		log := logrus.New()
		log.SetOutput(p.stderr)
		log.SetFormatter(p.log.Formatter)
		for _, row := range t.rows() {
			log.WithFields(logrus.Fields{
				"stage": row.name, "seconds": row.took.Seconds(), "slowest": row.slowest,
			}).Info("timing")
		}
	}
}
