package services

import (
	"reflect"
	"testing"
)

// keysNamed has a key for each letter, and the identity provider for a dash.
func keysNamed(letters string) []EncryptionKey {
	var keys []EncryptionKey
	for _, letter := range letters {
		key := EncryptionKey{"secretbox", string(letter), []byte{byte(letter)}}
		if letter == '-' {
			key = EncryptionKey{Provider: Plain}
		}
		keys = append(keys, key)
	}
	return keys
}

func TestEncryptionKeysReadsWhatEncryptionConfigWrites(t *testing.T) {
	for _, letters := range []string{"", "a", "ab", "-a"} {
		keys := keysNamed(letters)
		if got, ok := EncryptionKeys(EncryptionConfig(keys, "")); !ok || !reflect.DeepEqual(got, keys) {
			t.Errorf("%q: got %v, %t", letters, got, ok)
		}
	}
	for _, custom := range []string{
		`{"resources": [{"resources": ["secrets"], "providers": [{"kms": {"name": "vault"}}]}]}`,
		`{"resources": [{"resources": ["secrets", "configmaps"], "providers": [{"identity": {}}]}]}`,
	} {
		if _, ok := EncryptionKeys(custom); ok {
			t.Errorf("keys alone cannot describe %s", custom)
		}
	}
}

func TestAChangeOfKeysNamesWhatItWouldLose(t *testing.T) {
	const a = "the secretbox key a for secrets"
	for _, c := range []struct {
		before, after, unreadable, dropped string
		writerChanges                      bool
	}{
		{"a", "ab", "", "", false},
		{"ab", "ba", "", "", true},
		{"ba", "b", "", a, false},
		{"a", "b", a, a, true},
		{"", "-a", "", "", false},
		{"a", "", a, a, true},
	} {
		before, after := EncryptionConfig(keysNamed(c.before), ""), EncryptionConfig(keysNamed(c.after), "")
		got := c
		got.unreadable, got.dropped = UnreadableAfter(before, after), DroppedBy(before, after)
		got.writerChanges = SecretsWriterChanges(before, after)
		if got != c {
			t.Errorf("got %+v, want %+v", got, c)
		}
	}
}
