package check

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const standInServiceIP, standInBalancedIP = "10.43.0.99", "192.0.2.200"

// faults are what is wrong with a stand-in. A pair is such as "h1 h2", and holds in both directions.
type faults struct {
	unlisted                                    string   // a node that only the API has
	tunnelDropped, forwardDropped, largeDropped []string // pairs
	// Each of these names a node.
	kubeletBlocked, execBroken, kubeletDeaf, notReady, noImage string
	noProxy, noAPI, noPolicy, deniesAll, noLookup, badIngress  string
	smallDevice, lossyHost                                     string

	podMTU                             int
	dnsDown, redirects, claimIsPending bool
	noAddress, poolIsFull, unannounced bool
}

// standIn is a cluster in memory: its API, its pods and its hosts.
type standIn struct {
	faults
	Cluster
	class   *storagev1.StorageClass
	volumes []corev1.PersistentVolume
	onExec  func()

	mu         sync.Mutex
	namespaces map[string]*corev1.Namespace
	pods       map[kube.PodRef]corev1.Pod
	objects    map[string][]byte // by namespace, kind and name
	requests   map[[2]string]bool
	removed    []string // the kinds of the objects that were deleted by themselves
	deleteErr  error
}

func newStandIn(t *testing.T, roles string, f faults) *standIn {
	log := logrus.New()
	log.SetOutput(io.Discard)
	s := &standIn{
		faults: f, namespaces: map[string]*corev1.Namespace{}, pods: map[kube.PodRef]corev1.Pod{},
		objects: map[string][]byte{}, requests: map[[2]string]bool{}, onExec: func() {},
	}
	if s.podMTU == 0 {
		s.podMTU = 1450
	}
	s.Cluster = Cluster{
		Config: phasetest.Config(t, roles, ""), Image: "busybox", HostProblems: map[string]Problem{}, Parallel: 50,
		Log: log, API: standInAPI{s}, Namespaces: standInNamespaces{s}, Hosts: standInHosts{s},
	}
	s.Config.Ingress.Provider = "traefik"
	return s
}

func (s *standIn) check(ctx context.Context) ([]Result, error) {
	const brief = time.Millisecond
	return runWithin(ctx, s.Cluster, limits{
		takeUp: brief, start: brief, kubelet: time.Minute, request: time.Minute, network: brief, settle: brief,
		renewal: 5 * brief, stale: 200 * brief, removal: brief,
	})
}

func hostIP(node string) string { return "192.0.2." + node[1:] }

func paired(pairs []string, a, b string) bool {
	return slices.Contains(pairs, a+" "+b) || slices.Contains(pairs, b+" "+a)
}

func readyPod(name, node, app string) corev1.Pod {
	p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"k8s-app": app}}}
	p.Spec.NodeName, p.Status.HostIP, p.Status.PodIP = node, hostIP(node), "10.42.0.2"
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return p
}

type standInAPI struct{ *standIn }

func (s standInAPI) Apply(_ context.Context, o templates.Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[o.Namespace+" "+o.Kind+" "+o.Name] = o.JSON
	switch o.Kind {
	case "Namespace":
		s.namespaces[o.Name] = namespaceObject(o.Name)
		s.namespaces[o.Name].ResourceVersion = "0"
	case "Pod":
		var p corev1.Pod
		err := json.Unmarshal(o.JSON, &p)
		s.pods[kube.PodRef{Namespace: o.Namespace, Name: o.Name}] = s.started(p)
		return err
	}
	return nil
}

func (s standInAPI) started(p corev1.Pod) corev1.Pod {
	p.Status.Phase = corev1.PodPending
	switch node := p.Spec.NodeName; {
	case p.Name == volumeName && s.claimIsPending:
		p.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "unbound claim"},
		}
	case p.Name == volumeName:
		p.Status.Phase = corev1.PodSucceeded
	case node == s.kubeletDeaf:
	case node == s.noImage:
		waiting := &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
	default:
		p.Status.Phase = corev1.PodRunning
		ip := fmt.Sprintf("10.42.%s.%s", node[1:], strings.TrimPrefix(p.Name, "probe-"))
		p.Status.PodIPs = []corev1.PodIP{{IP: ip}}
	}
	return p
}

func (s standInAPI) Readiness(context.Context, ...templates.Object) (kube.Readiness, error) {
	seen := kube.Readiness{Nodes: map[string]*corev1.Node{}}
	for _, n := range s.Config.Nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: n.Name, Annotations: map[string]string{"flannel.alpha.coreos.com/backend-type": "vxlan"},
		}}
		node.Spec.PodCIDR = "10.42." + n.Name[1:] + ".0/24"
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hostIP(n.Name)}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if n.Name == s.notReady {
			node.Status.Conditions[0].Status = corev1.ConditionFalse
		}
		seen.Nodes[n.Name] = node
	}
	if s.unlisted != "" {
		seen.Nodes[s.unlisted] = &corev1.Node{}
	}
	if !s.dnsDown {
		seen.Pods = []corev1.Pod{readyPod("coredns", "h1", "kube-dns")}
	}
	return seen, nil
}

func (s standInAPI) Pods(_ context.Context, namespace string, o metav1.ListOptions) (pods []corev1.Pod, err error) {
	if namespace == templates.Namespace {
		for _, n := range s.Config.Nodes {
			if !n.Edge {
				pods = append(pods, readyPod("traefik-"+n.Name, n.Name, "traefik"))
			}
		}
		return pods, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, p := range s.pods {
		if ref.Namespace == namespace && (o.LabelSelector == "" || ref.Name == volumeName) {
			pods = append(pods, p)
		}
	}
	return pods, nil
}

func (standInAPI) WithWarnings(_ context.Context, err error, _ []corev1.Pod) error { return err }

func (s standInAPI) nodeOf(p kube.PodRef) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[p].Spec.NodeName
}

func (s standInAPI) Log(_ context.Context, p kube.PodRef) (string, error) {
	if s.nodeOf(p) == s.kubeletBlocked {
		return "", errNoAnswer
	}
	return p.Namespace + "/" + p.Name, nil
}

func (s standInAPI) Run(_ context.Context, p kube.PodRef, command []string) (string, error) {
	s.onExec()
	from := s.nodeOf(p)
	if from == s.kubeletBlocked || from == s.execBroken {
		return "", errNoAnswer
	}
	if command[0] == "/bin/cat" {
		return fmt.Sprintln(s.podMTU), nil
	}
	var output strings.Builder
	for i, probe := range slices.Collect(slices.Chunk(command[4:], 3)) {
		if s.passes(p.Namespace, from, probeKind(probe[0]), probe[1]) {
			fmt.Fprintln(&output, i, "passed")
		} else {
			fmt.Fprintln(&output, i, "failed timed out")
		}
	}
	return output.String(), nil
}

func (s standInAPI) passes(namespace, from string, kind probeKind, target string) bool {
	switch kind {
	case connectProbe:
		return from != s.noAPI
	case resolveProbe:
		return !s.dnsDown && from != s.noLookup && from != s.noProxy
	case refusedProbe:
		return !s.passes(namespace, from, getProbe, target)
	}
	address, err := url.Parse(target)
	if err != nil || address.Hostname() == standInServiceIP {
		return err == nil && from != s.noProxy
	}
	to := "h" + strings.Split(address.Hostname(), ".")[2]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[[2]string{from, to}] = true
	enforced := s.objects[namespace+" NetworkPolicy one-port"] != nil && to != s.noPolicy
	switch {
	case paired(s.tunnelDropped, from, to), paired(s.forwardDropped, from, to):
		return false
	case kind == downloadProbe:
		return !paired(s.largeDropped, from, to)
	case enforced:
		return address.Port() == strconv.Itoa(webPort) && to != s.deniesAll
	}
	return true
}

func (standInAPI) ClusterIP(context.Context, string, string) (string, error) {
	return standInServiceIP, nil
}

func (standInAPI) APIEndpoints(context.Context) ([]netip.AddrPort, error) {
	return []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:6443")}, nil
}

func (s standInAPI) Compare(context.Context, templates.Object) (kube.Seen, error) {
	if s.noAddress {
		return kube.Seen{}, nil
	}
	return kube.Seen{Addresses: []string{standInBalancedIP}}, nil
}

func (s standInAPI) BalancerAddresses(context.Context) ([]string, error) {
	if s.poolIsFull {
		return []string{standInBalancedIP}, nil
	}
	return nil, nil
}

func (s standInAPI) DefaultStorageClass(context.Context) (*storagev1.StorageClass, error) {
	return s.class, nil
}

func (s standInAPI) Volumes(context.Context) ([]corev1.PersistentVolume, error) {
	return s.volumes, nil
}

func (s standInAPI) Remove(_ context.Context, r templates.Ref, _ bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removed = append(s.removed, r.Kind)
	return nil
}

type standInNamespaces struct{ *standIn }

func (s standInNamespaces) Namespaces(context.Context, string) (all []corev1.Namespace, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, namespace := range s.namespaces {
		all = append(all, *namespace)
	}
	return all, nil
}

func (s standInNamespaces) AnnotateNamespace(_ context.Context, name, _, value string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.namespaces[name] != nil {
		s.namespaces[name].ResourceVersion = value
	}
	return s.namespaces[name] != nil, nil
}

func (s standInNamespaces) DeleteNamespace(ctx context.Context, name, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := errors.Join(ctx.Err(), s.deleteErr)
	if err == nil {
		delete(s.namespaces, name)
	}
	return err
}

func (s *standIn) namespaceNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.namespaces))
}

type standInHosts struct{ *standIn }

func (standInHosts) ProvideImage(context.Context, string, string) error { return nil }

func (s standInHosts) Dial(_ context.Context, host, address string) (net.Conn, error) {
	ip, port, _ := strings.Cut(address, ":")
	parts := strings.Split(ip, ".")
	if parts[0] == "10" && paired(s.tunnelDropped, host, "h"+parts[2]) {
		return nil, errNoAnswer
	}
	if port == "10250" && "h"+parts[3] == s.kubeletBlocked {
		return nil, errNoAnswer
	}
	near, far := net.Pipe()
	go s.serveIngress(far, host)
	return near, nil
}

// Hears has h1 announce every address.
func (s standInHosts) Hears(_ context.Context, host, _ string) (bool, error) {
	return host != "h1" && !s.unannounced, nil
}

func (s standInHosts) serveIngress(conn net.Conn, host string) {
	defer conn.Close()
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	namespace := strings.TrimPrefix(strings.TrimSuffix(request.Host, ".invalid"), "gateway.")
	var web corev1.Service
	s.mu.Lock()
	err = json.Unmarshal(s.objects[namespace+" Service web"], &web)
	s.mu.Unlock()
	switch {
	case s.redirects:
		fmt.Fprint(conn, "HTTP/1.1 308 Permanent Redirect\r\nLocation: https://a.invalid\r\n\r\n")
	case err != nil || host == s.badIngress:
		fmt.Fprint(conn, "HTTP/1.1 404 Not Found\r\n\r\n")
	default:
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s/%s\n", namespace, web.Spec.Selector[podLabel])
	}
}

func (s standInHosts) Devices(_ context.Context, host string, addresses ...string) (devices []Device, err error) {
	for _, address := range addresses {
		switch {
		case strings.HasPrefix(address, "10."):
			devices = append(devices, Device{"flannel.1", 1450})
		case host == s.smallDevice:
			devices = append(devices, Device{"eth0", 1400})
		default:
			devices = append(devices, Device{"eth0", 1500})
		}
	}
	return devices, nil
}

func (s standInHosts) LargestPacket(_ context.Context, _, address string, mtu int) (int, error) {
	lossy := s.lossyHost != "" && address == hostIP(s.lossyHost)
	if lossy || len(s.largeDropped) > 0 {
		return 1350, nil
	}
	return mtu, nil
}
