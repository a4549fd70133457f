package config

import (
	"net"
	"net/netip"
	"path"
	"reflect"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (c *Config) validate(r *report) {
	if c.KubernetesVersion != "" {
		if _, err := ParseVersion(c.KubernetesVersion); err != nil {
			r.errorf("kubernetes_version", "%v", err)
		}
	}
	c.validateNodes(r)
	c.validatePoolNames(r)
	c.validateFiles(r)
	c.validateStaticPods(r)
	c.validateNames(r)
	c.validateNetworks(r)
	c.validateServices(r)
	c.validateImages(r)
	c.validateAPI(r)
	c.validateEtcd(r)
	c.validateAddons(r)
	c.validateCloud(r)
	c.validateRegistries(r)
	c.validateFlags(r)
	c.UpgradeStrategy.validate(r)
	c.Certificates.validate(r)
	c.validateBackup(r)
	c.validateHosted(r)
	c.validateEdge(r)
	c.validateKonnectivity(r)
}

func isHost(text string) bool {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Zone() == ""
	}
	// A mistyped IP address would pass as a name.
	return strings.Trim(text, "0123456789.") != "" && isDomain(strings.ToLower(strings.TrimSuffix(text, ".")))
}

func isDomain(text string) bool { return len(validation.IsDNS1123Subdomain(text)) == 0 }

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// Endpoint splits api_endpoint. The host is empty if there is none.
func (c *Config) Endpoint() (host, port string) {
	text := strings.TrimSuffix(strings.TrimPrefix(c.APIEndpoint, "https://"), "/")
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return canonicalAddress(text), "6443"
	}
	return host, port
}

func (c *Config) validateNames(r *report) {
	if host, port := c.Endpoint(); c.APIEndpoint != "" && (!isHost(host) || !isPort(port)) {
		r.errorf("api_endpoint", "%q is not NAME or NAME:PORT, such as api.example.com:6443", c.APIEndpoint)
	}
	for i, name := range c.Authentication.SANs {
		if name != "" && !isHost(strings.TrimPrefix(name, "*.")) {
			r.errorf(item("authentication.sans", i),
				"%q is not a host name or an IP address; leave out any scheme or port", name)
		}
	}
	if !path.IsAbs(c.PrefixPath) || strings.ContainsAny(c.PrefixPath, ":\n") {
		r.errorf("prefix_path", "%q is not an absolute path", c.PrefixPath)
	}
	if domain := c.Services.Kubelet.ClusterDomain; !isDomain(domain) {
		r.errorf("services.kubelet.cluster_domain", "%q is not a lower-case DNS name, such as cluster.local", domain)
	}
}

func (c *Config) validateNetworks(r *report) {
	const (
		podsPath     = "services.kube-controller.cluster_cidr"
		servicesPath = "services.kube-api.service_cluster_ip_range"
		dnsPath      = "services.kubelet.cluster_dns_server"
	)
	s := c.Services
	pods := validRanges(r, podsPath, s.KubeController.ClusterCIDR)
	services := validRanges(r, servicesPath, s.KubeAPI.ServiceClusterIPRange)
	other, _ := parseCIDRs(s.KubeController.ServiceClusterIPRange) // an invalid range differs too
	if services != nil && !reflect.DeepEqual(other, services) {
		r.errorf("services.kube-controller.service_cluster_ip_range",
			"differs from %s (%s): remove it, or make them equal",
			servicesPath, s.KubeAPI.ServiceClusterIPRange)
	}
	if pods != nil && services != nil && !sameFamilies(pods, services) {
		r.errorf(podsPath, "must have the IP families of %s, in the same order", servicesPath)
	}
	for _, pod := range pods {
		if overlaps(services, pod) {
			r.errorf(podsPath, "%s overlaps the Service network %s: choose separate ranges", pod,
				s.KubeAPI.ServiceClusterIPRange)
		}
		c.validatePodRangeSize(r, podsPath, pod)
	}
	c.validateNodeMasks(r, pods)
	version, err := ParseVersion(c.KubernetesVersion)
	for _, service := range services {
		if size := service.Addr().BitLen(); service.Bits() < size-20 && err == nil && version.Minor < 34 {
			r.errorf(servicesPath, "%s is too large for Kubernetes before 1.34: use a /%d or a smaller range", service,
				size-20)
		} else if service.Bits() < size-64 {
			r.errorf(servicesPath,
				"%s is too large for Kubernetes to give out addresses from: use a /64 or a smaller range", service)
		}
	}
	for i, n := range c.Nodes {
		ip, err := netip.ParseAddr(n.InternalAddress)
		if err == nil && overlaps(append(pods, services...), netip.PrefixFrom(ip, ip.BitLen())) {
			r.errorf(item("nodes", i), "the node's address %s is inside the pod or Service network: change %s or %s",
				ip, podsPath, servicesPath)
		}
	}
	if services == nil {
		return
	}
	switch dns, err := netip.ParseAddr(s.Kubelet.ClusterDNSServer); {
	case err != nil:
		r.errorf(dnsPath, "%q is not an IP address", s.Kubelet.ClusterDNSServer)
	case !services[0].Contains(dns) || dns.Compare(services[0].Addr().Next()) <= 0:
		r.errorf(dnsPath, "%s is not a free address of the Service network %s: "+
			"remove this key to use the network's tenth address", dns, services[0])
	}
}

func sameFamilies(a, b []netip.Prefix) bool {
	return len(a) == len(b) && a[0].Addr().Is4() == b[0].Addr().Is4()
}

func (c *Config) validatePodRangeSize(r *report, path string, pods netip.Prefix) {
	mask := c.NodeMaskSize(pods)
	if spare := mask - pods.Bits(); spare < 0 || spare < 20 && 1<<spare < len(c.Nodes) {
		r.errorf(path, "%s is too small to give each of %d nodes a /%d: use a larger range", pods, len(c.Nodes), mask)
	} else if spare > 16 && pods.Addr().Is6() {
		r.errorf(path, "Kubernetes cannot split %s into ranges as small as a /%d: "+
			"use a smaller range, or a mask of /%d", pods, mask, pods.Bits()+16)
	}
}

// validateNodeMasks finds mistakes that a controller manager reports only when it becomes the leader, which is after
// its health check has passed.
func (c *Config) validateNodeMasks(r *report, pods []netip.Prefix) {
	const at, plain = "services.kube-controller.extra_args", "node-cidr-mask-size"
	args := c.Services.KubeController.ExtraArgs
	if args[plain] != "" && (len(pods) > 1 || args[plain+"-ipv4"]+args[plain+"-ipv6"] != "") {
		r.errorf(child(at, plain), "works only with one IP family, and not together with the flags for each family: "+
			"use %s-ipv4 and %[1]s-ipv6", plain)
	}
	if len(pods) == 1 {
		other := plain + "-ipv4"
		if pods[0].Addr().Is4() {
			other = plain + "-ipv6"
		}
		if args[other] != "" {
			r.errorf(child(at, other), "is for an IP family that cluster_cidr does not have: remove it")
		}
	}
}

func validRanges(r *report, path, text string) []netip.Prefix {
	ranges, err := parseCIDRs(text)
	switch {
	case err != nil:
		r.errorf(path, "%q is not an address range, such as 10.42.0.0/16", text)
	case len(ranges) > 2 || len(ranges) == 2 && ranges[0].Addr().Is4() == ranges[1].Addr().Is4():
		r.errorf(path, "give one range, or one IPv4 and one IPv6 range with a comma between")
		return nil
	}
	return ranges
}

func overlaps(ranges []netip.Prefix, other netip.Prefix) bool {
	for _, prefix := range ranges {
		if prefix.Overlaps(other) {
			return true
		}
	}
	return false
}

func (c *Config) validateImages(r *report) {
	images := reflect.ValueOf(c.SystemImages)
	for _, f := range keysOf(images.Type()) {
		image := images.FieldByIndex(f.Index).String()
		if _, err := reference.ParseNormalizedNamed(image); image != "" && err != nil {
			r.errorf("system_images."+keyOf(f), "%q is not an image, such as registry.example.com/name:tag: %v", image,
				err)
		}
	}
}
