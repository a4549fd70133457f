//go:build unix

package hosts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	files "golang.org/x/crypto/ssh/knownhosts"
)

func TestALongFileGivesTheSameVerdictsAsAShortFile(t *testing.T) {
	var filler strings.Builder
	stranger := authorized(newKey(t).PublicKey())
	for i := range 2 * worthIndexing {
		fmt.Fprint(&filler, files.HashHostname(fmt.Sprint("host", i)), " ", stranger)
	}
	for name, c := range map[string]struct {
		known, want string
		indexed     bool
	}{
		"plain":               {"a.example,HOST OWN", "", true},
		"hashed":              {"HASHED OWN", "", true},
		"an old key first":    {"HASHED OTHER" + "HOST OTHER" + "HASHED OWN", "", true},
		"changed":             {"HASHED OTHER", "has changed", true},
		"a pattern":           {"[127.0.0.*]:PORT OWN", "", false},
		"negated":             {"HOST,![127.0.0.*]:PORT OWN", "is not known", false},
		"another port":        {"127.0.0.1 OWN", "is not known", false},
		"another host's line": {"a.example OWN", "is not known", false},
		"revoked":             {"HASHED OWN" + "@revoked * OWN", "is not accepted", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSSHD(t)
			target, host := s.start(t), "[127.0.0.1]:"+s.port
			known := strings.NewReplacer("HOST", host, "HASHED", files.HashHostname(host), "PORT", s.port,
				"OTHER", stranger, "OWN", authorized(s.hostKeys[0].PublicKey())).Replace(c.known)
			for _, more := range []string{"", filler.String()} {
				h := newHome(t)
				path := h.write("known_hosts", more+known+more)
				if err := h.connect(Options{Strict: true}, target); c.want == "" {
					check(t, err)
				} else {
					wantError(t, err, c.want)
				}
				if found := indexFiles([]string{path}).find("127.0.0.1:"+s.port) != nil; found != (c.indexed && more != "") {
					t.Error("in the index:", found)
				}
			}
		})
	}
}

func TestAnIndexedKeyThatTheHostHasGivenUpHidesNoOtherKnownKey(t *testing.T) {
	ecdsaKey := func(curve elliptic.Curve) ssh.Signer {
		private, err := ecdsa.GenerateKey(curve, rand.Reader)
		check(t, err)
		signer, err := ssh.NewSignerFromKey(private)
		check(t, err)
		return signer
	}
	h, s := newHome(t), newSSHD(t)
	s.hostKeys = append(s.hostKeys, ecdsaKey(elliptic.P256()))
	target := s.start(t)
	var known strings.Builder
	for _, key := range []ssh.Signer{ecdsaKey(elliptic.P384()), s.hostKeys[1]} {
		fmt.Fprint(&known, "[127.0.0.1]:", s.port, " ", authorized(key.PublicKey()))
	}
	for i := range worthIndexing {
		fmt.Fprint(&known, "host", i, " ", authorized(s.hostKeys[0].PublicKey()))
	}
	h.write("known_hosts", known.String())
	check(t, h.connect(Options{Strict: true}, target))
}

func TestABastionGetsAnotherConnectionForEachHundredHosts(t *testing.T) {
	d, bastion := NewDialer(Options{}), &route{Target: Target{Address: "bastion"}}
	carried := map[*link]int{}
	for range 2 {
		for i := range 2*hostsPerConnection + 1 {
			carried[d.linkFor(&route{Target: Target{Address: fmt.Sprint(i)}, jump: bastion}).via]++
		}
	}
	if len(carried) != 3 || carried[d.linkFor(bastion)] != 2*hostsPerConnection {
		t.Error(carried)
	}
}
