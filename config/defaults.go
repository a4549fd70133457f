package config

import (
	"cmp"
	"net/netip"
	"reflect"
	"strings"
)

// fillDefaults leaves unset what depends on more than the file: the version
// and images (on the running cluster) and the SSH settings (on the workstation).
func (c *Config) fillDefaults() {
	c.unset = map[string]bool{
		"network.plugin": c.Network.Plugin == "", "network.policy": c.Network.Policy == nil,
		"certificates.key_type": c.Certificates.KeyType == "",
		"dns.provider":          c.DNS.Provider == "", "ingress.provider": c.Ingress.Provider == "",
		"monitoring.provider": c.Monitoring.Provider == "",
	}
	// A block that has only empty values counts as unset.
	if c.Hosted != nil && reflect.ValueOf(*c.Hosted).IsZero() {
		c.Hosted = nil
	}
	if oidc := c.Authentication.OIDC; oidc != nil && reflect.ValueOf(*oidc).IsZero() {
		c.Authentication.OIDC = nil
	}
	balancer := &c.LoadBalancer
	balancer.APIAddress = canonicalAddress(balancer.APIAddress)
	balancer.IngressAddress = canonicalAddress(balancer.IngressAddress)
	c.Services.Etcd.fillFromOlderKeys()
	fillTagged(reflect.ValueOf(c).Elem())
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Address = canonicalAddress(n.Address)
		n.InternalAddress = cmp.Or(canonicalAddress(n.InternalAddress), n.Address)
		n.Name = cmp.Or(strings.ToLower(strings.TrimSpace(n.Name)), nameFor(n.Address))
		c.inherit(&n.Login)
	}
	c.Bastion = c.fillBastion(c.Bastion)
	c.Services.Containerd.DataDir = cmp.Or(c.Services.Containerd.DataDir, c.HostPath("/var/lib/slipway/containerd"))
	for i := range c.PrivateRegistries {
		registry := &c.PrivateRegistries[i]
		registry.URL = bareRegistry(registry.URL)
		for n, mirror := range registry.Mirrors {
			registry.Mirrors[n] = strings.TrimSuffix(strings.TrimPrefix(mirror, "https://"), "/")
		}
	}
	s := &c.Services
	s.KubeController.ServiceClusterIPRange = cmp.Or(s.KubeController.ServiceClusterIPRange,
		s.KubeAPI.ServiceClusterIPRange)
	s.Kubelet.ClusterDomain = strings.TrimSuffix(s.Kubelet.ClusterDomain, ".")
	if ranges := c.ServiceCIDRs(); len(ranges) > 0 && s.Kubelet.ClusterDNSServer == "" {
		address := ranges[0].Addr()
		for range 10 {
			address = address.Next()
		}
		s.Kubelet.ClusterDNSServer = address.String()
	}
}

func (c *Config) inherit(l *Login) {
	l.SSHKeyPath, l.SSHCertPath = cmp.Or(l.SSHKeyPath, c.SSHKeyPath), cmp.Or(l.SSHCertPath, c.SSHCertPath)
	l.SSHAgentAuth = l.SSHAgentAuth || c.SSHAgentAuth
	l.Bastion = c.fillBastion(l.Bastion)
}

// fillBastion returns nil for the block of empty values that `rke config` writes.
func (c *Config) fillBastion(b *Bastion) *Bastion {
	if b == nil {
		return nil
	}
	if b.Address == "" && b.User == "" && b.Bastion == nil {
		return nil
	}
	b.Address = canonicalAddress(b.Address)
	c.inherit(&b.Login)
	return b
}

// fillTagged gives each unset field the value of its "default" tag.
func fillTagged(v reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			fillTagged(v.Index(i))
		}
	case reflect.Pointer:
		fillTagged(v.Elem())
	case reflect.Struct:
		for _, f := range keysOf(v.Type()) {
			field := v.FieldByIndex(f.Index)
			text, tagged := f.Tag.Lookup("default")
			if !tagged || !field.IsZero() {
				fillTagged(field)
				continue
			}
			if field.Kind() == reflect.Pointer {
				field.Set(reflect.New(field.Type().Elem()))
				field = field.Elem()
			}
			new(report).decodeScalar(text, field, "")
		}
	default:
	}
}

func canonicalAddress(address string) string {
	address = strings.TrimSpace(address)
	if ip, err := netip.ParseAddr(strings.Trim(address, "[]")); err == nil {
		return ip.String()
	}
	return address
}

// nameFor makes a node name from an address. A name cannot hold colons, or end in a dash.
func nameFor(address string) string {
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
		return strings.ReplaceAll(ip.StringExpanded(), ":", "-")
	}
	return strings.ToLower(strings.TrimSuffix(address, "."))
}
