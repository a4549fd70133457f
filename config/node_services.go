package config

import (
	"cmp"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// NodeServices are the settings of a pool's or a node's own kubelet and containerd.
type NodeServices struct {
	Kubelet    *NodeKubelet    `json:"kubelet" doc:"Settings that are merged over services.kubelet: first the pool's, then the node's."`
	Containerd *NodeContainerd `json:"containerd" doc:"Settings that are merged over services.containerd: first the pool's, then the node's."`
}

// NodeKubelet is the part of [Kubelet] that may differ between nodes.
type NodeKubelet struct {
	FailSwapOn *bool  `json:"fail_swap_on" doc:"Refuse to run on a host with swap."`
	Config     Object `json:"config" doc:"KubeletConfiguration fields."`
	Service
}

// NodeContainerd is the part of [Containerd] that may differ between nodes.
type NodeContainerd struct {
	ConfigPatch string   `json:"config_patch" doc:"TOML in containerd's version 2 format."`
	ExtraEnv    []string `json:"extra_env" doc:"Environment variables, as NAME=VALUE."`
}

// For returns the configuration as one node sees it: services.kubelet and services.containerd have the settings of
// the node's pool, and the node's own. The result shares memory with c, and must not be changed.
func (c *Config) For(n Node) *Config {
	var ofPool NodeServices
	if pool := c.Pools[n.Pool]; pool != nil {
		ofPool = pool.NodeServices
	}
	if ofPool.isZero() && n.isZero() {
		return c
	}
	own := *c
	ofPool.mergeOver(&own.Services)
	n.mergeOver(&own.Services)
	return &own
}

// KubeletKey says where in cluster.yml a node's most specific flags for its kubelet are.
func (c *Config) KubeletKey(n Node) string {
	if n.Kubelet.hasFlags() {
		return "kubelet of the node " + n.Name
	}
	if pool := c.Pools[n.Pool]; pool != nil && pool.Kubelet.hasFlags() {
		return "pools." + n.Pool + ".kubelet"
	}
	return "services.kubelet"
}

func (k *NodeKubelet) hasFlags() bool { return k != nil && len(k.ExtraArgs)+len(k.ExtraArgsArray) > 0 }

func (s NodeServices) isZero() bool { return s.Kubelet == nil && s.Containerd == nil }

func (s NodeServices) mergeOver(all *Services) {
	if own := s.Kubelet; own != nil {
		all.Kubelet.FailSwapOn = *cmp.Or(own.FailSwapOn, &all.Kubelet.FailSwapOn)
		all.Kubelet.Config = mergeObjects(all.Kubelet.Config, own.Config)
		all.Kubelet.Service = all.Kubelet.with(own.Service)
	}
	if own := s.Containerd; own != nil {
		all.Containerd.laterPatches = append(slices.Clip(all.Containerd.laterPatches), own.ConfigPatch)
		all.Containerd.ExtraEnv = slices.Concat(all.Containerd.ExtraEnv, own.ExtraEnv)
	}
}

func mergeObjects(lower, upper Object) Object {
	if lower == "" || upper == "" {
		return cmp.Or(upper, lower)
	}
	merged, _ := jsonpatch.MergeMergePatches([]byte(lower), []byte(upper)) // both are JSON that the reader made
	return Object(merged)
}

// with lets each of the upper flags replace the flag of that name, in either form.
func (s Service) with(upper Service) Service {
	args, arrays := maps.Clone(s.ExtraArgs), maps.Clone(s.ExtraArgsArray)
	for name := range upper.ExtraArgsArray {
		delete(args, name)
	}
	for name := range upper.ExtraArgs {
		delete(arrays, name)
	}
	return Service{
		ExtraArgs: overlaid(args, upper.ExtraArgs), ExtraArgsArray: overlaid(arrays, upper.ExtraArgsArray),
		ExtraBinds: slices.Concat(s.ExtraBinds, upper.ExtraBinds), ExtraEnv: slices.Concat(s.ExtraEnv, upper.ExtraEnv),
	}
}

// nodeServices returns the blocks of the pools and the nodes that have any, by the path of the pool or the node.
func (c *Config) nodeServices() map[string]NodeServices {
	all := map[string]NodeServices{}
	for name, pool := range c.Pools {
		if !pool.isZero() {
			all[child("pools", name)] = pool.NodeServices
		}
	}
	for i, n := range c.Nodes {
		if !n.isZero() {
			all[item("nodes", i)] = n.NodeServices
		}
	}
	return all
}

// everyService lists the blocks under services, and the kubelet blocks of the pools and the nodes.
func (c *Config) everyService() []namedService {
	all := c.Services.each()
	for at, own := range c.nodeServices() {
		if own.Kubelet != nil {
			all = append(all, namedService{at + ".kubelet", &own.Kubelet.Service})
		}
	}
	return all
}

func (c *Config) validateNodeServices(r *report) {
	for at, own := range c.nodeServices() {
		if own.Containerd != nil {
			settings := Containerd{ConfigPatch: own.Containerd.ConfigPatch, ExtraEnv: own.Containerd.ExtraEnv}
			settings.validate(r, at+".containerd", c.SystemImages.Containerd != "")
		}
		if own.Kubelet == nil {
			continue
		}
		validateKubelet(r, at+".kubelet", own.Kubelet.Service, own.Kubelet.Config)
		for _, flag := range []string{"root-dir", "cluster-domain"} {
			if own.Kubelet.ExtraArgs[flag] != "" || own.Kubelet.ExtraArgsArray[flag] != nil {
				r.errorf(at+".kubelet.extra_args."+flag, "must be the same on every node: set it under services.kubelet")
			}
		}
	}
}

// withHiddenSecrets returns a copy that can be shown, and the secrets that it hides.
func (s NodeServices) withHiddenSecrets() (shown NodeServices, secrets []string) {
	if s.isZero() {
		return s, nil
	}
	var all Services
	if s.Kubelet != nil {
		all.Kubelet.Service = s.Kubelet.Service
	}
	if s.Containerd != nil {
		all.Containerd = Containerd{ConfigPatch: s.Containerd.ConfigPatch, ExtraEnv: s.Containerd.ExtraEnv}
	}
	secrets = all.hideSecrets()
	if s.Kubelet != nil {
		shown.Kubelet = &NodeKubelet{s.Kubelet.FailSwapOn, s.Kubelet.Config, all.Kubelet.Service}
	}
	if s.Containerd != nil {
		shown.Containerd = &NodeContainerd{all.Containerd.ConfigPatch, all.Containerd.ExtraEnv}
	}
	return shown, secrets
}
