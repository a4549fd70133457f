package cmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

// jsonOutput is the state of -o json.
type jsonOutput struct {
	wanted bool
	// printed is set once the command has printed its document.
	printed bool
	// events is set for a command that prints one event a line, in place of a document.
	events *eventStream
}

// asksForJSON reads the command line itself, so that a mistake in another flag is reported as JSON too.
func asksForJSON(args []string) bool {
	for i, word := range args {
		if word == "--" {
			break
		}
		name, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(args) {
			value = args[i+1]
		}
		if value == "json" && slices.Contains([]string{"-o", "--o", "-output", "--output"}, name) {
			return true
		}
	}
	return false
}

func resultJSON[T any](p *program, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("write JSON: %w", err)
	}
	p.json.printed = true
	return p.result(string(encoded) + "\n")
}

// eventsFlag is -o for a command that changes the cluster. With --dry-run, that command prints its plan instead.
func (p *program) eventsFlag() cli.Flag {
	flag := outputFlag("text, json")
	check := flag.Action
	flag.Usage += "; json prints one event a line, and then the result"
	flag.Action = func(c *cli.Context, format string) error {
		if format == "json" && !c.Bool("dry-run") {
			p.startEvents()
		}
		return check(c, format)
	}
	return flag
}

func (p *program) startEvents() {
	p.json.events = &eventStream{out: p.stdout, hide: p.hideSecrets, started: map[cluster.Step]time.Time{}}
	p.log.AddHook(p.json.events)
}

// An event is one line of a run's JSON.
type event struct {
	Event string    `json:"event"` // stage, step_started, step_waiting, step_ended or warning
	Time  time.Time `json:"time"`
	Stage string    `json:"stage,omitempty"`
	Steps int64     `json:"steps,omitempty"`
	*cluster.Step
	Message string  `json:"message,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Error   string  `json:"error,omitempty"`
}

// A result is the last line of a run's JSON, and all the JSON of a command that has failed before it could report.
type result struct {
	Event    string `json:"event"`
	OK       bool   `json:"ok"`
	ExitCode int    `json:"exitCode"`
	Message  string `json:"message,omitempty"`
	Error    string `json:"error,omitempty"`
	// Problems are the mistakes in cluster.yml.
	Problems config.Problems `json:"problems,omitempty"`
	// Differences say why a saved plan is out of date.
	Differences []string `json:"differences,omitempty"`
	// NeedsYes are the steps that nobody has confirmed.
	NeedsYes []cluster.Step `json:"needsYes,omitempty"`
}

// An eventStream prints a run's events, and its warnings.
type eventStream struct {
	out  io.Writer
	hide func(string) string

	mu      sync.Mutex
	stage   string
	started map[cluster.Step]time.Time
	waiting map[cluster.Step]string
	message string // what the command would have printed as text
	err     error  // of the first write that failed
}

func (s *eventStream) show(e cluster.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := event{Stage: s.stage, Step: &e.Step}
	switch e.Kind {
	case cluster.StageStarted:
		s.stage, s.waiting = e.Stage, map[cluster.Step]string{}
		line = event{Event: "stage", Stage: e.Stage, Steps: e.Total}
	case cluster.StepStarted:
		line.Event, s.started[e.Step] = "step_started", time.Now()
	case cluster.StepProgressed:
		if e.Note == "" || s.waiting[e.Step] == e.Note || s.waiting == nil {
			return
		}
		line.Event, line.Message, s.waiting[e.Step] = "step_waiting", s.hide(e.Note), e.Note
	case cluster.StepEnded:
		line.Event, line.Seconds = "step_ended", time.Since(s.started[e.Step]).Round(time.Millisecond).Seconds()
		line.Error = s.hide(errorText(e.Err))
		if errors.Is(e.Err, context.Canceled) {
			line.Error = "stopped"
		}
	}
	s.write(line)
}

func (s *eventStream) write(line event) {
	line.Time = time.Now().UTC()
	if err := json.NewEncoder(s.out).Encode(line); s.err == nil {
		s.err = err
	}
}

// Levels implements [logrus.Hook].
func (*eventStream) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

// Fire implements [logrus.Hook].
func (s *eventStream) Fire(entry *logrus.Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(event{Event: "warning", Message: s.hide(entry.Message)})
	return nil
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// finishJSON prints the result of a run, or the error of a command that has printed no document.
func (p *program) finishJSON(code int, err error) error {
	events := p.json.events
	if events == nil && (!p.json.wanted || p.json.printed || err == nil) {
		return nil
	}
	r := result{Event: "result", OK: code == 0, ExitCode: code, Error: p.hideSecrets(errorText(err))}
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		r.Problems = invalid.Problems
	}
	if stale, ok := errors.AsType[*cluster.StalePlanError](err); ok {
		r.Differences = stale.Differences
	}
	if unasked, ok := errors.AsType[*cluster.ConsentError](err); ok {
		r.NeedsYes = unasked.Plan.Destructive()
	}
	if events == nil {
		return json.NewEncoder(p.stdout).Encode(r)
	}
	events.mu.Lock()
	defer events.mu.Unlock()
	r.Message = strings.TrimSpace(events.message)
	return errors.Join(events.err, json.NewEncoder(p.stdout).Encode(r))
}
