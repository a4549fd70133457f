package cmd

import (
	"errors"
	"strings"
)

// shortestHidden is the length from which a secret is hidden wherever it occurs. A shorter one is likely to be an
// ordinary word too, and hiding that word would give the secret away.
const shortestHidden = 8

// hideSecrets removes the secrets of cluster.yml from a message, which may quote a component's log or a server.
func (p *program) hideSecrets(text string) string {
	if p.secrets == nil || text == "" {
		return text
	}
	for _, secret := range p.secrets() {
		if len(secret) >= shortestHidden {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// withoutSecrets returns an error that is only good for printing.
func (p *program) withoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(p.hideSecrets(err.Error()))
}
