package plan

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// Env is what steps act on.
type Env struct {
	Hosts        map[string]*hosts.Host
	Shells       map[string]*hosts.Shell // for root; only `prepare` has them
	ControlPlane ControlPlane
	API          *kube.Client
	Etcd         *etcd.Client
	Archive      *images.Archive
	// LastSnapshot names the snapshot that this run has taken, if any.
	LastSnapshot string
	// Saved is the state that this run has last saved, if any.
	Saved *state.State
	PKI   pki.Bundle
	Files state.Files
	Log   logrus.FieldLogger
	Fence *fence.Fence // no step starts after the run has lost a lock
	// TryTunnel logs in to an edge node through the tunnel, with the host key that a state has for the node.
	TryTunnel func(context.Context, config.Node, state.Node) error
	// Bucket opens the bucket of cluster.yml.
	Bucket func() (*bucket.Bucket, error)
}

// ControlPlane is what every step may use of the control plane, wherever it runs.
type ControlPlane interface {
	// Shell runs scripts beside an etcd member: on its host, or in its pod.
	Shell(place string) docker.Shell
}
