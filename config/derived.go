package config

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
)

// A keyedFlag is a flag that has a key of its own, from which certificates, DNS or the pod network are derived too.
type keyedFlag struct {
	service, flag string
	args          Service
	key           string
	value         *string
}

func (s *Services) keyedFlags() []keyedFlag {
	const (
		serviceRange = "services.kube-api.service_cluster_ip_range"
		podRange     = "services.kube-controller.cluster_cidr"
	)
	api, controller := &s.KubeAPI, &s.KubeController
	return []keyedFlag{
		{"kube-api", "service-cluster-ip-range", api.Service, serviceRange, &api.ServiceClusterIPRange},
		{"kube-controller", "service-cluster-ip-range", controller.Service, serviceRange, &api.ServiceClusterIPRange},
		{
			"kube-api", "service-node-port-range", api.Service, "services.kube-api.service_node_port_range",
			&api.ServiceNodePortRange,
		},
		{"kube-controller", "cluster-cidr", controller.Service, podRange, &controller.ClusterCIDR},
		{"kubelet", "cluster-domain", s.Kubelet.Service, "services.kubelet.cluster_domain", &s.Kubelet.ClusterDomain},
	}
}

// takeKeysFromFlags sets each unset key from its flag, and reports a flag that contradicts its key. It must run before
// the defaults are filled in.
func (c *Config) takeKeysFromFlags(r *report) {
	for _, f := range c.Services.keyedFlags() {
		at := "services." + f.service
		if _, repeated := f.args.ExtraArgsArray[f.flag]; repeated {
			r.errorf(at+".extra_args_array."+f.flag, "cannot be set here: use %s", f.key)
		}
		switch value := f.args.ExtraArgs[f.flag]; {
		case value == "" || value == *f.value:
		case *f.value == "":
			*f.value = value
		default:
			r.errorf(at+".extra_args."+f.flag, "is %s, but %s is %s: remove the flag, and set only the key", value,
				f.key, *f.value)
		}
	}
}

// validateListeners refuses a flag that would stop a component from listening where its health is checked, or where its
// clients connect.
func (c *Config) validateListeners(r *report) {
	flags := map[string]string{
		"kube-api": "bind-address", "kube-controller": "bind-address", "scheduler": "bind-address",
		"kubelet": "healthz-bind-address", "kubeproxy": "healthz-bind-address",
	}
	for _, s := range c.everyService() {
		flag := flags[lastKey(s.path)]
		value := s.ExtraArgs[flag]
		if value == "" || isEveryAddress(value) {
			continue
		}
		at := s.path + ".extra_args." + flag
		if lastKey(s.path) == "kube-api" {
			r.errorf(at, "is %s, but the API server must be reachable both on 127.0.0.1 and from other hosts: "+
				"remove the flag, and limit access with a firewall", value)
		} else if hostOf(value) != "127.0.0.1" {
			r.errorf(at, "is %s, but the component's health is checked on 127.0.0.1: use 127.0.0.1 or 0.0.0.0", value)
		}
	}
	urls := c.Services.Etcd.ExtraArgs["listen-client-urls"]
	onLoopback := regexp.MustCompile(`https://(127\.0\.0\.1|localhost|0\.0\.0\.0|\[::\]):2379(,|$)`)
	if urls != "" && !onLoopback.MatchString(urls) {
		r.errorf("services.etcd.extra_args.listen-client-urls",
			"lacks https://127.0.0.1:2379, where Slipway reaches each member: add this URL")
	}
}

// hostOf returns an address without its port.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

func isEveryAddress(address string) bool {
	ip, err := netip.ParseAddr(cmp.Or(hostOf(address), "::"))
	return err == nil && ip.IsUnspecified()
}
