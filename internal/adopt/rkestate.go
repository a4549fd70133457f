package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// An rkeSource is one place where RKE keeps its state.
type rkeSource struct {
	name string
	read func() ([]byte, error)
}

// FindState returns RKE's state, and where it was, for a session that has connected to some of the cluster's hosts.
func FindState(ctx context.Context, s *observe.Session) (source string, theirs *rke.State, err error) {
	inventory, err := readHosts(ctx, s)
	if err == nil {
		source, _, err = findRKEState(ctx, s, &inventory)
	}
	return source, inventory.RKE, err
}

// findRKEState returns the first copy of RKE's state whose keys match the hosts.
func findRKEState(
	ctx context.Context, s *observe.Session, inventory *Inventory,
) (source string, _ *state.State, _ error) {
	var errs []error
	for from := range rkeSources(ctx, s, inventory) {
		data, err := from.read()
		var candidates []*rke.State
		if err == nil {
			candidates, err = rke.Parse(data)
		}
		for _, theirs := range candidates {
			inherited, unfit := inventory.State(theirs)
			err = cmp.Or(err, unfit)
			if unfit == nil {
				if s.Actual.Adoption.StateFile != "" && from.name != s.Actual.Adoption.StateFile {
					s.Options.Log.Warnf("%v; so the state in %s is used", errs[0], from.name)
				}
				inventory.RKE = theirs
				return from.name, inherited, nil
			}
		}
		errs = append(errs, fmt.Errorf("%s: %w", from.name, err))
	}
	return "", nil, fmt.Errorf("found no copy of RKE's state that matches these hosts:\n%w", errors.Join(errs...))
}

func rkeSources(ctx context.Context, s *observe.Session, inventory *Inventory) iter.Seq[rkeSource] {
	return func(yield func(rkeSource) bool) {
		file := rke.StateFile(s.Env.Files)
		if !yield(rkeSource{file, func() ([]byte, error) { return os.ReadFile(file) }}) {
			return
		}
		for _, kind := range []string{"Secret", "ConfigMap"} {
			read := func() ([]byte, error) { return storedByRKE(ctx, s, inventory, kind) }
			if !yield(rkeSource{"the " + kind + " " + rke.StateObject, read}) {
				return
			}
		}
		for _, n := range s.Config.NodesWith(config.Etcd) {
			var list strings.Builder
			// A host whose snapshots cannot be listed counts as having no snapshots.
			_ = peek(ctx, s, n.Name, &list, `cd "$HOST$1" && ls -t -- *.zip`, snapshot.Dir)
			names := strings.Fields(list.String())
			for _, name := range names[:min(len(names), 3)] {
				read := func() ([]byte, error) { return stateInSnapshot(ctx, s, n.Name, name) }
				if !yield(rkeSource{"the snapshot " + name + " on " + n.Name, read}) {
					return
				}
			}
		}
	}
}

// storedByRKE reads RKE's state from the API with a node's certificate. Under RKE, a node may read every Secret.
func storedByRKE(
	ctx context.Context, s *observe.Session, inventory *Inventory, kind string,
) (stored []byte, err error) {
	for _, n := range s.Config.NodesWith(config.ControlPlane) {
		files := inventory.Hosts[n.Name].Files
		ca := pki.Authority{Accepted: []string{files[SSLFile(pki.KubernetesCA)]}}
		client := pki.Pair{Certificate: files[SSLFile(pki.Node)], Key: pki.Key(files[SSLFile(pki.Node+"-key")])}
		keys := pki.Bundle{
			Authorities: map[string]pki.Authority{pki.KubernetesCA: ca},
			Leaves:      map[string]pki.Pair{pki.Node: client},
		}
		var api *kube.Client
		api, err = apiOn(s, n.Name, keys, pki.Node)
		if err == nil {
			if stored, err = api.Stored(ctx, kind, rke.StateObject); err == nil {
				break
			}
		}
	}
	return stored, err
}

func stateInSnapshot(ctx context.Context, s *observe.Session, host, name string) ([]byte, error) {
	file, err := snapshot.NewFile()
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	if err := peek(ctx, s, host, file, catScript, path.Join(snapshot.Dir, name)); err != nil {
		return nil, err
	}
	return file.Verify()
}
