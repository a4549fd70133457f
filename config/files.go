package config

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A File is a file that Slipway keeps on some hosts.
type File struct {
	Path       string   `json:"path" doc:"Absolute path on the host. /etc/kubernetes goes under prefix_path. Required."`
	Content    string   `json:"content" doc:"The text of the file."`
	Source     string   `json:"source" doc:"A file on the workstation to copy, instead of content."`
	ContentEnv string   `json:"content_env" doc:"The workstation's environment variable that holds a secret text, instead of content."`
	Mode       string   `json:"mode" doc:"Permissions in octal. Default: 0600. A plan shows the content only if every user of the host may read it."`
	UID        int      `json:"uid" doc:"The user ID that owns the file."`
	GID        int      `json:"gid" doc:"The group ID that owns the file."`
	Roles      []Role   `json:"role" doc:"Put the file only on the nodes that have one of these roles."`
	Pool       string   `json:"pool" doc:"Put the file only on the nodes of this pool."`
	Restart    []string `json:"restart" doc:"The components that restart when the file changes: etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet or kube-proxy."`

	data string
}

// Data is the content of the file, wherever that comes from.
func (f File) Data() string { return f.data }

// Perm is the mode of the file.
func (f File) Perm() fs.FileMode {
	mode, _ := parseMode(f.Mode) // validation has checked it
	return mode
}

func parseMode(text string) (mode fs.FileMode, ok bool) {
	if text == "" {
		return 0o600, true
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	return fs.FileMode(number), err == nil && number&0o400 != 0
}

// IsSecret reports whether the content must not be shown. The mode alone decides, since only the mode is known of
// the content that a host had before.
func (f File) IsSecret() bool { return f.Perm()&0o004 == 0 }

func (f File) isFor(n Node) bool {
	hasRole := len(f.Roles) == 0 || slices.ContainsFunc(f.Roles, n.Is)
	return hasRole && (f.Pool == "" || f.Pool == n.Pool)
}

// FilesOn returns the files that a node has.
func (c *Config) FilesOn(n Node) []File {
	return slices.DeleteFunc(slices.Clone(c.Files), func(f File) bool { return !f.isFor(n) })
}

// CheckSources returns an [InvalidError] for each source under files that could not be read.
func (c *Config) CheckSources() error {
	mistakes := map[string]error{}
	for i := range c.Files {
		at := item("files", i) + ".source"
		if unread, failed := c.unread[at]; failed {
			mistakes[at] = unread.err
		}
	}
	return c.Invalid(mistakes)
}

func restartableOnNodes() []string { return []string{"containerd", "kubelet", "kube-proxy"} }

// Restartable lists the components that a file can restart.
func Restartable() []string {
	controlPlane := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	return append(controlPlane, restartableOnNodes()...)
}

func (c *Config) validateFiles(r *report) {
	for i, f := range c.Files {
		at := item("files", i)
		validateFilePath(r, at+".path", f.Path)
		given := slices.DeleteFunc([]string{f.Content, f.Source, f.ContentEnv}, func(s string) bool { return s == "" })
		if len(given) != 1 {
			r.errorf(at, "needs exactly one of content, source and content_env")
		}
		if _, ok := parseMode(f.Mode); !ok {
			r.errorf(at+".mode", "%q is not a mode that lets the owner read, such as 0600 or 0644", f.Mode)
		}
		if f.ContentEnv != "" && !f.IsSecret() {
			r.errorf(at+".mode", "lets every user of the host read a secret from content_env: "+
				"use 0600 or 0640, with uid and gid if need be")
		}
		validateIDs(r, at+".", f.UID, f.GID)
		validateRoles(r, at+".role", f.Roles)
		c.validatePoolName(r, at+".pool", f.Pool)
		for n, name := range f.Restart {
			oneOf(r, item(at+".restart", n), name, Restartable()...)
			if c.Hosted != nil && !slices.Contains(restartableOnNodes(), name) {
				r.errorf(item(at+".restart", n), "%s runs in the host cluster, where it cannot read a host's files", name)
			}
		}
		c.validateFileHosts(r, i)
	}
}

func validateFilePath(r *report, at, file string) {
	isOdd := func(c rune) bool { return unicode.IsControl(c) || c == '\\' }
	if !path.IsAbs(file) || file == "/" || path.Clean(file) != file || strings.ContainsFunc(file, isOdd) {
		r.errorf(at, "%q is not the absolute path of a file, such as /etc/kubernetes/oidc-ca.pem", file)
	}
	for _, dir := range []string{"/opt/slipway", "/var/lib/slipway", "/run/slipway", "/proc", "/sys", "/dev"} {
		if strings.HasPrefix(file+"/", dir+"/") {
			r.errorf(at, "%s belongs to Slipway or to the kernel: choose another folder", dir)
		}
	}
	if strings.Contains(file, "/etc/kubernetes/static-pods/") || strings.Contains(file, "/etc/kubernetes/static-pod-data/") {
		r.errorf(at, "this folder is for static_pods: list the manifest there, or choose another folder")
	}
	if strings.Contains(path.Base(file), ".slipway-") {
		r.errorf(at, "Slipway uses names with .slipway- while it writes a file: choose another name")
	}
}

func (c *Config) validateFileHosts(r *report, i int) {
	f, at := c.Files[i], item("files", i)
	if len(c.Nodes) > 0 && !slices.ContainsFunc(c.Nodes, f.isFor) {
		r.advisef(at, "has no effect yet, since no node has this role and this pool")
	}
	for earlier, other := range c.Files[:i] {
		nested := strings.HasPrefix(f.Path+"/", other.Path+"/") || strings.HasPrefix(other.Path+"/", f.Path+"/")
		if !nested {
			continue
		}
		if n := slices.IndexFunc(c.Nodes, func(n Node) bool { return f.isFor(n) && other.isFor(n) }); n >= 0 {
			r.errorf(at+".path", "the node %s already gets %s (%s): use role or pool to keep the two apart",
				c.Nodes[n].Name, other.Path, r.lineOf(item("files", earlier)))
		}
	}
}
