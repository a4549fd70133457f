package config

import (
	"slices"
	"strings"
)

// Certificates is how new keys and certificates are made.
type Certificates struct {
	KeyType    string   `json:"key_type" default:"ecdsa-p256" doc:"ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096."`
	Lifetime   Duration `json:"lifetime" default:"10y" doc:"Of a component's certificate, such as 720h, 90d or 1y. up renews one in the last fifth of its life."`
	CALifetime Duration `json:"ca_lifetime" default:"10y" doc:"Of a CA. No certificate outlives its CA."`
}

func (c Certificates) validate(r *report) {
	if types := []string{"ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096"}; !slices.Contains(types, c.KeyType) {
		r.errorf("certificates.key_type", "%q is not one of %s", c.KeyType, strings.Join(types, ", "))
	}
	c.Lifetime.validate(r, "certificates.lifetime")
	c.CALifetime.validate(r, "certificates.ca_lifetime")
}
