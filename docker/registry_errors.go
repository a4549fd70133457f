package docker

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/containerd/errdefs"
)

// The kinds of failure of a pull or a lookup. An error of none of these kinds needs a change on the host.
var (
	// ErrNoImage means that the registry answered, and has no such image for these credentials.
	ErrNoImage = errors.New("the registry does not have it, or refuses the login")
	// ErrRateLimit means that the registry wants fewer requests. Some limits last a second, and others last hours.
	ErrRateLimit = errors.New("the registry's rate limit is reached")
	// ErrTemporary means that the network or the registry failed in a way that often passes.
	ErrTemporary = errors.New("a temporary failure")
)

// RateLimitFix tells the user what to do about [ErrRateLimit].
const RateLimitFix = "add a login or a mirror for that registry to private_registries, " +
	"or bring the images in an archive (slipway images save, then --images)"

// Docker reports most of a registry's answers as its own internal errors, so only their text tells them apart.
var (
	rateLimitText = regexp.MustCompile(`(?i)toomanyrequests|too many requests|rate limit|rate exceeded`)
	refusalText   = regexp.MustCompile(`(?i)unauthorized|no basic auth|denied|(manifest|name).unknown`)
	temporaryText = regexp.MustCompile(`(?i)i/o timeout|handshake timeout|timeout exceeded|timed out|` +
		`deadline exceeded|connection (reset|refused)|broken pipe|\bEOF\b|stream error|GOAWAY|` +
		`server misbehaving|temporary failure|` +
		`internal server error|bad gateway|service unavailable|gateway time-?out|status( code)?:? 5\d\d\b`)
)

// IsRateLimit reports whether a message of Docker or containerd is about a registry's rate limit.
func IsRateLimit(message string) bool { return rateLimitText.MatchString(message) }

// imageError adds the kind of failure to the error of a pull or a lookup.
func imageError(err error) error {
	switch {
	case err == nil:
		return nil
	case IsRateLimit(err.Error()):
		return fmt.Errorf("%w (%w)", ErrRateLimit, err)
	case errdefs.IsNotFound(err) || errdefs.IsUnauthorized(err) || refusalText.MatchString(err.Error()):
		return fmt.Errorf("%w (%w)", ErrNoImage, err)
	case temporaryText.MatchString(err.Error()):
		return temporary{err}
	}
	return err
}

// temporary adds no words to an error, since the fault may be the registry's or the connection's to the host.
type temporary struct{ error }

func (t temporary) Unwrap() []error { return []error{t.error, ErrTemporary} }
