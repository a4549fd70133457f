package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func intermediate(parent Pair, change func(*x509.Certificate)) Pair {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "intermediate"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}
	change(template)
	pair := must(Policy{}.sign(template, &parent, epoch))
	pair.Certificate += parent.Certificate
	return pair
}

func (f Folder) put(stem string, pair Pair) {
	f[stem+".pem"], f[stem+"-key.pem"] = pair.Certificate, string(pair.Key)
}

func TestSuppliedCertificatesAreChecked(t *testing.T) {
	rows := Table(twoHosts(), []string{"lb.example.com"})
	root, stranger := must(Policy{}.newCA("root", epoch)), must(Policy{}.newCA("stranger", epoch))
	ca := intermediate(root, func(*x509.Certificate) {})
	good := Folder{KubernetesCA + ".pem": ca.Certificate}
	for _, row := range rows {
		good.put(row.Stem(), must(Policy{}.sign(row.template(), &ca, epoch)))
	}
	reissue := func(stem string, by Pair, at time.Time, change func(*x509.Certificate)) func(Folder) {
		return func(f Folder) {
			template := rows[slices.IndexFunc(rows, func(r Row) bool { return r.Stem() == stem })].template()
			change(template)
			f.put(stem, must(Policy{Lifetime: time.Hour}.sign(template, &by, at)))
		}
	}
	same := func(*x509.Certificate) {}
	for says, spoil := range map[string]func(Folder){
		"kube-node-w.pem is missing":            func(f Folder) { delete(f, "kube-node-w.pem") },
		"kube-admin-key.pem is missing":         func(f Folder) { delete(f, "kube-admin-key.pem") },
		"key does not match":                    func(f Folder) { f["kube-admin-key.pem"] = f["kube-node-w-key.pem"] },
		"kube-ca.pem: its key does not match":   func(f Folder) { f["kube-ca-key.pem"] = string(root.Key) },
		"append the certificate of CN=root":     func(f Folder) { f["kube-ca.pem"] = ca.Alone() },
		"does not chain to the certificates":    func(f Folder) { f["kube-ca.pem"] = ca.Alone() + stranger.Certificate },
		"it is not a CA":                        func(f Folder) { f["kube-ca.pem"] = f["kube-admin.pem"] },
		"not a certificate in PEM":              func(f Folder) { f["kube-ca.pem"] = "text" },
		"kube-etcd-ca.pem is the CA in kube-ca": func(f Folder) { f.put(EtcdCA, root) },
		"does not chain to kube-ca":             reissue("kube-admin", root, epoch, same),
		"it expired":                            reissue("kube-admin", ca, epoch.Add(-2*time.Hour), same),
		"not valid until":                       reissue("kube-admin", ca, epoch.Add(2*time.Hour), same),
		"must have CN=system:node:w":            reissue("kube-node-w", ca, epoch, func(c *x509.Certificate) { c.Subject.CommonName = "system:node" }),
		"full access":                           reissue("kube-proxy-w", ca, epoch, func(c *x509.Certificate) { c.Subject.Organization = []string{"system:masters"} }),
		"lacks the names a, lb.example.com":     reissue("kube-apiserver-a", ca, epoch, func(c *x509.Certificate) { c.DNSNames = []string{"localhost"} }),
		"lacks the extended key usage":          reissue("kube-scheduler", ca, epoch, func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }),
	} {
		f := maps.Clone(good)
		spoil(f)
		if _, _, err := f.Read(rows, epoch); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}

	good[KubernetesCA+".pem"] += string(root.Key)
	set, unused, err := good.Read(rows, epoch)
	if want := "kube-apiserver-etcd-client.pem kube-apiserver-proxy-client.pem kube-etcd-a.pem"; err != nil || strings.Join(unused, " ") != want {
		t.Fatal(unused, err)
	}
	own := must(New(Policy{}, epoch))
	if _, err := own.Supply(set, false); err == nil {
		t.Error("a running cluster's CA was swapped")
	}
	b := must(must(own.Supply(set, true)).Ensure(rows, Policy{}, epoch.AddDate(9, 0, 0)))
	if authority := b.Authorities[KubernetesCA]; b.Check() != nil || b.Leaves[Admin] != set.Leaves[Admin] || authority.Trust() != ca.Alone() || authority.Chains() != ca.Certificate {
		t.Errorf("%+v: %v", authority, b.Check())
	}
	if _, err := b.Ensure(Table(append(twoHosts(), Host{Name: "new"}), nil), Policy{}, epoch); err == nil || !strings.Contains(err.Error(), "generate-csr") {
		t.Errorf("a new node, with no CA key: %v", err)
	}
}

func TestAnIntermediateThatMayNotSignOurNamesIsRefused(t *testing.T) {
	rows, f := Table(twoHosts(), nil), Folder{}
	f.put(KubernetesCA, intermediate(must(Policy{}.newCA("root", epoch)), func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.org"} }))
	set, _, err := f.Read(rows, epoch)
	if err == nil {
		_, err = must(must(New(Policy{}, epoch)).Supply(set, true)).Ensure(rows, Policy{}, epoch)
	}
	if err == nil || !strings.Contains(err.Error(), "not permitted") {
		t.Error(err)
	}
}

func TestACAFileAsPeopleHaveIt(t *testing.T) {
	root := must(Policy{}.newCA("root", epoch))
	ca := intermediate(root, func(*x509.Certificate) {})
	f := Folder{"kube-ca.pem": root.Certificate + ca.Alone(), "kube-ca-key.pem": string(ca.Key)}
	if set, _, err := f.Read(nil, epoch); err != nil || set.CAs[KubernetesCA].Certificate != ca.Certificate {
		t.Errorf("with the root first: %v", err)
	}
	f["kube-ca-key.pem"] = encode("ENCRYPTED PRIVATE KEY", []byte("sealed"))
	if _, _, err := f.Read(nil, epoch); err == nil || !strings.Contains(err.Error(), "has a passphrase") {
		t.Errorf("got %v", err)
	}
}

func TestTheSuppliedTokenKeyIsUsed(t *testing.T) {
	own, key := must(New(Policy{}, epoch)).Tokens, must(ECDSAP256.NewKey())
	f := Folder{TokenKeyFile: string(key)}
	keys, unused, err := f.SupplyTokenKey(own, true)
	if err != nil || unused || keys.Signing != key || len(keys.Accepted) != 1 {
		t.Errorf("a new cluster: %t, %v", unused, err)
	}
	if keys, unused, err = f.SupplyTokenKey(own, false); err != nil || !unused || keys.Signing != own.Signing {
		t.Errorf("a running cluster: %t, %v", unused, err)
	}
}
