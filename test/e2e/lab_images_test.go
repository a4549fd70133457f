//go:build lab

package e2e

import (
	"path/filepath"
	"testing"
)

func TestTheLabOnAnArchivesImages(t *testing.T) {
	long(t)
	// The registry forgets a pushed tag when the lab starts again, so then only the archive has this image.
	const marked = "registry.lab/library/busybox:from-the-archive"
	saver := newCluster(t, "ecw")
	on(t, 1, "docker pull -q "+busybox+"; docker tag "+busybox+" "+marked+"; docker push -q "+marked+"; docker rmi "+marked)
	saver.set(t, "/system_images/helper", marked)
	saver.slipway("images", "save", "-o", "images.tar").ok(t)
	lab(t, "up", "1")
	saver.slipway("up").fails(t, marked)

	t.Setenv("LAB_IMAGES", filepath.Join(saver.dir, "images.tar"))
	c := newCluster(t, "ecw", "w")
	c.up(t)
	same(t, "the helper's image", marked, on(t, 2, "docker inspect -f '{{.Config.Image}}' slipway-helper"))
	c.deploy(t, busybox, 2, 1)
	c.checkWorkloads(t, 2)
}
