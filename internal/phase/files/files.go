// Package files plans the files that cluster.yml keeps on the hosts.
// A file that restarts a component changes with that component, and a dropped file goes with the other unused files.
package files

import (
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/inotify"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Check refuses a file whose place on a host is taken by something that Slipway cannot safely replace.
func Check(b *plan.Builder, in phase.Input) error {
	var errs []error
	replaced := map[string][]string{}
	var paths []string
	for _, n := range in.Chosen() {
		h := in.Host(n.Name)
		for _, f := range in.Desired.Files[n.Name] {
			if f.Path == inotify.SysctlFile {
				return fmt.Errorf("files in cluster.yml has %s, which Slipway writes itself\nchoose another path", f.Path)
			}
			if !f.Foreign || len(h.StaleFiles(f.File)) == 0 {
				continue
			}
			if err := checkForeign(f, h.Facts.Files[f.Path]); err != nil {
				errs = append(errs, plan.Refuse(n.Name, err))
			}
			if replaced[f.Path] == nil {
				paths = append(paths, f.Path)
			}
			replaced[f.Path] = append(replaced[f.Path], n.Name)
		}
	}
	for _, path := range paths {
		b.Warn(fmt.Sprintf("%s: %s was there before Slipway; its first content is kept as %[2]s%s",
			plan.ShortList(replaced[path]), path, docker.OriginalSuffix))
	}
	return errors.Join(errs...)
}

func checkForeign(f services.UserFile, summary string) error {
	if summary == "" {
		return fmt.Errorf("%s is a folder or a link, and cluster.yml has a file there\n"+
			"move it away, or change the path under files", f.Path)
	}
	// The default mode and owner would lock the host's other users out of such a file as /etc/hosts.
	_, access, _ := strings.Cut(summary, " ")
	if f.Entry.Mode == "" && !strings.HasSuffix(f.Summary(), " "+access) {
		return fmt.Errorf("%s is there already with the mode and owner %s, which the default would change\n"+
			"set mode, and if need be uid and gid, under files", f.Path, access)
	}
	return nil
}

// Write writes the files that restart nothing, and those that a host does not have yet. So any component that
// starts later finds them.
func Write(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Chosen() {
		if stale := Stale(in, n.Name); stale != nil {
			steps = append(steps, persist.WriteFiles{Host: n.Name, Files: stale})
		}
	}
	b.Add("Write your files", steps...)
	return nil
}

// Stale returns the files that [Write] gives a host.
func Stale(in phase.Input, host string) []docker.File {
	h := in.Host(host)
	var stale []docker.File
	for _, f := range in.Desired.Files[host] {
		isThere := h.Facts != nil && h.Facts.Files[f.Path] != ""
		if !f.Restarts || !isThere {
			stale = append(stale, h.StaleFiles(f.File)...)
		}
	}
	return stale
}
