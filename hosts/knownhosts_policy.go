package hosts

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

// checkPolicy refuses a host key that the SSH configuration rules out, even if the key is known or pinned.
func checkPolicy(ctx context.Context, r *route, key ssh.PublicKey) error {
	name := fmt.Sprintf("the host key of %s (%s)", r.hostPort(), ssh.FingerprintSHA256(plainKey(key)))
	if isShortRSA(key, r.algorithms.RSABits) {
		return fmt.Errorf("%s is shorter than the RequiredRSASize of the SSH configuration, %d bits\n"+
			"give the host a new key", name, r.algorithms.RSABits)
	}
	certificate, isCertificate := key.(*ssh.Certificate)
	if isCertificate && allowedOf([]string{certificate.Signature.Format}, r.algorithms.CASignatures) == nil {
		return fmt.Errorf("%s is signed with %s, which CASignatureAlgorithms does not allow\n"+
			"sign the host's key again with another algorithm", name, certificate.Signature.Format)
	}
	for _, file := range r.trust.RevokedFiles {
		revoked, err := isRevoked(ctx, file, key)
		if err != nil {
			return fmt.Errorf("read RevokedHostKeys: %w\ncorrect that option in the SSH configuration", err)
		}
		if revoked {
			return fmt.Errorf("%s is revoked by RevokedHostKeys, in %s\ngive the host a new key", name, file)
		}
	}
	return nil
}

// isRevoked reads a list of public keys, or asks ssh-keygen about a revocation list in its binary format.
func isRevoked(ctx context.Context, file string, key ssh.PublicKey) (bool, error) {
	list, err := os.ReadFile(file)
	if err != nil {
		return false, err
	}
	if bytes.HasPrefix(list, []byte("SSHKRL\n")) {
		var out []byte
		err := withTemporaryFile(ssh.MarshalAuthorizedKey(key), func(path string) (err error) {
			out, err = outputOf(ctx, []string{"ssh-keygen", "-Q", "-f", file, path})
			return err
		})
		if bytes.HasSuffix(bytes.TrimSpace(out), []byte("REVOKED")) {
			return true, nil
		}
		return false, err
	}
	suspects := []ssh.PublicKey{plainKey(key)}
	if certificate, ok := key.(*ssh.Certificate); ok {
		suspects = append(suspects, certificate.SignatureKey)
	}
	for line := range bytes.Lines(list) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		listed, _, _, _, err := ssh.ParseAuthorizedKey(line)
		if err != nil {
			return false, fmt.Errorf("%s has a line that is no public key: %w", file, err)
		}
		isListed := func(suspect ssh.PublicKey) bool { return sameKey(suspect, plainKey(listed)) }
		if slices.ContainsFunc(suspects, isListed) {
			return true, nil
		}
	}
	return false, nil
}

// runKnownHostsCommand returns nil if there is no such command. The key is nil until the host has presented one.
func runKnownHostsCommand(ctx context.Context, r *route, key ssh.PublicKey) (list *knownhosts.HostKeyDB, err error) {
	reason, fingerprint, keyType, encoded := "ORDER", "NONE", "NONE", "NONE"
	if key != nil {
		reason, fingerprint, keyType = "HOSTNAME", ssh.FingerprintSHA256(plainKey(key)), key.Type()
		encoded = base64.StdEncoding.EncodeToString(key.Marshal())
	}
	argv, err := r.trust.KnownHostsCommand(knownhosts.Normalize(r.knownAs()), reason, fingerprint, keyType, encoded)
	if argv == nil {
		return nil, err
	}
	lines, err := outputOf(ctx, argv)
	if err != nil {
		return nil, err
	}
	err = withTemporaryFile(lines, func(path string) (err error) {
		list, err = knownhosts.NewDB(path)
		return err
	})
	return list, err
}

// outputOf runs a program on the workstation.
func outputOf(ctx context.Context, argv []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w", strings.TrimSpace(argv[0]+" "+stderr.String()), err)
	}
	return out, nil
}

// withTemporaryFile is for a reader that takes only the path of a file.
func withTemporaryFile(content []byte, read func(path string) error) error {
	file, err := os.CreateTemp("", "slipway-keys-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = read(file.Name())
	}
	return errors.Join(err, os.Remove(file.Name()))
}
