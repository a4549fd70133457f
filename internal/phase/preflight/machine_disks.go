package preflight

import (
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

func checkProgramFolders(c candidate) error {
	var errs []error
	reported := map[string]bool{}
	for _, folder := range services.ProgramFolders() {
		mount := c.Machine.Folders[folder]
		has, wanted := "noexec", "exec"
		if mount.ReadOnly {
			has, wanted = "ro", "rw"
		}
		if (mount.NoExec || mount.ReadOnly) && !reported[mount.Point] {
			reported[mount.Point] = true
			errs = append(errs, fmt.Errorf("%s is mounted %s, and Slipway must put programs in %s and run them\n"+
				"run `sudo mount -o remount,%s %[1]s` on the host, and take %[2]s out of that line in /etc/fstab",
				mount.Point, has, folder, wanted))
		}
	}
	return errors.Join(errs...)
}

// leastFreeSpace holds the cluster's own images, with room to spare.
const leastFreeSpace = 2 * gibibyte

// checkDiskSpace also refuses a disk that is so full that the kubelet would start no pod.
func checkDiskSpace(c candidate) error {
	percentFree := map[string]int64{}
	if folders := c.in.Folders(); !setsEviction(c.in.Config.For(c.node)) {
		percentFree[folders.Kubelet], percentFree[folders.Containerd] = 10, 15 // the kubelet's defaults
	}
	var errs []error
	reported := map[string]bool{}
	for _, folder := range c.DataFolders(c.in.Config, c.node) {
		mount := c.Machine.Folders[folder]
		needed, why := int64(leastFreeSpace), "the node needs"
		if share := mount.Size / 100 * percentFree[folder]; share > needed {
			needed, why = share, fmt.Sprintf("the kubelet evicts pods below %d%% of the disk, or", percentFree[folder])
		}
		// Some file systems report no size.
		if mount.Size == 0 || mount.Free >= needed || reported[mount.Point] {
			continue
		}
		reported[mount.Point] = true
		errs = append(errs, c.refuseOrWarn(fmt.Errorf("the disk at %s has %.1f GiB free for %s, and %s %.1f GiB\n"+
			"free some space (`sudo du -xh -d 2 %[1]s` shows what uses it), or enlarge the disk",
			mount.Point, float64(mount.Free)/gibibyte, folder, why, float64(needed)/gibibyte)))
	}
	return errors.Join(errs...)
}

func setsEviction(c *config.Config) bool {
	kubelet := c.Services.Kubelet
	_, hasFlag := kubelet.ExtraArgs["eviction-hard"]
	return hasFlag || strings.Contains(string(kubelet.Config), `"evictionHard"`)
}
