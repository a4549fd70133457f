package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kevinburke/ssh_config"
	"github.com/sirupsen/logrus"
)

const maxHops = 10

// A route is a target with all that ~/.ssh/config adds to it.
type route struct {
	Target
	identities, certificates []string // files
	identitiesOnly, strict   bool
	knownAs                  string   // the host's name in known_hosts
	knownFiles               []string // a new key is added to the first file
	jump                     *route
	command                  string
}

type sshConfig struct{ file *ssh_config.Config }

// ConfiguredUsers returns a function that gives the User that ~/.ssh/config has for an address, if any.
func ConfiguredUsers() func(address string) string {
	config, err := loadSSHConfig(nil)
	return func(address string) string {
		if err != nil {
			return ""
		}
		return config.get(address, "User")
	}
}

func loadSSHConfig(log logrus.FieldLogger) (*sshConfig, error) {
	path := expandHome("~/.ssh/config")
	text, err := flatten(path, "Host *", 0, log)
	if err != nil {
		return nil, err
	}
	file, err := ssh_config.DecodeBytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return &sshConfig{file}, nil
}

// flatten puts included files in place and drops Match blocks that need more
// than a host's name. The parser would fail on those, and look for includes outside $HOME.
func flatten(path, block string, depth int, log logrus.FieldLogger) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil || depth > 16 {
		return "", fmt.Errorf("read %s: %w", path, cmp.Or(err, errors.New("its Include lines form a loop")))
	}
	var text strings.Builder
	for line := range strings.Lines(string(content)) {
		words := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(line) + " #")
		words = words[:slices.IndexFunc(words, func(w string) bool { return w[0] == '#' })]
		if len(words) < 2 {
			continue
		}
		switch keyword := strings.ToLower(words[0]); {
		case keyword == "host":
			block = "Host " + strings.Join(words[1:], " ")
			line = block
		case keyword == "match":
			block = matchAsHost(words[1:])
			if block == matchesNoHost && log != nil {
				log.Warnf("%s: the block `%s` is skipped: Slipway supports only Match all and Match host", path,
					strings.TrimSpace(line))
			}
			line = block
		case keyword == "include" && block == matchesNoHost:
			continue
		case keyword == "include":
			line, err = flattenAll(words[1:], block, depth, log)
			if err != nil {
				return "", err
			}
		}
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	return text.String(), nil
}

func flattenAll(patterns []string, block string, depth int, log logrus.FieldLogger) (string, error) {
	var text strings.Builder
	for _, pattern := range patterns {
		pattern = expandHome(pattern)
		if !filepath.IsAbs(pattern) {
			pattern = expandHome("~/.ssh/" + pattern)
		}
		paths, _ := filepath.Glob(pattern) // a bad pattern matches nothing, as for ssh
		for _, path := range paths {
			included, err := flatten(path, block, depth+1, log)
			if err != nil {
				return "", err
			}
			text.WriteString(included + block + "\n")
		}
	}
	return text.String(), nil
}

// matchesNoHost starts a block that applies to no host.
const matchesNoHost = "Host !*"

func matchAsHost(criteria []string) string {
	switch first := strings.ToLower(criteria[0]); {
	case len(criteria) == 1 && first == "all":
		return "Host *"
	case len(criteria) == 2 && (first == "host" || first == "originalhost"):
		return "Host " + strings.ReplaceAll(criteria[1], ",", " ")
	}
	return matchesNoHost
}

func (c *sshConfig) get(alias, key string) string {
	value, _ := c.file.Get(alias, key) // it fails only on what flatten has removed
	return value
}

// resolve fills in the target's empty fields.
func (c *sshConfig) resolve(t Target, hops int) (*route, error) {
	alias := t.Address
	if hops > maxHops {
		return nil, fmt.Errorf("the route to %s has over %d hops: check ProxyJump in ~/.ssh/config for a loop", alias,
			maxHops)
	}
	r := &route{Target: t}
	r.Address = strings.ReplaceAll(cmp.Or(c.get(alias, "HostName"), alias), "%h", alias)
	r.Port = cmp.Or(t.Port, c.get(alias, "Port"), "22")
	r.User = cmp.Or(t.User, c.get(alias, "User"))
	if r.User == "" {
		return nil, fmt.Errorf("no user is given for %s: set user in cluster.yml, or User in ~/.ssh/config", alias)
	}
	tokens := strings.NewReplacer("%%", "%", "%h", r.Address, "%n", alias, "%p", r.Port, "%r", r.User, "%d",
		expandHome("~/"))
	paths := func(values []string) []string {
		for i, value := range values {
			values[i] = expandHome(tokens.Replace(strings.Trim(value, `"`)))
		}
		return values
	}
	identities, _ := c.file.GetAll(alias, "IdentityFile")
	certificates, _ := c.file.GetAll(alias, "CertificateFile")
	r.identities, r.certificates = paths(identities), paths(certificates)
	r.identitiesOnly, r.strict = c.get(alias, "IdentitiesOnly") == "yes", c.get(alias, "StrictHostKeyChecking") == "yes"
	userFiles := cmp.Or(c.get(alias, "UserKnownHostsFile"), "~/.ssh/known_hosts")
	globalFiles := cmp.Or(c.get(alias, "GlobalKnownHostsFile"), "/etc/ssh/ssh_known_hosts")
	r.knownFiles = paths(strings.Fields(userFiles + " " + globalFiles))
	r.knownAs = strings.ToLower(r.hostPort())
	if keyAlias := c.get(alias, "HostKeyAlias"); keyAlias != "" {
		r.knownAs = Target{Address: keyAlias}.hostPort()
	}

	var err error
	switch jumps, command := c.get(alias, "ProxyJump"), c.get(alias, "ProxyCommand"); {
	case t.Via != nil:
		r.jump, err = c.resolve(*t.Via, hops+1)
	case jumps != "" && jumps != "none":
		r.jump, err = c.resolveJumps(r, jumps, hops+1)
	case command != "" && command != "none":
		// The command is run by a shell, and these values are pasted into it.
		safeWords := regexp.MustCompile(`^(\w[\w.:@-]* |:[\w.:]+ )+$`)
		if !safeWords.MatchString(alias + " " + r.Address + " " + r.User + " " + r.Port + " ") {
			return nil, fmt.Errorf("the address and user of %s cannot be passed to its ProxyCommand: "+
				"use letters, digits, dots and dashes", alias)
		}
		r.command = tokens.Replace(command)
	}
	return r, err
}

// resolveJumps reads [USER@]HOST[:PORT],... and returns the last hop.
func (c *sshConfig) resolveJumps(to *route, jumps string, hops int) (*route, error) {
	var last *Target
	for jump := range strings.SplitSeq(jumps, ",") {
		u, err := url.Parse("ssh://" + strings.TrimPrefix(strings.TrimSpace(jump), "ssh://"))
		if err != nil || u.Hostname() == "" {
			return nil, fmt.Errorf("ProxyJump %q in ~/.ssh/config is not [USER@]HOST[:PORT]", jump)
		}
		hop := &Target{Address: u.Hostname(), Port: u.Port(), UseAgent: true, Via: last}
		hop.User = cmp.Or(u.User.Username(), c.get(hop.Address, "User"), os.Getenv("USER"), to.User)
		if c.get(hop.Address, "IdentityFile") == "" {
			hop.Key, hop.KeyPath, hop.Cert, hop.CertPath = to.Key, to.KeyPath, to.Cert, to.CertPath
		}
		last = hop
	}
	return c.resolve(*last, hops)
}
