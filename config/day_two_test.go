package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAddressesAreReadInEachFormThatUsersWrite(t *testing.T) {
	c := mustParse(t, oneNode+`load_balancer:
  addresses: [192.0.2.10, "192.0.2.20 - 192.0.2.22", 192.0.2.252/30]
  api_address: " 192.0.2.9"`)
	var got []string
	for _, r := range c.LoadBalancer.Ranges() {
		got = append(got, fmt.Sprint(r, " ", len(slices.Collect(r.Usable))))
	}
	// The last address of the CIDR ends in 255.
	const want = "192.0.2.10 1, 192.0.2.20-192.0.2.22 3, 192.0.2.252-192.0.2.255 3, 192.0.2.9 1"
	if strings.Join(got, ", ") != want || len(c.Warnings()) > 0 {
		t.Errorf("got %q and %v", got, c.Warnings())
	}
}

func TestMistakesInAddressesVolumesAndLoginsAreNamed(t *testing.T) {
	const provider = "authentication: {oidc: {issuer_url: 'https://login.example.com', client_id: k"
	for _, c := range []struct{ settings, path, says string }{
		{"load_balancer: {addresses: [192.0.2.20-30]}", "load_balancer.addresses[0]", "not an address or a range"},
		{"load_balancer: {addresses: [192.0.2.30-192.0.2.20]}", "load_balancer.addresses[0]", "not an address or a range"},
		{"load_balancer: {addresses: [192.0.2.240/24]}", "load_balancer.addresses[0]", "one address or all of 192.0.2.0/24"},
		{"load_balancer: {addresses: [192.0.2.0/24]}", "load_balancer.addresses[0]", "the address of the node"},
		{"load_balancer: {addresses: [10.43.1.1]}", "load_balancer.addresses[0]", "overlaps the pod or Service network"},
		{"load_balancer: {addresses: ['2001:db8::1']}", "load_balancer.addresses[0]", "IP family"},
		{"load_balancer: {addresses: [192.0.2.8/29], api_address: 192.0.2.9}", APIAddressKey, "only once"},
		{"load_balancer: {api_address: api.example.com}", APIAddressKey, "not one IP address"},
		{"load_balancer: {ingress_address: 192.0.2.9}\ningress: {provider: none}", IngressAddressKey, "ingress.provider is none"},
		{"ingress: {provider: none, gateway_api: true}", "ingress.gateway_api", "needs the built-in controller"},
		{"storage: {provider: longhorn}", "storage.provider", "local-path"},
		{"storage: {provider: local-path, path: data}", "storage.path", "absolute path"},
		{"authentication: {oidc: {issuer_url: 'http://login.example.com', client_id: k}}", "authentication.oidc.issuer_url", "https"},
		{"authentication: {oidc: {issuer_url: 'https://a.example/.well-known/openid-configuration', client_id: k}}", "authentication.oidc.issuer_url", "discovery"},
		{provider + ", groups_prefix: sys}}", "authentication.oidc.groups_prefix", "pass as the cluster's own"},
		{provider + ", username_prefix: '-'}}", "authentication.oidc.username_prefix", "pass as the cluster's own"},
		{provider + ", ca_cert: ca.pem}}", "authentication.oidc.ca_cert", "not its path"},
		{provider + ", bindings: [{group: a}]}}", "authentication.oidc.bindings[0].cluster_role", "ClusterRole"},
		{provider + "}}\nservices: {kube-api: {extra_args: {oidc-client-id: x}}}", "services.kube-api.extra_args.oidc-client-id", "only one of them"},
	} {
		problems := errorsOf(t, oneNode+c.settings)
		if len(problems) != 1 || problems[0].Path != c.path || !strings.Contains(problems[0].Message, c.says) {
			t.Errorf("%s: got %v", c.settings, problems)
		}
	}
}

func TestTheProvisionersImageIsNotTakenForOneOfRKEs(t *testing.T) {
	const own = "mirror.example.com/rancher/local-path-provisioner:v1"
	if got := mustParse(t, oneNode+"system_images: {local_path: "+own+"}").Images(DefaultVersion()).LocalPath; got != own {
		t.Errorf("got %s", got)
	}
}
