package config

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// A Registry is an image registry.
type Registry struct {
	URL               string   `json:"url" default:"docker.io" doc:"The registry, as HOST[:PORT][/PATH]."`
	User              string   `json:"user" doc:"User name."`
	Password          Secret   `json:"password" doc:"Password or token."`
	UserEnv           string   `json:"user_env" doc:"The workstation's environment variable that holds the user name."`
	PasswordEnv       string   `json:"password_env"`
	PasswordFile      string   `json:"password_file"`
	DockerCredentials bool     `json:"docker_credentials" doc:"Take the login from the workstation's Docker configuration and its credential helpers."`
	CACert            string   `json:"ca_cert" doc:"The registry's CA certificate, in PEM."`
	Mirrors           []string `json:"mirrors" doc:"Registries to try first, as HOST[:PORT][/PATH]. A mirror's login and CA go in an entry of its own."`
	IsDefault         bool     `json:"is_default" doc:"Pull the built-in images from this registry: url replaces the registry in their names."`
}

// Host is the registry's name and port, without a path.
func (r Registry) Host() string {
	host, _, _ := strings.Cut(r.URL, "/")
	return host
}

// A CredentialProvider is a program on the hosts that gives the kubelet short-lived logins.
type CredentialProvider struct {
	Name          string   `json:"name" doc:"File name of the program in credential_provider_dir, such as ecr-credential-provider."`
	MatchImages   []string `json:"match_images" doc:"The registries that the provider is for, such as *.dkr.ecr.*.amazonaws.com."`
	CacheDuration Duration `json:"cache_duration" default:"1h" doc:"How long a login is cached, unless the program returns a duration."`
	Args          []string `json:"args" doc:"Arguments of the program."`
	Env           []string `json:"env" doc:"Environment variables of the program, as NAME=VALUE."`
}

// Provided reports whether a credential provider is for a registry, whose login then stays off the hosts.
func (c *Config) Provided(r Registry) bool {
	for _, provider := range c.Services.Kubelet.CredentialProviders {
		for _, pattern := range provider.MatchImages {
			// As for the kubelet, a star stands for one label, and a path for all below it.
			host, folder, _ := strings.Cut(pattern, "/")
			matches, _ := path.Match(strings.ReplaceAll(host, ".", "/"), strings.ReplaceAll(r.Host(), ".", "/"))
			if matches && strings.HasPrefix(r.URL+"/", r.Host()+"/"+folder) {
				return true
			}
		}
	}
	return false
}

// RegistryFor returns the login for an image: that of the longest url that
// it starts with. It is the zero Registry if there is none.
func (c *Config) RegistryFor(image string) Registry {
	var best Registry
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return best
	}
	for _, registry := range c.PrivateRegistries {
		matches := strings.HasPrefix(named.Name()+"/", registry.URL+"/")
		if registry.User != "" && matches && len(registry.URL) > len(best.URL) {
			best = registry
		}
	}
	return best
}

// RegistryCAs returns the CAs in PEM, by the registry's name and port.
func (c *Config) RegistryCAs() map[string]string {
	cas := map[string]string{}
	for _, r := range c.PrivateRegistries {
		if r.CACert != "" {
			cas[r.Host()] += strings.TrimSpace(r.CACert) + "\n"
		}
	}
	return cas
}

// Mirrored returns an image's names in its registry's mirrors.
func (c *Config) Mirrored(image string) []string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil
	}
	var names []string
	for _, r := range c.PrivateRegistries {
		for _, mirror := range r.Mirrors {
			if rest, found := strings.CutPrefix(named.String(), r.URL+"/"); found {
				names = append(names, mirror+"/"+rest)
			}
		}
	}
	return names
}

const dockerHub = "docker.io"

// bareRegistry spells a registry as images' names do.
func bareRegistry(url string) string {
	url = strings.TrimSuffix(strings.TrimPrefix(url, "https://"), "/")
	host, folder, _ := strings.Cut(url, "/")
	hubNames := []string{dockerHub, "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"}
	if !slices.Contains(hubNames, host) {
		return url
	}
	// `docker login` shows the Hub with the version of its API.
	if folder == "v1" || folder == "v2" {
		return dockerHub
	}
	return path.Join(dockerHub, folder)
}

func isCloudRegistry(url string) bool {
	return regexp.MustCompile(`\.amazonaws\.com|gcr\.io|\.pkg\.dev|\.azurecr\.io`).MatchString(url)
}

func (c *Config) validateRegistries(r *report) {
	checkURL := func(at, url string) {
		if _, err := reference.ParseNamed(url + "/library/image"); err != nil {
			r.errorf(at, "%q is not HOST[:PORT][/PATH], such as registry.example.com:5000", url)
		}
	}
	for i, registry := range c.PrivateRegistries {
		at := item("private_registries", i)
		checkURL(at+".url", registry.URL)
		r.checkCA(at+".ca_cert", registry.CACert)
		hasUser := registry.User != "" || registry.UserEnv != ""
		hasPassword := isGiven(registry.Password, registry.PasswordEnv, registry.PasswordFile)
		if hasUser != hasPassword {
			r.errorf(at, "give both user and password, or neither")
		} else if hasUser && registry.DockerCredentials {
			r.errorf(at+".docker_credentials",
				"this entry also has a user and a password: remove them, or remove docker_credentials")
		}
		if registry.DockerCredentials && !c.Provided(registry) && isCloudRegistry(registry.URL) {
			r.advisef(at+".docker_credentials",
				"this login is likely short-lived, and each new login restarts every kubelet: "+
					"name a provider in services.kubelet.credential_providers")
		}
		for n, mirror := range registry.Mirrors {
			checkURL(item(at+".mirrors", n), mirror)
		}
		if len(registry.Mirrors) > 0 && registry.URL != registry.Host() {
			r.errorf(at+".mirrors", "are for a whole registry: put them in an entry whose url has no path")
		}
	}
	for i, provider := range c.Services.Kubelet.CredentialProviders {
		at := item("services.kubelet.credential_providers", i)
		if !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(provider.Name) || len(provider.MatchImages) == 0 {
			r.errorf(at, "needs both name (the program's file name) and match_images")
		}
		provider.CacheDuration.validate(r, at+".cache_duration")
		validateEnv(r, at+".env", provider.Env)
	}
}
