package rotation

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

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
	authority := env.PKI.Authorities[pki.KubernetesCA]
	if err := env.API.SetAuthenticationCAs(ctx, authority.Trust(), env.PKI.Authorities[pki.FrontProxyCA].Trust()); err != nil || s.OwnRoot {
		return err
	}
	return poll.Until(ctx, reachTimeout, func(ctx context.Context) error {
		behind, err := env.API.WithOtherRootCA(ctx, authority.Chains())
		if err == nil && behind != nil {
			return poll.NotYet(fmt.Errorf("kube-root-ca.crt is not up to date in %s\n"+
				"see `slipway logs HOST kube-controller-manager`", plan.Few(behind)))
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
	file, current := "token", func(header string) bool { return pki.KeyIDOf(header) == s.KeyID }
	if s.CA != "" {
		file, current = "ca.crt", func(bundle string) bool {
			return strings.Contains(bundle, strings.ReplaceAll(s.CA, "\n", ""))
		}
	}
	return poll.Until(ctx, reachTimeout, func(ctx context.Context) error {
		out, err := env.Hosts[s.Host].Docker.Script(ctx, readMountsScript, s.Folder, file)
		if err != nil {
			return err
		}
		stale := map[string]bool{}
		for line := range strings.Lines(out) {
			if uid, content, _ := strings.Cut(strings.TrimSpace(line), " "); !current(content) {
				stale[uid] = true
			}
		}
		if len(stale) == 0 {
			return nil
		}
		pods, err := env.API.Consumers(ctx, s.Host)
		var behind []string
		for _, pod := range pods {
			if stale[pod.UID] {
				behind = append(behind, pod.Name)
			}
		}
		if err != nil || behind == nil {
			return err
		}
		report(0, 0, plan.Few(behind))
		return poll.NotYet(fmt.Errorf("the kubelet has not refreshed %s\n"+
			"delete these pods, and run the same command again", plan.Few(behind)))
	})
}

// RewriteSecrets stores every Secret again.
type RewriteSecrets struct{}

// Describe implements [plan.Step].
func (RewriteSecrets) Describe() plan.Description {
	return plan.Description{
		Action: "rewrite", Subject: "every Secret", Reason: "the encryption key has changed", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (RewriteSecrets) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.API.RewriteSecrets(ctx, func(done, total int64) { report(0, 0, fmt.Sprint(done, " of ", total)) }); err != nil {
		return fmt.Errorf("%w\nthe old key is kept, and every Secret can be read: fix the cause, and run `slipway up`",
			err)
	}
	return nil
}
