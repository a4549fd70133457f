package services

import (
	"bytes"
	"encoding/base64"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
)

// staysOnHosts is true of a login that the kubelet and containerd are given.
func (h host) staysOnHosts(r config.Registry) bool { return r.User != "" && !h.Config.Provided(r) }

// registryLogins gives pods the logins of private_registries, in Docker's format.
func (b *builder) registryLogins(path string) {
	type login struct {
		Auth string `json:"auth"`
	}
	logins := map[string]login{}
	for _, r := range b.host.Config.PrivateRegistries {
		url := r.URL
		if url == "docker.io" {
			url = "https://index.docker.io/v1/"
		}
		// containerd would offer a login from the kubelet to the mirrors too.
		if b.host.staysOnHosts(r) && len(b.host.Config.Mirrored(r.URL+"/image")) == 0 {
			logins[url] = login{base64.StdEncoding.EncodeToString([]byte(r.User + ":" + string(r.Password)))}
		}
	}
	if len(logins) > 0 {
		b.file(path, encode(b, map[string]map[string]login{"auths": logins}))
	}
}

func (b *builder) credentialProviders(f flags) {
	type variable struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	type provider struct {
		APIVersion  string     `json:"apiVersion"`
		Name        string     `json:"name"`
		MatchImages []string   `json:"matchImages"`
		Cache       string     `json:"defaultCacheDuration"`
		Args        []string   `json:"args,omitempty"`
		Env         []variable `json:"env,omitempty"`
	}
	settings := b.host.Config.Services.Kubelet
	var providers []provider
	for _, given := range settings.CredentialProviders {
		p := provider{
			"credentialprovider.kubelet.k8s.io/v1", given.Name, given.MatchImages, given.CacheDuration.Value().String(),
			given.Args, nil,
		}
		for _, text := range given.Env {
			name, value, _ := strings.Cut(text, "=")
			p.Env = append(p.Env, variable{name, value})
		}
		providers = append(providers, p)
	}
	if providers == nil {
		return
	}
	f["image-credential-provider-bin-dir"] = settings.CredentialProviderDir
	f["image-credential-provider-config"] = b.file(path.Join(configDir, "credential-providers.yaml"), encode(b, struct {
		typeMeta
		Providers []provider `json:"providers"`
	}{typeMeta{"kubelet.config.k8s.io/v1", "CredentialProviderConfig"}, providers}))
}

// containerdLogins are for what containerd pulls with no login from the kubelet: the pause image, and from mirrors and
// what they mirror.
func (h host) containerdLogins() table {
	wanted := []config.Registry{h.Config.RegistryFor(h.images.Pause)}
	for _, r := range h.Config.PrivateRegistries {
		if len(h.Config.Mirrored(r.URL+"/image")) > 0 {
			wanted = append(wanted, r)
		}
		for _, mirror := range r.Mirrors {
			wanted = append(wanted, h.Config.RegistryFor(mirror+"/image"))
		}
	}
	logins := table{}
	for _, r := range wanted {
		if h.staysOnHosts(r) {
			logins[serverOf(r.Host())] = table{"auth": table{"username": r.User, "password": string(r.Password)}}
		}
	}
	return logins
}

func serverOf(registry string) string {
	if registry == "docker.io" {
		return "registry-1.docker.io"
	}
	return registry
}

// mirrors writes containerd's hosts.toml for each registry that has some. It reads these at each pull.
func (b *builder) mirrors() {
	type server struct {
		Server       string   `toml:"server,omitempty"`
		CA           string   `toml:"ca,omitempty"`
		Capabilities []string `toml:"capabilities,omitempty"`
		OverridePath bool     `toml:"override_path,omitempty"`
	}
	cas := map[string]string{}
	for registry := range b.host.Config.RegistryCAs() {
		cas[registry] = docker.CAPath(registry)
	}
	for _, r := range b.host.Config.PrivateRegistries {
		if len(r.Mirrors) == 0 {
			continue
		}
		text, err := toml.Marshal(server{Server: "https://" + serverOf(r.URL), CA: cas[r.URL]})
		b.err = errors.Join(b.err, err)
		// One table at a time, since their order counts.
		for _, mirror := range r.Mirrors {
			name, folder, _ := strings.Cut(mirror, "/")
			one, err := toml.Marshal(map[string]map[string]server{"host": {
				"https://" + path.Join(name, "v2", folder): {
					CA: cas[name], Capabilities: []string{"pull", "resolve"}, OverridePath: true,
				},
			}})
			text, b.err = append(text, bytes.TrimPrefix(one, []byte("[host]\n"))...), errors.Join(b.err, err)
		}
		b.liveFile(path.Join(docker.CertsDir, r.URL, "hosts.toml"), string(text))
	}
}

// proxyEnv passes Docker's proxy on to containerd, and keeps the cluster's own traffic, such as a CNI plugin's, away
// from it.
func (h host) proxyEnv() []string {
	proxy := h.facts.Proxy
	sets := func(names ...string) bool {
		return slices.ContainsFunc(h.Config.Services.Containerd.ExtraEnv, func(variable string) bool {
			name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
			return slices.Contains(names, name)
		})
	}
	ranges := join(h.Config.ServiceCIDRs()) + "," + join(h.Config.PodCIDRs())
	direct := strings.Trim(proxy.Except+",localhost,127.0.0.1,"+ranges, ",")
	var env []string
	switch {
	case sets("HTTP_PROXY", "HTTPS_PROXY"):
	case proxy.HTTP+proxy.HTTPS == "" || proxy.Masked():
		return nil
	default:
		env = []string{"HTTP_PROXY=" + proxy.HTTP, "HTTPS_PROXY=" + proxy.HTTPS}
	}
	if sets("NO_PROXY") {
		return env
	}
	return append(env, "NO_PROXY="+direct)
}
