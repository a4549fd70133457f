package services

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

func (b *builder) trust(authority string) string {
	content, known := b.host.trusted[authority]
	if !known {
		content = b.host.PKI.Authorities[authority].Trust()
	}
	return b.file(sslPath(authority+".pem"), content)
}

// TrustPath is where a host has a CA's certificates.
func TrustPath(c *config.Config, authority string) string {
	return c.HostPath(sslPath(authority + ".pem"))
}

// pair returns a leaf: the host's own leaf, or else the shared leaf.
func (b *builder) pair(name string) (id string, pair pki.Pair) {
	for _, id := range []string{pki.ID(name, b.host.node.Name), name} {
		if pair, ok := b.host.PKI.Leaves[id]; ok {
			return id, pair
		}
	}
	b.err = errors.Join(b.err, errors.New("the state has no certificate "+name))
	return "", pki.Pair{}
}

// leaf adds a certificate and its key. etcd, and Kubernetes' clients and servers, read both again when they change.
func (b *builder) leaf(name string) (certificate, key string) { return b.leafAs(name, b.liveFile) }

func (b *builder) leafAs(name string, add func(path, content string) string) (certificate, key string) {
	id, pair := b.pair(name)
	certificate, key = sslPath(name+".pem"), sslPath(name+"-key.pem")
	if !slices.ContainsFunc(b.Leaves, func(l Leaf) bool { return l.ID == id }) {
		b.Leaves = append(b.Leaves, Leaf{ID: id, Paths: []string{b.hostPath(certificate), b.hostPath(key)}})
	}
	return add(certificate, pair.Certificate), add(key, string(pair.Key))
}

// serves says on which port a leaf is served, unless the user's flags replace the certificate or the address.
func (b *builder) serves(name string, port int, user config.Service) {
	for _, flag := range []string{"cert-file", "tls-cert-file", "rotate-server-certificates", "address"} {
		if user.ExtraArgs[flag] != "" {
			return
		}
	}
	id, _ := b.pair(name)
	for i := range b.Leaves {
		if b.Leaves[i].ID == id {
			b.Leaves[i].Address = hostPort("127.0.0.1", port)
		}
	}
}

// OnlyKeys reports whether a container differs from its spec in nothing but keys and certificates.
func OnlyKeys(differences []string) bool {
	return !slices.ContainsFunc(differences, func(part string) bool {
		return !strings.HasSuffix(path.Dir(part), sslPath("")) && "slipway."+part != TokenKeyLabel
	})
}

// FilesOf finds the files of a certificate or a CA among some components, and the address where it is served, if any.
func FilesOf(components []Component, c *config.Config, name string) (files []docker.File, address string) {
	for _, one := range components {
		paths := []string{TrustPath(c, name)}
		if i := slices.IndexFunc(one.Leaves, func(l Leaf) bool { return l.ID == name }); i >= 0 {
			paths, address = one.Leaves[i].Paths, one.Leaves[i].Address
		}
		for _, f := range one.Files {
			if slices.Contains(paths, f.Path) {
				files = append(files, f)
			}
		}
	}
	return files, address
}
