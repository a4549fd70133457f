//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"gopkg.in/yaml.v3"
)

type clusterFile struct {
	Name       string            `yaml:"cluster_name"`
	Version    string            `yaml:"kubernetes_version"`
	KeyPath    string            `yaml:"ssh_key_path"`
	Nodes      []clusterNode     `yaml:"nodes"`
	Registries []clusterRegistry `yaml:"private_registries"`
	Images     map[string]string `yaml:"system_images"`
}

type clusterNode struct {
	Address string   `yaml:"address"`
	Name    string   `yaml:"hostname_override"`
	User    string   `yaml:"user"`
	Roles   []string `yaml:"role,flow"`
}

type clusterRegistry struct {
	URL       string `yaml:"url"`
	IsDefault bool   `yaml:"is_default"`
}

const namespaceHostSettings = `# Lab hosts share one kernel and one disk. Real hosts need none of this.
services:
  kubeproxy:
    extra_args:
      conntrack-max-per-core: 0
  kubelet:
    config:
      imageGCHighThresholdPercent: 100
      evictionHard:
        memory.available: 100Mi
  containerd:
    config_patch: |
      [plugins."io.containerd.grpc.v1.cri"]
      restrict_oom_score_adj = true
`

func (l *lab) printConfig(w io.Writer, roles []string) error {
	if len(roles) == 0 {
		return errors.New("config needs the roles of each host, such as: ecw ecw ecw w")
	}
	file := clusterFile{
		Name: l.name, Version: "v" + l.version(), KeyPath: l.keyPath(),
		Registries: []clusterRegistry{{URL: registryName, IsDefault: true}},
	}
	for i, letters := range roles {
		if letters == "" || strings.Trim(letters, "ecw") != "" {
			return fmt.Errorf("the roles %q are not made of e (etcd), c (controlplane) and w (worker)", letters)
		}
		h := host{l, i + 1}
		node := clusterNode{Address: h.ip4(), Name: h.name(), User: "admin"}
		for _, role := range []string{"etcd", "controlplane", "worker"} {
			if strings.Contains(letters, role[:1]) {
				node.Roles = append(node.Roles, role)
			}
		}
		file.Nodes = append(file.Nodes, node)
	}
	images, err := os.ReadFile(l.systemImages())
	if err != nil {
		return fmt.Errorf("the lab's images are not built, so run `lab up N` first: %w", err)
	}
	if err := json.Unmarshal(images, &file.Images); err != nil {
		return err
	}
	delete(file.Images, "kubernetes_services_sidecar")
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(file), encoder.Close()); err != nil {
		return err
	}
	rest := leftOut(file.Images)
	if !(host{l, 1}).isVM() {
		rest += namespaceHostSettings
	}
	_, err = io.WriteString(w, rest)
	return err
}
