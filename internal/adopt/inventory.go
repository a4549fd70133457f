package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// An Inventory is what was read of RKE's cluster, in addition to the [actual.Cluster].
type Inventory struct {
	RKE   *rke.State
	Hosts map[string]*RKEHost
	kube.Workloads
	// KeyNames names the encryption keys that the stored Secrets use.
	KeyNames []string
	// OnlyLocal lists, for each image that no registry is seen to have, the hosts that run it.
	OnlyLocal     map[string][]string
	MissingImages []MissingImage
	// DeprecatedAPIs is read only in a cluster that cannot be adopted as it is.
	DeprecatedAPIs []kube.DeprecatedAPI
	// FullDisks has an error for each host that has no room for a copy of the pods' images.
	FullDisks []error
}

// An RKEHost is one host as RKE runs it.
type RKEHost struct {
	Containers map[string]docker.Status // by the name of our component
	Files      map[string]string        // by their path in the containers
	Has        map[string]bool          // which of [HostPaths] exist
	Facts      *hosts.Facts             // nil if the host's own tools could not gather them
}

func (h *RKEHost) flags(component string) rke.Flags { return rke.FlagsOf(h.Containers[component].Args) }

// HostPath maps a path in a component's container to the path on the host. It is empty if no bind covers the path.
func (h *RKEHost) HostPath(component, inside string) string {
	for dir := path.Clean(inside); dir != "/" && dir != "."; dir = path.Dir(dir) {
		if source, bound := h.Containers[component].Mounts[dir]; bound {
			return path.Join(source, strings.TrimPrefix(path.Clean(inside), dir))
		}
	}
	return ""
}

// SSLFile is the path of a certificate or a key in RKE's containers.
func SSLFile(name string) string { return "/etc/kubernetes/ssl/" + name + ".pem" }

// KeyFiles lists the files that show whether a state belongs to this host, and the component that mounts them.
func (h *RKEHost) KeyFiles() (component string, paths []string) {
	if !h.Containers[services.APIServer].Exists {
		return services.Kubelet, []string{SSLFile(pki.KubernetesCA)}
	}
	paths = []string{SSLFile(pki.KubernetesCA), SSLFile(pki.FrontProxyCA), SSLFile(rke.TokenKey + "-key")}
	if file := h.flags(services.APIServer)["encryption-provider-config"]; file != "" {
		paths = append(paths, file)
	}
	return services.APIServer, paths
}

// State converts RKE's state, and gives it a new cluster id. It fails if RKE's state does not belong to these hosts.
// Where the hosts and RKE's state differ, the hosts are right.
func (s Inventory) State(theirs *rke.State) (*state.State, error) {
	stated, err := theirs.Convert()
	if err != nil {
		return nil, err
	}
	seen, encryption := stated.Successor(), map[string]bool{}
	seen.Identity.EtcdMembers = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Hosts)) {
		h := s.Hosts[name]
		if !stated.IsCA(pki.KubernetesCA, h.Files[SSLFile(pki.KubernetesCA)]) {
			return nil, fmt.Errorf("its CA differs from the CA on %s", name)
		}
		if member := h.flags(services.Etcd)["name"]; member != "" {
			seen.Identity.EtcdMembers[name] = member
		}
		if !h.Containers[services.APIServer].Exists {
			continue
		}
		tokens := pki.TokenKeys{Signing: pki.Key(h.Files[SSLFile(rke.TokenKey+"-key")])}
		flags := h.flags(services.APIServer)
		sameFrontProxy := stated.IsCA(pki.FrontProxyCA, h.Files[SSLFile(pki.FrontProxyCA)])
		if !sameFrontProxy || tokens.KeyID() != stated.PKI.Tokens.KeyID() {
			return nil, fmt.Errorf("its front-proxy CA or its service-account key differs from the one on %s", name)
		}
		seen.Identity.TokenIssuer = flags["service-account-issuer"]
		seen.Identity.TokenAudiences = strings.Split(cmp.Or(flags["api-audiences"], seen.Identity.TokenIssuer), ",")
		seen.Adoption.UnverifiedKubelets = flags["kubelet-certificate-authority"] == ""
		if err := rke.SetEncryption(seen, h.Files[flags["encryption-provider-config"]]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		encryption[seen.EncryptionConfig()] = true
		if len(encryption) > 1 {
			return nil, errors.New("the control-plane hosts have different encryption keys: finish RKE's last run")
		}
	}
	return seen, nil
}
