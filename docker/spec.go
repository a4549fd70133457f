package docker

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// fingerprintLabel holds a hash of each part of the spec, so that a plan can name the part that differs.
const fingerprintLabel = "slipway.spec"

// A Spec describes a container. All share the host's network.
type Spec struct {
	Name       string
	Image      string
	Command    []string // the program by absolute path, then its arguments
	FirstStart []string // more arguments, which count only when there is no data yet: a change replaces nothing
	Env        []string
	Binds      []string
	User       string // UID:GID; root if empty
	Privileged bool   // with the host's processes and cgroups
	Abrupt     bool   // stop it with SIGKILL, because it would wait for its clients to disconnect
	// HostIPCAndUTS is for a container that starts pods: a pod that asks for the host's namespaces gets this
	// container's namespaces.
	HostIPCAndUTS bool
	Reads         map[string]string // hashes of the files that it reads only at start, by path
	Labels        map[string]string
}

// Sum is the hash by which contents are compared.
func Sum(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:])
}

func (s Spec) fingerprint() map[string]string {
	parts := map[string]string{ImagePart: s.Image, "privileges": fmt.Sprint(s.User, s.Privileged)}
	for _, word := range s.Command {
		name, _, isFlag := strings.Cut(word, "=")
		if !isFlag || !strings.HasPrefix(name, "--") {
			name = "command"
		}
		parts[name] += word + "\x00"
	}
	for _, variable := range s.Env {
		name, _, _ := strings.Cut(variable, "=")
		parts["$"+name] = variable
	}
	for _, bind := range s.Binds {
		parts["bind "+bind] = ""
	}
	// These parts are left out when they have their usual value, so that adding them replaced only the containers that
	// use them.
	if s.Abrupt {
		parts["stop signal"] = "SIGKILL"
	}
	if s.HostIPCAndUTS {
		parts["namespaces"] = "ipc uts"
	}
	maps.Copy(parts, s.Reads)
	for label, value := range s.Labels {
		parts[strings.TrimPrefix(label, "slipway.")] = value
	}
	for name, value := range parts {
		parts[name] = Sum(value)[:16]
	}
	return parts
}

// Ours reports whether Slipway made the container.
func (c Container) Ours() bool { return c.Labels[fingerprintLabel] != "" }

// OneOff reports whether Slipway made the container for a single step. The helper is the only lasting container whose
// name starts with "slipway-".
func (c Container) OneOff() bool {
	return c.Ours() && strings.HasPrefix(c.Name, "slipway-") && c.Name != HelperName
}

// Differences names the parts in which a container differs from the spec: flags, files, the image. It never shows a
// value.
func (s Spec) Differences(c Container) []string {
	var has map[string]string
	_ = json.Unmarshal([]byte(c.Labels[fingerprintLabel]), &has) // an unreadable label differs in every part
	wants := s.fingerprint()
	var names []string
	for name, sum := range wants {
		if has[name] != sum {
			names = append(names, name)
		}
	}
	for name := range has {
		if _, kept := wants[name]; !kept {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// HasFlag reports whether Slipway created the container with exactly this flag, as --name=value.
func (c Container) HasFlag(flag string) bool {
	name, _, _ := strings.Cut(flag, "=")
	return c.part(name) == Spec{Command: []string{flag}}.fingerprint()[name]
}

// HasVariable reports whether Slipway created the container with exactly this environment variable, as NAME=VALUE.
func (c Container) HasVariable(variable string) bool {
	name, _, _ := strings.Cut("$"+variable, "=")
	return c.part(name) == Spec{Env: []string{variable}}.fingerprint()[name]
}

func (c Container) part(name string) string {
	var parts map[string]string
	_ = json.Unmarshal([]byte(c.Labels[fingerprintLabel]), &parts) // an unreadable label has no part
	return parts[name]
}

// StartedWith reports whether a container read exactly this file when it started. An empty file stands for no file.
func (c Container) StartedWith(f File) bool {
	var s Spec
	if f.Content != "" {
		s.Reads = map[string]string{f.Path: Sum(f.Content)}
	}
	return !slices.Contains(s.Differences(c), f.Path)
}

// AsCreated returns the container that the spec makes, as [Engine.Containers] would list it.
func (s Spec) AsCreated() Container {
	encoded, _ := json.Marshal(s.fingerprint()) // strings always encode
	labels := map[string]string{fingerprintLabel: string(encoded)}
	maps.Copy(labels, s.Labels)
	return Container{Name: s.Name, Image: s.Image, Running: true, Labels: labels}
}

func (e *Engine) translate(s Spec, restart container.RestartPolicyMode) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Image: s.Image, Entrypoint: s.Command[:1], Cmd: slices.Concat(s.Command[1:], s.FirstStart),
		Env: s.Env, User: s.User, Labels: s.AsCreated().Labels, StopSignal: "SIGTERM",
	}
	if s.Abrupt {
		config.StopSignal = "SIGKILL"
	}
	if config.User == "" {
		config.User = "0:0"
	}
	host := &container.HostConfig{
		Binds: s.Binds, NetworkMode: "host", UsernsMode: "host", RestartPolicy: container.RestartPolicy{Name: restart},
		// Under SELinux the binds are system folders, which must not be relabelled.
		SecurityOpt: []string{"label=disable"},
	}
	if s.Privileged {
		host.Privileged, host.PidMode, host.CgroupnsMode = true, "host", container.CgroupnsModeHost
	}
	if s.HostIPCAndUTS {
		host.IpcMode, host.UTSMode = container.IPCModeHost, "host"
	}
	// Docker's default driver never rotates. Any other is the admin's choice, and stays.
	if e.info.loggingDriver == "json-file" {
		host.LogConfig = container.LogConfig{
			Type: "json-file", Config: map[string]string{"max-size": "20m", "max-file": "5"},
		}
	}
	return config, host
}

// ImagePart is how [Spec.Differences] names a difference in the image.
const ImagePart = "image"
