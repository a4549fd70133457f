package reconcile

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/controlplane/onhosts"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/address"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/inotify"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/phase/rotation"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/phase/workload"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// file writes a cluster.yml whose node I has the roles of the Ith word; "-" leaves it out.
func file(roles, more string) *config.Config {
	// These would only make the sweeps slower.
	text := "ingress: {provider: none}\nmonitoring: {provider: none}\nnodes:\n"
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

func bareHost(address string) *actual.Host {
	ip := netip.MustParseAddr(address)
	return &actual.Host{
		Info:       docker.Info{Version: "28.5.2", OS: "linux", CgroupDriver: "systemd"},
		Containers: map[string]docker.Container{}, Images: docker.ImageSet{},
		Unhealthy: map[string]string{},
		Facts: &hosts.Facts{
			Address: ip, Addresses: []netip.Addr{ip}, Listening: map[hosts.Port]bool{}, Exists: map[string]bool{},
			Contents: map[string]string{}, Files: map[string]string{}, Uncommitted: map[string]bool{},
			Nameservers: map[string][]string{services.HostResolvConf: {"192.0.2.53"}},
		},
	}
}

// A model stands in for hosts and an API: it gives each step the effect that the real one has.
type model struct {
	actual.Cluster
	members        etcd.Members            // the truth, of which actual.Cluster.Etcd is what can be seen
	data           map[string]bool         // hosts that have the cluster's own etcd data
	down           map[string]*actual.Host // hosts that cannot be reached
	objects        map[string]string
	snapshots      int
	wish           desired.Request
	options        phase.Options
	loaded         map[string][]docker.File // what each HOST/CONTAINER read when it started
	calicoPolicies []string
}

// clone returns a copy that shares nothing which a step or a test changes. It is much quicker than a first run.
func (m *model) clone(t *testing.T) *model {
	t.Helper()
	c := *m
	c.Hosts, c.down = cloneHosts(m.Hosts), cloneHosts(m.down)
	c.members, c.data = slices.Clone(m.members), maps.Clone(m.data)
	c.objects, c.loaded = maps.Clone(m.objects), maps.Clone(m.loaded)
	if m.State != nil {
		var err error
		c.State, err = state.Decode([]byte(m.State.Encode()))
		if err != nil {
			t.Fatal(err)
		}
	}
	if m.API != nil {
		c.API = new(*m.API)
		c.API.Nodes = maps.Clone(m.API.Nodes)
		for name, live := range c.API.Nodes {
			c.API.Nodes[name] = live.DeepCopy()
		}
	}
	return &c
}

func cloneHosts(all map[string]*actual.Host) map[string]*actual.Host {
	clones := maps.Clone(all)
	for name, original := range all {
		h, f := *original, *original.Facts
		h.Containers, h.Images, h.Unhealthy = maps.Clone(h.Containers), maps.Clone(h.Images), maps.Clone(h.Unhealthy)
		f.Listening, f.Exists, f.Uncommitted = maps.Clone(f.Listening), maps.Clone(f.Exists), maps.Clone(f.Uncommitted)
		f.Contents, f.Files = maps.Clone(f.Contents), maps.Clone(f.Files)
		h.Pinned, h.Facts = slices.Clone(h.Pinned), &f
		clones[name] = &h
	}
	return clones
}

func (m *model) powerOff(host string) {
	m.down[host] = m.Hosts[host]
	delete(m.Hosts, host)
	if node := m.API.Nodes[host]; node != nil {
		node.Status.Conditions = nil
	}
}

// etcd works out which members are healthy.
func (m *model) etcd() etcd.Members {
	members := slices.Clone(m.members)
	for i, member := range members {
		h := m.Hosts[member.Host]
		members[i].Healthy = h != nil && h.Containers[services.Etcd].Running && m.data[member.Host]
		if h != nil {
			_, members[i].Version, _ = strings.Cut(h.Containers[services.Etcd].Image, ":v")
		}
	}
	return members
}

func (m *model) plan(c *config.Config) (plan.Plan, error) {
	if m.Hosts == nil {
		m.Hosts, m.data, m.down = map[string]*actual.Host{}, map[string]bool{}, map[string]*actual.Host{}
		m.objects, m.loaded = map[string]string{}, map[string][]docker.File{}
	}
	for _, n := range c.Nodes {
		if m.Hosts[n.Name] == nil && m.down[n.Name] == nil {
			m.Hosts[n.Name] = bareHost(n.Address)
		}
	}
	for _, h := range m.Hosts {
		h.Adoptable = recognize.Containers(h.Containers)
	}
	m.Etcd = m.etcd()
	if len(m.Etcd.Dead()) == len(m.Etcd) {
		m.Etcd = nil
	}
	if err := observe.CheckHosts(m.Cluster); err != nil {
		return plan.Plan{}, err
	}
	if err := observe.CheckOwner(c, m.Cluster); err != nil {
		return plan.Plan{}, err
	}
	d, err := BuildDesired(c, m.Cluster, m.wish, time.Now())
	if err != nil {
		return plan.Plan{}, err
	}
	return m.planFor(d)
}

// planFor is the second half of plan, for a test that knows the desired cluster already.
func (m *model) planFor(d *desired.Cluster) (plan.Plan, error) {
	if m.API != nil {
		wanted := slices.Concat(d.AddOns, d.UserObjects, []templates.Object{d.AppliedFile})
		m.API.Objects = map[string]kube.Seen{}
		for key, live := range m.objects {
			seen := kube.Seen{Drift: kube.Differs, UID: key, Ours: true,
				Images: templates.Object{JSON: []byte(live)}.Images()}
			if slices.ContainsFunc(wanted, func(o templates.Object) bool { return string(o.JSON) == live }) {
				seen.Drift = kube.Same
			}
			seen.Addresses = strings.Fields(m.objects["status of "+key])
			m.API.Objects[key] = seen
		}
		m.API.Canal = nil
		if d.State.WasCanal {
			m.API.Canal = m.readCanal()
		}
	}
	m.Adoption.Baseline = nil
	if d.State.Adoption.Mixed() && m.API != nil {
		m.Adoption.Baseline = &state.Baseline{}
	}
	return PlanUp(d, m.Cluster, m.options)
}

func (m *model) up(t *testing.T, c *config.Config) plan.Plan {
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
		delete(facts.Uncommitted, f.Path)
	}
}

func (m *model) apply(c *config.Config, s plan.Step) {
	switch s := s.(type) {
	case image.Pull:
		m.Hosts[s.Host].Images.Add(s.Image.Reference)
	case persist.SaveState:
		m.State = s.State
	case persist.SaveKubeconfig:
		m.Kubeconfig = s.Content
	case persist.WriteFiles:
		m.write(s.Host, s.Files...)
	case component.Reload:
		m.write(s.Host, s.Files...)
	case inotify.RaiseLimit:
		m.write(s.Host, s.File())
		m.Hosts[s.Host].Facts.Contents[kernel.InotifyInstances().Path()] = "8192\n"
	case component.InstallPlugins:
		m.write(s.Host, s.Plugins.Receipt)
		for _, path := range services.PluginPaths() {
			m.Hosts[s.Host].Facts.Exists[path] = true
		}
	case component.Deploy:
		m.write(s.Host, s.Files...)
		m.start(c, s.Host, s.Component)
	case tunnel.GuardedDeploy:
		m.apply(c, s.Deploy)
	case static.Write:
		m.write(s.Host, s.Pod.Files()...)
	case static.Delete:
		m.apply(c, persist.DeleteFiles{Host: s.Host, Paths: s.Paths})
	case static.AwaitPods:
		m.API.StaticPods = map[string][]corev1.Pod{s.Host: staticPodsOf(s)}
	case tunnel.AwaitEnforced:
		m.API.Pods = slices.Concat(m.API.Pods, policyPodsOn(s.Nodes))
	case image.ImportOnHost:
		m.apply(c, image.Import(s.Pull))
	case image.Unpin:
		h := m.Hosts[s.Host]
		h.Pinned = slices.DeleteFunc(h.Pinned, func(image string) bool { return image == s.Image })
	case node.Replace:
		for _, deploy := range s.Deploys {
			m.apply(c, deploy)
		}
	case backup.SaveSnapshot:
		m.snapshots++
	case onhosts.JoinMember:
		m.members = append(m.members.Without(s.PeerURL), etcd.Member{Name: s.Name, PeerURL: s.PeerURL, Host: s.Host})
		m.data[s.Host] = true
		m.start(c, s.Host, s.Component)
	case member.Remove:
		m.members = m.members.Without(s.PeerURL)
	case component.RemoveContainers:
		for _, name := range s.Names {
			delete(m.Hosts[s.Host].Containers, name)
			if name == services.APIProxy || name == services.APIServer {
				m.Hosts[s.Host].Facts.Listening[hosts.Port{Number: services.APIPort}] = false
			}
		}
	case node.DeleteEtcdData:
		m.data[s.Host], m.Hosts[s.Host].Facts.Exists[s.Folders.EtcdData()] = false, false
		m.write(s.Host, s.Marker)
	case persist.DeleteFiles:
		for _, path := range s.Paths {
			delete(m.Hosts[s.Host].Facts.Files, path)
			delete(m.Hosts[s.Host].Facts.Exists, path)
			delete(m.Hosts[s.Host].Facts.Contents, path)
		}
	case node.Cordon:
		if live := m.API.Nodes[s.Host]; live != nil {
			live.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, "slipway-k8s.github.io/cordoned", "true")
		}
	case node.Delete:
		delete(m.API.Nodes, s.Host)
	case node.Clean:
		m.Hosts[s.Host], m.data[s.Host] = bareHost(m.Hosts[s.Host].Facts.Address.String()), false
	case node.LeaveTunnel:
		delete(m.Hosts, s.Host)
	case node.RemoveHelper:
		delete(m.Hosts, s.Host)
	case component.Start:
		m.start(c, s.Host, s.Component)
	case static.NarrowGuard:
		m.objects[s.Object.Key()] = string(s.Object.JSON)
	case addon.Apply:
		m.objects[s.Object.Key()] = string(s.Object.JSON)
		if s.Object.Kind == "Deployment" && s.Object.Name == templates.DNSDeployment {
			m.API.DNS = &appsv1.Deployment{
				Spec:   appsv1.DeploymentSpec{Replicas: new(int32(1))},
				Status: appsv1.DeploymentStatus{AvailableReplicas: 1, UpdatedReplicas: 1},
			}
		}
	case adopt.KeepFiles, adopt.TakeOver, adopt.RestoreRKEContainer, adopt.RemoveRKE, adopt.DrainGradually,
		adopt.UncordonWhenReady:
		m.handOver(c, s)
	case canal.LabelNodes, canal.MoveNode, canal.Delete:
		m.moveFromCanal(s)
	case address.Publish:
		m.objects["status of "+s.Service.Key()] = strings.Join(s.Addresses, " ")
	case addon.Prune:
		delete(m.objects, s.Object.Key())
	case node.UpdateLabels:
		m.API.Nodes[s.Host], _ = s.Marks.Onto(m.API.Nodes[s.Host])
	case node.Register:
		m.API.Nodes[s.Host] = readyNode()
		m.API.Nodes[s.Host].Spec.PodCIDRs = s.PodCIDRs
	case addon.Delete:
		for _, o := range s.Objects {
			delete(m.objects, o.Key())
		}
	case backup.DeleteSnapshots:
		for _, path := range s.Paths {
			delete(m.Hosts[s.Host].Facts.Exists, path)
		}
	case onhosts.ClearRestoreDir:
		delete(m.Hosts[s.Host].Facts.Exists, s.Folders.RestoreDir())
	case member.ClearCorruptionAlarm:
		for i := range m.members {
			m.members[i].Alarmed = false
		}
	case image.TrustRegistries:
		for registry, ca := range s.CAs {
			m.Hosts[s.Host].Facts.Contents[docker.CAPath(registry)] = ca
		}
	case image.Import:
		m.Hosts[s.Host].Pinned = append(m.Hosts[s.Host].Pinned, docker.FullName(s.Image.Reference))
	// These only check or wait.
	case preflight.CheckPaths, preflight.CheckDatagram, preflight.CheckFlags, preflight.CheckDisk,
		image.Check, adopt.CheckImageRoom, workload.Await,
		node.AwaitReady, node.AwaitProxies, node.AwaitKubelet, component.AwaitLeader, addon.AwaitRollout, tunnel.AwaitKubelet,
		rotation.AwaitMounts, address.AskNetwork, address.AwaitAPI, tunnel.TryWayIn, tunnel.CutOff:
	// These change what no plan reads: pods, etcd's log and values, the hosts' firewalls, and who manages an
	// object's fields.
	case node.Drain, adopt.CopyImages, adopt.ReplaceNginx, member.Checkpoint, rotation.RewriteSecrets,
		rotation.PublishCAs,
		addon.ClearPolicies, adopt.TakeOverObject:
	default:
		panic(fmt.Sprintf("the model does not know the step %T: give it its effect in model.apply", s))
	}
}

func (m *model) start(c *config.Config, host string, made services.Component) {
	h, name := m.Hosts[host], made.Spec.Name
	h.Containers[name] = made.Spec.AsCreated()
	delete(h.Containers, docker.Previous(name))
	delete(h.Unhealthy, name)
	m.loaded[host+"/"+name] = made.Files
	for _, port := range made.Ports {
		h.Facts.Listening[hosts.Port{Number: port}] = true
	}
	switch {
	case name == services.Etcd:
		h.Facts.Exists[services.FoldersOf(c).EtcdData()] = true
		// A new cluster's first member to start fixes who the members are.
		if m.members == nil {
			for _, n := range c.NodesWith(config.Etcd) {
				m.members = append(m.members, etcd.Member{Name: "etcd-" + n.Name, PeerURL: services.PeerURL(n),
					Host: n.Name})
			}
		}
		m.data[host] = m.data[host] || !m.State.Established
	case name == services.APIServer && m.API == nil:
		m.API = &actual.API{Readiness: kube.Readiness{Nodes: map[string]*corev1.Node{}}}
	case name == services.Kubelet && m.API.Nodes[host] == nil:
		m.API.Nodes[host] = readyNode()
	}
}

func readyNode() *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady,
		Status: "True"}}}}
}

// stride is how many steps lie between two cuts of a sweep. `make test` cuts at every step.
func stride() int {
	if testing.Short() {
		return 13
	}
	return 1
}

// lines lists a plan's steps that have one of these actions.
func lines(p plan.Plan, actions string) string {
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
