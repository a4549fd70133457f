//go:build lab && bench

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestBenchSpeed(t *testing.T) {
	c, f := newCluster(t, "ecw", "ecw", "ecw", "w"), newFigures(t)
	c.up(t) // which leaves the images on the hosts
	c.slipway("remove", "--force").ok(t)
	for range runs() {
		c.shape(t, "ecw ecw ecw")
		f.time(t, c, "new cluster, 3 hosts", "up", "--timings")
		floor := c.clusterFloor(t, 1, 2, 3)
		f.add("new cluster, 3 hosts, floor", floor.Seconds())
		c.up(t) // which labels the nodes again

		c.shape(t, "ecw ecw ecw w")
		f.time(t, c, "add a worker", "up", "--timings")
		f.add("add a worker, floor", c.workerFloor(t, 4).Seconds())
		c.shape(t, "ecw ecw ecw")
		c.up(t, "--yes")
		f.time(t, c, "remove, 3 hosts", "remove", "--force")

		pulls := pullFloor(t, 1, 2, 3)
		f.time(t, c, "new cluster, 3 hosts with no images", "up", "--timings")
		f.add("new cluster, 3 hosts with no images, floor", (pulls + floor).Seconds())
		c.slipway("remove", "--force").ok(t)
	}
}

// pullFloor times Docker alone as it pulls the hosts' images again, all at once. It leaves the hosts with no images.
func pullFloor(t *testing.T, hosts ...int) time.Duration {
	images := map[int]string{}
	for _, host := range hosts {
		images[host] = strings.Join(strings.Fields(on(t, host, "docker images --format {{.Repository}}:{{.Tag}}")), " ")
		on(t, host, removeImages+"; sync")
	}
	calm()
	began := time.Now()
	var pulls errgroup.Group
	for _, host := range hosts {
		pulls.Go(func() error {
			if r := tryOn(host, "echo "+images[host]+" | xargs -n 1 -P 0 docker pull -q"); r.code != 0 {
				return fmt.Errorf("%s", r)
			}
			return nil
		})
	}
	if err := pulls.Wait(); err != nil {
		t.Fatal(err)
	}
	took := time.Since(began)
	for _, host := range hosts {
		on(t, host, removeImages+"; sync")
	}
	return took
}

// application is ten objects, as a small service has them.
const application = `
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, labels: {app: NAME}}, data: {level: info, port: "80"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-pages}, data: {index.html: "<h1>NAME</h1>"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-dashboard}, data: {dashboard.json: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {password: NAME}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: NAME}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: NAME}
subjects: [{kind: ServiceAccount, name: NAME, namespace: default}]
---
{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {selector: {app: NAME}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: NAME}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: NAME}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: 0
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      serviceAccountName: NAME
      containers:
        - {name: main, image: "` + busybox + `", ports: [{containerPort: 80}], resources: {requests: {cpu: 0.1}}, envFrom: [{configMapRef: {name: NAME}}]}
`

func thousandObjects() string {
	var all strings.Builder
	for i := range 100 {
		all.WriteString(strings.ReplaceAll(application, "NAME", fmt.Sprint("app-", i)))
	}
	return all.String()
}

func TestBenchNoChange(t *testing.T) {
	const near, withObjects = "up, no change", "up, no change, 1000 objects"
	c, f := newCluster(t, "ecw", "ecw", "ecw"), newFigures(t)
	f.against[near], f.against[withObjects] = "kubectl get nodes", near
	c.up(t)
	before := c.containers(t)
	unchanged := func(name string) time.Duration {
		r := f.time(t, c, name, "up", "--timings")
		contains(t, r.stdout, "Nothing to do")
		return r.took
	}
	away := func(roundTrip time.Duration) time.Duration {
		var config string
		for host := 1; host <= 3; host++ {
			config += fmt.Sprintf("Host 10.77.0.%d\n  HostName 127.0.0.1\n  Port %d\n", 10+host, distant(t, host, roundTrip))
		}
		c.run(config, "sh", "-c", "cat >~/.ssh/config").ok(t)
		defer func() { c.run("", "sh", "-c", "rm ~/.ssh/config").ok(t) }()
		return unchanged(fmt.Sprintf("%s, %s away", near, roundTrip))
	}
	for range runs() {
		calm()
		r := c.kubectl("get", "nodes")
		contains(t, r.ok(t), "h3")
		f.add("kubectl get nodes", r.took.Seconds())
		unchanged(near)
		f.time(t, c, "plan, no change", "plan")
		away(100 * time.Millisecond)
		// So far away, the hosts' own work hides no round trip.
		f.add("round trips in a row", (away(time.Second)-away(time.Second/2)).Seconds()*2)
	}
	c.write(t, "objects.yml", thousandObjects())
	c.merge(t, "addons_include: [objects.yml]")
	f.time(t, c, "apply 1000 objects", "up", "--timings")
	for range runs() {
		unchanged(withObjects)
	}
	same(t, "the containers", before, c.containers(t))
}

func TestBenchRotation(t *testing.T) {
	f, old := newFigures(t), buildLastRelease(t, t.TempDir())
	f.against["rotate the CAs"] = "rotate the CAs, last release"
	c := newCluster(t, "ecw", "ecw", "ecw")
	rotate := func(name, program string, flags ...string) {
		calm()
		c.withoutOutage(t, []int{1, 2, 3}, func() {
			r := c.run("", append([]string{program, "cert", "rotate"}, flags...)...)
			r.ok(t)
			t.Log(name, "\n", r.stderr)
			f.add(name, r.took.Seconds())
		})
	}
	for range runs() {
		c.run("", old, "up").ok(t)
		rotate("rotate the CAs, last release", old, "--rotate-ca", "--force")
		c.slipway("remove", "--force").ok(t)
		c.up(t)
		rotate("rotate the CAs", "slipway", "--rotate-ca", "--force")
		rotate("rotate the certificates", "slipway")
		c.slipway("remove", "--force").ok(t)
	}
}
