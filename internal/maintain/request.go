package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Reboot says which hosts are rebooted. The zero value is none.
type Reboot string

// The choices.
const (
	Always   Reboot = "always"
	IfNeeded Reboot = "if needed"
)

// The defaults of a [Request].
const (
	DefaultTimeout        = 15 * time.Minute
	DefaultCommandTimeout = time.Hour
)

// A Request says what to do on which hosts.
type Request struct {
	// Hosts are pools, and the names or addresses of nodes. With none, every node is meant.
	Hosts []string
	// Command runs as root on each host. One word is a line for the host's shell; several are a program and its
	// arguments. It may be empty if hosts are rebooted.
	Command []string
	Reboot  Reboot
	// Gate, if set, must succeed before the first hosts and after each batch. It is told the hosts that come next.
	Gate func(ctx context.Context, next []string) error
	// Timeout is how long a host may take to come back, and a gate to pass. CommandTimeout is the same for Command.
	Timeout, CommandTimeout time.Duration
	// AllowOutage reboots a host even if etcd or the API cannot do without it.
	AllowOutage bool
	// IgnoreWorkloads goes on though a workload that was ready is not.
	IgnoreWorkloads bool
	// Restart also maintains the hosts that an unfinished run of the same request has done.
	Restart bool
}

func (r Request) withDefaults() Request {
	r.Timeout, r.CommandTimeout = cmp.Or(r.Timeout, DefaultTimeout), cmp.Or(r.CommandTimeout, DefaultCommandTimeout)
	return r
}

// Check refuses a request that makes no sense. It contacts no host.
func (r Request) Check() error {
	line := strings.Join(r.Command, " ")
	// Such a command returns before the host goes down, so the run would go on to the next etcd host.
	stopsHost := regexp.MustCompile(`(^|[;&|(\n]|\b(sudo|systemctl|then|exec|nohup)\s|\s-c\s)\s*(\S*bin/)?` +
		`(reboot|shutdown|poweroff|halt|kexec)($|[\s;&|)])`)
	switch {
	case r.Reboot != "" && r.Reboot != Always && r.Reboot != IfNeeded:
		return fmt.Errorf("%q is not a way to reboot", r.Reboot)
	case len(r.Command) > 0 && strings.TrimSpace(r.Command[0]) == "":
		return errors.New("the command is empty\ngive a command after --, or leave out the --")
	case len(r.Command) == 0 && r.Reboot == "":
		return errors.New("there is nothing to do on the hosts\ngive a command after --, or --reboot, or both")
	case stopsHost.MatchString(line):
		return errors.New("the command would stop the host, and Slipway would not know to wait for it\n" +
			"take that out of the command, and add --reboot or --reboot-if-needed")
	case r.Timeout < 0 || r.CommandTimeout < 0:
		return errors.New("a timeout cannot be negative")
	}
	return nil
}

// commandLine shows the command as a user would type it.
func (r Request) commandLine() string {
	if len(r.Command) == 1 {
		return r.Command[0]
	}
	words := slices.Clone(r.Command)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
