package rke

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func TestLostAnnotations(t *testing.T) {
	annotations := map[string]string{"example.com/auth-proxy": ""}
	for name := range strings.FieldsSeq("rewrite-target auth-url whitelist-source-range mirror-host " +
		"denylist-source-range server-snippet satisfy enable-modsecurity auth-tls-match-cn") {
		annotations[annotationPrefix+name] = "x"
	}
	if got, want := fmt.Sprint(
		LostAnnotations(annotations),
	), "[mirror-host] [auth-tls-match-cn denylist-source-range enable-modsecurity satisfy "+
		"server-snippet]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Whatever RKE's API servers wrote with and could read, ours must.
func TestEncryptionCarriesOver(t *testing.T) {
	const a, b = "{name: a, secret: YQ==}", "{name: b, secret: Yg==}"
	for resources, custom := range map[string]bool{
		"[secrets], providers: [{aescbc: {keys: [" + a + "]}}, {identity: {}}]":               false,
		"[secrets], providers: [{aescbc: {keys: [" + b + ", " + a + "]}}, {identity: {}}]":    false,
		"[secrets], providers: [{identity: {}}, {aescbc: {keys: [" + a + "]}}]":               false,
		"[secrets, configmaps], providers: [{secretbox: {keys: [" + a + "]}}]":                true,
		"[secrets], providers: [{kms: {name: vault, endpoint: 'unix:///k'}}, {identity: {}}]": true,
	} {
		text := "resources: [{resources: " + resources + "}]"
		theirs, _ := yaml.YAMLToJSON([]byte(text))
		var s state.State
		if err := SetEncryption(&s, text); err != nil {
			t.Fatal(err)
		}
		if ours := s.EncryptionConfig(); services.DroppedBy(string(theirs), ours) != "" ||
			services.SecretsWriterChanges(string(theirs), ours) || (s.CustomEncryption != "") != custom {
			t.Errorf("%s became %s", text, ours)
		}
	}
}
