package rke

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A TerraformCluster is one rke_cluster resource in Terraform's state.
type TerraformCluster struct {
	// Address is what `terraform state rm` takes.
	Address            string
	ClusterFile, State string
}

type terraformState struct {
	Version       int
	EncryptedData string `json:"encrypted_data"` // OpenTofu's
	Resources     []struct {
		Module, Mode, Type, Name string
		Instances                []struct {
			IndexKey   json.RawMessage `json:"index_key"`
			Deposed    string
			Attributes json.RawMessage
		}
	}
}

const pullState = "give the output of `terraform state pull`"

// ParseTerraform finds the cluster with an address in Terraform's state. With no address, there must be one cluster.
func ParseTerraform(data []byte, address string) (TerraformCluster, error) {
	all, err := terraformClusters(data)
	if err != nil {
		return TerraformCluster{}, err
	}
	var addresses []string
	for _, c := range all {
		addresses = append(addresses, c.Address)
	}
	i := slices.Index(addresses, address)
	switch {
	case len(all) == 0:
		return TerraformCluster{}, errors.New("it has no rke_cluster resource\n" +
			"check the folder and the workspace with `terraform state list`; " +
			"after `terraform state rm`, give the backup that Terraform has written")
	case address == "" && len(all) == 1:
		i = 0
	case i < 0:
		return TerraformCluster{}, fmt.Errorf("its rke_cluster resources are %s\nchoose one of them with --resource",
			strings.Join(addresses, ", "))
	}
	return all[i].complete()
}

func terraformClusters(data []byte) ([]TerraformCluster, error) {
	var state terraformState
	switch err := json.Unmarshal(data, &state); {
	case err != nil:
		return nil, fmt.Errorf("it is not Terraform's state: %w\n%s", err, pullState)
	case state.EncryptedData != "":
		return nil, errors.New("it is encrypted\ngive the output of `tofu state pull`")
	case state.Version != 4:
		return nil, errors.New("it is not a state in the format of Terraform 0.12 and later\n" + pullState)
	}
	var all []TerraformCluster
	for _, r := range state.Resources {
		for _, instance := range r.Instances {
			if r.Mode != "managed" || r.Type != "rke_cluster" || instance.Deposed != "" {
				continue
			}
			address := strings.TrimPrefix(r.Module+"."+r.Type+"."+r.Name, ".")
			if instance.IndexKey != nil {
				address += "[" + string(instance.IndexKey) + "]"
			}
			var attributes struct {
				File  string `json:"rke_cluster_yaml"`
				State string `json:"rke_state"`
			}
			if err := json.Unmarshal(instance.Attributes, &attributes); err != nil {
				return nil, fmt.Errorf("read %s: %w", address, err)
			}
			all = append(all, TerraformCluster{address, attributes.File, attributes.State})
		}
	}
	return all, nil
}

// complete checks RKE's state, and writes the cluster.yml from it if Terraform has kept none.
func (c TerraformCluster) complete() (TerraformCluster, error) {
	states, err := Parse([]byte(c.State))
	if err == nil && c.ClusterFile == "" {
		c.ClusterFile, err = states[0].ClusterFile()
	}
	if err != nil {
		return c, fmt.Errorf("the rke_state of %s: %w\nif the cluster runs, read its state with --from-host",
			c.Address, err)
	}
	return c, nil
}
