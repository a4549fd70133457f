package services

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

func writeKubeconfig(name, user string, cluster *api.Cluster, login *api.AuthInfo) (string, error) {
	encoded, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{user: login},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	})
	if err != nil {
		return "", fmt.Errorf("write a kubeconfig: %w", err)
	}
	return string(encoded), nil
}

// kubeconfig leaves the cluster's name out, so that renaming it restarts nothing.
func (b *builder) kubeconfig(leaf string) string {
	login, server := &api.AuthInfo{}, LocalAPI
	if b.host.inPod != nil {
		server = hostPort(inHostCluster(b.host.Config, APIServer), APIPort)
	}
	login.ClientCertificate, login.ClientKey = b.leaf(leaf)
	cluster := &api.Cluster{Server: "https://" + server, CertificateAuthority: b.trust(pki.KubernetesCA)}
	key := [...]string{leaf, cluster.Server, cluster.CertificateAuthority, login.ClientCertificate, login.ClientKey}
	content, known := b.host.kubeconfigs[key]
	if !known {
		var err error
		content, err = writeKubeconfig("local", leaf, cluster, login)
		b.err = errors.Join(b.err, err)
	}
	if b.host.kubeconfigs != nil {
		b.host.kubeconfigs[key] = content
	}
	return b.file(sslPath("kubecfg-"+leaf+".yaml"), content)
}

// ForManyHosts returns the cluster with a memory of the texts that all hosts share. Only one goroutine may use it.
func (c Cluster) ForManyHosts() Cluster {
	c.kubeconfigs, c.trusted = map[[5]string]string{}, map[string]string{}
	for name, authority := range c.PKI.Authorities {
		c.trusted[name] = authority.Trust()
	}
	return c
}

// AdminServers lists the URLs at which admins reach the API: api_endpoint, or else load_balancer.api_address or the
// hosted Service, or else the control-plane nodes among these.
func (c Cluster) AdminServers(nodes []config.Node) (urls []string) {
	if host, port := c.Config.Endpoint(); host != "" && !c.EndpointUnproven {
		return []string{"https://" + net.JoinHostPort(host, port)}
	}
	if c.APIAddress != "" {
		return []string{"https://" + hostPort(c.APIAddress, APIPort)}
	}
	if c.Endpoint.Exists() {
		return []string{"https://" + hostPort(c.Endpoint.Host(), c.Endpoint.APIPort)}
	}
	for _, n := range nodes {
		if n.Is(config.ControlPlane) {
			urls = append(urls, "https://"+hostPort(n.Address, APIPort))
		}
	}
	return urls
}

// AdminKubeconfig returns the admin's kubeconfig, with its credentials inside.
func (c Cluster) AdminKubeconfig(server string) (string, error) {
	name := c.Config.ClusterName
	return c.Kubeconfig(server, name, "kube-admin-"+name, c.PKI.Leaves[pki.Admin])
}

// Kubeconfig returns a kubeconfig with a context and a user of these names, and a credential inside.
func (c Cluster) Kubeconfig(server, context, user string, credential pki.Pair) (string, error) {
	return writeKubeconfig(context, user, c.at(server), &api.AuthInfo{
		ClientCertificateData: []byte(credential.Certificate), ClientKeyData: []byte(credential.Key),
	})
}

// TokenKubeconfig returns a kubeconfig with the static token, whose context and user have one name.
func (c Cluster) TokenKubeconfig(server, name string) (string, error) {
	return writeKubeconfig(name, name, c.at(server), &api.AuthInfo{Token: c.StaticToken})
}

// OIDCKubeconfig returns a kubeconfig that has no credential, and has kubelogin get one from the provider.
func (c Cluster) OIDCKubeconfig(server, name string) (string, error) {
	o := c.Config.Authentication.OIDC
	args := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + o.IssuerURL, "--oidc-client-id=" + o.ClientID}
	for _, scope := range o.Scopes {
		args = append(args, "--oidc-extra-scope="+scope)
	}
	if o.CACert != "" {
		args = append(args, "--certificate-authority-data="+base64.StdEncoding.EncodeToString([]byte(o.CACert)))
	}
	return writeKubeconfig(name, name, c.at(server), &api.AuthInfo{Exec: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "kubectl", Args: args,
		InteractiveMode: api.IfAvailableExecInteractiveMode,
	}})
}

func (c Cluster) at(server string) *api.Cluster {
	return &api.Cluster{Server: server, CertificateAuthorityData: []byte(c.PKI.Authorities[pki.KubernetesCA].Chains())}
}

// GivesAdmin reports whether a kubeconfig, whoever wrote it, has exactly the current CAs and admin certificate.
func (c Cluster) GivesAdmin(kubeconfig string) bool {
	rest, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	if err != nil {
		return false
	}
	return string(rest.CAData) == c.PKI.Authorities[pki.KubernetesCA].Chains() &&
		string(rest.CertData) == c.PKI.Leaves[pki.Admin].Certificate
}
