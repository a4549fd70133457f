package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// An rkeSource is one place where RKE keeps its state.
type rkeSource struct {
	name string
	read func() ([]byte, error)
}

// findRKEState takes the first copy that has the hosts' keys.
func (s *session) findRKEState(ctx context.Context, sight *plan.Sight) (source string, _ *state.State, _ error) {
	var errs []error
	for from := range s.rkeSources(ctx, sight) {
		data, err := from.read()
		var candidates []*rke.State
		if err == nil {
			candidates, err = rke.Parse(data)
		}
		for _, theirs := range candidates {
			inherited, unfit := sight.Inherited(theirs)
			if err = cmp.Or(err, unfit); unfit == nil {
				if s.world.RKEState != "" && from.name != s.world.RKEState {
					s.options.Log.Warnf("%v; so the state in %s is used", errs[0], from.name)
				}
				sight.RKE = theirs
				return from.name, inherited, nil
			}
		}
		errs = append(errs, fmt.Errorf("%s: %w", from.name, err))
	}
	return "", nil, fmt.Errorf("no state of RKE's can be used for these hosts:\n%w", errors.Join(errs...))
}

func (s *session) rkeSources(ctx context.Context, sight *plan.Sight) iter.Seq[rkeSource] {
	return func(yield func(rkeSource) bool) {
		if !yield(rkeSource{s.files.RKEState, func() ([]byte, error) { return os.ReadFile(s.files.RKEState) }}) {
			return
		}
		for _, kind := range []string{"Secret", "ConfigMap"} {
			if !yield(rkeSource{"the " + kind + " " + rke.StateObject, func() ([]byte, error) { return s.storedByRKE(ctx, sight, kind) }}) {
				return
			}
		}
		for _, n := range s.config.NodesWith(config.Etcd) {
			var list strings.Builder
			// A host whose list cannot be read has none.
			_ = s.peek(ctx, n.Name, &list, `cd "$HOST$1" && ls -t -- *.zip`, snapshot.Dir)
			names := strings.Fields(list.String())
			for _, name := range names[:min(len(names), 3)] {
				if !yield(rkeSource{"the snapshot " + name + " on " + n.Name, func() ([]byte, error) { return s.stateInSnapshot(ctx, n.Name, name) }}) {
					return
				}
			}
		}
	}
}

// storedByRKE asks as one of RKE's nodes, which may read every Secret.
func (s *session) storedByRKE(ctx context.Context, sight *plan.Sight, kind string) (stored []byte, err error) {
	for _, n := range s.config.NodesWith(config.ControlPlane) {
		files := sight.Hosts[n.Name].Files
		keys := pki.Bundle{
			Authorities: map[string]pki.Authority{pki.KubernetesCA: {Accepted: []string{files[plan.SSLFile(pki.KubernetesCA)]}}},
			Leaves:      map[string]pki.Pair{pki.Node: {Certificate: files[plan.SSLFile(pki.Node)], Key: pki.Key(files[plan.SSLFile(pki.Node+"-key")])}},
		}
		var credentials *tls.Config
		var api *kube.Client
		if credentials, err = keys.ClientTLS(pki.KubernetesCA, pki.Node); err == nil {
			api, err = kube.New(credentials, []kube.Dial{func(ctx context.Context) (net.Conn, error) { return s.env.Hosts[n.Name].Dial(ctx, services.LocalAPI) }})
		}
		if err == nil {
			if stored, err = api.Stored(ctx, kind, rke.StateObject); err == nil {
				break
			}
		}
	}
	return stored, err
}

func (s *session) stateInSnapshot(ctx context.Context, host, name string) ([]byte, error) {
	file, err := snapshot.NewFile()
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	if err := s.peek(ctx, host, file, catScript, path.Join(snapshot.Dir, name)); err != nil {
		return nil, err
	}
	return file.Verify()
}
