package config

import (
	"maps"
	"slices"
	"strings"
)

// A StaticPod is an entry of static_pods: the path of a manifest on the workstation, or the manifest itself.
type StaticPod string

func (p StaticPod) isPath() bool {
	return !strings.Contains(string(p), "\n") && !strings.HasPrefix(string(p), "{")
}

// A StaticPodSource is the manifest of one entry of static_pods.
type StaticPodSource struct {
	Key  string // where the entry is in cluster.yml
	Text Secret
}

// StaticPodsOn returns the manifests of a node's pool, and then the node's own.
// A text is empty if its file could not be read, which [Config.CheckReferences] reports with [ForStaticPods].
func (c *Config) StaticPodsOn(n Node) []StaticPodSource {
	if pool := c.Pools[n.Pool]; pool != nil {
		return slices.Concat(pool.staticPodSources, n.staticPodSources)
	}
	return n.staticPodSources
}

func (c *Config) readStaticPods(refs resolver) {
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool := c.Pools[name]
		pool.staticPodSources = refs.staticPods(child("pools", name), pool.StaticPods)
	}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.staticPodSources = refs.staticPods(item("nodes", i), n.StaticPods)
	}
}

func (refs resolver) staticPods(at string, entries []StaticPod) []StaticPodSource {
	var sources []StaticPodSource
	for i, entry := range entries {
		source := StaticPodSource{Key: item(at+".static_pods", i), Text: Secret(entry)}
		if entry == "" {
			refs.report.errorf(source.Key, "is empty: give a manifest or its path, or remove the entry")
		} else if entry.isPath() {
			source.Text = Secret(refs.file(source.Key, ForStaticPods, string(entry)))
		}
		sources = append(sources, source)
	}
	return sources
}

// hideStaticPods hides each manifest that stands in cluster.yml itself, and that may hold a secret.
func hideStaticPods(entries []StaticPod, mayBeSecret func(string) bool) []StaticPod {
	shown := slices.Clone(entries)
	for i, entry := range entries {
		if !entry.isPath() && mayBeSecret(string(entry)) {
			shown[i] = hidden
		}
	}
	return shown
}

// validateStaticPods refuses a kubelet that would look for its static pods in another folder than Slipway's.
func (c *Config) validateStaticPods(r *report) {
	for _, n := range c.Nodes {
		sources := c.StaticPodsOn(n)
		if len(sources) == 0 {
			continue
		}
		kubelet := c.For(n).Services.Kubelet
		if kubelet.ExtraArgs["pod-manifest-path"] != "" || strings.Contains(string(kubelet.Config), `"staticPodPath"`) {
			r.errorf(sources[0].Key, "would not run, since the kubelet of %s is given another folder of static pods: "+
				"remove its staticPodPath or pod-manifest-path", n.Name)
			return
		}
	}
}
