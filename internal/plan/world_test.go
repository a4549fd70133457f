package plan

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// file writes a cluster.yml whose node I has the roles of the Ith word; "-" leaves it out.
func file(roles, more string) *config.Config {
	text := "nodes:\n"
	for i, letters := range strings.Fields(roles) {
		if letters != "-" {
			names := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,").Replace(letters)
			text += fmt.Sprintf("- {address: 192.0.2.%d, hostname_override: h%[1]d, user: u, role: [%s]}\n", i+1, names)
		}
	}
	c, err := config.Parse("cluster.yml", []byte(text+more))
	if err != nil {
		panic(err)
	}
	return c
}

func bareHost(address string) *Host {
	ip := netip.MustParseAddr(address)
	return &Host{
		Info: docker.Info{Version: "28.5.2", OS: "linux", CgroupDriver: "systemd"}, Containers: map[string]docker.Container{}, Images: docker.ImageSet{},
		Unhealthy: map[string]string{},
		Facts: &hosts.Facts{
			Address: ip, Addresses: []netip.Addr{ip}, Listening: map[hosts.Port]bool{}, Exists: map[string]bool{},
			Contents: map[string]string{}, Files: map[string]string{}, Unsettled: map[string]bool{},
		},
	}
}

// A model stands in for hosts and an API: it gives each step the effect that the real one has.
type model struct{ World }

func (m *model) plan(c *config.Config) (Plan, error) {
	if m.Hosts == nil {
		m.Hosts = map[string]*Host{}
	}
	for _, n := range c.Nodes {
		if m.Hosts[n.Name] == nil {
			m.Hosts[n.Name] = bareHost(n.Address)
		}
	}
	if err := CheckStrangers(m.World); err != nil {
		return Plan{}, err
	}
	if err := CheckOwner(c, m.World); err != nil {
		return Plan{}, err
	}
	d, err := Desire(c, m.World, time.Now())
	if err != nil {
		return Plan{}, err
	}
	return Up(d, m.World, Options{})
}

func (m *model) up(t *testing.T, c *config.Config) Plan {
	t.Helper()
	p, err := m.plan(c)
	if err != nil {
		t.Fatal(err)
	}
	for _, stage := range p.Stages {
		for _, s := range stage.Steps {
			m.apply(c, s)
		}
	}
	return p
}

func (m *model) write(host string, files ...docker.File) {
	for _, f := range files {
		facts := m.Hosts[host].Facts
		facts.Files[f.Path], facts.Contents[f.Path], facts.Exists[f.Path] = f.Summary(), f.Content, true
		delete(facts.Unsettled, f.Path)
	}
}

func (m *model) apply(c *config.Config, s step.Step) {
	switch s := s.(type) {
	case step.Pull:
		m.Hosts[s.Host].Images.Add(s.Image.Reference)
	case step.SaveState:
		m.State = s.State
	case step.SaveKubeconfig:
		m.Kubeconfig = s.Content
	case step.WriteFiles:
		m.write(s.Host, s.Files...)
	case step.Reload:
		m.write(s.Host, s.Files...)
	case step.InstallPlugins:
		m.write(s.Host, s.Plugins.Receipt)
		for _, path := range services.PluginPaths() {
			m.Hosts[s.Host].Facts.Exists[path] = true
		}
	case step.Deploy:
		m.write(s.Host, s.Files...)
		m.start(c, s.Host, s.Component)
	case step.Revive:
		m.start(c, s.Host, s.Component)
	case step.Apply:
		m.API.Objects[s.Object.String()] = kube.Same
		if isDNS(s) {
			m.API.DNS = &appsv1.Deployment{
				Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}, Status: appsv1.DeploymentStatus{AvailableReplicas: 1, UpdatedReplicas: 1},
			}
			images := c.Images(config.DefaultVersion())
			for _, image := range []string{images.CoreDNS, images.Flannel} {
				m.API.Pods = append(m.API.Pods, corev1.Pod{
					Spec:   corev1.PodSpec{Containers: []corev1.Container{{Image: image}}},
					Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: "True"}}},
				})
			}
		}
	case step.Mark:
		m.API.Nodes[s.Host], _ = s.Marks.Onto(m.API.Nodes[s.Host])
	}
}

func (m *model) start(c *config.Config, host string, component services.Component) {
	h, name := m.Hosts[host], component.Spec.Name
	h.Containers[name] = component.Spec.AsCreated()
	delete(h.Containers, docker.Previous(name))
	delete(h.Unhealthy, name)
	for _, port := range component.Ports {
		h.Facts.Listening[hosts.Port{Number: port}] = true
	}
	switch {
	case name == services.Etcd:
		h.Facts.Exists[services.FoldersOf(c).EtcdData()] = true
	case name == services.APIServer && m.API == nil:
		m.API = &API{Snapshot: kube.Snapshot{Nodes: map[string]*corev1.Node{}}, Objects: map[string]kube.Drift{}}
	case name == services.Kubelet && m.API.Nodes[host] == nil:
		m.API.Nodes[host] = &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: "True"}}}}
	}
}

// lines lists a plan's steps that have one of these actions.
func lines(p Plan, actions string) string {
	var all []string
	for _, stage := range p.Stages {
		for _, s := range stage.Steps {
			if d := s.Describe(); actions == "" || strings.Contains(actions, d.Action) {
				all = append(all, strings.TrimSpace(d.Host+" "+d.String()))
			}
		}
	}
	return strings.Join(all, "; ")
}
