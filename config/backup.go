package config

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"filippo.io/age"
)

// Backup is when snapshots are taken, and where they go.
type Backup struct {
	Enabled              *bool    `json:"enabled" default:"true" doc:"Take snapshots on a schedule."`
	IntervalHours        int      `json:"interval_hours" default:"12" doc:"Hours between two scheduled snapshots."`
	Interval             Duration `json:"interval" doc:"Time between two scheduled snapshots, such as 30m. Overrides interval_hours."`
	Retention            int      `json:"retention" default:"6" doc:"How many scheduled snapshots each etcd host keeps, on its disk and in S3."`
	Timeout              int      `json:"timeout" default:"300" doc:"Time limit in seconds for taking a scheduled snapshot, and again for uploading it."`
	SafeTimestamp        bool     `json:"safe_timestamp" doc:"Leave colons out of scheduled snapshots' names."`
	AgeRecipients        []string `json:"age_recipients" doc:"Public age keys. The state in each snapshot is encrypted to them; a restore then needs SLIPWAY_SNAPSHOT_KEY_FILE."`
	AllowUnencryptedKeys bool     `json:"allow_unencrypted_keys" doc:"Allow uploads to a bucket without age_recipients. Anyone who can read the bucket then has every key of the cluster."`
	S3                   S3       `json:"s3backupconfig" doc:"A bucket that gets a copy of each snapshot. It needs age_recipients, or allow_unencrypted_keys."`
	ExtraEnv             []string `json:"extra_env" doc:"Environment variables for reaching S3, as NAME=VALUE: HTTPS_PROXY, NO_PROXY, AWS_EC2_METADATA_SERVICE_ENDPOINT."`
}

// S3 is a folder in a bucket.
type S3 struct {
	Bucket        string `json:"bucket_name" doc:"Name of an existing bucket. Required."`
	Folder        string `json:"folder" doc:"A folder in the bucket."`
	Endpoint      string `json:"endpoint" doc:"HOST[:PORT], reached over TLS unless it starts with http://. Default: s3.amazonaws.com."`
	Region        string `json:"region" doc:"The bucket's region."`
	AccessKey     Secret `json:"access_key" doc:"S3 access key. If unset, the etcd host's instance credentials are used."`
	AccessKeyEnv  string `json:"access_key_env"`
	AccessKeyFile string `json:"access_key_file"`
	SecretKey     Secret `json:"secret_key" doc:"S3 secret key for access_key."`
	SecretKeyEnv  string `json:"secret_key_env"`
	SecretKeyFile string `json:"secret_key_file"`
	CustomCA      string `json:"custom_ca" doc:"The endpoint's CA certificate, in PEM."`
}

// URL is the endpoint, with its scheme.
func (s S3) URL() string {
	endpoint := strings.TrimSuffix(cmp.Or(s.Endpoint, "s3.amazonaws.com"), "/")
	if !strings.Contains(endpoint, "://") {
		return "https://" + endpoint
	}
	return endpoint
}

// Key returns the object key of a file in the folder.
func (s S3) Key(file string) string { return strings.Trim(path.Join("/", s.Folder, file), "/") }

// Check returns an error that lists the block's mistakes.
func (s S3) Check() error {
	var r report
	s.validate(&r, "")
	var errs []error
	for _, problem := range r.errors {
		errs = append(errs, errors.New("S3: "+problem.String()))
	}
	return errors.Join(errs...)
}

// isEndpointURL reports whether text is http://HOST[:PORT] or https://HOST[:PORT].
func isEndpointURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Path != "" || u.User != nil {
		return false
	}
	return (u.Scheme == "http" || u.Scheme == "https") && isHost(u.Hostname())
}

func (s S3) hasAccessKey() bool { return isGiven(s.AccessKey, s.AccessKeyEnv, s.AccessKeyFile) }

func (s S3) validate(r *report, at string) {
	if !regexp.MustCompile(`^[A-Za-z0-9][\w.-]+$`).MatchString(s.Bucket) {
		r.errorf(at+"bucket_name", "%q is not a valid bucket name; a path inside the bucket goes in folder", s.Bucket)
	}
	if !isEndpointURL(s.URL()) {
		r.errorf(at+"endpoint", "is not HOST[:PORT], such as s3.example.com:9000")
	}
	if s.hasAccessKey() != isGiven(s.SecretKey, s.SecretKeyEnv, s.SecretKeyFile) {
		r.errorf(at+"access_key",
			"set both access_key and secret_key, or set neither to use the instance's credentials")
	}
	r.checkCA(at+"custom_ca", s.CustomCA)
}

// ErrKeysInTheClear means that snapshots would be uploaded with unencrypted keys, and cluster.yml does not allow that.
var ErrKeysInTheClear = errors.New("snapshots hold every key of the cluster, and would go to the bucket unencrypted\n" +
	"make a key with `age-keygen -o snapshots.key`, " +
	"and put the public key that it prints in services.etcd.backup_config.age_recipients\n" +
	"or, to trust the bucket with the keys, set services.etcd.backup_config.allow_unencrypted_keys to true")

// MayUpload reports whether snapshots may go to a bucket: their keys are encrypted, or cluster.yml allows unencrypted
// keys.
func (b Backup) MayUpload() bool { return len(b.AgeRecipients) > 0 || b.AllowUnencryptedKeys }

// CheckBucket returns an [InvalidError] if cluster.yml has a bucket that snapshots may not be uploaded to.
// Reading the file does not check this, because it must not block a restore, a rotation or a status check.
func (c *Config) CheckBucket() error {
	if backup := c.Services.Etcd.Backup; backup.S3.Bucket == "" || backup.MayUpload() {
		return nil
	}
	return c.Invalid(map[string]error{"services.etcd.backup_config.s3backupconfig": ErrKeysInTheClear})
}

// Schedule returns the time between scheduled snapshots, or zero if they are turned off.
func (e EtcdService) Schedule() time.Duration {
	offByOlderKey := e.Snapshot != nil && !*e.Snapshot
	if e.External() || !*e.Backup.Enabled || offByOlderKey {
		return 0
	}
	return cmp.Or(e.Backup.Interval.Value(), time.Duration(e.Backup.IntervalHours)*time.Hour)
}

// fillFromOlderKeys fills backup_config from creation and retention. It must run before the defaults are filled in,
// because they would hide what backup_config leaves unset.
func (e *EtcdService) fillFromOlderKeys() {
	b := &e.Backup
	hasNewKeys := b.IntervalHours != 0 || b.Retention != 0 || b.Interval != ""
	hasOlderKeys := e.Creation != "" || e.Retention != ""
	if hasNewKeys || !hasOlderKeys {
		return
	}
	b.Interval = e.Creation
	every, age := cmp.Or(e.Creation.Value(), 12*time.Hour), cmp.Or(e.Retention.Value(), 72*time.Hour)
	b.Retention = max(1, int((age+every-1)/every))
}

func (c *Config) validateBackup(r *report) {
	const at = "services.etcd.backup_config."
	e := c.Services.Etcd
	b := e.Backup
	e.Creation.validate(r, "services.etcd.creation")
	e.Retention.validate(r, "services.etcd.retention")
	if b.Interval != e.Creation {
		b.Interval.validate(r, at+"interval")
	}
	numbers := map[string]int{"interval_hours": b.IntervalHours, "retention": b.Retention, "timeout": b.Timeout}
	for key, n := range numbers {
		if n < 0 || n > 1e6 {
			r.errorf(at+key, "%d is out of range: use 1 to 1000000", n)
		}
	}
	for i, text := range b.AgeRecipients {
		// The message does not repeat the value, because the likely mistake is to paste the private key.
		if _, err := age.ParseRecipients(strings.NewReader(text)); err != nil {
			r.errorf(item(at+"age_recipients", i),
				"is not a public age key: `age-keygen -y KEYFILE` prints the public key")
		}
	}
	validateEnv(r, at+"extra_env", b.ExtraEnv)
	if b.S3.Bucket != "" || b.S3.hasAccessKey() {
		b.S3.validate(r, at+"s3backupconfig.")
	}
	if e.External() && b.S3.Bucket != "" {
		r.errorf(at+"s3backupconfig", "etcd is external, so no snapshot would be taken: "+
			"remove s3backupconfig, and back up etcd with your own tools")
	}
}
