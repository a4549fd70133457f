package hosts

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"
)

// A keyring finds the keys to log in with.
type keyring struct{}

// signersFor returns the keys to offer a target, and how to name them in an error.
func (k *keyring) signersFor(t Target) ([]ssh.Signer, string, error) {
	name, content := "the inline ssh_key", []byte(t.Key)
	if t.Key == "" {
		path := expandHome(cmp.Or(t.KeyPath, "~/.ssh/id_rsa"))
		var err error
		if content, err = os.ReadFile(path); err != nil {
			return nil, "", fmt.Errorf("read the SSH key: %w\nset ssh_key_path to your private key", err)
		}
		name = "the key " + path
	}
	signer, err := ssh.ParsePrivateKey(content)
	if err != nil {
		return nil, "", fmt.Errorf("%s is not a usable private key: %w", name, err)
	}
	return []ssh.Signer{signer}, name, nil
}
