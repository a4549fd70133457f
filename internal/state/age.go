package state

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// A Seal encrypts the workstation's state with age. The zero value does not.
type Seal struct {
	identities []age.Identity
	recipients []age.Recipient
}

// NewSeal uses the identities in a key file, or else a passphrase, or else nothing.
func NewSeal(keyFile, passphrase string) (Seal, error) {
	switch {
	case keyFile != "":
		return sealOfKeys(keyFile)
	case passphrase == "":
		return Seal{}, nil
	}
	identity, err := age.NewScryptIdentity(passphrase)
	recipient, recipientErr := age.NewScryptRecipient(passphrase)
	return Seal{[]age.Identity{identity}, []age.Recipient{recipient}}, errors.Join(err, recipientErr)
}

func sealOfKeys(path string) (Seal, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return Seal{}, fmt.Errorf("read the age key: %w", err)
	}
	var s Seal
	// The parser's own error may quote the key.
	if s.identities, err = age.ParseIdentities(bytes.NewReader(content)); err != nil {
		return Seal{}, fmt.Errorf("%s is not an age key file: make one with age-keygen", path)
	}
	for _, identity := range s.identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			s.recipients = append(s.recipients, identity.Recipient())
		case *age.HybridIdentity:
			s.recipients = append(s.recipients, identity.Recipient())
		}
	}
	return s, nil
}

// SealedTo returns the state encrypted to age recipients, or in the clear if there are none.
func (s *State) SealedTo(recipients []string) (string, error) {
	if len(recipients) == 0 {
		return s.Encode(), nil
	}
	parsed, err := age.ParseRecipients(strings.NewReader(strings.Join(recipients, "\n")))
	if err != nil {
		return "", fmt.Errorf("read age_recipients: %w", err)
	}
	return Seal{recipients: parsed}.close(s.Encode())
}

// Encode is [State.Encode], encrypted if the seal is set.
func (s Seal) Encode(plain *State) (string, error) { return s.close(plain.Encode()) }

// Decode is the package's [Decode], for a state that may be encrypted.
func (s Seal) Decode(data []byte) (*State, error) {
	data, err := s.open(data)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

func sealed(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte(armor.Header)) }

func (s Seal) close(plain string) (string, error) {
	if s.recipients == nil {
		return plain, nil
	}
	var out bytes.Buffer
	text := armor.NewWriter(&out)
	writer, err := age.Encrypt(text, s.recipients...)
	if err == nil {
		_, err = io.WriteString(writer, plain)
		err = errors.Join(err, writer.Close(), text.Close())
	}
	if err != nil {
		return "", fmt.Errorf("encrypt the state: %w", err)
	}
	return out.String(), nil
}

// ErrSealed means that the state is encrypted with another key. The state itself may be good.
var ErrSealed = errors.New("it is encrypted: " +
	"set SLIPWAY_AGE_KEY_FILE or SLIPWAY_STATE_PASSPHRASE to what it was encrypted with")

func (s Seal) open(data []byte) ([]byte, error) {
	if !sealed(data) {
		return data, nil
	}
	if s.identities == nil {
		return nil, ErrSealed
	}
	reader, err := age.Decrypt(armor.NewReader(bytes.NewReader(data)), s.identities...)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrSealed, err)
	}
	if data, err = io.ReadAll(reader); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return data, nil
}
