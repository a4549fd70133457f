package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Credential is who a kubeconfig is for, and for how long. Only rotating the CA revokes it.
type Credential struct {
	User   string
	Groups []string
	TTL    time.Duration
	// StaticToken asks for the cluster's static token instead. cluster.yml names that token's user.
	StaticToken bool
	// OIDC asks for a kubeconfig with no credential, with which kubelogin logs in at the provider of cluster.yml.
	OIDC bool
}

// IssueKubeconfig returns a kubeconfig for a user, whose one context is USER@CLUSTER. It contacts no host.
func IssueKubeconfig(ctx context.Context, c *config.Config, o Options, who Credential) (string, error) {
	if err := who.check(); err != nil {
		return "", err
	}
	return withRun(ctx, c, o, func(run *reconcile.Run) (string, error) { return who.issue(c, run.Session) })
}

func (who Credential) check() error {
	namesUser := who.User != "" || len(who.Groups) > 0
	switch {
	case who.OIDC && (who.StaticToken || namesUser):
		return errors.New("with --oidc, the provider says who the user is: leave out --user, --group and --static-token")
	case who.OIDC:
	case who.StaticToken && namesUser:
		return errors.New("the static token's user and groups are set by authentication.token in cluster.yml: " +
			"leave out --user and --group")
	case !who.StaticToken && (who.User == "" || who.TTL <= 0):
		return errors.New("a credential needs a user and a lifetime, such as --user alice --ttl 8h")
	case slices.Contains(who.Groups, "system:masters") && who.TTL > 24*time.Hour:
		return errors.New("RBAC cannot revoke the rights of system:masters, " +
			"so --ttl can be at most 24h for this group\n" +
			"use your own group, and bind it: " +
			"kubectl create clusterrolebinding admins --clusterrole cluster-admin --group admins")
	}
	return nil
}

func (who Credential) issue(c *config.Config, s *observe.Session) (string, error) {
	if err := s.NeedState(); err != nil {
		return "", err
	}
	keys, policy := keysOf(c, s.Actual.State), services.Policy(c)
	server, err := adminServer(keys, c.NodesWith(config.ControlPlane))
	if err != nil {
		return "", err
	}
	// The admin's kubeconfig names a server that has been seen to work.
	server = cmp.Or(serverOf(s.Actual.Kubeconfig, c), server)
	if who.OIDC && c.Authentication.OIDC == nil {
		return "", errors.New("cluster.yml has no OIDC provider: set authentication.oidc, and run `slipway up`")
	} else if who.OIDC {
		return keys.OIDCKubeconfig(server, "oidc@"+c.ClusterName)
	}
	if who.StaticToken && keys.StaticToken == "" {
		return "", errors.New(
			"the cluster has no static token: set authentication.strategy to x509|token, and run `slipway up`")
	} else if who.StaticToken {
		return keys.TokenKubeconfig(server, c.Authentication.Token.User+"@"+c.ClusterName)
	}
	authority := keys.PKI.Authorities[pki.KubernetesCA]
	if authority.Issuer.Key == "" {
		return "", errors.New("the state does not have the key of the cluster's CA: " +
			"ask the owner of that key to issue the user's certificate")
	}
	policy.Lifetime = who.TTL
	pair, err := policy.Issue(pki.UserRow(who.User, who.Groups), authority, time.Now())
	if err != nil {
		return "", err
	}
	name := who.User + "@" + c.ClusterName
	return keys.Kubeconfig(server, name, name, pair)
}

func serverOf(kubeconfig string, c *config.Config) string {
	if admin, err := clientcmd.Load([]byte(kubeconfig)); err == nil && admin.Clusters[c.ClusterName] != nil {
		return admin.Clusters[c.ClusterName].Server
	}
	return ""
}

func keysOf(c *config.Config, s *state.State) services.Cluster {
	return services.Cluster{
		Config: c, PKI: s.PKI, StaticToken: s.StaticToken, Endpoint: s.Hosted.Endpoint,
		EndpointUnproven: s.EndpointUnproven, APIAddress: s.APIAddress,
	}
}

// nameIsUsable reports whether a context, a cluster and a user can be saved under a name without changing any entry
// other than an earlier credential for the same server.
func nameIsUsable(kubeconfig *api.Config, name, server string) bool {
	for contextName, entry := range kubeconfig.Contexts {
		usesCluster, usesUser := entry.Cluster == name, entry.AuthInfo == name
		if contextName == name && (!usesCluster || !usesUser) {
			return false
		}
		if contextName != name && (usesCluster || usesUser) {
			return false
		}
	}
	if known := kubeconfig.Clusters[name]; known != nil {
		return known.Server == server
	}
	return kubeconfig.AuthInfos[name] == nil
}

// MergeKubeconfig adds the context of [IssueKubeconfig] to the user's own kubeconfig, and returns its name there. It
// replaces only an earlier credential of that user for that server, and sets the current context only if there is none.
func MergeKubeconfig(c *config.Config, issued string) (string, error) {
	ours, err := clientcmd.Load([]byte(issued))
	if err != nil {
		return "", fmt.Errorf("read the new kubeconfig: %w", err)
	}
	paths := clientcmd.NewDefaultPathOptions()
	// A file that cannot be found is not the same file.
	target, _ := os.Stat(paths.GetDefaultFilename())
	if admins, _ := os.Stat(KubeconfigPath(c)); os.SameFile(target, admins) {
		return "", fmt.Errorf("your kubeconfig is %s, which `up` overwrites, so the context would be lost\n"+
			"unset KUBECONFIG, or put another file first in KUBECONFIG", KubeconfigPath(c))
	}
	theirs, err := paths.GetStartingConfig()
	if err != nil {
		return "", fmt.Errorf("read your kubeconfig: %w", err)
	}
	first := ours.CurrentContext
	name := first
	for n := 2; !nameIsUsable(theirs, name, ours.Clusters[first].Server); n++ {
		name = fmt.Sprint(first, "-", n)
	}
	cluster, login, entry := ours.Clusters[first], ours.AuthInfos[first], ours.Contexts[first]
	// With several files in KUBECONFIG, an entry must go back to the file that it came from.
	if old := theirs.Clusters[name]; old != nil {
		cluster.LocationOfOrigin, cluster.ProxyURL = old.LocationOfOrigin, old.ProxyURL
	}
	if old := theirs.AuthInfos[name]; old != nil {
		login.LocationOfOrigin = old.LocationOfOrigin
	}
	entry.Cluster, entry.AuthInfo = name, name
	theirs.Clusters[name] = cluster
	theirs.AuthInfos[name] = login
	theirs.Contexts[name] = cmp.Or(theirs.Contexts[name], entry)
	theirs.CurrentContext = cmp.Or(theirs.CurrentContext, name)
	if err := clientcmd.ModifyConfig(paths, *theirs, false); err != nil {
		return "", fmt.Errorf("write your kubeconfig: %w", err)
	}
	return name, nil
}

// adminServer is the first URL at which admins reach the API.
func adminServer(keys services.Cluster, preferred []config.Node) (string, error) {
	servers := keys.AdminServers(preferred)
	if len(servers) == 0 {
		return "", errors.New("the control plane has no address yet\nrun `slipway up` first")
	}
	return servers[0], nil
}
