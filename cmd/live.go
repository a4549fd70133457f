package cmd

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/slipway-k8s/slipway/cluster"
)

const (
	frameEvery = 100 * time.Millisecond
	maxRows    = 12
	barWidth   = 20

	green, red, cyan, faint = "32", "31", "36", "2"
)

// liveDisplay keeps a row for the running stage and one for each of its busy hosts. A stage that has ended leaves one
// line.
type liveDisplay struct {
	out   io.Writer
	size  func() (width, height int)
	color bool

	mu           sync.Mutex
	stage        string
	began        time.Time
	ended, steps int64
	failed       bool
	running      []cluster.Event // the latest event of each running step
	drawn        int             // rows on the screen that the next frame replaces
	frame        *time.Timer
	held         bool
}

func newLiveDisplay(terminal *os.File, color bool) *liveDisplay {
	return &liveDisplay{out: terminal, color: color, size: func() (int, int) {
		width, height, _ := term.GetSize(int(terminal.Fd()))
		return cmp.Or(width, 80), cmp.Or(height, 24)
	}}
}

func (d *liveDisplay) show(e cluster.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.running, func(other cluster.Event) bool { return other.Step == e.Step })
	switch {
	case e.Kind == cluster.StageStarted:
		d.endStage()
		d.stage, d.began, d.ended, d.steps, d.failed = e.Stage, time.Now(), 0, e.Total, false
		d.frame = time.AfterFunc(frameEvery, d.tick)
	case e.Kind == cluster.StepStarted:
		d.running = append(d.running, e)
	case i < 0:
	case e.Kind == cluster.StepProgressed:
		d.running[i] = e
	default:
		d.running = slices.Delete(d.running, i, i+1)
		d.ended, d.failed = d.ended+1, d.failed || e.Err != nil
	}
}

func (d *liveDisplay) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stage != "" {
		if !d.held {
			d.paint("", d.rows())
		}
		d.frame.Reset(frameEvery)
	}
}

// Write prints a log line above the live rows.
func (d *liveDisplay) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paint(string(line), nil)
	return len(line), nil
}

func (d *liveDisplay) finish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endStage()
}

func (d *liveDisplay) hold() func() {
	set := func(held bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.paint("", nil)
		d.held = held
	}
	set(true)
	return func() { set(false) }
}

func (d *liveDisplay) endStage() {
	if d.stage == "" {
		return
	}
	d.frame.Stop()
	mark := d.colorize(green, "✓")
	if d.failed || d.ended < d.steps {
		mark = d.colorize(red, "✗")
	}
	d.paint(fmt.Sprintf("%s %s %s\n", mark, d.stage,
		d.colorize(faint, fmt.Sprintf("%.1fs", time.Since(d.began).Seconds()))), nil)
	d.stage, d.running = "", nil
}

// paint erases the live rows, prints the permanent text, and then prints the new rows.
func (d *liveDisplay) paint(permanent string, rows []string) {
	var text strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&text, "\r\x1b[%dA\x1b[J", d.drawn)
	}
	text.WriteString(permanent)
	for _, row := range rows {
		text.WriteString(row + "\n")
	}
	d.drawn = len(rows)
	_, _ = io.WriteString(d.out, text.String()) // a terminal that has gone is no reason to stop a run
}

func (d *liveDisplay) rows() []string {
	width, height := d.size()
	elapsed := time.Since(d.began)
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	rows := []string{d.colorize(cyan, string(spinner[int(elapsed/frameEvery)%len(spinner)])) + " " +
		fit(fmt.Sprintf("%s  %d/%d  %.0fs", d.stage, d.ended, d.steps, elapsed.Seconds()), width-3)}
	var hosts []string
	steps := map[string][]cluster.Event{}
	for _, e := range d.running {
		steps[e.Step.Host] = append(steps[e.Step.Host], e)
		if len(steps[e.Step.Host]) == 1 {
			hosts = append(hosts, e.Step.Host)
		}
	}
	slices.Sort(hosts)
	shown := min(len(hosts), maxRows, max(1, height-3))
	for _, host := range hosts[:shown] {
		rows = append(rows, fit("    "+hostRow(steps[host]), width-1))
	}
	if shown < len(hosts) {
		rows = append(rows, fit(fmt.Sprintf("    and %d more hosts", len(hosts)-shown), width-1))
	}
	return rows
}

// hostRow sums up one host's running steps.
func hostRow(steps []cluster.Event) string {
	sum := cluster.Event{Note: steps[0].Note}
	for _, e := range steps {
		sum.Done, sum.Total = sum.Done+e.Done, sum.Total+e.Total
	}
	first := steps[0].Step
	if len(steps) > 1 {
		first.Subject += fmt.Sprintf(" and %d more", len(steps)-1)
	}
	if sum.Total > 0 {
		filled := int(barWidth * min(sum.Done, sum.Total) / sum.Total)
		return fmt.Sprintf("%s: %s%s %s  %s %s", first.Host, strings.Repeat("█", filled),
			strings.Repeat("░", barWidth-filled),
			progressText(sum), first.Action, first.Subject)
	}
	return strings.TrimSuffix(stepText(first)+": "+sum.Note, ": ")
}

func progressText(e cluster.Event) string {
	if e.Total > 0 {
		return fmt.Sprintf("%d/%d MB", e.Done/1e6, e.Total/1e6)
	}
	return e.Note
}

// fit keeps a row on one line of the terminal, because a wrapped row could not be erased.
func fit(text string, width int) string {
	runes := []rune(strings.ReplaceAll(text, "\n", " "))
	width = max(width, 1)
	if len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return string(runes)
}

func (d *liveDisplay) colorize(code, text string) string {
	if !d.color {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
