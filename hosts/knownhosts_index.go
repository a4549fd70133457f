package hosts

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // known_hosts hashes its names so
	"encoding/base64"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

const (
	// worthIndexing is the number of names from which it is slow to compare every host with every line.
	worthIndexing = 100
	// lookBack is how far out of order a host may be, and still be found at once.
	lookBack = 256
)

// A hostIndex finds a known key of a host quickly. It can only vouch for a key: the library decides all other cases.
// A nil index finds nothing.
type hostIndex struct {
	plain  map[string]ssh.PublicKey
	hashed []hashedName
	// last is where the last hashed name was found. Hosts come in about the order in which they were recorded.
	last atomic.Int64
}

type hashedName struct {
	salt, sum []byte
	key       ssh.PublicKey
}

// indexFiles returns nil for short files, and for files with a line that can overrule other lines.
func indexFiles(paths []string) *hostIndex {
	index := &hostIndex{plain: map[string]ssh.PublicKey{}}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil || !index.addLines(text) {
			return nil
		}
	}
	if len(index.plain)+len(index.hashed) < worthIndexing {
		return nil
	}
	return index
}

func (x *hostIndex) addLines(text []byte) (usable bool) {
	for {
		marker, names, key, _, rest, err := ssh.ParseKnownHosts(text)
		if err != nil || marker != "" {
			return errors.Is(err, io.EOF)
		}
		text = rest
		if strings.ContainsAny(strings.Join(names, ""), "*?!") {
			continue
		}
		for _, name := range names {
			x.addName(name, key)
		}
	}
}

func (x *hostIndex) addName(name string, key ssh.PublicKey) {
	hash, isHashed := strings.CutPrefix(name, "|1|")
	if !isHashed {
		if x.plain[name] == nil {
			x.plain[name] = key
		}
		return
	}
	saltText, sumText, _ := strings.Cut(hash, "|")
	salt, saltErr := base64.StdEncoding.DecodeString(saltText)
	sum, sumErr := base64.StdEncoding.DecodeString(sumText)
	if saltErr == nil && sumErr == nil {
		x.hashed = append(x.hashed, hashedName{salt, sum, key})
	}
}

// find returns one of the keys that the files have for an address, or nil.
func (x *hostIndex) find(address string) ssh.PublicKey {
	if x == nil {
		return nil
	}
	name := knownhosts.Normalize(address)
	if key := x.plain[name]; key != nil {
		return key
	}
	first := max(0, int(x.last.Load())-lookBack)
	for step := range x.hashed {
		i := (first + step) % len(x.hashed)
		mac := hmac.New(sha1.New, x.hashed[i].salt)
		mac.Write([]byte(name))
		if bytes.Equal(mac.Sum(nil), x.hashed[i].sum) {
			x.last.Store(int64(i))
			return x.hashed[i].key
		}
	}
	return nil
}
