package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
)

// checkOIDC reads the provider's discovery document from each control-plane host, as its API server does.
func checkOIDC(ctx context.Context, r *run, _ mesh, _ paths) Result {
	f := newFindings("oidc")
	isProxy := func(variable string) bool { return strings.HasPrefix(strings.ToUpper(variable), "HTTPS_PROXY=") }
	switch {
	case slices.ContainsFunc(r.Config.Services.KubeAPI.ExtraEnv, isProxy):
		return f.skipAll("the API servers reach the provider through a proxy")
	case !r.Config.APIServersAreNodes():
		return f.skipAll("the API servers are in the host cluster")
	}
	oidc := r.Config.Authentication.OIDC
	var tried int
	for _, n := range r.Config.NodesWith(config.ControlPlane) {
		if _, down := r.down[n.Name]; down {
			continue
		}
		tried++
		if err := discover(ctx, r, n.Name, oidc); err != nil {
			f.fail(Problem{
				From: n.Name, Cause: fmt.Sprintf("the API server on %s cannot check the provider's tokens: %v", n.Name, err),
				Fix: "check that the provider is up, and issuer_url and ca_cert under authentication.oidc",
			})
		}
	}
	return f.result(tried, "the provider's discovery document, from "+counted(tried, "control-plane host"))
}

func discover(ctx context.Context, r *run, host string, oidc *config.OIDC) error {
	ctx, cancel := context.WithTimeout(ctx, r.limits.request)
	defer cancel()
	url := strings.TrimSuffix(oidc.IssuerURL, "/") + "/.well-known/openid-configuration"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return r.Hosts.Dial(ctx, host, address)
		},
		DisableKeepAlives: true,
	}
	if oidc.CACert != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(oidc.CACert))
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var document struct {
		Issuer string `json:"issuer"`
	}
	switch err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&document); {
	case err != nil || response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s is no discovery document: the answer is %s", url, response.Status)
	case document.Issuer != oidc.IssuerURL:
		return fmt.Errorf("the provider calls itself %q, and issuer_url is %q", document.Issuer, oidc.IssuerURL)
	}
	return nil
}
