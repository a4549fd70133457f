package docker

import (
	"errors"
	"testing"
)

func TestTheKindOfAFailedPull(t *testing.T) {
	const get = `Get "https://r.example/v2/": `
	for message, want := range map[string]error{
		"toomanyrequests: You have reached your unauthenticated pull rate limit":  ErrRateLimit,
		"toomanyrequests: Rate exceeded":                                          ErrRateLimit,
		"unexpected status from HEAD request to r.example: 429 Too Many Requests": ErrRateLimit,
		"denied: rate limit exceeded":                                             ErrRateLimit,
		"manifest for r.example/ratelimit:429 not found: manifest unknown":        ErrNoImage,
		"pull access denied for eof":                                              ErrNoImage,
		"received unexpected HTTP status: 503 Service Unavailable":                ErrTemporary,
		"received unexpected HTTP status: 520 ":                                   ErrTemporary,
		"unexpected EOF":                                                          ErrTemporary,
		get + "net/http: TLS handshake timeout":                                   ErrTemporary,
		get + "read tcp 192.0.2.1:1->192.0.2.2:443: connection reset by peer":     ErrTemporary,
		get + "dial tcp: lookup r.example on 127.0.0.53:53: server misbehaving":   ErrTemporary,
		get + "dial tcp: lookup r.example: no such host":                          nil,
		get + "x509: certificate signed by unknown authority":                     nil,
		"write /var/lib/docker/tmp/GetImageBlob503429: no space left on device":   nil,
	} {
		err := imageError(errors.New(message))
		for _, kind := range []error{ErrRateLimit, ErrNoImage, ErrTemporary} {
			if errors.Is(err, kind) != errors.Is(want, kind) {
				t.Errorf("got %q, want the kind %v", err, want)
			}
		}
	}
}
