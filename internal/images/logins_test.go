package images

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

func TestLoginsComeFromTheEnvironmentOrFromDocker(t *testing.T) {
	dir := t.TempDir()
	const stored = `{"auths": {"a.example": {"username": "docker", "password": "stored"}}}`
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("TEST_USER", "exported")
	t.Setenv("TEST_EMPTY", "")
	for want, r := range map[string]config.Registry{
		"exported:p":                    {URL: "a.example", UserEnv: "TEST_USER", Password: "p"},
		"$TEST_EMPTY, which is not set": {URL: "a.example", UserEnv: "TEST_EMPTY"},
		"docker:stored":                 {URL: "a.example", DockerCredentials: true},
		"docker login b.example":        {URL: "b.example", DockerCredentials: true},
	} {
		logins, err := Logins(t.Context(), []config.Registry{r})
		got := fmt.Sprint(err)
		if err == nil {
			got = logins[0].User + ":" + string(logins[0].Password)
		}
		if !strings.Contains(got, want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
