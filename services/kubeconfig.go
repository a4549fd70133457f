package services

import (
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
	login := &api.AuthInfo{}
	login.ClientCertificate, login.ClientKey = b.leaf(leaf)
	content, err := writeKubeconfig("local", leaf,
		&api.Cluster{Server: "https://" + LocalAPI, CertificateAuthority: b.trust(pki.KubernetesCA)}, login)
	b.err = errors.Join(b.err, err)
	return b.file(sslPath("kubecfg-"+leaf+".yaml"), content)
}

// AdminServer is the URL at which admins reach the API: api_endpoint, or else the given node.
func (c Cluster) AdminServer(n config.Node) string {
	if host, port := c.Config.Endpoint(); host != "" {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "https://" + hostPort(n.Address, APIPort)
}

// AdminKubeconfig returns the admin's kubeconfig, with its credentials inside.
func (c Cluster) AdminKubeconfig(server string) (string, error) {
	name := c.Config.ClusterName
	return c.Kubeconfig(server, name, "kube-admin-"+name, c.PKI.Leaves[pki.Admin])
}

// Kubeconfig returns one with a context and a user of these names, and a credential inside.
func (c Cluster) Kubeconfig(server, context, user string, credential pki.Pair) (string, error) {
	return writeKubeconfig(context, user,
		&api.Cluster{Server: server, CertificateAuthorityData: []byte(c.PKI.Authorities[pki.KubernetesCA].Chains())},
		&api.AuthInfo{ClientCertificateData: []byte(credential.Certificate), ClientKeyData: []byte(credential.Key)})
}

// GivesAdmin reports whether a kubeconfig, whoever wrote it, has just the CAs and the admin's certificate of now.
func (c Cluster) GivesAdmin(kubeconfig string) bool {
	rest, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	return err == nil && string(rest.CAData) == c.PKI.Authorities[pki.KubernetesCA].Chains() && string(rest.CertData) == c.PKI.Leaves[pki.Admin].Certificate
}
