package cluster

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/services"
)

const bundleLines = 5000

// SupportBundle writes a .tar.gz with the status, cluster.yml without its secrets, and each host's facts and logs.
// Anything that cannot be read is noted in the archive, and does not cause an error.
func SupportBundle(ctx context.Context, c *config.Config, o Options, to io.Writer) error {
	return inRun(ctx, c, o, func(run *reconcile.Run) error { return writeBundle(ctx, c, run, to) })
}

func writeBundle(ctx context.Context, c *config.Config, run *reconcile.Run, to io.Writer) error {
	s, zipped := run.Session, gzip.NewWriter(to)
	status, err := readStatus(ctx, run)
	b := &bundle{archive: tar.NewWriter(zipped), secrets: s.Config.Secrets()}
	addJSON(b, "status.json", status, err)
	file, err := c.Shareable()
	b.add("cluster.yml", file, err)
	if api := s.Actual.API; api != nil {
		addJSON(b, "nodes.json", api.Nodes, nil)
	}
	for _, n := range c.Nodes {
		seen := s.Actual.Hosts[n.Name]
		if seen == nil {
			why := observe.WhyUnreachable(s.Unreachable, n.Name)
			b.add(n.Name+"/facts.json", "", errors.New("there was no connection to this host"+why))
			continue
		}
		addJSON(b, n.Name+"/facts.json", factsOf(seen.Info, seen.Facts), nil)
		for _, name := range services.Names() {
			if seen.Containers[name].Ours() {
				var log strings.Builder
				err := s.Env.Hosts[n.Name].Docker.Logs(ctx, name, bundleLines, false, &log)
				b.add(n.Name+"/"+name+".log", log.String(), err)
			}
		}
	}
	return errors.Join(b.err, context.Cause(ctx), b.archive.Close(), zipped.Close())
}

type bundledFacts struct {
	Docker      docker.Info
	Addresses   string
	Nameservers []string
	Listening   []string
	Files       []string
}

// factsOf leaves out the files' hashes, against which a short secret could be guessed.
func factsOf(info docker.Info, facts *hosts.Facts) bundledFacts {
	f := bundledFacts{Docker: info}
	if facts != nil {
		f.Addresses = fmt.Sprint(facts.Addresses)
		f.Nameservers = facts.Nameservers[services.HostResolvConf]
		f.Files = slices.Sorted(maps.Keys(facts.Files))
		for port := range facts.Listening {
			f.Listening = append(f.Listening, port.String())
		}
		slices.Sort(f.Listening)
	}
	return f
}

type bundle struct {
	archive *tar.Writer
	secrets []string
	err     error
}

func addJSON[T any](b *bundle, name string, value T, err error) {
	encoded, encodeErr := json.MarshalIndent(value, "", "  ")
	b.add(name, string(encoded), errors.Join(err, encodeErr))
}

func (b *bundle) add(name, content string, err error) {
	if err != nil {
		name, content = name+".error", err.Error()
	}
	for _, secret := range b.secrets {
		content = strings.ReplaceAll(content, secret, "[hidden]")
	}
	// containerd logs its registry logins, and any component may log a token.
	const loginOrBearer = `((?:password|auth|identitytoken)\\?"?: ?\\?"|Bearer )[^"\\\s]+`
	const jwt = `()eyJ[\w-]+\.[\w-]+\.[\w-]+`
	credentials := regexp.MustCompile(`(?i)` + loginOrBearer + `|` + jwt)
	content = credentials.ReplaceAllString(content, "${1}[hidden]")
	if b.err == nil {
		b.err = b.archive.WriteHeader(&tar.Header{
			Name: "slipway-support/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now(),
		})
	}
	if b.err == nil {
		_, b.err = io.WriteString(b.archive, content)
	}
}
