package cluster

import (
	"context"
	"io"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt/importer"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// AdoptionHasBegun reports whether it is too late to write the cluster.yml at path from RKE's state.
func AdoptionHasBegun(path string) bool { return importer.HasBegun(path) }

// ImportTerraform writes a cluster.yml at path, and RKE's state beside it, from an rke_cluster resource in Terraform's
// state. The resource's address may be empty if there is one such resource. It returns the address, for
// [Adoption.Terraform]. It writes over no file.
func ImportTerraform(path string, terraformState io.Reader, address string) (string, error) {
	return importer.FromTerraform(path, terraformState, address)
}

// ImportFromHost writes a cluster.yml at path from RKE's state, which it reads through one of the cluster's hosts.
// The login is [USER@]HOST[:PORT], and the SSH key's file may be empty. It returns where the state was.
// It writes over no file.
func ImportFromHost(ctx context.Context, path, login, keyFile string, o Options) (source string, err error) {
	c, err := importer.OneHost(config.Reader{SSHUser: SSHUsers()}, path, login, keyFile)
	if err != nil {
		return "", err
	}
	s, err := observe.OpenWithoutState(c, reconcile.KindOf(c), o.forObserving())
	if err != nil {
		return "", err
	}
	defer s.Close(ctx)
	return importer.FromHost(ctx, s)
}
