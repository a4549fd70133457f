package pki

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

// TokenKeys sign service-account tokens. Accepted holds public keys in PEM, including the signing key's.
type TokenKeys struct {
	Signing  Key      `json:"signing"`
	Accepted []string `json:"accepted"`
	Next     Key      `json:"next,omitempty"` // accepted, and not signing yet
}

// Accept adds a key that is to sign once every API server knows it.
func (t TokenKeys) Accept(next Key) (TokenKeys, error) {
	public, err := next.public()
	if err != nil {
		return t, fmt.Errorf("the service-account key: %w", err)
	}
	return TokenKeys{Signing: t.Signing, Accepted: append(slices.Clone(t.Accepted), public), Next: next}, nil
}

// Promote signs with the next key, if there is one.
func (t TokenKeys) Promote() TokenKeys {
	return TokenKeys{Signing: cmp.Or(t.Next, t.Signing), Accepted: t.Accepted}
}

// DropOld accepts only the signing key.
func (t TokenKeys) DropOld() TokenKeys {
	public, _ := t.Signing.public() // a bundle's keys are checked when it is read
	return TokenKeys{Signing: t.Signing, Accepted: []string{public}}
}

// KeyID is the "kid" that Kubernetes puts in the tokens that the signing key signs.
func (t TokenKeys) KeyID() string {
	public, _ := t.Signing.public()
	return keyID(public)
}

// AcceptedIDs has the [TokenKeys.KeyID] of every key whose tokens are valid.
func (t TokenKeys) AcceptedIDs() []string {
	var ids []string
	for _, public := range t.Accepted {
		ids = append(ids, keyID(public))
	}
	return ids
}

func keyID(public string) string {
	block, _ := pem.Decode([]byte(public))
	if block == nil {
		return ""
	}
	sum := sha256.Sum256(block.Bytes)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// KeyIDOf reads the "kid" of a token, or of its header alone.
func KeyIDOf(token string) string {
	header, _, _ := strings.Cut(token, ".")
	decoded, _ := base64.RawURLEncoding.DecodeString(header)
	var fields struct{ Kid string }
	_ = json.Unmarshal(decoded, &fields) // text that is not a token has no key id
	return fields.Kid
}
