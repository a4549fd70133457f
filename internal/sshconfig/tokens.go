package sshconfig

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// tokens are the values of %h, %p and the others, for one host. `ssh -G` prints most options with their tokens.
type tokens map[byte]string

func newTokens(s *Settings, alias, localUser string) (tokens, error) {
	local, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read this machine's name: %w", err)
	}
	short, _, _ := strings.Cut(local, ".")
	t := tokens{
		'%': "%", 'd': s.Home, 'h': s.HostName, 'i': strconv.Itoa(os.Getuid()), 'k': cmp.Or(s.Trust.Alias, alias),
		'L': short, 'l': local, 'n': alias, 'p': s.Port, 'r': s.User, 'u': localUser,
	}
	return t, nil
}

// setJump adds the tokens that depend on the last jump host.
func (t tokens) setJump(host string) {
	t['j'] = host
	t['C'] = fmt.Sprintf("%x", sha1.Sum([]byte(t['l']+t['h']+t['p']+t['r']+host)))
}

var (
	token           = regexp.MustCompile(`%.`)
	tokenOrVariable = regexp.MustCompile(`%.|\$\{[^}]*\}`)
)

// expand replaces the tokens and ${VARIABLES} in a text.
func (t tokens) expand(text string) (string, error) {
	var errs []error
	expanded := tokenOrVariable.ReplaceAllStringFunc(text, func(found string) string {
		value, known := t[found[1]]
		if found[0] == '$' {
			value, known = os.LookupEnv(found[2 : len(found)-1])
		}
		if !known {
			errs = append(errs, fmt.Errorf("%s has no value", found))
			return found
		}
		return value
	})
	return expanded, errors.Join(errs...)
}

var shellSafe = regexp.MustCompile(`^(%|[\w:][\w.:@%-]*)$`)

// expandForShell replaces the tokens in a shell line. It refuses a value that the shell or a program could misread.
func (t tokens) expandForShell(line string) (string, error) {
	var errs []error
	expanded := token.ReplaceAllStringFunc(line, func(found string) string {
		value, known := t[found[1]]
		if !known {
			errs = append(errs, fmt.Errorf("%s has no value", found))
		} else if found != "%d" && !shellSafe.MatchString(value) {
			const refusal = "%q cannot be passed as %s: use letters, digits, dots and dashes"
			errs = append(errs, fmt.Errorf(refusal, value, found))
		}
		return value
	})
	return expanded, errors.Join(errs...)
}

// with returns a copy that has more tokens.
func (t tokens) with(more tokens) tokens {
	all := maps.Clone(t)
	maps.Copy(all, more)
	return all
}

// ExpandHome replaces the ~ or ~USER at the start of a path. It leaves the path as it is if that folder is unknown.
func ExpandHome(path, home string) string {
	rest, hasTilde := strings.CutPrefix(path, "~")
	if !hasTilde {
		return path
	}
	name, rest, _ := strings.Cut(filepath.ToSlash(rest), "/")
	if name != "" {
		other, err := user.Lookup(name)
		if err != nil {
			return path
		}
		home = other.HomeDir
	}
	if home == "" {
		return path
	}
	return filepath.Join(home, rest)
}
