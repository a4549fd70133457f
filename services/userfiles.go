package services

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
)

// A UserFile is an entry of files in cluster.yml, as one host has it.
type UserFile struct {
	docker.File
	Entry config.File
	// Restarts is set if one of the host's components restarts for the file, which is then among that component's files.
	Restarts bool
}

// UserFilePaths lists where a node has the files of cluster.yml.
func UserFilePaths(c *config.Config, n config.Node) []string {
	var paths []string
	for _, f := range c.FilesOn(n) {
		paths = append(paths, underPrefix(c, f.Path))
	}
	return paths
}

// UserFiles returns the files of cluster.yml that a node has.
func UserFiles(c *config.Config, n config.Node, facts Facts) []UserFile {
	var files []UserFile
	for _, f := range c.FilesOn(n) {
		path := underPrefix(c, f.Path)
		files = append(files, UserFile{
			File: docker.File{
				Path: path, Content: f.Data(), Mode: f.Perm(), UID: f.UID, GID: f.GID, Foreign: facts.ForeignFiles[path],
			},
			Entry:    f,
			Restarts: slices.ContainsFunc(f.Restart, func(name string) bool { return rowOf(name).runs(c, n) }),
		})
	}
	return files
}

// addUserFiles makes a component restart for the files that name it.
func (b *builder) addUserFiles(files []UserFile) {
	for _, f := range files {
		if slices.ContainsFunc(b.Files, func(own docker.File) bool { return own.Path == f.Path }) {
			b.err = fmt.Errorf("files in cluster.yml has %s, which Slipway writes itself\nchoose another path", f.Path)
		} else if slices.Contains(f.Entry.Restart, b.Spec.Name) {
			b.Files, b.Spec.Reads[f.Path] = append(b.Files, f.File), docker.Sum(f.Content)
			if b.laterComponentReads(f) {
				b.SharedWithLater = append(b.SharedWithLater, f.Path)
			}
		}
	}
}

func (b *builder) laterComponentReads(f UserFile) bool {
	names := Names()
	return slices.ContainsFunc(names[slices.Index(names, b.Spec.Name)+1:], func(name string) bool {
		return slices.Contains(f.Entry.Restart, name) && rowOf(name).runs(b.host.Config, b.host.node)
	})
}

// ProvenFiles are the files whose old content is no longer needed once the component is healthy.
func (c Component) ProvenFiles() []docker.File {
	isShared := func(f docker.File) bool { return slices.Contains(c.SharedWithLater, f.Path) }
	return slices.DeleteFunc(slices.Clone(c.Files), isShared)
}
