package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

func TestALoginIsReadAsSSHUsersWriteIt(t *testing.T) {
	for login, want := range map[string]string{
		"admin@h1.example":          "admin h1.example ",
		"admin@192.0.2.1:2222":      "admin 192.0.2.1 2222",
		"me@corp@[2001:db8::1]:222": "me@corp 2001:db8::1 222",
		"admin@2001:db8::1":         "admin 2001:db8::1 ",
		"h1.example":                "--from-host h1.example: user",
		"admin@{a: b}":              "write it as USER@HOST",
	} {
		c, err := OneHost(config.Reader{}, "cluster.yml", login, "")
		got := fmt.Sprint(err)
		if err == nil {
			got = c.Nodes[0].User + " " + c.Nodes[0].Address + " " + c.Nodes[0].Port
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", login, got)
		}
	}
}
