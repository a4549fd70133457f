package config

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"
)

// Images names the image of each part.
type Images struct {
	Etcd                  string `json:"etcd" doc:"Image that contains /usr/local/bin/etcd and etcdctl."`
	KubeAPIServer         string `json:"kube_apiserver" doc:"Image that contains /usr/local/bin/kube-apiserver."`
	KubeControllerManager string `json:"kube_controller_manager" doc:"Image that contains /usr/local/bin/kube-controller-manager."`
	KubeScheduler         string `json:"kube_scheduler" doc:"Image that contains /usr/local/bin/kube-scheduler."`
	KubeProxy             string `json:"kube_proxy" doc:"Image that contains /usr/local/bin/kube-proxy and iptables."`
	Kubelet               string `json:"kubelet" doc:"Image that contains /usr/local/bin/kubelet, a shell and nsenter."`
	Containerd            string `json:"containerd" doc:"Image that contains static containerd, containerd-shim-runc-v2, ctr and runc in /usr/local/bin, a shell and nsenter."`
	CNIPlugins            string `json:"cni_plugins" doc:"Image that contains the reference CNI plugins in /opt/cni/bin, and a shell."`
	APIProxy              string `json:"api_proxy" doc:"Image that contains /usr/local/sbin/haproxy."`
	Helper                string `json:"helper" doc:"Image that contains a static BusyBox in /bin."`
	Snapshots             string `json:"snapshots" doc:"Image that contains /usr/local/bin/rclone, 1.72 or later, and BusyBox."`
	Pause                 string `json:"pod_infra_container" doc:"The pause image."`
	Flannel               string `json:"flannel" doc:"Image that contains /opt/bin/flanneld, iptables and a shell."`
	CoreDNS               string `json:"coredns" doc:"Image that contains /coredns."`
	KubeRouter            string `json:"kube_router" doc:"Image that contains /usr/local/bin/kube-router, iptables, ipset and BusyBox."`
	Traefik               string `json:"traefik" doc:"Image that contains /usr/local/bin/traefik, 3.7 or later."`
	MetricsServer         string `json:"metrics_server" doc:"Image that contains /metrics-server."`
	MetalLBController     string `json:"metallb_controller" doc:"The metallb/controller image."`
	MetalLBSpeaker        string `json:"metallb_speaker" doc:"The metallb/speaker image."`
	LocalPath             string `json:"local_path" doc:"Image that contains /usr/bin/local-path-provisioner."`
	KonnectivityServer    string `json:"konnectivity_server" doc:"Image that contains /proxy-server, 0.36 or later."`
	KonnectivityAgent     string `json:"konnectivity_agent" doc:"Image that contains /proxy-agent."`
	CalicoNode            string `json:"calico_node" doc:"The calico/node image, for calico and canal."`
	CalicoCNI             string `json:"calico_cni" doc:"The calico/cni image, for calico and canal."`
	CalicoControllers     string `json:"calico_controllers" doc:"The calico/kube-controllers image, for calico and canal."`
}

func builtInImages(v Version) Images {
	row, tag := minorOf(v.Minor), ":"+v.String()
	return Images{
		Etcd:                  row.etcd,
		KubeAPIServer:         "registry.k8s.io/kube-apiserver" + tag,
		KubeControllerManager: "registry.k8s.io/kube-controller-manager" + tag,
		KubeScheduler:         "registry.k8s.io/kube-scheduler" + tag,
		KubeProxy:             "registry.k8s.io/kube-proxy" + tag,
		Kubelet:               "ghcr.io/siderolabs/kubelet" + tag,
		Containerd:            "docker.io/library/docker:29.8.2-dind",
		CNIPlugins:            "quay.io/k0sproject/cni-node:v1.9.1-k0s.1",
		APIProxy:              "docker.io/library/haproxy:3.4.3-alpine",
		Helper:                "docker.io/library/busybox:1.37.0-musl",
		Snapshots:             "docker.io/rclone/rclone:1.75.2",
		Pause:                 "registry.k8s.io/pause:" + row.pause,
		Flannel:               "ghcr.io/flannel-io/flannel:v0.28.11",
		CoreDNS:               "registry.k8s.io/coredns/coredns:v1.14.7",
		KubeRouter:            "docker.io/cloudnativelabs/kube-router:v2.11.2",
		Traefik:               "docker.io/library/traefik:v3.7.13",
		MetricsServer:         "registry.k8s.io/metrics-server/metrics-server:" + row.metricsServer,
		MetalLBController:     "quay.io/metallb/controller:" + MetalLBVersion,
		MetalLBSpeaker:        "quay.io/metallb/speaker:" + MetalLBVersion,
		LocalPath:             "docker.io/rancher/local-path-provisioner:v0.0.37",
		KonnectivityServer:    "registry.k8s.io/kas-network-proxy/proxy-server:v0.36.0",
		KonnectivityAgent:     "registry.k8s.io/kas-network-proxy/proxy-agent:v0.36.0",
		CalicoNode:            "quay.io/calico/node:" + CalicoVersion,
		CalicoCNI:             "quay.io/calico/cni:" + CalicoVersion,
		CalicoControllers:     "quay.io/calico/kube-controllers:" + CalicoVersion,
	}
}

// Images returns what a cluster at version v runs: system_images as written,
// and the built-in images for the rest, from the default registry if there is one.
func (c *Config) Images(v Version) Images {
	images := builtInImages(v)
	own := c.SystemImages
	own.Pause = cmp.Or(c.Services.Kubelet.PauseImage, own.Pause)
	chosen, written := reflect.ValueOf(&images).Elem(), reflect.ValueOf(own)
	for i := range chosen.NumField() {
		if image := written.Field(i).String(); image != "" {
			chosen.Field(i).SetString(image)
		} else {
			chosen.Field(i).SetString(c.fromDefaultRegistry(chosen.Field(i).String()))
		}
	}
	return images
}

func (c *Config) fromDefaultRegistry(image string) string {
	for _, registry := range c.PrivateRegistries {
		// RKE's images were all on Docker Hub, so making Docker Hub the default changed nothing. Many of the built-in
		// images are not on Docker Hub.
		if registry.IsDefault && registry.URL != dockerHub {
			_, path, _ := strings.Cut(image, "/")
			return registry.URL + "/" + path
		}
	}
	return image
}

// All lists the images.
func (i Images) All() []string {
	var all []string
	for _, field := range reflect.ValueOf(i).Fields() {
		all = append(all, field.String())
	}
	return all
}

// dropRKEImages unsets the images that are RKE's own builds, which are tied to RKE's version and layout.
func (c *Config) dropRKEImages(r *report) {
	c.takeVersionFromImage(r)
	isRKE := func(image string) bool {
		return strings.Contains("/"+image, "/rancher/") && !strings.Contains(image, "/local-path-provisioner")
	}
	for field, image := range reflect.ValueOf(&c.SystemImages).Elem().Fields() {
		if isRKE(image.String()) {
			r.rkeImages = append(r.rkeImages, keyOf(field))
			image.SetString("")
		}
	}
	if len(r.rkeImages) > 0 {
		r.warnf("system_images", "these keys are for RKE's images, which Slipway does not run, so remove them "+
			"(for a mirror, use is_default in private_registries): %s", strings.Join(r.rkeImages, ", "))
	}
	if isRKE(c.Services.Kubelet.PauseImage) {
		r.warnf("services.kubelet.infra_container_image",
			"is one of RKE's images, so the built-in image is used instead: remove this key")
		c.Services.Kubelet.PauseImage = ""
	}
}

// takeVersionFromImage reads the version as RKE did: from the tag of system_images.kubernetes.
func (c *Config) takeVersionFromImage(r *report) {
	if r.hyperkube == "" || c.KubernetesVersion != "" {
		return
	}
	tag := regexp.MustCompile(`:(v?1\.\d+\.\d+)[^/:]*(@|$)`).FindStringSubmatch(r.hyperkube)
	if tag == nil {
		r.errorf("system_images.kubernetes", "the image's tag has no Kubernetes version: set kubernetes_version")
		return
	}
	if _, err := ParseVersion(tag[1]); err != nil {
		r.errorf("system_images.kubernetes", "kubernetes_version is unset, so this image gives the version, and %v",
			err)
		return
	}
	c.KubernetesVersion = tag[1]
	r.advisef("system_images.kubernetes",
		"sets the Kubernetes version: write `kubernetes_version: %s` before you remove this key", tag[1])
}
