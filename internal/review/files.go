package review

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// largestDiffed is the size of the largest file that a plan shows.
const largestDiffed = 1 << 20

// A fileChange is equal on the hosts whose file changes in the same way.
type fileChange struct{ path, before, after, hidden string }

// summaryOf is empty for a file that the host does not have.
func summaryOf(in phase.Input, host, path string) string {
	if h := in.Host(host); h != nil && h.Facts != nil {
		return h.Facts.Files[path]
	}
	return ""
}

// splitSummary takes a [docker.File.Summary] apart.
func splitSummary(summary string) (sum, access string, mode fs.FileMode) {
	sum, access, _ = strings.Cut(summary, " ")
	octal, _, _ := strings.Cut(access, ":")
	number, _ := strconv.ParseUint(octal, 8, 32) // an unreadable mode lets nobody read
	return sum, access, fs.FileMode(number)
}

func userFile(in phase.Input, host, path string) (services.UserFile, bool) {
	files := in.Desired.Files[host]
	if i := slices.IndexFunc(files, func(f services.UserFile) bool { return f.Path == path }); i >= 0 {
		return files[i], true
	}
	return services.UserFile{}, false
}

// whyHidden is empty if a plan may show both the old and the new content of a file.
func whyHidden(in phase.Input, host string, f docker.File, oldSummary string) string {
	if own, isUsers := userFile(in, host, f.Path); isUsers {
		_, _, oldMode := splitSummary(oldSummary)
		if own.Entry.IsSecret() || oldSummary != "" && oldMode&0o004 == 0 {
			return "the content is not shown, since not every user of the host may read it"
		}
		return ""
	}
	switch services.ContentOf(f.Path) {
	case services.TextContent:
		return ""
	case services.KeyContent:
		return "keys and certificates are not shown"
	case services.SecretContent, services.RecordContent:
	}
	return "the content is secret, and is not shown"
}

func (r *reviewer) files(host string, files []docker.File) []item {
	var items []item
	for _, f := range files {
		_, isUsers := userFile(r.in, host, f.Path)
		content := services.ContentOf(f.Path)
		// A new node gets dozens of files, which go without saying.
		if !isUsers && (content == services.RecordContent || r.in.Host(host).ClusterID() == "") {
			continue
		}
		old := summaryOf(r.in, host, f.Path)
		change := fileChange{f.Path, old, f.Summary(), whyHidden(r.in, host, f, old)}
		one, known := r.fileDiffs[change]
		if !known {
			one = r.file(change, f.Content)
			r.fileDiffs[change] = one
		}
		one.host, one.exact = host, change.before
		if isUsers || content != services.KeyContent {
			one.exact += " " + change.after
		}
		items = append(items, one)
	}
	return items
}

func (r *reviewer) file(c fileChange, content string) item {
	one := item{effect: plan.Change, subject: c.path}
	oldSum, oldAccess, _ := splitSummary(c.before)
	newSum, newAccess, _ := splitSummary(c.after)
	if c.before == "" {
		one.effect = plan.Add
	} else if oldAccess != newAccess {
		one.diff = "- mode and owner: " + oldAccess + "\n+ mode and owner: " + newAccess + "\n"
	}
	switch old := r.before.Files[c.before]; {
	case oldSum == newSum:
	case c.hidden != "":
		one.note = c.hidden
	case !isText(old) || !isText(content):
		one.note = "the content is too large or is not text, and is not shown"
	default:
		one.diff += r.diff(r.masker.Text(old), r.masker.Text(content))
	}
	return one
}

func isText(content string) bool {
	return len(content) <= largestDiffed && utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

func (r *reviewer) deletedFiles(s persist.DeleteFiles) []item {
	var items []item
	for _, path := range s.Paths {
		items = append(items, item{effect: plan.Destroy, host: s.Host, subject: path})
	}
	return items
}
