package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// summary lists the checks that did not pass, and the ends and the port of each problem.
func summary(results []Result) string {
	var parts []string
	for _, r := range results {
		if r.Status == Skipped {
			parts = append(parts, "-"+r.Name)
		}
		for _, p := range r.Problems {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s>%s %s", r.Name, p.From, p.To, p.Port)))
		}
	}
	return strings.Join(parts, ", ")
}

func wantResults(t *testing.T, s *standIn, want string, says ...string) []Result {
	t.Helper()
	results, err := s.check(t.Context())
	if got := summary(results); err != nil || got != want {
		t.Fatalf("got %q and %v\nwant %q\n%+v", got, err, want, results)
	}
	for _, part := range says {
		if text := fmt.Sprint(results); !strings.Contains(text, part) {
			t.Errorf("want %q in %s", part, text)
		}
	}
	if left := s.namespaceNames(); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return results
}

func TestEachFaultIsNamedOnceAndBlamedOnNothingElse(t *testing.T) {
	const isolated = "pod-network h1>h3 8472/udp, pod-network h2>h3 8472/udp"
	for name, c := range map[string]struct {
		faults faults
		want   string
		says   []string
	}{
		"none": {faults{}, "", []string{"6 connections between pods on 3 nodes", "6 transfers"}},
		"the tunnel's port, between two hosts": {
			faults{tunnelDropped: []string{"h2 h3"}}, "pod-network h2>h3 8472/udp",
			[]string{"NSX drops 8472/udp", "vmxnet3", "ethtool -K flannel.1 "},
		},
		"the tunnel's port, of one host": {
			faults{tunnelDropped: []string{"h1 h3", "h2 h3"}}, isolated, []string{"h3: no working path"},
		},
		"forwarding": {
			faults{forwardDropped: []string{"h2 h3"}}, "pod-network h2>h3", []string{"forward packets", "10.42.0.0/16"},
		},
		"a path that loses large packets": {
			faults{largeDropped: []string{"h2 h3"}}, "full-size-packets h3>h2 8472/udp",
			[]string{"MTU of 1450 is too large", "set network.mtu to 1350"},
		},
		"network.mtu, though TCP gets through": {
			faults{podMTU: 9000}, "full-size-packets h1>h2, full-size-packets h1>h2, full-size-packets h1>h3",
			[]string{"pods on h3 is too large: it is 9000", "flannel.1 on h1 has the MTU 1450", "network.mtu to 1450"},
		},
		"a host's device that is smaller than its tunnel": {
			faults{smallDevice: "h3", largeDropped: []string{"h1 h3"}},
			"full-size-packets h3>h1, full-size-packets h3>h2, full-size-packets h3>h1",
			[]string{"eth0 on h3 has the MTU 1400", "network.mtu to 1350"},
		},
		"10250": {
			faults{kubeletBlocked: "h3"}, "logs-exec h1>h3 10250/tcp",
			[]string{"4 connections", "h3: exec does not work"},
		},
		"10250 of the first node": {faults{kubeletBlocked: "h1"}, "logs-exec h1>h1 10250/tcp", nil},
		"exec, with 10250 open":   {faults{execBroken: "h2"}, "logs-exec >h2", []string{"slipway logs h2 kubelet"}},
		"exec, as the hosts lose large packets": {
			faults{execBroken: "h2", lossyHost: "h2"}, "logs-exec h1>h2", []string{"hosts' MTU is too large", "1350"},
		},
		"a kubelet that starts nothing": {faults{kubeletDeaf: "h2"}, "pods >h2", []string{"did not take up its pod"}},
		"that, as the hosts lose large packets": {
			faults{kubeletDeaf: "h2", lossyHost: "h2"}, "pods h1>h2", []string{"hosts' MTU is too large"},
		},
		"a node that is not Ready":  {faults{notReady: "h3"}, "pods >h3", []string{"h3 is not Ready"}},
		"the node of the DNS pod":   {faults{notReady: "h1"}, "pods >h1, -dns", []string{"a DNS pod is on a node"}},
		"an image":                  {faults{noImage: "h3"}, "pods >h3", []string{"ErrImagePull"}},
		"kube-proxy":                {faults{noProxy: "h2"}, "services h2>h1 80/tcp", []string{"logs h2 kube-proxy"}},
		"the API, from pods":        {faults{noAPI: "h2"}, "services h2>h1 6443/tcp", []string{"10.42.0.0/16"}},
		"DNS is down":               {faults{dnsDown: true}, "dns > 53/udp", []string{"cluster DNS is down"}},
		"DNS, from one node":        {faults{noLookup: "h2"}, "dns h2> 53/udp", []string{"CoreDNS is ready on h1"}},
		"ingress":                   {faults{badIngress: "h2"}, "ingress >h2 80/tcp", []string{"404 Not Found"}},
		"an ingress that redirects": {faults{redirects: true}, "-ingress", []string{"redirect"}},
		"a policy without effect":   {faults{noPolicy: "h2"}, "network-policy h1>h2 8081/tcp", []string{"stays open"}},
		"a policy that denies all":  {faults{deniesAll: "h2"}, "network-policy h1>h2 8080/tcp", []string{"allows it"}},
		"a volume":                  {faults{claimIsPending: true}, "volume >", []string{"unbound claim"}},
	} {
		t.Run(name, func(t *testing.T) { wantResults(t, newStandIn(t, "ecw w w", c.faults), c.want, c.says...) })
	}
}

func TestWhatDoesNotApplyIsSkippedWithItsReason(t *testing.T) {
	const unpaired = "-pod-network, -full-size-packets"
	down := Problem{To: "h2", Cause: "h2 cannot be reached"}
	for _, c := range []struct {
		roles      string
		change     func(*standIn)
		want, says string
	}{
		{"ecw", func(*standIn) {}, unpaired, "only one node"},
		{"ecw w", func(s *standIn) { s.Config.Ingress.Provider = config.None }, "-ingress", "ingress.provider is none"},
		{"ecw w", func(s *standIn) { s.Config.DNS.Provider = config.None }, "-dns", "dns.provider is none"},
		{"ecw w", func(s *standIn) { s.Config.Network.Policy = new(false) }, "-network-policy", "policy is false"},
		{"ecw w", func(s *standIn) { s.Config.Network.Plugin = config.None }, "-network-policy", "plugin is none"},
		{"ecw w", func(s *standIn) { s.KeptAddOns = templates.AddOns() }, "-ingress, -network-policy", "adoption"},
		{"ecw w", func(s *standIn) { s.Config.Nodes[1].Edge = true }, unpaired, "h2: pods on an edge node"},
		{"ecw w", func(s *standIn) { s.HostProblems["h2"] = down }, "pods >h2, " + unpaired, "cannot be reached"},
		{
			"ecw w", func(s *standIn) { s.Offline, s.HostProblems["h2"] = []string{"h2"}, down },
			unpaired, "h2: the edge node is offline",
		},
		{"ecw w", func(s *standIn) { s.Config.Nodes[1].Edge, s.notReady = true, "h2" }, unpaired, "node is offline"},
		{
			"ecw w", func(s *standIn) { s.Config.Nodes[1].Edge, s.kubeletBlocked = true, "h2" },
			"logs-exec >h2 8132/tcp, " + unpaired, "through the tunnel",
		},
		{
			"ecw", func(s *standIn) { s.Config.Network.Plugin, s.notReady = config.None, "h1" },
			"pods >h1, -logs-exec, " + unpaired + ", -services, -dns, -ingress, -network-policy, -volume",
			"install your pod network",
		},
	} {
		t.Run(c.says, func(t *testing.T) {
			s := newStandIn(t, c.roles, faults{})
			c.change(s)
			wantResults(t, s, c.want, c.says)
		})
	}
}

func TestALargeClusterTriesFewPairsAndReportsFewProblems(t *testing.T) {
	const nodes = 60
	var f faults
	for i := 2; i <= nodes; i++ {
		f.tunnelDropped = append(f.tunnelDropped, fmt.Sprint("h1 h", i))
	}
	s := newStandIn(t, "ecw"+strings.Repeat(" w", nodes-1), f)
	results, err := s.check(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sources, targets := map[string]int{}, map[string]int{}
	for pair := range s.requests {
		sources[pair[0]]++
		targets[pair[1]]++
	}
	if len(sources) != nodes || len(targets) != nodes || len(s.requests) > 5*nodes {
		t.Errorf("%d sources, %d targets, %d pairs", len(sources), len(targets), len(s.requests))
	}
	network := results[2]
	if len(network.Problems) != maxProblems || network.MoreProblems != nodes-1-maxProblems {
		t.Errorf("%d problems, and %d more", len(network.Problems), network.MoreProblems)
	}
	if size := len(fmt.Sprint(results)); size > 8000 {
		t.Errorf("the report has %d bytes", size)
	}
}

func TestPeersAreMutualAndDistinct(t *testing.T) {
	for _, size := range []int{2, allPairsUpTo, allPairsUpTo + 1, 10, 11, 1000} {
		var pods []*pod
		for range size {
			pods = append(pods, &pod{})
		}
		m := newMesh(pods)
		for i, p := range pods {
			seen := map[*pod]bool{p: true}
			for _, peer := range m.peersOf(i) {
				isMutual := peer == m.backend || slices.Contains(m.peersOf(slices.Index(pods, peer)), p)
				if seen[peer] || !isMutual {
					t.Fatalf("of %d pods, pod %d has a peer twice, or in one direction", size, i)
				}
				seen[peer] = true
			}
			if !seen[m.backend] || (size <= allPairsUpTo && len(seen) != size) {
				t.Fatalf("of %d pods, pod %d lacks a peer", size, i)
			}
		}
	}
}

func TestAClaimIsTriedOnlyIfItGetsAVolumeOfItsOwnThatGoesWithIt(t *testing.T) {
	free := corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{StorageClassName: "fast"}}
	bound := corev1.PersistentVolume{Spec: free.Spec}
	bound.Spec.ClaimRef = &corev1.ObjectReference{}
	retain := corev1.PersistentVolumeReclaimRetain
	const claimed = "a claim of the StorageClass fast"
	for says, change := range map[string]func(*standIn){
		claimed:                   func(s *standIn) { s.volumes = []corev1.PersistentVolume{bound} },
		"no default StorageClass": func(s *standIn) { s.class = nil },
		"creates no volumes":      func(s *standIn) { s.class.Provisioner = "kubernetes.io/no-provisioner" },
		"would retain":            func(s *standIn) { s.class.ReclaimPolicy = &retain },
		"your PersistentVolume":   func(s *standIn) { s.volumes = []corev1.PersistentVolume{free} },
	} {
		s := newStandIn(t, "ecw w", faults{})
		s.class = &storagev1.StorageClass{Provisioner: "example.com/disks"}
		s.class.Name = "fast"
		change(s)
		wantResults(t, s, "", says)
		made := false
		for key := range s.objects {
			made = made || strings.Contains(key, "PersistentVolumeClaim")
		}
		if made != (says == claimed) || made != slices.Contains(s.removed, "PersistentVolumeClaim") {
			t.Errorf("%s: a claim was made: %v; deleted: %v", says, made, s.removed)
		}
	}
}

func TestPodsEndByThemselvesAndEverythingIsInTheNamespace(t *testing.T) {
	s := newStandIn(t, "ecw w", faults{})
	wantResults(t, s, "")
	for key, encoded := range s.objects {
		if !strings.HasPrefix(key, namespacePrefix) && !strings.HasPrefix(key, " Namespace "+namespacePrefix) {
			t.Errorf("%s is outside the namespace", key)
		}
		if !strings.Contains(key, " Pod ") {
			continue
		}
		var p corev1.Pod
		if err := json.Unmarshal(encoded, &p); err != nil {
			t.Fatal(err)
		}
		if p.Spec.ActiveDeadlineSeconds == nil || p.Spec.RestartPolicy != corev1.RestartPolicyNever {
			t.Errorf("%s would run for ever", key)
		}
		if p.Spec.NodeName != "" && !slices.Equal(p.Spec.Tolerations, tolerateAll()) {
			t.Errorf("%s does not tolerate its node's taints", key)
		}
	}
}

func TestThePodWithVolumesPrefersNodesThatTakeUsersPods(t *testing.T) {
	tainted := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Effect: corev1.TaintEffectNoSchedule}}}}
	running := []*pod{{node: config.Node{Name: "h1"}}, {node: config.Node{Name: "h2"}}}
	for want, second := range map[string]*corev1.Node{"[h2] 0": {}, "[h1 h2] 1": tainted} {
		var p corev1.Pod
		place(&run{nodes: map[string]*corev1.Node{"h1": tainted, "h2": second}}, &p, running)
		var nodes []string
		required := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		for _, term := range required.NodeSelectorTerms {
			nodes = append(nodes, term.MatchFields[0].Values...)
		}
		if got := fmt.Sprint(nodes, len(p.Spec.Tolerations)); got != want {
			t.Errorf("got the nodes and tolerations %s, want %s", got, want)
		}
	}
}

func TestTheAdviceFitsTheTunnel(t *testing.T) {
	own := config.Network{Plugin: config.Flannel, Options: map[string]string{
		"flannel_backend_port": "4789", "flannel_backend_vni": "4096",
	}}
	advice := tunnelAdvice(own)
	if strings.Contains(advice, "8472") || !strings.Contains(advice, "4789/udp") {
		t.Error(advice)
	}
	if !strings.Contains(advice, "flannel.4096") {
		t.Error(advice)
	}
	if advice := tunnelAdvice(config.Network{Plugin: config.Canal}); !strings.Contains(advice, ".canal_flannel_") {
		t.Error(advice)
	}
}

func TestAClusterIsNotCalledWorkingWithANodeLeftOut(t *testing.T) {
	_, err := newStandIn(t, "ecw w", faults{unlisted: "h9"}).check(t.Context())
	phasetest.WantError(t, err, "not in cluster.yml, so they cannot be checked: h9")
}
