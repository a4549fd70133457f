package services

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

const kubeletHealthPort = 10248

// staticPodNote is a file that the kubelet skips. It makes the folder exist, so that the kubelet can watch the folder.
const staticPodNote = ".README"

var changesServing = regexp.MustCompile(`"(tlsCertFile|serverTLSBootstrap|address)"`)

type enabled struct {
	Enabled bool `json:"enabled"`
}

// kubeletConfig holds only the fields that Slipway sets: the upstream type would write out some that older kubelets do
// not know.
type kubeletConfig struct {
	typeMeta
	Authentication struct {
		Anonymous enabled `json:"anonymous"`
		Webhook   enabled `json:"webhook"`
		X509      struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	Authorization struct {
		Mode string `json:"mode"`
	} `json:"authorization"`
	TLSCertFile              string   `json:"tlsCertFile"`
	TLSPrivateKeyFile        string   `json:"tlsPrivateKeyFile"`
	TLSCipherSuites          []string `json:"tlsCipherSuites"`
	Address                  string   `json:"address"`
	ReadOnlyPort             int      `json:"readOnlyPort"`
	HealthzPort              int      `json:"healthzPort"`
	EnableProfilingHandler   bool     `json:"enableProfilingHandler"`
	EnableDebugFlagsHandler  bool     `json:"enableDebugFlagsHandler"`
	ContainerRuntimeEndpoint string   `json:"containerRuntimeEndpoint"`
	ContainerLogMaxSize      string   `json:"containerLogMaxSize"`
	ContainerLogMaxFiles     int      `json:"containerLogMaxFiles"`
	CgroupDriver             string   `json:"cgroupDriver"`
	FailCgroupV1             *bool    `json:"failCgroupV1,omitempty"`
	FailSwapOn               bool     `json:"failSwapOn"`
	ClusterDomain            string   `json:"clusterDomain"`
	ClusterDNS               []string `json:"clusterDNS"`
	ResolvConf               string   `json:"resolvConf"`
	VolumePluginDir          string   `json:"volumePluginDir"`
	StaticPodPath            string   `json:"staticPodPath,omitempty"`
}

func kubeletType() typeMeta { return typeMeta{"kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"} }

func (h host) kubelet() *builder {
	settings, root := h.Config.Services.Kubelet, FoldersOf(h.Config).Kubelet
	b := h.begin(Kubelet, h.images.Kubelet, h.Config.KubeletKey(h.node))
	// It runs the host's mount and volume tools, which wait for udev through the host's semaphores.
	b.Spec.Privileged, b.Spec.HostIPCAndUTS, b.onHost = true, true, true
	b.Spec.Binds = []string{HomeDir + ":" + HomeDir}
	b.Spec.Env = []string{"PATH=" + hostPath}
	b.Spec.Labels[VersionLabel], b.Spec.Labels[TokenKeyLabel] = h.Version.String(), h.PKI.Tokens.KeyID()

	content, healthPort := b.kubeletConfig()
	// Taints count only when the node registers, so they have a file that restarts nothing.
	taints := b.liveFile(path.Join(configDir, "kubelet.d", "taints.conf"), encode(b, struct {
		typeMeta
		Taints []config.Taint `json:"registerWithTaints,omitempty"`
	}{kubeletType(), Taints(h.node)}))
	f := flags{
		"config":            b.file(path.Join(configDir, "kubelet.yaml"), content),
		"config-dir":        path.Dir(taints),
		"kubeconfig":        b.kubeconfig(pki.Node),
		"hostname-override": h.node.Name,
		"root-dir":          root,
	}
	if h.node.Edge {
		f["node-labels"] = config.EdgeLabel + "=true"
	}
	if ips := nodeIPs(h.Config, h.facts); len(ips) > 0 {
		f["node-ip"] = join(ips)
	}
	if cloud := h.Config.CloudProvider; cloud.External() {
		f["cloud-provider"] = "external"
		if cloud.Config != "" {
			b.liveFile(path.Join(configDir, "cloud-config"), string(cloud.Config))
		}
	}
	b.registryLogins(path.Join(root, "config.json"))
	b.credentialProviders(f)
	program := []string{
		"/bin/sh", b.script("enter-host.sh"), programDir(Kubelet, h.images.Kubelet), "kubelet", b.script("kubelet.sh"),
		containerdSocket,
	}
	healthPort = b.runKubernetes(program, f, settings.Service).port("healthz-port", healthPort)
	b.Ports = []int{KubeletPort, healthPort}
	b.Probe = Probe{URL: "http://" + hostPort("127.0.0.1", healthPort) + "/healthz"}
	return b
}

func (b *builder) kubeletConfig() (content string, healthPort int) {
	h := b.host
	settings := h.Config.Services.Kubelet
	c := kubeletConfig{
		typeMeta: kubeletType(), Address: "0.0.0.0", HealthzPort: kubeletHealthPort,
		TLSCipherSuites:          strings.Split(cipherSuites, ","),
		ContainerRuntimeEndpoint: "unix://" + containerdSocket, ContainerLogMaxSize: "10Mi", ContainerLogMaxFiles: 5,
		FailSwapOn: settings.FailSwapOn, CgroupDriver: h.facts.CgroupDriver, ResolvConf: h.facts.ResolvConf,
		ClusterDomain:   settings.ClusterDomain,
		ClusterDNS:      []string{cmp.Or(h.Config.DNS.NodeLocal.Address, settings.ClusterDNSServer)},
		VolumePluginDir: path.Join(FoldersOf(h.Config).Kubelet, "volumeplugins"),
	}
	if h.node.Edge {
		c.ClusterDNS = []string{settings.ClusterDNSServer} // the node itself answers there, and runs no DNS cache
	}
	// An edge node's first static pod need not restart its kubelet.
	if h.node.Edge || len(h.Config.StaticPodsOn(h.node)) > 0 {
		const note = "Slipway writes and deletes the files here, as static_pods in cluster.yml says.\n"
		c.StaticPodPath = FoldersOf(h.Config).StaticPods()
		b.liveFile(path.Join(Folders{Config: configDir}.StaticPods(), staticPodNote), note)
	}
	c.Authentication.Webhook.Enabled = true
	c.Authentication.X509.ClientCAFile = b.trust(pki.KubernetesCA)
	c.Authorization.Mode = "Webhook"
	// Even with ReloadKubeletServerCertificateFile, the kubelet keeps serving the old certificate to clients that
	// connect to its IP address, as API servers do.
	c.TLSCertFile, c.TLSPrivateKeyFile = b.leafAs(pki.Kubelet, b.file)
	if !changesServing.MatchString(string(settings.Config)) {
		b.serves(pki.Kubelet, KubeletPort, settings.Service)
	}
	if h.facts.CgroupV1 && h.Version.Minor >= 31 {
		c.FailCgroupV1 = new(false)
	}
	content = encode(b, c)
	if settings.Config == "" {
		return content, c.HealthzPort
	}
	merged, err := jsonpatch.MergePatch([]byte(content), []byte(settings.Config))
	var indented bytes.Buffer
	b.err = errors.Join(b.err, err, json.Indent(&indented, merged, "", "  "), json.Unmarshal(merged, &c))
	return indented.String() + "\n", c.HealthzPort
}

func (h host) kubeProxy() *builder {
	b := h.begin(KubeProxy, h.images.KubeProxy, "services.kubeproxy")
	b.Spec.Privileged = true
	// All of /run, for iptables' lock: Docker would make a folder of a file that a reboot removed.
	b.Spec.Binds = []string{"/run:/run:rslave", "/lib/modules:/lib/modules:ro"}
	b.bindConfig(configDir)
	// Flags, not a file: kube-proxy ignores most flags when it has a file, and extra_args with them.
	f := flags{
		"kubeconfig":           b.kubeconfig(pki.KubeProxy),
		"hostname-override":    h.node.Name,
		"cluster-cidr":         join(h.Config.PodCIDRs()),
		"proxy-mode":           "iptables",
		"healthz-bind-address": "127.0.0.1:10256",
	}
	if ips := nodeIPs(h.Config, h.facts); len(ips) > 0 {
		// This decides its IP family until the node has registered.
		f["bind-address"] = ips[0].String()
	}
	if h.node.Edge {
		// Traffic from outside this range gets the node's address, which every NetworkPolicy lets in.
		f["cluster-cidr"] = h.facts.EdgePods.String()
		// In nftables mode, the default is the node's address alone, which no machine at the site knows.
		f["nodeport-addresses"] = anywhere + "/0"
	}
	if h.Config.Monitoring.ExposeComponents {
		f["metrics-bind-address"] = hostPort(anywhere, KubeProxyMetricsPort)
	}
	f = b.runKubernetes([]string{"/usr/local/bin/kube-proxy"}, f, h.Config.Services.KubeProxy)
	port := f.port("healthz-bind-address", 10256)
	b.Ports = []int{port, f.port("metrics-bind-address", KubeProxyMetricsPort)}
	b.Probe = Probe{URL: "http://" + hostPort("127.0.0.1", port) + "/livez"}
	return b
}

// MetricsPort is where kube-proxy serves its metrics.
func MetricsPort(kubeProxy Component) int { return kubeProxy.Ports[1] }
