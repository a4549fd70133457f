package canal

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/templates"
)

// Read returns what the API has of Canal. It is nil if Canal is gone.
func Read(ctx context.Context, api *kube.Client) (*actual.Canal, error) {
	set, err := kube.Read[appsv1.DaemonSet](ctx, api, templates.CanalDaemonSet())
	if set == nil || err != nil {
		return nil, err
	}
	definitions, err := kube.Definitions(ctx, api, templates.IsCalicoGroup)
	if err != nil {
		return nil, err
	}
	seen := &actual.Canal{Confined: set.Spec.Template.Spec.NodeSelector[templates.CanalLabel] != ""}
	for _, d := range definitions {
		inUse, err := readInUse(ctx, api, d)
		if err != nil {
			return nil, err
		}
		seen.Objects, seen.InUse = append(seen.Objects, d.Ref), append(seen.InUse, inUse...)
	}
	for _, r := range templates.CanalObjects() {
		live, err := kube.Read[metav1.PartialObjectMetadata](ctx, api, r)
		if err != nil {
			return nil, err
		}
		if live != nil {
			seen.Objects = append(seen.Objects, r)
		}
	}
	return seen, nil
}

// checkUnused looks again, since someone may have written one of Calico's policies since the plan was made.
func checkUnused(ctx context.Context, api *kube.Client) error {
	now, err := Read(ctx, api)
	if now == nil || err != nil {
		return err
	}
	return inUseError(now.InUse)
}

const felixKind = "FelixConfiguration"

// isPolicy is true of the kinds in which users write what Calico enforces. Calico makes no such object by itself.
func isPolicy(kind string) bool {
	return strings.HasSuffix(kind, "NetworkPolicy") || strings.HasSuffix(kind, "NetworkSet") || kind == "HostEndpoint"
}

func readInUse(ctx context.Context, api *kube.Client, d kube.Definition) ([]string, error) {
	if !isPolicy(d.Defines) && d.Defines != felixKind {
		return nil, nil
	}
	objects, err := kube.Instances(ctx, api, d)
	if err != nil {
		return nil, err
	}
	var inUse []string
	for _, o := range objects {
		name := d.Name + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
		if d.Defines != felixKind {
			inUse = append(inUse, name)
			continue
		}
		settings, err := kube.Read[felixConfiguration](ctx, api, o)
		if err != nil {
			return nil, err
		}
		for _, key := range settings.otherDataPaths() {
			inUse = append(inUse, "the setting "+key+" of "+name)
		}
	}
	return inUse, nil
}

type felixConfiguration struct {
	Spec struct {
		BPF       bool   `json:"bpfEnabled"`
		WireGuard bool   `json:"wireguardEnabled"`
		NFTables  string `json:"nftablesMode"`
	} `json:"spec"`
}

// otherDataPaths names the settings with which Calico does more to packets than its iptables rules do.
func (c *felixConfiguration) otherDataPaths() []string {
	if c == nil {
		return nil
	}
	var keys []string
	if c.Spec.BPF {
		keys = append(keys, "bpfEnabled")
	}
	if c.Spec.WireGuard {
		keys = append(keys, "wireguardEnabled")
	}
	if c.Spec.NFTables == "Enabled" {
		keys = append(keys, "nftablesMode")
	}
	return keys
}
