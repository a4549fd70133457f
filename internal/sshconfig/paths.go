package sshconfig

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"strings"
)

// paths returns the files of an option that ssh prints on a line each, and as they were written.
func (b *builder) paths(option string) []string {
	var paths []string
	for _, value := range b.options[strings.ToLower(option)] {
		if strings.EqualFold(value, "none") {
			continue
		}
		path, err := b.tokens.expand(value)
		b.check(option, err)
		paths = append(paths, ExpandHome(path, b.tokens['d']))
	}
	return paths
}

// files returns the files of an option that ssh prints on one line, with no quotes around a path that has spaces.
func (b *builder) files(keyword, fallback string) []string {
	line := cmp.Or(b.options.get(keyword), fallback)
	if strings.EqualFold(line, "none") {
		return nil
	}
	var paths []string
	for part := range strings.SplitSeq(line, " ") {
		startsPath := filepath.IsAbs(part) || strings.IndexAny(part, "/~%$") == 0 || b.outline.values[keyword][part]
		if startsPath || len(paths) == 0 {
			paths = append(paths, part)
		} else {
			paths[len(paths)-1] += " " + part
		}
	}
	for i, path := range paths {
		paths[i] = b.halfExpanded(keyword, path)
	}
	return paths
}

// halfExpanded expands a path that some versions of ssh print as it was written. Other versions have expanded it,
// with the account's home folder in the place of $HOME.
func (b *builder) halfExpanded(keyword, path string) string {
	mayBeExpanded := keyword != "globalknownhostsfile"
	if mayBeExpanded && b.isInWrongHome(path) && !b.outline.spellsOut(keyword, path) {
		return filepath.Join(b.home, strings.TrimPrefix(filepath.Clean(path), filepath.Clean(b.account.home)))
	}
	// What looks like an unknown token may be part of a name that ssh has expanded.
	if expanded, err := b.tokens.expand(path); err == nil {
		path = expanded
	}
	return ExpandHome(path, b.tokens['d'])
}

func (b *builder) isInWrongHome(path string) bool {
	return b.home != "" && isUnder(path, b.account.home)
}

func isUnder(path, dir string) bool {
	rest, err := filepath.Rel(dir, path)
	return dir != "" && err == nil && filepath.IsLocal(rest)
}

func isIP(address string) bool {
	_, err := netip.ParseAddr(address)
	return err == nil
}
