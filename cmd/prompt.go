package cmd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/slipway-k8s/slipway/cluster"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// ask prints a question, and reads one line. An interrupt is an error.
func (p *program) ask(question string) (string, error) {
	p.display.finish()
	fmt.Fprint(p.stderr, question)
	type reply struct {
		line string
		err  error
	}
	replies := make(chan reply, 1)
	go func() {
		// Byte by byte, so that the next question's answer stays in the pipe.
		var line []byte
		for b := make([]byte, 1); ; line = append(line, b[0]) {
			if _, err := p.stdin.Read(b); err != nil && len(line) == 0 {
				replies <- reply{err: errors.New("no answer was given")}
				return
			} else if err != nil || b[0] == '\n' {
				replies <- reply{line: strings.TrimSpace(string(line))}
				return
			}
		}
	}()
	select {
	case r := <-replies:
		if r.err != nil || !isTerminal(p.stdin) {
			fmt.Fprintln(p.stderr)
		}
		return r.line, r.err
	case <-p.interrupt:
		return "", errors.New("interrupted")
	}
}

func (p *program) confirm(question string) (bool, error) {
	answer, err := p.ask(question + " [y/N] ")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

func (p *program) confirmPlan(plan cluster.Plan) error {
	if yes, err := p.confirm(plan.Losses() + "Continue?"); !yes {
		return errors.Join(errors.New("stopped: "+plan.Stopped()), err)
	}
	return nil
}

// agree confirms a plan for --yes or --force. It logs what the question would have shown.
func (p *program) agree(plan cluster.Plan) error {
	p.display.finish()
	p.log.Info(strings.TrimSuffix(plan.Losses(), "\n"))
	return nil
}

func (p *program) passphrase(key string) ([]byte, error) {
	return p.askSecret("Passphrase for " + key + ": ")
}

// askSecret asks at the terminal, without echo. The progress display waits meanwhile.
func (p *program) askSecret(question string) ([]byte, error) {
	defer p.display.hold()()
	fmt.Fprint(p.stderr, question)
	defer fmt.Fprintln(p.stderr)
	type reply struct {
		passphrase []byte
		err        error
	}
	fd, replies := int(p.stdin.Fd()), make(chan reply, 1)
	echoing, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	go func() {
		passphrase, err := term.ReadPassword(fd)
		replies <- reply{passphrase, err}
	}()
	select {
	case r := <-replies:
		return r.passphrase, r.err
	case <-p.interrupt:
		return nil, errors.Join(errors.New("interrupted"), term.Restore(fd, echoing))
	}
}
