package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Format is the version of the state's layout. Raise it with any change that an older Slipway would lose or misread.
// Format 1 has no checksum and no name. Every later format must keep the checksum as it is here.
const Format = 2

// stored is a state with its checksum: the SHA-256 of the text with that value empty, and with no white space between values.
// So a copy whose line ends git has changed is still good.
type stored struct {
	Checksum string `json:"checksum"`
	*State
}

func checksumOf(text []byte) (string, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, text)
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes())), err
}

// Encode returns the state as it is stored.
func (s *State) Encode() string {
	text, _ := json.MarshalIndent(stored{State: s}, "", "  ") // every field encodes
	sum, _ := checksumOf(text)                                // it is JSON
	return strings.Replace(string(text), `""`, `"`+sum+`"`, 1) + "\n"
}

// Decode reads a stored state of any format, and refuses one that is damaged or from a newer Slipway.
func Decode(data []byte) (*State, error) {
	var head struct {
		Format   int
		Checksum string
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if head.Checksum != "" || head.Format == Format {
		sum, err := checksumOf(bytes.Replace(data, []byte(head.Checksum), nil, 1))
		if err != nil || sum != head.Checksum {
			return nil, errors.New("it is damaged, or was edited: its checksum does not match")
		}
	}
	if head.Format > Format {
		return nil, &NewerError{head.Format}
	}
	var s State
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if s.Format < 1 || s.ClusterID == "" {
		return nil, errors.New("it is not a Slipway state")
	}
	if err := s.PKI.Check(); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	s.Format = Format
	s.forgetIgnoredBackend()
	return &s, nil
}

// A NewerError is a state that only a newer Slipway can read.
type NewerError struct{ Format int }

func (e *NewerError) Error() string {
	return fmt.Sprintf("it is in format %d, and this Slipway reads up to %d: update Slipway", e.Format, Format)
}
