package services

import "path"

// oidcAlgorithms are all that the API server supports. By itself it accepts only RS256.
const oidcAlgorithms = "RS256,RS384,RS512,ES256,ES384,ES512,PS256,PS384,PS512"

// oidc has an API server accept the provider's tokens. It starts and stays ready while the provider is down.
func (b *builder) oidc(f flags) {
	o := b.host.Config.Authentication.OIDC
	if o == nil {
		return
	}
	f["oidc-issuer-url"], f["oidc-client-id"], f["oidc-signing-algs"] = o.IssuerURL, o.ClientID, oidcAlgorithms
	f["oidc-username-claim"], f["oidc-username-prefix"] = o.UsernameClaim, o.UsernamePrefix
	f["oidc-groups-claim"], f["oidc-groups-prefix"] = o.GroupsClaim, o.GroupsPrefix
	if o.CACert != "" {
		f["oidc-ca-file"] = b.file(path.Join(sslDir, "kube-oidc-ca.pem"), o.CACert)
	}
}
