package plan

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

const adoptCure = "nothing was changed; `slipway adopt --check` says what it would take to adopt that cluster"

func refuse(host, format string, args ...any) error {
	return &step.Failure{Host: host, Step: "check", Err: fmt.Errorf(format, args...)}
}

// CheckStrangers refuses hosts on which something else has our containers' names. It needs no helper, so it comes before one is made.
func CheckStrangers(w World) error {
	expected := w.TakesRKE || w.State.Adopted() && w.State.Adoption.Standing != state.Finished && !w.Fresh()
	if w.RKEState != "" && w.State == nil && w.Fresh() && !expected {
		return fmt.Errorf("%s belongs to a cluster that RKE made\n%s; if it is gone, move the file away", w.RKEState, adoptCure)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(w.Hosts)) {
		if info := w.Hosts[name].Info; info.OS != "linux" || info.Rootless {
			errs = append(errs, refuse(name, "its Docker is rootless or runs Windows containers, and neither is supported\n"+
				"set docker_socket to that of a Docker that runs as root on Linux, or drop the node"))
		}
		for _, container := range append(services.Names(), docker.HelperName) {
			c, exists := w.Hosts[name].Containers[container]
			theirs := rke.Owns(c) && w.Hosts[name].HasRKE()
			if !exists || c.Ours() || theirs && expected {
				continue
			}
			if theirs {
				errs = append(errs, refuse(name, "it runs a cluster that RKE made\n%s", adoptCure))
			} else {
				errs = append(errs, refuse(name, "it has a container named %s that Slipway did not make\nrename or remove it", container))
			}
			break
		}
	}
	return errors.Join(errs...)
}

// CheckOwner refuses hosts that hold a cluster other than the state's, so that keys and data are never written over.
func CheckOwner(c *config.Config, w World) error {
	var errs []error
	if w.Hosted.ClusterID != "" && w.State == nil {
		errs = append(errs, fmt.Errorf("the namespace %s holds a cluster, but there is no good state here, nor there\nput it back", c.Hosted.Namespace))
	}
	for _, n := range c.Nodes {
		h := w.Hosts[n.Name]
		if h == nil {
			continue
		}
		switch id := h.ClusterID(); {
		case id != "" && w.State == nil:
			errs = append(errs, refuse(n.Name, "it holds a cluster, but there is no state here, nor on a control-plane host of this file\n"+
				"put it back, or try `slipway util get-state-file`"))
		case id != "" && id != w.State.ClusterID:
			errs = append(errs, otherCluster(n.Name, id, w.State.ClusterID))
		case h.Facts != nil && id == "" && h.HasRKE() && w.TakesRKE:
			// With no state yet, the hosts are about to be compared with RKE's.
			if w.State != nil && !isCA(h.Facts.Contents[services.CAPath(c)], w.State, pki.KubernetesCA) {
				errs = append(errs, refuse(n.Name, "RKE runs another cluster there, or has changed its CA\ncheck its address, and prefix_path"))
			}
		case h.Facts != nil:
			errs = append(errs, checkLeftovers(c, n, h))
		}
	}
	return errors.Join(errs...)
}

func isCA(text string, s *state.State, name string) bool {
	return pki.Pair{Certificate: text}.Alone() == s.PKI.Authorities[name].Issuer.Alone()
}

// checkLeftovers refuses to move into a place that holds something, since `remove` would later clean it.
func checkLeftovers(c *config.Config, n config.Node, h *Host) error {
	folders, marker := services.FoldersOf(c), h.Marker()
	if n.Is(config.Etcd) && h.Facts.Exists[folders.EtcdData()] && (marker == nil || marker.Folders.Etcd != folders.Etcd) {
		return refuse(n.Name, "it has another cluster's etcd data in %s\nif that cluster is gone, move it away", folders.EtcdData())
	}
	if marker != nil {
		return nil
	}
	if h.Facts.Exists[services.CAPath(c)] {
		return refuse(n.Name, "it has another cluster's keys in %s\nif that cluster is gone, move them away", services.CAPath(c))
	}
	for _, found := range slices.Sorted(maps.Keys(h.Facts.Exists)) {
		switch dir, name := path.Dir(found), path.Base(found); {
		case name == "lost+found":
		// Any kubelet's leftovers in its usual folder are of no use to anyone.
		case dir == folders.Containerd, dir == folders.Kubelet && !strings.HasSuffix(dir, "/var/lib/kubelet"):
			return refuse(n.Name, "the folder %s is not empty\nchoose one that holds nothing else", dir)
		case dir == path.Dir(services.CNIConfig) && found < services.CNIConfig && c.Network.Plugin != config.None &&
			slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)):
			return refuse(n.Name, "pods would get the network in %s, and not the cluster's\nmove that file away", found)
		}
	}
	return nil
}

// checkFilesFree refuses to write over a file that Slipway did not put there.
func (p *planner) checkFilesFree(n config.Node, h *Host) error {
	for _, c := range p.Components[n.Name] {
		for _, f := range c.Files {
			if h.Facts.Exists[f.Path] && h.Facts.Files[f.Path] == "" {
				return refuse(n.Name, "%s is there already, and is not Slipway's\nmove it away", f.Path)
			}
		}
	}
	return nil
}

func otherCluster(host, theirs, ours string) error {
	return refuse(host, "it belongs to the cluster %s, not to %s\ncheck its address, and that the state file is this cluster's", theirs, ours)
}
