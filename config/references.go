package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxReferencedBytes limits a file that holds a secret, or that goes to the hosts.
const maxReferencedBytes = 1 << 20

// A Use says which work needs a value that cluster.yml takes from the environment or from a file.
type Use int

// The uses.
const (
	ForSSH Use = iota + 1
	ForRegistries
	ForBucket
	ForCharts
	ForHosts // the value is written to hosts, and has none of the other uses
	ForStaticPods
)

// An unreadValue is a reference that led to no value.
type unreadValue struct {
	use Use
	err error
}

// CheckReferences returns an [InvalidError] if a variable or a file that some work needs could not be read.
// Reading cluster.yml does not fail for that, because most commands need only some of the secrets.
func (c *Config) CheckReferences(uses ...Use) error {
	mistakes := map[string]error{}
	for path, unread := range c.unread {
		if slices.Contains(uses, unread.use) {
			mistakes[path] = unread.err
		}
	}
	return c.Invalid(mistakes)
}

// A secretKey is a key of cluster.yml that has the forms KEY, KEY_env and KEY_file.
type secretKey struct {
	path      string
	use       Use
	value     *Secret
	env, file string
}

func (c *Config) secretKeys() []secretKey {
	const s3Path = "services.etcd.backup_config.s3backupconfig."
	webhook, cloud, etcd := &c.Authentication.Webhook, &c.CloudProvider, &c.Services.Etcd
	s3, encryption := &etcd.Backup.S3, &c.Services.KubeAPI.SecretsEncryption
	keys := []secretKey{
		{
			"authentication.webhook.config_file", ForHosts,
			&webhook.ConfigFile, webhook.ConfigFileEnv, webhook.ConfigFileFile,
		},
		{"cloud_provider.customCloudProvider", ForHosts, &cloud.Config, cloud.ConfigEnv, cloud.ConfigFile},
		{"services.etcd.key", ForHosts, &etcd.Key, etcd.KeyEnv, etcd.KeyFile},
		{s3Path + "access_key", ForBucket, &s3.AccessKey, s3.AccessKeyEnv, s3.AccessKeyFile},
		{s3Path + "secret_key", ForBucket, &s3.SecretKey, s3.SecretKeyEnv, s3.SecretKeyFile},
		{customEncryptionPath, ForHosts, (*Secret)(&encryption.Custom), encryption.CustomEnv, encryption.CustomFile},
	}
	for i := range c.PrivateRegistries {
		r, at := &c.PrivateRegistries[i], item("private_registries", i)
		keys = append(keys, secretKey{at + ".password", ForRegistries, &r.Password, r.PasswordEnv, r.PasswordFile})
	}
	for i := range c.HelmCharts {
		chart, at := &c.HelmCharts[i], item("helm_charts", i)
		keys = append(keys, secretKey{at + ".password", ForCharts, &chart.Password, chart.PasswordEnv, chart.PasswordFile})
	}
	if c.Bastion != nil {
		keys = append(keys, c.Bastion.secretKeys("bastion_host")...)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		keys = append(keys, c.Pools[name].secretKeys(child("pools", name))...)
	}
	for i := range c.Nodes {
		keys = append(keys, c.Nodes[i].secretKeys(item("nodes", i))...)
	}
	return keys
}

const customEncryptionPath = "services.kube-api.secrets_encryption_config.custom_config"

func (l *Login) secretKeys(at string) []secretKey {
	keys := []secretKey{{at + ".ssh_key", ForSSH, &l.SSHKey, l.SSHKeyEnv, l.SSHKeyFile}}
	if l.Bastion != nil {
		keys = append(keys, l.Bastion.secretKeys(at+".bastion_host")...)
	}
	return keys
}

// isReferenced reports whether a struct takes one of its fields from a variable or a file.
func isReferenced(parent reflect.Value, f reflect.StructField) bool {
	if !isSecret(f.Type) {
		return false
	}
	return !parent.FieldByName(f.Name+"Env").IsZero() || !parent.FieldByName(f.Name+"File").IsZero()
}

func isSecret(t reflect.Type) bool {
	return t == reflect.TypeFor[Secret]() || t == reflect.TypeFor[SecretObject]()
}

// A resolver reads what cluster.yml refers to.
type resolver struct {
	config *Config
	report *report
	// skips is set for a file that is only shown, whose references are not this workstation's.
	skips bool
	// files has each file that was read, since a pipe can be read only once.
	files map[string][]byte
}

func (c *Config) readReferences(r *report, skip bool) {
	c.unread = map[string]unreadValue{}
	refs := resolver{c, r, skip, map[string][]byte{}}
	for _, key := range c.secretKeys() {
		refs.fillSecret(key)
	}
	for i := range c.HelmCharts {
		chart := &c.HelmCharts[i]
		chart.envValues = map[string]Secret{}
		for name, variable := range chart.ValuesEnv {
			at := child(item("helm_charts", i)+".values_env", name)
			chart.envValues[name] = Secret(cleanSecret(refs.variable(at, ForCharts, variable)))
		}
	}
	c.readStaticPods(refs)
	for i := range c.Files {
		switch f, at := &c.Files[i], item("files", i); {
		case f.Source != "":
			f.data = string(refs.file(at+".source", ForHosts, f.Source))
		case f.ContentEnv != "":
			f.data = refs.variable(at+".content_env", ForHosts, f.ContentEnv)
		default:
			f.data = f.Content
		}
	}
}

func (refs resolver) fillSecret(key secretKey) {
	var text string
	switch {
	case key.env == "" && key.file == "":
		return
	case key.env != "" && key.file != "":
		refs.report.errorf(key.path+"_file", "cannot be used together with %s_env: keep one of them", lastKey(key.path))
	case key.env != "":
		text = refs.variable(key.path+"_env", key.use, key.env)
	default:
		text = refs.text(key.path+"_file", key.use, key.file)
	}
	if key.use == ForSSH && cleanSecret(text) != "" && !strings.Contains(text, "PRIVATE KEY") {
		refs.fail(key.path, key.use, fmt.Errorf("%s must hold the text of a private key; "+
			"a key's path goes in ssh_key_path", key.env+key.file))
	}
	if *key.value != "" {
		refs.report.advisef(key.path, "has no effect, since the value also comes from a variable or a file: remove it")
	}
	*key.value = Secret(cleanSecret(text))
	if key.path == customEncryptionPath && text != "" {
		*key.value = Secret(refs.object(key, text))
	}
}

func lastKey(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// cleanSecret gives a secret the line ends that it would have in cluster.yml. A single line has none.
func cleanSecret(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if line := strings.TrimRight(text, "\n"); !strings.Contains(line, "\n") {
		return line
	}
	return text
}

func (refs resolver) fail(at string, use Use, err error) {
	refs.config.unread[at] = unreadValue{use, err}
}

var errSkipped = errors.New("was not read")

// variable never repeats a wrong name, because the likely mistake is to write the secret in its place.
func (refs resolver) variable(at string, use Use, name string) string {
	if !isVariableName(name) {
		refs.report.errorf(at, "is not the name of a variable: write only the name, such as MY_PASSWORD, with no $")
		return ""
	}
	value := os.Getenv(name)
	switch {
	case refs.skips:
		refs.fail(at, use, errSkipped)
		return ""
	case cleanSecret(value) == "":
		refs.fail(at, use, fmt.Errorf("the value must come from $%s, which is not set or is empty", name))
	}
	return value
}

func isVariableName(name string) bool {
	isOther := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.", r)
	}
	return name != "" && !strings.ContainsFunc(name, isOther)
}

func (refs resolver) text(at string, use Use, name string) string {
	content := refs.file(at, use, name)
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil {
		refs.fail(at, use, fmt.Errorf("%s cannot be decoded: %w; save the file as UTF-8", name, err))
	} else if content != nil && cleanSecret(text) == "" {
		refs.fail(at, use, fmt.Errorf("%s has only blank lines: put the value there", name))
	}
	return text
}

// file returns nil if the file cannot be read.
func (refs resolver) file(at string, use Use, name string) []byte {
	if content, known := refs.files[name]; known {
		return content
	}
	if refs.skips {
		refs.fail(at, use, errSkipped)
		return nil
	}
	content, err := refs.config.ReadFile(name)
	if err != nil {
		refs.fail(at, use, err)
		return nil
	}
	refs.files[name] = content
	return content
}

// ReadFile reads a small file that cluster.yml names. It finds the file as [Config.Locate] does.
// An empty file is an error, since a failed export or decryption leaves such a file.
func (c *Config) ReadFile(name string) ([]byte, error) {
	path, err := c.Locate(name)
	if inHome, found := strings.CutPrefix(path, "~/"); found {
		path, err = os.UserHomeDir()
		path = filepath.Join(path, inHome)
	}
	if err != nil {
		return nil, err
	}
	content, err := readAtMost(path, maxReferencedBytes+1)
	switch {
	case err != nil:
		return nil, err
	case len(content) > maxReferencedBytes:
		return nil, fmt.Errorf("%s is over %d MiB, which is the limit for such a file", path, maxReferencedBytes>>20)
	case len(content) == 0:
		return nil, fmt.Errorf("%s is empty: put the content there, or remove the key", path)
	}
	return content, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// object reads YAML as if it stood in cluster.yml. The parser's messages may quote the secret, so they are left out.
func (refs resolver) object(key secretKey, text string) SecretObject {
	var object SecretObject
	r := newReport(nil)
	if root := r.readYAML([]byte(text)); root != nil {
		r.decode(root, reflect.ValueOf(&object).Elem(), "")
	}
	if len(r.errors) > 0 || object == "" {
		refs.report.errorf(key.path, "what %s holds is not YAML with keys and values", key.env+key.file)
		return ""
	}
	return object
}
