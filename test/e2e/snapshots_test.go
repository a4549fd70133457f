//go:build lab

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
)

const s3Endpoint = "10.77.0.1:9000"

// serveS3 runs rclone's S3 server, over TLS, on the folder s3. It knows the logins key:secret and instance:its-secret.
func (c *cluster) serveS3(t *testing.T) {
	c.run("", "sh", "-ec", `mkdir -p s3/bucket
		openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=s3 -addext subjectAltName=IP:10.77.0.1 -keyout s3.key -out s3.crt`).ok(t)
	server := exec.Command("lab", "run", "rclone", "serve", "s3", "s3", "--addr", s3Endpoint, "--cert", "s3.crt", "--key", "s3.key",
		"--auth-key", "key,secret", "--auth-key", "instance,its-secret", "--dir-cache-time", "0")
	server.Dir = c.dir
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	eventually(t, 10*time.Second, func() result { return c.run("", "bash", "-c", ": </dev/tcp/10.77.0.1/9000") }, anything)
}

// serveInstanceCredentials stands in for a cloud's metadata service, on the lab's own network. It answers only the hosts.
func serveInstanceCredentials(t *testing.T) (url string) {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.RemoteAddr, "10.77.0.1:"):
			http.Error(w, "not an instance", http.StatusForbidden)
		case strings.HasSuffix(r.URL.Path, "/api/token"):
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "21600")
			fmt.Fprint(w, "token")
		case strings.HasSuffix(r.URL.Path, "/role"):
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "instance", "SecretAccessKey": "its-secret", "Token": "t", "Expiration": %q}`,
				time.Now().Add(time.Hour).Format(time.RFC3339))
		default:
			fmt.Fprint(w, "role")
		}
	}), nil).URL
}

const worker = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: main, image: ` + busybox + `, command: [sleep, "9999"], envFrom: [{secretRef: {name: precious}}]}
`

func (c *cluster) asSaved(t *testing.T) {
	t.Helper()
	c.hasSecret(t)
	c.kubectl("get", "configmap", "later").fails(t, "not found")
	eventually(t, 2*time.Minute, func() result { return c.kubectl("exec", "deployment/worker", "--", "sh", "-c", "echo $a") }, is("b"))
	c.dnsFollows(t, "deployment/worker")
	c.settled(t)
}

func TestSnapshotsAndS3(t *testing.T) {
	c, s := newCluster(t, "ecw", "w", "ecw", "w"), steps{t}
	c.serveS3(t)
	metadata, identity := serveInstanceCredentials(t), must(age.GenerateX25519Identity())
	backup := func(t *testing.T, settings string) { c.merge(t, "services: {etcd: {backup_config: "+settings+"}}") }
	inS3 := func() result { return c.run("", "ls", "s3/bucket/a b") }
	flags := []string{"--s3", "--s3-endpoint", s3Endpoint, "--s3-endpoint-ca", "s3.crt", "--bucket-name", "bucket", "--folder", "a b", "--access-key", "key", "--secret-key"}
	s.do("on a schedule by default, whose clock up does not reset", func(t *testing.T) {
		c.shape(t, "ecw w")
		c.up(t)
		contains(t, c.slipway("status").ok(t), "Newest snapshot: initial-")
		on(t, 1, "rm /opt/rke/etcd-snapshots/initial-*")
		c.keepSecret(t)
		c.apply(t, worker)
		on(t, 1, "touch -d '-12 hours 4 seconds' /var/lib/slipway/snapshots/clock")
		backup(t, "{retention: 2}")
		c.up(t)
		eventually(t, 20*time.Second, func() result { return c.slipway("etcd", "snapshot-list") }, func(list string) bool { return strings.Contains(list, "_h1_etcd") })
	})
	s.do("wrong credentials fail each run, and show in status", func(t *testing.T) {
		backup(t, fmt.Sprintf(`{s3backupconfig: {endpoint: %q, bucket_name: bucket, folder: a b, access_key: key, secret_key: wrong-one, custom_ca: %q}}`, s3Endpoint, c.read(t, "s3.crt")))
		for _, command := range []string{"validate", "up", "etcd snapshot-save"} {
			c.slipway(strings.Fields(command)...).fails(t, "age-keygen", "age_recipients", "allow_unencrypted_keys")
		}
		contains(t, c.slipway("cert", "rotate", "--service", "admin").stderr, "stay on the hosts for now")
		lacks(t, on(t, 1, "docker inspect etcd-rolling-snapshots"), "REMOTE=")
		backup(t, "{allow_unencrypted_keys: true}")
		for range 2 {
			c.slipway("up").fails(t, "S3 credentials")
		}
		eventually(t, time.Minute, func() result { return c.run("", "sh", "-c", "! slipway status") }, func(out string) bool { return strings.Contains(out, "h1: the upload") })
		lacks(t, on(t, 1, "docker inspect etcd-rolling-snapshots; docker logs etcd-rolling-snapshots"), "wrong-one")
	})
	s.do("with the instance's credentials, they are uploaded and pruned", func(t *testing.T) {
		c.slipway(append([]string{"etcd", "snapshot-save", "--name", "by-hand"}, append(flags, "secret")...)...).ok(t)
		first := on(t, 1, "cd /opt/rke/etcd-snapshots; ls *_etcd.zip")
		backup(t, fmt.Sprintf("{interval: 3s, extra_env: [AWS_EC2_METADATA_SERVICE_ENDPOINT=%s], s3backupconfig: {access_key: null, secret_key: null}}", metadata))
		c.up(t)
		eventually(t, time.Minute, inS3, func(list string) bool { return strings.Count(list, "_etcd.zip") == 2 && !strings.Contains(list, first) })
		backup(t, "{interval: null}")
		c.up(t)
		contains(t, inS3().ok(t), "backup-check-")
		same(t, "what the host keeps", "4", on(t, 1, "ls /opt/rke/etcd-snapshots | wc -l"))
		c.slipway("status").ok(t)
		contains(t, c.slipway("etcd", "snapshot-list").ok(t), "by-hand", "h1, S3")
		c.slipway("etcd", "snapshot-remove", "--yes", "--name", "by-hand.zip").ok(t)
		lacks(t, inS3().ok(t)+on(t, 1, "ls /opt/rke/etcd-snapshots"), "by-hand")
	})
	s.do("mistakes leave the cluster as it was", func(t *testing.T) {
		c.slipway("etcd", "snapshot-save", "--name", "here", "--output", "here.zip").ok(t)
		before := c.containers(t) + c.read(t, "cluster.slipstate")
		c.write(t, "short.zip", c.read(t, "here.zip")[:9999])
		c.slipway("etcd", "snapshot-restore", "--name", "short.zip").fails(t, "cut short", "nothing was changed")
		c.slipway("etcd", "snapshot-restore", "--name", "there").fails(t, "no such object", "snapshot-list")
		c.slipway(append([]string{"etcd", "snapshot-restore", "--name", "here"}, append(flags, "wrong")...)...).fails(t, "S3 credentials")
		c.slipway(append([]string{"etcd", "snapshot-save"}, append(flags, "wrong")...)...).fails(t, "S3 credentials")
		on(t, 1, "mkdir /tmp/data; mount --rbind /var/lib/etcd /tmp/data; for dir in /opt/rke/etcd-snapshots /var/lib/etcd; do mount -t tmpfs -o size=8k none $dir; done; ln -s /tmp/data/member /var/lib/etcd/")
		saved, restored := c.slipway("etcd", "snapshot-save"), c.slipway("etcd", "snapshot-restore", "--yes", "--name", "./here.zip")
		on(t, 1, "umount /opt/rke/etcd-snapshots /var/lib/etcd /tmp/data; rmdir /tmp/data")
		saved.fails(t, "h1: no space left", "make room")
		restored.fails(t, "h1: unpack", "no space left")
		same(t, "containers and state", before, c.containers(t)+c.read(t, "cluster.slipstate"))
		c.hasSecret(t)
	})
	s.long("a scheduled snapshot from before a rotation", func(t *testing.T) {
		name := on(t, 1, "cd /opt/rke/etcd-snapshots; ls *_etcd.zip | tail -n 1")
		c.kubectl("create", "configmap", "later").ok(t)
		// As in RKE's own example.
		c.merge(t, `services: {kube-controller: {extra_args: {cluster-signing-cert-file: /etc/kubernetes/ssl/kube-ca.pem,
			cluster-signing-key-file: /etc/kubernetes/ssl/kube-ca-key.pem}}}`)
		c.slipway("encrypt", "rotate-key").ok(t)
		c.slipway("cert", "rotate", "--rotate-ca", "--force").ok(t)
		before := c.certificates(t)
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "s3://bucket/a b/"+name).ok(t)
		same(t, "the key in etcd", c.state(t).Encryption[0].Name, storedUnder(t))
		same(t, "new certificates", "", changed(before, c.certificates(t)))
		c.asSaved(t)
	})
	s.do("all hosts are lost, and the workstation's files", func(t *testing.T) {
		c.write(t, "age.key", identity.String())
		// The host's older snapshots have the keys in the clear, and must not follow into the new folder.
		backup(t, "{age_recipients: ["+identity.Recipient().String()+"], allow_unencrypted_keys: null, retention: 3, s3backupconfig: {folder: sealed}}")
		on(t, 1, "touch -d '-13 hours' /var/lib/slipway/snapshots/clock")
		c.up(t)
		eventually(t, time.Minute, func() result { return c.run("", "ls", "s3/bucket/sealed") }, func(list string) bool { return strings.Contains(list, "_etcd.zip") })
		same(t, "the uploaded snapshots with a key in the clear", "", c.run("", "sh", "-c", "grep -l 'PRIVATE KEY' s3/bucket/sealed/*_etcd.zip || true").ok(t))
		same(t, "the scheduled snapshots there", "1", c.run("", "sh", "-c", "ls s3/bucket/sealed/*_etcd.zip | wc -l").ok(t))
		lacks(t, on(t, 1, "cat /var/lib/slipway/snapshots/state"), "PRIVATE KEY")
		c.settled(t)
		c.slipway("etcd", "snapshot-save", "--name", "last").ok(t)
		c.kubectl("delete", "secret", "precious").ok(t)
		c.kubectl("create", "configmap", "later").ok(t)
		lab(t, "kill", "1")
		lab(t, "kill", "2")
		c.run("", "sh", "-c", "rm cluster.slipstate* kube_config_cluster.yml").ok(t)

		c.shape(t, "- - ecw w")
		contains(t, c.slipway("etcd", "snapshot-list").ok(t), "last")
		c.slipway("etcd", "snapshot-restore", "--name", "last").fails(t, "SLIPWAY_AGE_KEY_FILE")
		t.Setenv("SLIPWAY_SNAPSHOT_KEY_FILE", "age.key")
		r := c.slipway("etcd", "snapshot-restore", "--yes", "--name", "last")
		r.ok(t)
		t.Logf("the restore took %s", r.took.Round(time.Second))
		c.members(t, "h3", "h3 h4")
		c.asSaved(t)
	})
	// The two clusters have different ids, so one remove would refuse them.
	c.slipway("remove", "--force").ok(t)
}
