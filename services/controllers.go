package services

import (
	"maps"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

func (h host) controllerManager() *builder {
	b := h.begin(ControllerManager, h.images.KubeControllerManager, "services.kube-controller")
	authority := h.PKI.Authorities[pki.KubernetesCA]
	settings := h.Config.Services.KubeController
	f := flags{
		"allocate-node-cidrs":              "true",
		"cluster-cidr":                     join(h.Config.PodCIDRs()),
		"service-cluster-ip-range":         join(h.Config.ServiceCIDRs()),
		"root-ca-file":                     b.file(sslPath("kube-ca-chain.pem"), authority.Chains()),
		"service-account-private-key-file": b.tokenKey(),
		"use-service-account-credentials":  "true",
		"terminated-pod-gc-threshold":      "1000",
		// At the default of 20 requests a second, a new leader needs 5 seconds to log its controllers in.
		"kube-api-qps": "100", "kube-api-burst": "150",
		// A Ready node keeps its not-ready taint until the next of these periods. The default is 5 seconds.
		"node-monitor-period": "1s",
	}
	if issuer := authority.Issuer; issuer.Key != "" {
		f["cluster-signing-cert-file"] = b.file(sslPath("kube-ca-issuer.pem"), issuer.Alone())
		f["cluster-signing-key-file"] = b.file(sslPath("kube-ca-key.pem"), string(issuer.Key))
		settings.ExtraArgs = signingWith(f["cluster-signing-cert-file"], settings.ExtraArgs)
	}
	for _, pods := range h.Config.PodCIDRs() {
		if pods.Addr().Is6() && settings.ExtraArgs["node-cidr-mask-size"] == "" {
			f["node-cidr-mask-size-ipv6"] = strconv.Itoa(h.Config.NodeMaskSize(pods))
		}
	}
	if h.Config.CloudProvider.External() {
		f["cloud-provider"] = "external"
	}
	b.controller(pki.ControllerManager, ControllerManagerPort, settings.Service, f)
	return b
}

// signingWith redirects the flags that sign with kube-ca.pem, as RKE's manual sets them.
// During a rotation that file holds two certificates, and a controller manager signs only with a file that has one
// certificate.
func signingWith(issuer string, args map[string]string) map[string]string {
	args = maps.Clone(args)
	for name, value := range args {
		if strings.HasPrefix(name, "cluster-signing-") && value == sslPath(pki.KubernetesCA+".pem") {
			args[name] = issuer
		}
	}
	return args
}

func (h host) scheduler() *builder {
	b := h.begin(Scheduler, h.images.KubeScheduler, "services.scheduler")
	b.controller(pki.Scheduler, SchedulerPort, h.Config.Services.Scheduler, flags{})
	return b
}

// controller finishes a component that elects a leader, and serves only its health and metrics.
func (b *builder) controller(leaf string, port int, user config.Service, f flags) {
	kubeconfig := b.kubeconfig(leaf)
	f["kubeconfig"], f["authentication-kubeconfig"], f["authorization-kubeconfig"] = kubeconfig, kubeconfig, kubeconfig
	// Given the CAs, it need not find them in a ConfigMap that a new cluster does not have yet.
	f["authentication-skip-lookup"] = "true"
	f["client-ca-file"] = b.trust(pki.KubernetesCA)
	f["tls-cert-file"], f["tls-private-key-file"] = b.leaf(leaf)
	f["tls-min-version"], f["tls-cipher-suites"] = "VersionTLS12", cipherSuites
	f["bind-address"], f["profiling"], f["leader-elect"] = "127.0.0.1", "false", "true"
	if b.host.Config.Monitoring.ExposeComponents {
		f["bind-address"] = anywhere
	}
	b.bindConfig(configDir)
	port = b.runKubernetes([]string{"/usr/local/bin/" + b.Spec.Name}, f, user).port("secure-port", port)
	b.serves(leaf, port, user)
	b.Ports = []int{port}
	b.Probe = Probe{
		URL: "https://" + hostPort("127.0.0.1", port) + "/healthz", Authority: pki.KubernetesCA, Leaf: pki.Admin,
	}
}

// WaitsToLead is true of the components that do their work, and find most mistakes in their flags, only once they have
// the lease. Until then they pass their health check.
func WaitsToLead(name string) bool { return name == ControllerManager || name == Scheduler }
