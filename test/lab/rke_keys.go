//go:build linux

package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"slices"
	"strings"
	"time"
)

// An rkePair is an entry of RKE's bundle.
type rkePair struct {
	Certificate string `json:"certificatePEM"`
	Key         string `json:"keyPEM"`
	parsed      *x509.Certificate
	key         *rsa.PrivateKey
}

// rkeSign makes RSA keys, and CAs whose serial is zero. With no issuer it makes a CA.
func rkeSign(name, group string, issuer *rkePair, names ...string) *rkePair {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // it fails only for a bad size
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: strings.Fields(group)}, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
	}
	if issuer == nil {
		template.SerialNumber, template.IsCA, template.BasicConstraintsValid = new(big.Int), true, true
		template.KeyUsage |= x509.KeyUsageCertSign
		issuer = &rkePair{parsed: template, key: key}
	} else if template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}; names != nil {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, key.Public(), issuer.key)
	if err != nil {
		panic(err)
	}
	parsed, _ := x509.ParseCertificate(der)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return &rkePair{encode("CERTIFICATE", der), encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), parsed, key}
}

func (h host) etcdCertificate() string { return "kube-etcd-" + strings.ReplaceAll(h.ip4(), ".", "-") }

func (r *rkeCluster) makeKeys() {
	namesOf := func(hosts []host) []string {
		names := strings.Fields("localhost kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local 127.0.0.1 10.43.0.1")
		for _, h := range hosts {
			names = append(names, h.name(), h.ip4())
		}
		return names
	}
	ca, proxyCA := rkeSign("kube-ca", "", nil), rkeSign("kube-apiserver-requestheader-ca", "", nil)
	server := rkeSign("kube-apiserver", "", ca, namesOf(r.with("c"))...)
	r.keys = map[string]*rkePair{
		"kube-ca": ca, "kube-apiserver-requestheader-ca": proxyCA, "kube-apiserver": server, "kube-service-account-token": server,
		"kube-apiserver-proxy-client": rkeSign("kube-apiserver-proxy-client", "", proxyCA),
		"kube-admin":                  rkeSign("kube-admin", "system:masters", ca),
		"kube-node":                   rkeSign("system:node", "system:nodes", ca),
	}
	for _, name := range []string{"kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		r.keys[name] = rkeSign("system:"+name, "", ca)
	}
	for _, h := range r.with("e") {
		r.keys[h.etcdCertificate()] = rkeSign("kube-etcd", "", ca, namesOf(r.with("e"))...)
	}
	r.encryption = fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: key-lab, secret: %s}]}
  - identity: {}
`, base64.StdEncoding.EncodeToString([]byte(strings.Repeat(rand.Text(), 2)[:32])))
}

func rkeKubeconfig(server, cluster, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: local, contexts: [{name: local, context: {cluster: local, user: it}}],
  clusters: [{name: local, cluster: {server: %q, %s}}], users: [{name: it, user: {%s}}]}
`, server, cluster, user)
}

func (r *rkeCluster) adminKubeconfig() string {
	data, admin := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }, r.keys["kube-admin"]
	return rkeKubeconfig("https://"+r.with("c")[0].ip4()+":6443", "certificate-authority-data: "+data(r.keys["kube-ca"].Certificate),
		"client-certificate-data: "+data(admin.Certificate)+", client-key-data: "+data(admin.Key))
}

// files are those of a host's /etc/kubernetes.
func (r *rkeCluster) files(h host) map[string]string {
	files, names := map[string]string{"ssl/kube-ca.pem": r.keys["kube-ca"].Certificate}, []string{"kube-node", "kube-proxy"}
	if r.is(h, "c") {
		names = append(names, strings.Fields("kube-ca kube-apiserver kube-apiserver-requestheader-ca kube-apiserver-proxy-client "+
			"kube-service-account-token kube-controller-manager kube-scheduler")...)
		files["ssl/encryption.yaml"] = r.encryption
		files["audit-policy.yaml"] = "---\n{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}\n"
		files["admission.yaml"] = "---\n{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: []}\n"
	}
	for _, member := range r.with("e") {
		if r.is(h, "e") {
			names = append(names, member.etcdCertificate())
		}
	}
	for _, name := range names {
		files["ssl/"+name+".pem"], files["ssl/"+name+"-key.pem"] = r.keys[name].Certificate, r.keys[name].Key
		if slices.Contains([]string{"kube-node", "kube-proxy", "kube-controller-manager", "kube-scheduler"}, name) {
			files["ssl/kubecfg-"+name+".yaml"] = rkeKubeconfig("https://127.0.0.1:6443", "certificate-authority: "+ssl+"kube-ca.pem",
				"client-certificate: "+ssl+name+".pem, client-key: "+ssl+name+"-key.pem")
		}
	}
	return files
}

const ssl = "/etc/kubernetes/ssl/"
