package services

import (
	"embed"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
)

//go:embed scripts
var scripts embed.FS

// Only suites with forward secrecy and authenticated encryption. TLS 1.3 has no others.
const cipherSuites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256," +
	"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384," +
	"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"

// A builder assembles a component. Each method that adds a file returns its
// path for a flag, so a file that is named is also written and watched.
type builder struct {
	Component
	host host
	err  error
	// onHost is set if the program sees the host's files where they are, and not through binds.
	onHost bool
}

func (h host) begin(name, image, key string) *builder {
	return &builder{host: h, Component: Component{Key: key, Spec: docker.Spec{
		Name: name, Image: image, Reads: map[string]string{}, Labels: map[string]string{ClusterLabel: h.ID},
	}}}
}

// liveFile adds a file whose change needs no restart. A container finds it
// at the given path, though on the host /etc/kubernetes is under prefix_path.
func (b *builder) liveFile(path, content string) string {
	// Most files are the same on all hosts, which then share one copy of each.
	f := docker.File{Path: b.hostPath(path), Content: unique.Make(content).Value(), Mode: 0o600}
	if b.host.readByEtcd(path) {
		f.UID, f.GID = b.host.Config.Services.Etcd.UID, b.host.Config.Services.Etcd.GID
	}
	if !slices.Contains(b.Files, f) {
		b.Files = append(b.Files, f)
	}
	if b.onHost {
		return f.Path
	}
	return path
}

func (b *builder) file(path, content string) string {
	b.Spec.Reads[b.hostPath(path)] = docker.Sum(content)
	return b.liveFile(path, content)
}

func (b *builder) hostPath(path string) string {
	if b.host.inPod != nil {
		return path
	}
	return underPrefix(b.host.Config, path)
}

// underPrefix moves a path in /etc/kubernetes under prefix_path.
func underPrefix(c *config.Config, path string) string {
	if strings.HasPrefix(path+"/", configDir+"/") {
		return c.HostPath(path)
	}
	return path
}

// bindConfig shows a container a folder of /etc/kubernetes.
func (b *builder) bindConfig(dir string) {
	b.Spec.Binds = append(b.Spec.Binds, b.hostPath(dir)+":"+dir+":ro")
}

func (b *builder) script(name string) string {
	content, err := scripts.ReadFile("scripts/" + name)
	b.err = errors.Join(b.err, err)
	return b.file(path.Join(HomeDir, name), string(content))
}

// encode writes a Kubernetes configuration file. JSON is YAML, and leaves no doubt about what is text.
func encode[T any](b *builder, value T) string {
	encoded, err := json.MarshalIndent(value, "", "  ")
	b.err = errors.Join(b.err, err)
	return string(encoded) + "\n"
}

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// flags are a program's built-in flags, without their dashes.
type flags map[string]string

// run sets the command, with the user's flags over the built-in ones, and returns the result.
func (b *builder) run(program []string, builtIn flags, user config.Service) flags {
	all := maps.Clone(builtIn)
	maps.Copy(all, b.host.inPod[b.Spec.Name])
	maps.Copy(all, user.ExtraArgs)
	// These are lists, to which users mean to add.
	for _, name := range []string{"enable-admission-plugins", "feature-gates", "node-labels"} {
		if builtIn[name] != "" && user.ExtraArgs[name] != "" {
			all[name] = mergeLists(builtIn[name], user.ExtraArgs[name], user.ExtraArgs["disable-admission-plugins"])
		}
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_, typed := user.ExtraArgs[name]
		if typed || len(user.ExtraArgsArray[name]) == 0 {
			args = append(args, "--"+name+"="+all[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(user.ExtraArgsArray)) {
		for _, value := range user.ExtraArgsArray[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	b.Spec.Command = slices.Concat(program, args)
	b.addEnv(user.ExtraEnv)
	for _, bind := range user.ExtraBinds {
		if strings.Contains(bind, ":") {
			// Docker refuses two binds onto one path, so the user's bind replaces the built-in bind.
			sameTarget := func(own string) bool { return bindTarget(own) == bindTarget(bind) }
			b.Spec.Binds = append(slices.DeleteFunc(b.Spec.Binds, sameTarget), bind)
		}
	}
	if len(user.ExtraArgs)+len(user.ExtraArgsArray)+len(builtIn["feature-gates"]) > 0 {
		b.FlagCheck = &docker.Spec{
			Name: "slipway-check-" + b.Spec.Name, Image: b.Spec.Image,
			// --help would skip the feature gates
			Command: slices.Concat([]string{"/usr/local/bin/" + b.Spec.Name}, args, []string{"--version"}),
		}
	}
	return all
}

// mergeLists returns the built-in items that the user neither sets nor turns off, followed by the user's items.
func mergeLists(ours, theirs, off string) string {
	named := strings.Split(theirs+","+off, ",")
	kept := slices.DeleteFunc(strings.Split(ours, ","), func(own string) bool {
		name, _, _ := strings.Cut(own, "=")
		return slices.ContainsFunc(named, func(item string) bool {
			return strings.HasPrefix(strings.TrimSpace(item)+"=", name+"=")
		})
	})
	return strings.Join(append(kept, theirs), ",")
}

// runKubernetes is run, with what every Kubernetes component is given.
func (b *builder) runKubernetes(program []string, builtIn flags, user config.Service) flags {
	var gates []string
	for _, name := range slices.Sorted(maps.Keys(b.host.Config.FeatureGates)) {
		gates = append(gates, name+"="+strconv.FormatBool(b.host.Config.FeatureGates[name]))
	}
	if gates != nil {
		builtIn["feature-gates"] = strings.Join(gates, ",")
	}
	return b.run(program, builtIn, user)
}

func (b *builder) addEnv(env []string) {
	for _, variable := range env {
		if name, _, ok := strings.Cut(variable, "="); ok {
			sameName := func(own string) bool { return strings.HasPrefix(own, name+"=") }
			b.Spec.Env = append(slices.DeleteFunc(b.Spec.Env, sameName), variable)
		}
	}
}

func bindTarget(bind string) string { return path.Clean(strings.Split(bind, ":")[1]) }

// port reads a flag that holds a port, or an address with one.
func (f flags) port(name string, otherwise int) int {
	text := f[name]
	if _, port, err := net.SplitHostPort(text); err == nil {
		text = port
	}
	if port, err := strconv.Atoi(text); err == nil {
		return port
	}
	return otherwise
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func join[T interface{ String() string }](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.String()
	}
	return strings.Join(texts, ",")
}
