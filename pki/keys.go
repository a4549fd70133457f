package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// A KeyType is an algorithm and a size.
type KeyType string

// The types of key that can be made. Others that Go reads are accepted when supplied.
const (
	ECDSAP256 KeyType = "ecdsa-p256"
	ECDSAP384 KeyType = "ecdsa-p384"
	RSA2048   KeyType = "rsa-2048"
	RSA3072   KeyType = "rsa-3072"
	RSA4096   KeyType = "rsa-4096"
)

// A Key is a private key in PEM. It hides itself when printed, but not in JSON, which is how it is stored.
type Key string

func (Key) String() string { return "[private key]" }

// GoString hides the key from the %#v verb.
func (k Key) GoString() string { return k.String() }

func (t KeyType) generate() (crypto.Signer, error) {
	switch t {
	case "", ECDSAP256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case ECDSAP384:
		return ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	case RSA2048:
		return rsa.GenerateKey(rand.Reader, 2048)
	case RSA3072:
		return rsa.GenerateKey(rand.Reader, 3072)
	case RSA4096:
		return rsa.GenerateKey(rand.Reader, 4096)
	}
	return nil, fmt.Errorf("unknown key type %q", t)
}

// NewKey makes a key of this type.
func (t KeyType) NewKey() (Key, error) {
	key, err := t.generate()
	if err != nil {
		return "", fmt.Errorf("make a key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", fmt.Errorf("encode a key: %w", err)
	}
	return Key(encode("PRIVATE KEY", der)), nil
}

func (k Key) signer() (crypto.Signer, error) {
	parsed, _ := keyutil.ParsePrivateKeyPEM([]byte(k)) // its error says less than the errors below
	if signer, ok := parsed.(crypto.Signer); ok {
		return signer, nil
	}
	if strings.Contains(string(k), "ENCRYPTED") {
		return nil, errors.New(
			"it has a passphrase: write a copy without a passphrase, with `openssl pkey -in KEY -out COPY`")
	}
	return nil, errors.New(
		"it is not a private key in PEM; `openssl pkey -inform DER -in KEY -out COPY` converts a key from DER")
}

// public returns the key's public half, in PEM.
func (k Key) public() (string, error) {
	key, err := k.signer()
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	return encode("PUBLIC KEY", der), err
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
