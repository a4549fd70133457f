package services

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

// Paths of the scheduled snapshots, on an etcd host.
const (
	// SnapshotDir holds every snapshot.
	SnapshotDir = "/opt/rke/etcd-snapshots"
	// ScheduleDir holds the schedule's settings and its clock.
	ScheduleDir = "/var/lib/slipway/snapshots"
	// SnapshotState is the state as it goes into each snapshot.
	SnapshotState = ScheduleDir + "/state"
	// SnapshotStateSum identifies the state in [SnapshotState], because encrypting never gives the same text twice.
	SnapshotStateSum = SnapshotState + ".sum"
	// SnapshotFailure exists while the last snapshot or upload has failed, and says how.
	SnapshotFailure = ScheduleDir + "/failure"
)

// InitialSnapshot begins the name of the snapshot with which a new cluster's first run ends.
func InitialSnapshot(clusterID string) string { return fmt.Sprintf("initial-%.8s", clusterID) }

// A CopiedBinary is a program that one container's image lacks, and that is copied for it out of another that runs.
type CopiedBinary struct {
	Container, Path string
	To              string // on the host
}

func (h host) snapshots() *builder {
	b := h.begin(Snapshots, h.images.Snapshots, "services.etcd.backup_config")
	settings := h.Config.Services.Etcd
	backup, tools, files := settings.Backup, programDir("etcdctl", h.images.Etcd), ScheduleDir
	owner := h.node.Name
	if h.inPod != nil {
		tools, files, owner = PodToolsDir, configDir+"/snapshots", PodName
	}
	b.CopiedBinary = &CopiedBinary{Etcd, "/usr/local/bin/etcdctl", tools + "/etcdctl"}
	b.Spec.Binds = []string{
		ScheduleDir + ":" + ScheduleDir, SnapshotDir + ":" + SnapshotDir, tools + ":" + tools + ":ro",
	}
	b.bindConfig(configDir)
	stamp := "%Y-%m-%dT%H:%M:%SZ"
	if backup.SafeTimestamp {
		stamp = strings.ReplaceAll(stamp, ":", "-")
	}
	b.Spec.Env = append(h.etcdctlEnv(),
		"TOOL="+b.CopiedBinary.To, "SETTINGS="+ScheduleDir, "SNAPSHOTS="+SnapshotDir, "STAMP="+stamp,
		// Each host of each cluster prunes only what has its own suffix, so they can share a folder in S3.
		fmt.Sprintf("SUFFIX=_%.8s_%s_etcd", h.ID, owner),
		fmt.Sprint("INTERVAL=", int(settings.Schedule().Seconds())), fmt.Sprint("KEEP=", backup.Retention),
		fmt.Sprint("TIMEOUT=", backup.Timeout),
		"RCLONE_CONFIG=/dev/null")
	if backup.S3.Bucket != "" {
		b.s3(backup.S3, files)
		if len(backup.AgeRecipients) > 0 {
			b.addEnv([]string{"ONLY_SEALED=true"})
		}
	}
	b.addEnv(backup.ExtraEnv)
	script, err := scripts.ReadFile("scripts/snapshots.sh")
	b.err = errors.Join(b.err, err)
	b.Spec.Command = []string{"/bin/sh", b.file(files+"/snapshots.sh", docker.Flush+string(script))}
	b.Probe = Probe{Command: []string{"/bin/sh", "-c", `test -x "$TOOL"`}}
	return b
}

// RemoteVariable is the environment variable, as NAME=VALUE, that tells a schedule where to upload.
func RemoteVariable(s3 config.S3) string { return "REMOTE=:s3:" + path.Join(s3.Bucket, s3.Key("")) }

// s3 has rclone sign and check its requests as the workstation's client does. Its files go in dir.
func (b *builder) s3(s3 config.S3, dir string) {
	endpoint, err := url.Parse(s3.URL())
	if err != nil {
		b.err = errors.Join(b.err, err)
		return
	}
	env := []string{
		RemoteVariable(s3), "RCLONE_S3_NO_CHECK_BUCKET=true",
		"RCLONE_S3_REGION=" + cmp.Or(s3.Region, s3utils.GetRegionFromURL(*endpoint)),
		// rclone would take the ETag for an MD5, which under SSE-KMS it is not.
		"RCLONE_IGNORE_CHECKSUM=true",
	}
	switch {
	case s3.URL() == (config.S3{}).URL():
		env = append(env, "RCLONE_S3_PROVIDER=AWS")
	case s3utils.IsGoogleEndpoint(*endpoint):
		env = append(env, "RCLONE_S3_PROVIDER=GCS", "RCLONE_S3_ENDPOINT="+s3.URL())
	default:
		env = append(env, "RCLONE_S3_PROVIDER=Other", "RCLONE_S3_ENDPOINT="+s3.URL())
	}
	if s3.CustomCA != "" {
		env = append(env, "RCLONE_CA_CERT="+b.file(dir+"/s3-ca.pem", s3.CustomCA))
	}
	if s3.AccessKey == "" {
		env = append(env, "RCLONE_S3_ENV_AUTH=true")
	} else {
		env = append(env, "ACCESS_KEY_FILE="+b.file(dir+"/s3-access-key", string(s3.AccessKey)),
			"SECRET_KEY_FILE="+b.file(dir+"/s3-secret-key", string(s3.SecretKey)))
	}
	b.addEnv(env)
}

// The container of [Cluster.Salvager], and where it listens, which no API server knows.
const (
	SalvagerName   = "slipway-salvage"
	SalvageAddress = "127.0.0.1:2391"
)

// Salvager is an etcd that runs alone on a copy of a member's data, so that a snapshot can be taken with no quorum.
func (c Cluster) Salvager(image, copied string) docker.Spec {
	trust, certificate, key := sslPath(c.Identity.EtcdCA+".pem"), sslPath(pki.Etcd+".pem"), sslPath(pki.Etcd+"-key.pem")
	return docker.Spec{
		Name: SalvagerName, Image: image, Labels: map[string]string{ClusterLabel: c.ID},
		Binds: []string{copied + ":/salvage", c.Config.HostPath(configDir) + ":" + configDir + ":ro"},
		Command: []string{
			"/usr/local/bin/etcd", "--force-new-cluster", "--data-dir=/salvage",
			"--listen-peer-urls=https://127.0.0.1:0",
			"--listen-client-urls=https://" + SalvageAddress, "--advertise-client-urls=https://" + SalvageAddress,
			"--client-cert-auth", "--trusted-ca-file=" + trust, "--cert-file=" + certificate, "--key-file=" + key,
			"--peer-client-cert-auth", "--peer-trusted-ca-file=" + trust, "--peer-cert-file=" + certificate,
			"--peer-key-file=" + key,
		},
	}
}
