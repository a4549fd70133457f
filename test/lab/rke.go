//go:build linux

package main

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"golang.org/x/sync/errgroup"
)

//go:embed rke
var rkeManifests embed.FS

// An rkeCluster is laid out on the hosts as one that RKE made, with fresh keys.
type rkeCluster struct {
	lab        *lab
	roles      []string
	images     map[string]string
	keys       map[string]*rkePair
	encryption string
}

func (r *rkeCluster) is(h host, role string) bool { return strings.Contains(r.roles[h.n-1], role) }

func (r *rkeCluster) with(role string) (hosts []host) {
	for i := range r.roles {
		if h := (host{r.lab, i + 1}); r.is(h, role) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (l *lab) imitateRKE(ctx context.Context, roles []string) error {
	if l.release.minor != rkeMinor {
		return errors.New("this needs LAB_KUBERNETES=" + rkeMinor)
	}
	var file strings.Builder
	if err := errors.Join(l.up(ctx, len(roles)), l.printConfig(&file, roles)); err != nil {
		return err
	}
	r := &rkeCluster{lab: l, roles: roles}
	listed, err := os.ReadFile(l.systemImages())
	if err = errors.Join(err, json.Unmarshal(listed, &r.images)); err != nil {
		return err
	}
	r.makeKeys()
	g, gctx := errgroup.WithContext(ctx)
	for _, h := range r.with("") {
		g.Go(func() error { return r.setUp(gctx, h) })
	}
	// The add-ons are left to RKE's defaults, or to what it is running.
	text := regexp.MustCompile(`(?m)^(network|ingress|monitoring):.*\n`).ReplaceAllString(file.String(), "")
	text = strings.NewReplacer("v1.30.3\n", "v1.30.3-rancher1-1\n", "services:\n", "services:\n  kube-api: {secrets_encryption_config: {enabled: true}}\n").Replace(text)
	err = errors.Join(g.Wait(), writeFile("cluster.yml", text), writeFile("cluster.rkestate", r.state()), writeFile("kube_config_cluster.yml", r.adminKubeconfig()))
	if err != nil {
		return err
	}
	return r.fill(ctx)
}

func (r *rkeCluster) setUp(ctx context.Context, h host) error {
	on := func(input string, argv ...string) error {
		argv, err := h.asRoot(argv...)
		if err != nil {
			return err
		}
		return feed(ctx, input, argv...)
	}
	for name, content := range r.files(h) {
		if err := on(content, "sh", "-c", `mkdir -p /etc/kubernetes/ssl; umask 077; cat >"/etc/kubernetes/$0"`, name); err != nil {
			return err
		}
	}
	for _, command := range r.commands(h) {
		if err := on("", strings.Fields(strings.ReplaceAll(command, "@", ssl))...); err != nil {
			return err
		}
	}
	return nil
}

func feed(ctx context.Context, input string, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%.300s: %w\n%s", strings.Join(argv, " "), err, out)
	}
	return nil
}

func (r *rkeCluster) state() string {
	type object = map[string]any
	var nodes []object
	for _, h := range r.with("") {
		nodes = append(nodes, object{
			"address": h.ip4(), "internalAddress": h.ip4(), "hostnameOverride": h.name(), "role": r.roleNames(h),
			"user": "admin", "port": "22",
		})
	}
	provider := func(name string, wanted bool) object {
		return object{"provider": map[bool]string{true: name, false: "none"}[wanted]}
	}
	state := object{"certificatesBundle": r.keys, "encryptionConfig": r.encryption, "rkeConfig": object{
		"kubernetesVersion": "v1.30.3-rancher1-1", "nodes": nodes, "network": object{"plugin": "flannel"},
		"clusterName": r.lab.name, "sshKeyPath": r.lab.keyPath(),
		"privateRegistries": []object{{"url": registryName, "isDefault": true}},
		"dns":               provider("coredns", true), "ingress": provider("nginx", true), "monitoring": provider("metrics-server", withAddOns()),
		"services": object{
			"kubeApi":        object{"serviceClusterIpRange": "10.43.0.0/16", "secretsEncryptionConfig": object{"enabled": true}},
			"kubeController": object{"clusterCidr": "10.42.0.0/16"},
			"kubelet":        object{"clusterDomain": "cluster.local", "clusterDnsServer": "10.43.0.10"},
		},
	}}
	encoded, _ := json.MarshalIndent(object{"desiredState": state, "currentState": state}, "", "  ")
	return string(encoded)
}

func (r *rkeCluster) roleNames(h host) []string {
	return slices.DeleteFunc([]string{"controlplane", "etcd", "worker"}, func(role string) bool { return !r.is(h, role[:1]) })
}

// fill puts into the API what RKE does. Each add-on is applied with kubectl, and kept in a ConfigMap.
func (r *rkeCluster) fill(ctx context.Context) error {
	kubectl := func(input, args string) error {
		argv := append([]string{r.lab.cached(r.lab.release.toolsDir(), "kubectl"), "--kubeconfig=kube_config_cluster.yml", "--cache-dir=" + r.lab.path("home", "cache")}, strings.Fields(args)...)
		return until(ctx, 4*time.Minute, func(ctx context.Context) error { return feed(ctx, input, inNetns(r.lab.netns(), argv...)...) })
	}
	manifests, err := template.ParseFS(rkeManifests, "rke/*")
	names := []string{"rbac", "rke-network-plugin", "rke-coredns-addon", "rke-ingress-controller"}
	if withAddOns() {
		names = append(names, "rke-metrics-addon")
	}
	do := func(input, args string) {
		if err == nil {
			err = kubectl(input, args)
		}
	}
	do("", "get --raw /readyz")
	for _, name := range names {
		var text strings.Builder
		err = cmp.Or(err, manifests.ExecuteTemplate(&text, name+".yaml", r.images))
		if do(text.String(), "apply -f -"); name != "rbac" {
			do(text.String(), "-n kube-system create configmap "+name+" --from-file="+name+"=/dev/stdin")
		}
	}
	do(r.state(), "-n kube-system create secret generic full-cluster-state --from-file=full-cluster-state=/dev/stdin")
	for _, h := range r.with("") {
		for _, role := range r.roleNames(h) {
			do("", "label --overwrite node "+h.name()+" node-role.kubernetes.io/"+role+"=true")
			if effect := map[string]string{"etcd": "NoExecute", "controlplane": "NoSchedule"}[role]; !r.is(h, "w") {
				do("", "taint --overwrite node "+h.name()+" node-role.kubernetes.io/"+role+"=true:"+effect)
			}
		}
	}
	do("", "wait --for=condition=Ready --timeout=20s nodes --all")
	do("", "-n kube-system wait --for=condition=Available --timeout=20s deployments --all")
	do("", "wait --for=condition=Ready --timeout=20s pods --all -A")
	return err
}
