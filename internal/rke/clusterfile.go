package rke

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/slipway-k8s/slipway/config"
)

// ClusterFile writes the cluster.yml of RKE's last run, with RKE's defaults filled in. It has the secrets of that file.
func (s *State) ClusterFile() (string, error) {
	var document yaml.Node
	// The parser's own error may quote a secret.
	if err := yaml.Unmarshal(s.wholeConfig, &document); err != nil || len(s.Config.Nodes) == 0 {
		return "", errors.New("RKE's state has no configuration that can be read")
	}
	root := document.Content[0]
	respell(root, config.Keys(), "")
	toBlockStyle(root)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return "", fmt.Errorf("write the configuration: %w", err)
	}
	return text.String(), nil
}

// respell gives a block of the state the keys that it has in cluster.yml. A key that is not known stays as it is.
func respell(block *yaml.Node, keys []config.Key, parent string) {
	if block.Kind == yaml.SequenceNode {
		for _, item := range block.Content {
			respell(item, keys, parent)
		}
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(block.Content, 2) {
		name, value := pair[0], pair[1]
		key := config.Key{Name: name.Value}
		if i := slices.IndexFunc(keys, func(k config.Key) bool { return folded(k.Name) == folded(key.Name) }); i >= 0 {
			key = keys[i]
		}
		name.Value = key.Name
		if key.Keys != nil {
			respell(value, key.Keys, key.Name)
		}
		isEmpty := value.Kind != yaml.ScalarNode && len(value.Content) == 0 || value.ShortTag() == "!!null"
		if !isEmpty && !addedByRKE(parent, key, value.Value) {
			kept = append(kept, name, value)
		}
	}
	block.Content = kept
}

// folded is equal for a key of cluster.yml, and the name of that key in the state.
func folded(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}

// addedByRKE is true of what RKE stores with the configuration, and that does not describe the cluster.
// Its images would also keep `rke up` from changing the version.
func addedByRKE(parent string, key config.Key, value string) bool {
	isImageOfRKE := strings.Contains("/"+value, "/rancher/")
	switch key.Name {
	case "restore", "rotate_certificates", "rotate_encryption_key", "addon_job_timeout", "enable_cri_dockerd", "image":
		return true
	case "infra_container_image":
		return isImageOfRKE
	}
	return parent == "system_images" && (key.Type == "" || isImageOfRKE)
}

// toBlockStyle undoes JSON's braces and quotes. The encoder quotes again whatever needs that.
func toBlockStyle(n *yaml.Node) {
	n.Style = 0
	for _, inner := range n.Content {
		toBlockStyle(inner)
	}
}
