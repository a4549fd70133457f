package cmd

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/cluster"
)

// A display shows a run's progress.
type display interface {
	show(cluster.Event)
	// finish ends the stage that is showing, so that something else can be printed.
	finish()
	// hold keeps progress off the screen until release is called.
	hold() (release func())
}

// lineFormatter prints the message alone, after its level if that is a warning or worse.
type lineFormatter struct{}

func (lineFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	if entry.Level <= logrus.WarnLevel {
		return []byte(entry.Level.String() + ": " + entry.Message + "\n"), nil
	}
	return []byte(entry.Message + "\n"), nil
}

func stepText(s cluster.Step) string {
	return strings.TrimPrefix(s.Host+": ", ": ") + s.Action + " " + s.Subject
}

// plainDisplay logs a line for each stage, and for each step that ends.
type plainDisplay struct {
	log *logrus.Logger
	// brief makes a large stage print a count of its successful steps instead of a line for each step.
	brief bool

	mu           sync.Mutex
	stage        string
	ended, steps int64
	started      map[cluster.Step]time.Time
	notes        map[cluster.Step]time.Time
}

// quietWait is how long a step may wait before the log says what the step is waiting for.
const quietWait = 20 * time.Second

// maxListedSteps is the size of the largest stage that a brief display lists.
const maxListedSteps = 100

func (d *plainDisplay) show(e cluster.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.Kind == cluster.StageStarted {
		d.stage, d.started, d.notes = e.Stage, map[cluster.Step]time.Time{}, map[cluster.Step]time.Time{}
		d.ended, d.steps = 0, e.Total
		d.log.WithField("stage", e.Stage).Info(e.Stage)
		return
	}
	log := d.log.WithFields(logrus.Fields{
		"stage": d.stage, "host": e.Step.Host, "action": e.Step.Action, "subject": e.Step.Subject,
	})
	text := "  " + stepText(e.Step)
	switch e.Kind {
	case cluster.StepStarted:
		d.started[e.Step], d.notes[e.Step] = time.Now(), time.Now()
		log.Debug(text + "...")
	case cluster.StepProgressed:
		level := logrus.TraceLevel
		if time.Since(d.notes[e.Step]) > quietWait {
			level, d.notes[e.Step] = logrus.InfoLevel, time.Now()
		}
		log.Logf(level, "%s: %s", text, progressText(e))
	default:
		took := time.Since(d.started[e.Step])
		d.ended++
		log = log.WithField("seconds", took.Seconds())
		switch {
		case errors.Is(e.Err, context.Canceled):
			log.Infof("%s: stopped", text)
		case e.Err != nil:
			log.Infof("%s: failed", text)
		case d.brief && d.steps > maxListedSteps:
			if 10*d.ended/d.steps > 10*(d.ended-1)/d.steps {
				log.Infof("  %d of %d steps", d.ended, d.steps)
			}
		default:
			log.Infof("%s (%.1fs)", text, took.Seconds())
		}
	}
}

func (*plainDisplay) finish() {}

func (d *plainDisplay) hold() func() {
	d.mu.Lock()
	return d.mu.Unlock
}
