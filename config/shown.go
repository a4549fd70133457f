package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Shown returns a copy to print. It has the defaults that a new cluster would
// get from a workstation with no SSH configuration, and hides what looks like
// a secret among flags, variables and containerd's patch.
func (c *Config) Shown() *Config {
	shown := *c
	shown.KubernetesVersion = cmp.Or(c.KubernetesVersion, DefaultVersion().String())
	if v, err := ParseVersion(shown.KubernetesVersion); err == nil {
		shown.SystemImages = c.Images(v)
	}
	shown.SSHKeyPath = cmp.Or(c.SSHKeyPath, "~/.ssh/id_rsa")
	shown.Bastion = shown.shownBastion(c.Bastion)
	shown.Nodes = slices.Clone(c.Nodes)
	for i := range shown.Nodes {
		shown.fillLogin(&shown.Nodes[i].Login)
	}
	shown.Services.KubeAPI.SecretsEncryption.Enabled = cmp.Or(c.Services.KubeAPI.SecretsEncryption.Enabled, new(true))
	shown.hideSecrets()
	return &shown
}

// hideSecrets hides what looks like a secret in a copy of a configuration, and returns the secrets of the components.
func (c *Config) hideSecrets() []string {
	secrets := c.Services.hideSecrets()
	hide := func(s *NodeServices) {
		shown, more := s.withHiddenSecrets()
		*s, secrets = shown, append(secrets, more...)
	}
	c.Nodes, c.Pools = slices.Clone(c.Nodes), maps.Clone(c.Pools)
	for i := range c.Nodes {
		hide(&c.Nodes[i].NodeServices)
	}
	for name, pool := range c.Pools {
		c.Pools[name] = new(*pool)
		hide(&c.Pools[name].NodeServices)
	}
	c.hideAddonSecrets()
	return secrets
}

func (c *Config) fillLogin(l *Login) {
	l.Port = cmp.Or(l.Port, "22")
	l.SSHKeyPath = cmp.Or(l.SSHKeyPath, c.SSHKeyPath)
	l.Bastion = c.shownBastion(l.Bastion)
}

func (c *Config) shownBastion(b *Bastion) *Bastion {
	if b == nil {
		return nil
	}
	shown := *b
	c.fillLogin(&shown.Login)
	return &shown
}

// hideSecrets hides the secrets in flags and variables, and returns them. It copies each map and slice before changing
// it, because they are shared with the original configuration.
func (s *Services) hideSecrets() (secrets []string) {
	secretName := regexp.MustCompile(
		`(?i)(password|passwd|secret|token|credentials?|(access|secret|api|private)[_-]?key)$`)
	login := regexp.MustCompile(`://([^/\s:@]*:\S*)@`)
	hide := func(name, value string) string {
		harmless := strings.HasPrefix(value, "/") || value == "true" || value == "false"
		if secretName.MatchString(name) && !harmless {
			secrets = append(secrets, value)
			return hidden
		}
		for _, match := range login.FindAllStringSubmatch(value, -1) {
			secrets = append(secrets, match[1])
		}
		return login.ReplaceAllString(value, "://"+hidden+"@")
	}
	hideEnv := func(env []string) []string {
		env = slices.Clone(env)
		for i, variable := range env {
			if name, value, ok := strings.Cut(variable, "="); ok {
				env[i] = name + "=" + hide(name, value)
			}
		}
		return env
	}
	for _, service := range s.each() {
		service.ExtraEnv, service.ExtraArgs = hideEnv(service.ExtraEnv), maps.Clone(service.ExtraArgs)
		for name, value := range service.ExtraArgs {
			service.ExtraArgs[name] = hide(name, value)
		}
		service.ExtraArgsArray = maps.Clone(service.ExtraArgsArray)
		for name, values := range service.ExtraArgsArray {
			service.ExtraArgsArray[name] = make([]string, len(values))
			for i, value := range values {
				service.ExtraArgsArray[name][i] = hide(name, value)
			}
		}
	}
	s.Containerd.ExtraEnv, s.Etcd.Backup.ExtraEnv = hideEnv(s.Containerd.ExtraEnv), hideEnv(s.Etcd.Backup.ExtraEnv)
	s.Kubelet.CredentialProviders = slices.Clone(s.Kubelet.CredentialProviders)
	for i, provider := range s.Kubelet.CredentialProviders {
		s.Kubelet.CredentialProviders[i].Env = hideEnv(provider.Env)
	}
	if regexp.MustCompile(`(?i)password|auth|token`).MatchString(s.Containerd.ConfigPatch) {
		s.Containerd.ConfigPatch = hidden
	}
	return secrets
}
