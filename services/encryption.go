package services

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
)

// These types hold the parts of an EncryptionConfiguration that say which keys it has.
type (
	encryptionConfig struct {
		Resources []encryptedResources `json:"resources"`
	}
	encryptedResources struct {
		Resources []string                        `json:"resources"`
		Providers []map[string]encryptionProvider `json:"providers"`
	}
	encryptionProvider struct {
		Keys []providerKey `json:"keys,omitempty"`
		Name string        `json:"name,omitempty"` // of a KMS plugin
	}
	providerKey struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
)

// EncryptionConfig returns the custom configuration if there is one, or else a configuration for the keys. It is empty
// if Secrets are not encrypted.
func EncryptionConfig(keys []EncryptionKey, custom string) string {
	if custom != "" || len(keys) == 0 {
		return custom
	}
	secrets := encryptedResources{Resources: []string{"secrets"}}
	// Unencrypted Secrets can always be read. The identity provider comes last, unless it also writes.
	if keys[0].Provider == Plain {
		secrets.Providers = append(secrets.Providers, map[string]encryptionProvider{Plain: {}})
	}
	for _, k := range keys {
		if k.Provider != Plain {
			secrets.Providers = append(secrets.Providers, map[string]encryptionProvider{
				k.Provider: {Keys: []providerKey{{k.Name, k.Secret}}},
			})
		}
	}
	if keys[0].Provider != Plain {
		secrets.Providers = append(secrets.Providers, map[string]encryptionProvider{Plain: {}})
	}
	encoded, _ := json.Marshal(encryptionConfig{[]encryptedResources{secrets}}) // every field encodes
	return string(encoded)
}

// EncryptionKeys is the reverse of [EncryptionConfig]. It reports false for a configuration that keys alone cannot
// describe.
func EncryptionKeys(text string) ([]EncryptionKey, bool) {
	all := ciphers(text)
	var keys []EncryptionKey
	for i, c := range all["secrets"] {
		switch {
		case c.provider != Plain && c.secret == "":
			return nil, false
		case c.provider != Plain:
			keys = append(keys, EncryptionKey{c.provider, c.name, []byte(c.secret)})
		case i == 0 && len(all["secrets"]) > 1:
			keys = append(keys, EncryptionKey{Provider: Plain})
		}
	}
	onlySecrets := len(all) == 1 && all["secrets"] != nil
	return keys, text == "" || onlySecrets
}

func (b *builder) encryption(f flags) {
	if text := EncryptionConfig(b.host.Encryption,
		string(b.host.Config.Services.KubeAPI.SecretsEncryption.Custom)); text != "" {
		f["encryption-provider-config"] = b.file(sslPath("encryption.yaml"),
			EncryptionFile(b.host.Config, text).Content)
	}
}

// EncryptionFile is an [EncryptionConfig] as the API servers get it.
func EncryptionFile(c *config.Config, text string) docker.File {
	f := docker.File{Path: c.HostPath(sslPath("encryption.yaml"))}
	if text != "" {
		// it is JSON of our own making
		f.Content, _ = withType(text, typeMeta{"apiserver.config.k8s.io/v1", "EncryptionConfiguration"})
		f.Content += "\n"
	}
	return f
}

// A cipher is one way to store data: a provider with one of its keys.
type cipher struct{ provider, name, secret string }

// ciphers lists, for each resource, the ciphers that can read it. The first cipher also writes it.
func ciphers(text string) map[string][]cipher {
	var c encryptionConfig
	_ = json.Unmarshal([]byte(text), &c) // what cannot be read has no keys
	byResource := map[string][]cipher{}
	for _, group := range slices.Backward(c.Resources) {
		var list []cipher
		for _, providers := range group.Providers {
			for kind, p := range providers {
				for _, k := range p.Keys {
					list = append(list, cipher{kind, k.Name, string(k.Secret)})
				}
				if len(p.Keys) == 0 {
					list = append(list, cipher{provider: kind, name: p.Name})
				}
			}
		}
		for _, resource := range group.Resources {
			byResource[resource] = list
		}
	}
	return byResource
}

func ciphersOf(all map[string][]cipher, resource string) []cipher {
	for _, name := range []string{resource, "*.", "*.*"} {
		if len(all[name]) > 0 {
			return all[name]
		}
	}
	return []cipher{{provider: Plain}}
}

// UnreadableAfter names a key that writes data under one configuration, and that the next one cannot read with.
func UnreadableAfter(before, after string) string { return firstLost(before, after, 1) }

// DroppedBy names any key that one configuration reads with, and the next one does not.
func DroppedBy(before, after string) string { return firstLost(before, after, math.MaxInt) }

// SecretsWriterChanges reports whether two configurations write Secrets differently.
func SecretsWriterChanges(before, after string) bool {
	return ciphersOf(ciphers(before), "secrets")[0] != ciphersOf(ciphers(after), "secrets")[0]
}

// firstLost describes the first cipher that the next configuration lacks. It checks at most limit ciphers of each
// resource.
func firstLost(before, after string, limit int) string {
	old, next := ciphers(before), ciphers(after)
	for _, all := range []map[string][]cipher{old, next} {
		for resource := range all {
			for i, c := range ciphersOf(old, resource) {
				switch {
				case i >= limit || slices.Contains(ciphersOf(next, resource), c):
				case c.name == "":
					return "the provider " + c.provider + " for " + resource
				default:
					return "the " + c.provider + " key " + c.name + " for " + resource
				}
			}
		}
	}
	return ""
}
