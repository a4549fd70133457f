package services

import (
	_ "embed"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
)

const cniBinDir = "/opt/cni/bin"

// Plugins is the installation of the CNI plugins on a host.
type Plugins struct {
	Installer docker.Spec // runs once
	Receipt   docker.File // written afterwards
}

// PluginPaths are the plugins that a host must have.
func PluginPaths() []string {
	return []string{
		cniBinDir + "/bridge", cniBinDir + "/host-local", cniBinDir + "/loopback", cniBinDir + "/portmap",
		cniBinDir + "/bandwidth",
	}
}

// PluginList names, a path a line, the plugins that Slipway put on a host.
const PluginList = HomeDir + "/cni-plugins"

//go:embed scripts/install-plugins.sh
var installPluginsScript string

// laterPlugins are the reference plugins that Calico's installer adds to a host. They are listed as Slipway's before
// that, since afterwards nothing tells them from an admin's own.
func (c Cluster) laterPlugins() string {
	if plugin := c.Config.Network.Plugin; plugin != config.Canal && plugin != config.Calico {
		return ""
	}
	return cniBinDir + "/tuning " + cniBinDir + "/flannel"
}

// Plugins describes the installation. A plugin that someone else put there is left as it is.
func (c Cluster) Plugins() Plugins {
	image := c.Config.Images(c.Version).CNIPlugins
	return Plugins{
		Installer: docker.Spec{
			Name: "slipway-cni", Image: image,
			Binds: []string{cniBinDir + ":/host" + cniBinDir, HomeDir + ":" + HomeDir},
			Command: append([]string{
				"/bin/sh", "-euc", docker.Flush + installPluginsScript, "sh", PluginList, c.laterPlugins(),
			}, PluginPaths()...),
		},
		Receipt: docker.File{Path: HomeDir + "/cni-image", Content: image + "\n", Mode: 0o644},
	}
}
