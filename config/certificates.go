package config

import (
	"slices"
	"strings"
)

// Certificates is how new keys and certificates are made.
type Certificates struct {
	KeyType    string   `json:"key_type" default:"ecdsa-p256" doc:"Type of new keys: ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096."`
	Lifetime   Duration `json:"lifetime" default:"10y" doc:"Lifetime of a component's certificate, such as 720h, 90d or 1y. slipway up renews a certificate in the last fifth of its lifetime."`
	CALifetime Duration `json:"ca_lifetime" default:"10y" doc:"Lifetime of a CA. No certificate outlives its CA."`
}

func (c Certificates) validate(r *report) {
	types := []string{"ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096"}
	if !slices.Contains(types, c.KeyType) {
		r.errorf("certificates.key_type", "%q is not one of %s", c.KeyType, strings.Join(types, ", "))
	}
	c.Lifetime.validate(r, "certificates.lifetime")
	c.CALifetime.validate(r, "certificates.ca_lifetime")
}
