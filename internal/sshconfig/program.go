package sshconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// askTimeout is long, because `Match exec` may run a program that renews a certificate.
const askTimeout = time.Minute

// A program is a working OpenSSH client.
type program struct {
	Workstation
	account  account
	defaults options // what ssh says with no configuration
}

// findProgram returns nil if ssh does not work here, and the user has no configuration for it to read.
func findProgram(w Workstation) (*program, error) {
	p := &program{Workstation: w}
	err := errors.New("ssh is not installed")
	if w.Program != "" {
		// ssh expands the tokens of ControlPath in every version, which shows the account as ssh sees it.
		p.defaults, _, err = p.run(context.Background(), "-F", os.DevNull, "-o", "ControlPath=%u:%d", "--", "host")
	}
	if err == nil {
		p.account.name, p.account.home, _ = strings.Cut(p.defaults.get("controlpath"), ":")
		return p, nil
	}
	file := w.userFile(w.account())
	if file == "" || readOutline([]string{file}).empty() {
		return nil, nil
	}
	return nil, fmt.Errorf("only OpenSSH can read %s: %w\n"+
		"install the OpenSSH client and check that `ssh -G HOST` works, or move that file away", file, err)
}

// plainUser matches a name that is safe in the shell line of a `Match exec`.
var plainUser = regexp.MustCompile(`^\w([\w.@\\-]*[\w-])?$`)

// ask runs `ssh -G` for a host. It also reads the outline of the files, unless that is known.
func (p *program) ask(ctx context.Context, q Query, files *outline) (_ options, _ *outline, err error) {
	args, remove, err := p.fileArguments()
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if plainUser.MatchString(q.User) {
		args = append(args, "-l", q.User)
	}
	if q.Port != "" {
		args = append(args, "-p", q.Port)
	}
	found, paths, err := p.run(ctx, append(args, "--", q.Address)...)
	if err != nil {
		return nil, nil, fmt.Errorf("ssh cannot read its configuration for %s: %w\n"+
			"correct the configuration until `ssh -G %[1]s` works", q.Address, err)
	}
	if files == nil {
		files = readOutline(paths)
	}
	return found, files, nil
}

// run returns the options that ssh prints, and the files that it has read.
func (p *program) run(ctx context.Context, args ...string) (found options, paths []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.Program, append([]string{"-G", "-T", "-v"}, args...)...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err = cmd.Run()
	var complaints []string
	for line := range strings.Lines(stderr.String()) {
		line = strings.TrimSpace(line)
		if path, isFile := strings.CutPrefix(line, "debug1: Reading configuration data "); isFile {
			paths = append(paths, path)
		} else if !strings.HasPrefix(line, "debug") && !strings.HasPrefix(line, "OpenSSH_") {
			complaints = append(complaints, line)
		}
	}
	// A program of `Match exec` may leave a process behind that keeps the output open.
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, nil, fmt.Errorf("%s (%w)", strings.Join(complaints, "; "), cmp.Or(ctx.Err(), err))
	}
	found = parseOptions(stdout.String())
	if found.get("hostname") == "" {
		return nil, nil, fmt.Errorf("%s -G prints no host name", p.Program)
	}
	return found, paths, nil
}

// fileArguments makes ssh read the .ssh of $HOME. By itself, ssh reads the one in the account's home folder.
// -F also turns the system-wide file off, so it gets a temporary file that includes both.
func (p *program) fileArguments() (args []string, remove func() error, err error) {
	keep := func() error { return nil }
	if p.Home == "" || p.Home == filepath.Clean(p.account.home) {
		return nil, keep, nil
	}
	userFile := p.userFile(p.account)
	if p.SystemFile == "" {
		return []string{"-F", cmp.Or(userFile, os.DevNull)}, keep, nil
	}
	system, err := os.ReadFile(p.SystemFile)
	if err != nil {
		return nil, nil, fmt.Errorf("read the system's SSH configuration: %w", err)
	}
	text, changed := anchorIncludes(string(system), filepath.Dir(p.SystemFile))
	if !changed && userFile == "" {
		return []string{"-F", p.SystemFile}, keep, nil
	}
	if !changed {
		text = includeLine([]string{p.SystemFile})
	}
	// In an Include, ssh takes ~ from $HOME.
	path, err := writeTemporary("Include ~/.ssh/config\n" + text)
	if err != nil {
		return nil, nil, fmt.Errorf("write a temporary file for ssh: %w\nset TMPDIR to a folder that is writable", err)
	}
	return []string{"-F", path}, func() error { return os.Remove(path) }, nil
}

// anchorIncludes makes the system-wide file's relative Includes absolute. Under -F, ssh would look in ~/.ssh for them.
func anchorIncludes(text, dir string) (anchored string, changed bool) {
	isRelative := func(path string) bool { return !filepath.IsAbs(path) && !strings.HasPrefix(path, "$") }
	var out strings.Builder
	for line := range strings.Lines(text) {
		keyword, paths := splitLine(line)
		if keyword == "include" && slices.ContainsFunc(paths, isRelative) {
			for i, path := range paths {
				if isRelative(path) {
					paths[i] = filepath.Join(dir, path)
				}
			}
			line, changed = includeLine(paths), true
		}
		out.WriteString(line)
	}
	return out.String(), changed
}

func includeLine(paths []string) string {
	return `Include "` + filepath.ToSlash(strings.Join(paths, `" "`)) + "\"\n"
}

func writeTemporary(text string) (path string, err error) {
	file, err := os.CreateTemp("", "slipway-ssh-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// options are the lines that `ssh -G` prints, by their keyword.
type options map[string][]string

func parseOptions(text string) options {
	found := options{}
	for line := range strings.Lines(text) {
		keyword, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		found[keyword] = append(found[keyword], value)
	}
	return found
}

// get returns the value of an option. It is empty if the option is not set.
func (o options) get(keyword string) string {
	if len(o[keyword]) == 0 {
		return ""
	}
	return o[keyword][0]
}

// text is get for an option that "none" turns off.
func (o options) text(keyword string) string {
	if value := o.get(keyword); !strings.EqualFold(value, "none") {
		return value
	}
	return ""
}

func (o options) on(keyword string) bool  { return o.get(keyword) == "yes" || o.get(keyword) == "true" }
func (o options) off(keyword string) bool { return o.get(keyword) == "no" || o.get(keyword) == "false" }
