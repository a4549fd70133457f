package docker

import (
	"testing"

	"github.com/docker/docker/api/types/system"
)

func TestASnapIsKnownByItsFolderOrItsSystem(t *testing.T) {
	for _, c := range []struct {
		folder, system string
		want           bool
	}{
		{"/var/snap/docker/common/var-lib-docker", "", true},
		{"/data/docker", "Ubuntu Core 22", true},
		{"/var/lib/docker", "Ubuntu 24.04.1 LTS", false},
	} {
		if got := isSnap(system.Info{DockerRootDir: c.folder, OperatingSystem: c.system}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
