//go:build lab

package e2e

import "testing"

func TestGoExample(t *testing.T) {
	c := newCluster(t, "ecw")
	execute(t.Context(), "../..", "", "go", "build", "-o", c.dir, "./docs/example").ok(t)
	contains(t, c.run("", "./example", "cluster.yml").ok(t), "Start etcd: 1 steps", "is ready; its kubeconfig is")
	c.members(t, "h1", "h1")
}
