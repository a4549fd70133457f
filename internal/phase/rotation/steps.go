package rotation

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/pki"
)

// Kubelets refresh their pods' volumes about once a minute.
const reachTimeout = 4 * time.Minute

// PublishCAs waits until the API gives out exactly the accepted CAs.
type PublishCAs struct {
	// OwnRoot is set if the user's flags decide what kube-root-ca.crt holds.
	OwnRoot bool
}

// Describe implements [plan.Step].
func (PublishCAs) Describe() plan.Description {
	return plan.Description{
		Action: "publish", Subject: "the CAs", Gate: "each kube-root-ca.crt has the CAs", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s PublishCAs) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return s.publish(ctx, env.API, env.PKI)
}

// caAPI is the part of the API client that [PublishCAs] uses.
type caAPI interface {
	SetAuthenticationCAs(ctx context.Context, client, frontProxy string) error
	WithOtherRootCA(ctx context.Context, bundle string) (namespaces []string, err error)
}

func (s PublishCAs) publish(ctx context.Context, api caAPI, keys pki.Bundle) error {
	authority := keys.Authorities[pki.KubernetesCA]
	err := api.SetAuthenticationCAs(ctx, authority.Trust(), keys.Authorities[pki.FrontProxyCA].Trust())
	if err != nil || s.OwnRoot {
		return err
	}
	return poll.Until(ctx, reachTimeout, func(ctx context.Context) error {
		behind, err := api.WithOtherRootCA(ctx, authority.Chains())
		if err == nil && behind != nil {
			return poll.NotYet(fmt.Errorf("kube-root-ca.crt is not up to date in %s\n"+
				"see `slipway logs HOST kube-controller-manager`", plan.ShortList(behind)))
		}
		return err
	})
}

// AwaitMounts waits until each running pod of a host has been given the new CA, or a token of the new key.
type AwaitMounts struct {
	Host   string
	Folder string // the kubelet's
	// One of these is set.
	CA, KeyID string
}

// Describe implements [plan.Step].
func (s AwaitMounts) Describe() plan.Description {
	if s.CA != "" {
		return plan.Description{Host: s.Host, Action: "await", Subject: "the new CA in its pods", Interruptible: true}
	}
	return plan.Description{Host: s.Host, Action: "await", Subject: "new tokens in its pods", Interruptible: true}
}

//go:embed scripts/read-mounts.sh
var readMountsScript string

// Run implements [plan.Step]. Of a token, only the header leaves the host.
func (s AwaitMounts) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.wait(ctx, env.Hosts[s.Host].Docker, env.API, report)
}

// A scriptRunner runs shell scripts on a host.
type scriptRunner interface {
	Script(ctx context.Context, script string, args ...string) (string, error)
}

// A podLister lists the pods that run on a node.
type podLister interface {
	Consumers(ctx context.Context, node string) ([]kube.Consumer, error)
}

// isCurrent reports whether a pod's ca.crt, or its token's header, is the new one. The script has removed line breaks.
func (s AwaitMounts) isCurrent(content string) bool {
	if s.CA != "" {
		return strings.Contains(content, strings.ReplaceAll(s.CA, "\n", ""))
	}
	return pki.KeyIDOf(content) == s.KeyID
}

func (s AwaitMounts) wait(ctx context.Context, host scriptRunner, api podLister, report plan.Report) error {
	file := "token"
	if s.CA != "" {
		file = "ca.crt"
	}
	return poll.Until(ctx, reachTimeout, func(ctx context.Context) error {
		out, err := host.Script(ctx, readMountsScript, s.Folder, file)
		if err != nil {
			return err
		}
		stale := map[string]bool{}
		for line := range strings.Lines(out) {
			if uid, content, _ := strings.Cut(strings.TrimSpace(line), " "); !s.isCurrent(content) {
				stale[uid] = true
			}
		}
		if len(stale) == 0 {
			return nil
		}
		pods, err := api.Consumers(ctx, s.Host)
		var behind []string
		for _, pod := range pods {
			if stale[pod.UID] {
				behind = append(behind, pod.Name)
			}
		}
		if err != nil || behind == nil {
			return err
		}
		report(0, 0, plan.ShortList(behind))
		return poll.NotYet(fmt.Errorf("the kubelet has not refreshed %s\n"+
			"delete these pods, and run the same command again", plan.ShortList(behind)))
	})
}

// RewriteSecrets stores every Secret again.
type RewriteSecrets struct{}

// Describe implements [plan.Step].
func (RewriteSecrets) Describe() plan.Description {
	return plan.Description{
		Action: "rewrite", Subject: "every Secret", Reason: "the encryption key has changed", Interruptible: true,
		Effect: plan.Change,
	}
}

// Run implements [plan.Step].
func (RewriteSecrets) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	progress := func(done, total int64) { report(0, 0, fmt.Sprint(done, " of ", total)) }
	if err := env.API.RewriteSecrets(ctx, progress); err != nil {
		return fmt.Errorf("%w\nthe old key is kept, and every Secret can be read: fix the cause, and run `slipway up`",
			err)
	}
	return nil
}
