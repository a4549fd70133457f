package config

import (
	"fmt"
	"slices"
	"testing"
)

func TestIngressOptionsBecomeTraefikFlags(t *testing.T) {
	const provider = "providers.kubernetesingressnginx."
	flags, lost := Ingress{
		Options: map[string]string{
			"proxy-body-size": "8m", "proxy-buffer-size": "huge", "proxy-buffering": "on", "proxy-read-timeout": "9",
			"use-forwarded-headers": "true", "use-proxy-protocol": "false", "proxy-real-ip-cidr": "192.0.2.0/24",
		},
		ExtraArgs: map[string]string{"accessLog": "", "enable-ssl-passthrough": ""},
	}.Flags()
	want := map[string]string{
		provider + "proxybodysize": "8388608", provider + "proxybuffering": "true", provider + "proxyreadtimeout": "9",
		"entrypoints.web.forwardedheaders.trustedips":       "192.0.2.0/24",
		"entrypoints.websecure.forwardedheaders.trustedips": "192.0.2.0/24",
		"accesslog": "true",
	}
	if fmt.Sprint(flags) != fmt.Sprint(want) {
		t.Errorf("got %v", flags)
	}
	if !slices.Equal(lost, []string{"options.proxy-buffer-size", "extra_args.enable-ssl-passthrough"}) {
		t.Errorf("lost %v", lost)
	}
}

func TestDNSReplicasFollowTheLargerOfNodesAndCores(t *testing.T) {
	scale := mustParse(t, oneNode+"dns: {linear_autoscaler_params: {max: 5}}").DNS.Scale
	for _, c := range []struct{ nodes, cores, want int }{{1, 2, 1}, {2, 4, 2}, {9, 18, 3}, {4, 512, 4}, {100, 200, 5}} {
		if got := scale.Replicas(c.nodes, c.cores); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAPercentageOfNodesRoundsDownToAtLeastOne(t *testing.T) {
	strategy := mustParse(t, oneNode).UpgradeStrategy
	got := []int{strategy.AtOnce(Worker, 3), strategy.AtOnce(Worker, 29), strategy.AtOnce(ControlPlane, 29)}
	if !slices.Equal(got, []int{1, 2, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestWhatCountsAsAServerABindOrAnEndpoint(t *testing.T) {
	for _, c := range []struct {
		accepts   func(string) bool
		good, bad []string
	}{
		{isDNSServer, []string{"192.0.2.1", "[2001:db8::1]:53"}, []string{"a.example", "fe80::1%a", "[fe80::1%a]:53"}},
		{isBind, []string{"/a:/b", "/a:/b:ro"}, []string{"/a", "a:/b", "/a:b", "/a:/b:ro:z"}},
		{isEndpointURL, []string{"http://a:9000"}, []string{"ftp://a", "https://a/b", "https://u@a", "https://"}},
		{isEtcdURL, []string{"https://a:2379"}, []string{"http://a:2379", "https://a", "://"}},
	} {
		for _, text := range slices.Concat(c.good, c.bad) {
			if got := c.accepts(text); got != slices.Contains(c.good, text) {
				t.Errorf("%q: got %t", text, got)
			}
		}
	}
}

func TestSecretsListsWhatALogMayContain(t *testing.T) {
	c := mustParse(t, oneNode+`private_registries: [{url: r.example, user: u, password: one}]
services: {kube-api: {extra_env: [API_TOKEN=two, TOKEN=/a/path, LEVEL=3]}}`)
	if got := c.Secrets(); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("got %q", got)
	}
}
