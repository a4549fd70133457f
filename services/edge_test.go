package services

import (
	"strings"
	"testing"
)

func TestOnlyAServerWithANameIsLookedUpAgain(t *testing.T) {
	var text strings.Builder
	listNamesAgain(&text, []string{"192.0.2.1:6443", "[2001:db8::1]:6443", "cp.example:6443"})
	if got := text.String(); strings.Count(got, "server") != 1 || !strings.Contains(got, `"cp.example:6443" resolvers site`) {
		t.Error(got)
	}
}
