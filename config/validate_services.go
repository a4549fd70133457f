package config

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	kubelet "k8s.io/kubelet/config/v1beta1"
	strictjson "sigs.k8s.io/json"
)

func (c *Config) validateServices(r *report) {
	for _, s := range c.everyService() {
		s.validate(r)
	}
	for _, flag := range []string{"data-dir", "wal-dir"} {
		if dir, set := c.Services.Etcd.ExtraArgs[flag]; set && c.EtcdHostPath(dir) == "" {
			r.errorf("services.etcd.extra_args."+flag,
				"%s would be lost with etcd's container: use a folder under %s, or add a bind for it", dir, EtcdMount)
		}
	}
	if dir, set := c.Services.Kubelet.ExtraArgs["root-dir"]; set {
		validateOwnFolder(r, "services.kubelet.extra_args.root-dir", dir)
	}
	validateKubelet(r, "services.kubelet", c.Services.Kubelet.Service, c.Services.Kubelet.Config)
	c.validateListeners(r)
	c.Services.Containerd.validateDataDir(r)
	c.Services.Containerd.validate(r, "services.containerd", c.SystemImages.Containerd != "")
	c.validateNodeServices(r)
}

func validateKubelet(r *report, at string, s Service, fields Object) {
	for i, bind := range s.ExtraBinds {
		if parts := strings.Split(bind, ":"); len(parts) > 1 && path.Clean(parts[0]) != path.Clean(parts[1]) {
			r.warnf(item(at+".extra_binds", i),
				"has no effect: the kubelet sees the host's own files, so it finds this folder at %s", parts[0])
		}
	}
	validateObject[kubelet.KubeletConfiguration](r, at+".config", fields)
}

func (s namedService) validate(r *report) {
	flagName := regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	for key, names := range map[string][]string{
		"extra_args":       slices.Collect(maps.Keys(s.ExtraArgs)),
		"extra_args_array": slices.Collect(maps.Keys(s.ExtraArgsArray)),
	} {
		for _, name := range names {
			at := s.path + "." + key + "." + name
			if !flagName.MatchString(name) {
				r.errorf(at, "is not a valid flag name: write it without leading dashes, as `name: value`")
			} else if fix := reservedFlag(s.path, name); fix != "" {
				r.errorf(at, "cannot be set here: %s", fix)
			}
		}
	}
	for i, bind := range s.ExtraBinds {
		if path.IsAbs(bind) && !strings.Contains(bind, ":") {
			r.warnf(item(s.path+".extra_binds", i), "has no effect: to bind the host's folder, write %s:%[1]s", bind)
		} else if bind != "" && !isBind(bind) {
			r.errorf(item(s.path+".extra_binds", i), "%q is not /HOST/PATH:/CONTAINER/PATH[:OPTIONS]", bind)
		}
	}
	validateEnv(r, s.path+".extra_env", s.ExtraEnv)
}

func isBind(text string) bool {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 {
		return false
	}
	return path.IsAbs(parts[0]) && path.IsAbs(parts[1])
}

// reservedFlag says what to use instead of a flag that other parts of the cluster depend on.
func reservedFlag(service, flag string) string {
	switch lastKey(service) + " " + flag {
	case "kube-api secure-port":
		return "the hosts reach the API servers on 6443; for another port outside, put a load balancer in api_endpoint"
	case "kube-api encryption-provider-config":
		return "put that file's content in secrets_encryption_config.custom_config, " +
			"so that its keys are kept in the state"
	case "kubelet hostname-override":
		return "use each node's hostname_override"
	case "etcd initial-advertise-peer-urls":
		return "each member is known by its node's internal_address"
	case "etcd name", "etcd initial-cluster", "etcd initial-cluster-state", "etcd force-new-cluster":
		return "etcd's membership follows the nodes that have the role etcd"
	}
	return ""
}

func validateEnv(r *report, at string, env []string) {
	for i, variable := range env {
		// The message does not repeat the value, which may be a secret.
		if variable != "" && strings.Index(variable, "=") < 1 {
			r.errorf(item(at, i), "is not NAME=VALUE")
		}
	}
}

// validateOwnFolder checks a folder whose content `slipway remove` deletes.
func validateOwnFolder(r *report, at, dir string) {
	if !path.IsAbs(dir) || path.Clean(dir) == "/" || strings.ContainsAny(dir, ":\n") {
		r.errorf(at, "%q is not an absolute path below /", dir)
	}
}

// containerdPatch has the settings of a config_patch that Slipway must know of.
type containerdPatch struct {
	Version     int
	Root, State string
	GRPC        struct{ Address string }
	Plugins     struct {
		CRI struct {
			EnableSELinux *bool `toml:"enable_selinux"`
			Registry      struct {
				Mirrors map[string]struct{}
				Configs map[string]struct{ TLS *struct{} }
			}
		} `toml:"io.containerd.grpc.v1.cri"`
	}
}

func (p containerdPatch) setsTLS() bool {
	for _, registry := range p.Plugins.CRI.Registry.Configs {
		if registry.TLS != nil {
			return true
		}
	}
	return false
}

func (c Containerd) patched() (all containerdPatch) {
	for _, patch := range c.Patches() {
		_ = toml.Unmarshal([]byte(patch), &all) // validation has checked it
	}
	return all
}

// PatchesRegistries reports whether config_patch names mirrors or CAs in containerd's older way.
func (c Containerd) PatchesRegistries() bool {
	patch := c.patched()
	return patch.setsTLS() || len(patch.Plugins.CRI.Registry.Mirrors) > 0
}

// PatchedSELinux returns the value that config_patch gives enable_selinux, or nil if it gives none.
func (c Containerd) PatchedSELinux() *bool {
	return c.patched().Plugins.CRI.EnableSELinux
}

func (c Containerd) validateDataDir(r *report) {
	validateOwnFolder(r, "services.containerd.data_dir", c.DataDir)
	if dir := path.Clean(c.DataDir); dir == "/var/lib/containerd" || dir == "/var/lib/docker" {
		r.errorf("services.containerd.data_dir", "%s is Docker's data folder: give containerd a folder of its own", dir)
	}
}

func (c Containerd) validate(r *report, block string, ownImage bool) {
	at := block + ".config_patch"
	validateEnv(r, block+".extra_env", c.ExtraEnv)
	var patch containerdPatch
	err := toml.Unmarshal([]byte(c.ConfigPatch), &patch)
	if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := placed.Position()
		r.errorf(at, "is not valid TOML at its line %d: %v", line, err)
	} else if err != nil {
		r.errorf(at, "is not valid TOML: %v", err)
	}
	if patch.Version != 0 && patch.Version != 2 {
		r.errorf(at, "is in format %d: write it in version 2, which every containerd reads", patch.Version)
	}
	if patch.Root != "" || patch.State != "" || patch.GRPC.Address != "" {
		r.errorf(at, "cannot set root, state or grpc.address; for the data folder, use data_dir")
	}
	if patch.setsTLS() && !ownImage {
		r.errorf(at, "has a registry's tls table, which containerd 2 ignores: give the CA under private_registries")
	} else if c.PatchesRegistries() {
		r.warnf(at,
			"sets mirrors or tls for a registry, so image pulls ignore the mirrors and CAs in private_registries: "+
				"move these settings to private_registries")
	}
}

// validateObject checks an embedded object against its Kubernetes type. An
// unknown field is only a warning, since another version may know it.
func validateObject[T any](r *report, at string, object Object) {
	if object == "" {
		return
	}
	unknown, err := strictjson.UnmarshalStrict([]byte(object), new(T), strictjson.DisallowUnknownFields)
	if err != nil {
		wrongType := regexp.MustCompile(`unmarshal (\w+).* field \w*\.(\S+) of type (\S+)`)
		if m := wrongType.FindStringSubmatch(err.Error()); m != nil {
			r.errorf(child(at, m[2]), "found a %s, but this field takes the type %s", m[1], m[3])
		} else {
			r.errorf(at, "%v", err)
		}
	}
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			r.warnf(child(at, field.FieldPath()), "Kubernetes has no such field; check its spelling and case")
		}
	}
}
