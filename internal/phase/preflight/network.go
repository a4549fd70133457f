package preflight

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// CheckAndPull checks the hosts and pulls their images, before any change to the cluster.
func CheckAndPull(b *plan.Builder, in phase.Input) error {
	return phase.Sequence(image.UpdateRegistryCAs, checkWhilePulling, image.ImportWhereRunning)(b, in)
}

// checkWhilePulling plans the checks that run on the hosts: ports, etcd's disk, components' flags, and pods' images.
// A check that fails ends the pulls.
func checkWhilePulling(b *plan.Builder, in phase.Input) error {
	var checks []plan.Step
	if !in.Options.SkipPortCheck {
		checks = slices.Concat(pathChecks(in), overlayChecks(in), speakerChecks(in))
	}
	pulls := image.NewPulls(in)
	for _, change := range in.Changes.FlagChecks() {
		pull := pulls.Need(change.Host, change.Component.Spec.Image)
		checks = append(checks, CheckFlags{Host: change.Host, Component: change.Component, Pull: pull})
	}
	checks = append(checks, image.PodImageChecks(in)...)
	atOnce, inTurn := image.SpareEtcd(in, pulls.OfComponents())
	if atOnce == nil {
		b.Add("Checks", append(checks, diskChecks(in)...)...)
	} else {
		// A disk that unpacks images would seem slow.
		b.Add("Check etcd's disks", diskChecks(in)...)
		b.Add("Check, and pull images", append(checks, atOnce...)...)
	}
	b.AddInOrder("Pull images on etcd hosts", inTurn...)
	return nil
}

// A connection is what one component opens to another.
type connection struct {
	from, to       phase.Nodes
	client, server string
	port           int
}

func connections(in phase.Input) []connection {
	etcd, controlPlane := in.Online.With(config.Etcd), in.Online.With(config.ControlPlane)
	return []connection{
		{etcd, etcd, services.Etcd, services.Etcd, services.EtcdPeerPort},
		{controlPlane, etcd, services.APIServer, services.Etcd, services.EtcdPort},
		{in.Online, controlPlane, services.Kubelet, services.APIServer, services.APIPort},
		{controlPlane, in.Online.Edge(false), services.APIServer, services.Kubelet, services.KubeletPort},
		{in.Online.Edge(true), controlPlane, services.TunnelAgent, services.TunnelServer, in.Config.Konnectivity.Port},
	}
}

// pathChecks covers each connection of which one end is new.
func pathChecks(in phase.Input) []plan.Step {
	check := CheckPaths{Listeners: map[string][]int{}}
	for _, c := range connections(in) {
		for _, to := range c.to {
			server := in.Host(to.Name)
			listening := server.Facts != nil && server.Facts.Listening[hosts.Port{Number: c.port}]
			// A stopped server may come back for its port at any moment, and a proxy may still have the port.
			if !in.Desired.Runs(to.Name, c.server) || server.Has(c.server) != listening {
				continue
			}
			paths := c.newPaths(in, to)
			check.Paths = append(check.Paths, paths...)
			if !listening && len(paths) > 0 {
				check.Listeners[to.Name] = append(check.Listeners[to.Name], c.port)
			}
		}
	}
	check.Paths = append(check.Paths, externalEtcdPaths(in)...)
	if len(check.Paths) == 0 {
		return nil
	}
	return []plan.Step{check}
}

func (c connection) newPaths(in phase.Input, to config.Node) []Path {
	var paths []Path
	for _, from := range c.from {
		bothExist := in.Host(to.Name).Has(c.server) && in.Host(from.Name).Has(c.client)
		if !bothExist && in.Desired.Runs(from.Name, c.client) {
			address := services.AddressFrom(from, to)
			paths = append(paths, Path{From: from.Name, To: to.Name, Address: address, Port: c.port})
		}
	}
	return paths
}

func externalEtcdPaths(in phase.Input) []Path {
	var paths []Path
	for _, text := range in.Config.Services.Etcd.ExternalURLs {
		u, _ := url.Parse(text) // validation has checked the URL and its port
		port, _ := strconv.Atoi(u.Port())
		for _, from := range in.Online.With(config.ControlPlane) {
			if !in.Host(from.Name).Has(services.APIServer) {
				paths = append(paths, Path{From: from.Name, To: "the external etcd", Address: u.Hostname(), Port: port})
			}
		}
	}
	return paths
}

// overlayChecks tries the VXLAN port of each new host, from the next host in the list.
func overlayChecks(in phase.Input) []plan.Step {
	nodes, port := in.Online.Edge(false), in.Config.Network.Backend().Port
	if port == 0 || len(nodes) < 2 {
		return nil
	}
	var checks []plan.Step
	for i, to := range nodes {
		if in.Host(to.Name).ClusterID() == "" {
			from := nodes[(i+1)%len(nodes)]
			path := Path{From: from.Name, To: to.Name, Address: to.InternalAddress, Port: port}
			checks = append(checks, CheckDatagram(path))
		}
	}
	return checks
}

// speakerChecks tries MetalLB's port on each host that is about to get a speaker, from the next host in the list.
// Speakers that cannot reach each other would all announce the same address.
func speakerChecks(in phase.Input) []plan.Step {
	nodes := in.Online.Edge(false)
	if !in.Config.LoadBalancer.Enabled() || len(nodes) < 2 || in.APIUnseen() {
		return nil
	}
	speakers := templates.Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: templates.MetalLBNamespace, Name: "speaker"}
	allNew := in.Actual.API.Object(speakers).Drift == kube.Missing
	check := CheckPaths{Listeners: map[string][]int{}}
	for i, to := range nodes {
		if !allNew && in.Host(to.Name).ClusterID() != "" {
			continue
		}
		from := nodes[(i+1)%len(nodes)]
		check.Listeners[to.Name] = []int{services.SpeakerPort}
		check.Paths = append(check.Paths, Path{from.Name, to.Name, to.InternalAddress, services.SpeakerPort})
	}
	if check.Paths == nil {
		return nil
	}
	return []plan.Step{check}
}
