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
	IntervalHours        int      `json:"interval_hours" default:"12" doc:"Hours between two."`
	Interval             Duration `json:"interval" doc:"The same as a length of time, such as 30m. It beats interval_hours."`
	Retention            int      `json:"retention" default:"6" doc:"How many scheduled snapshots each etcd host keeps, there and in S3."`
	Timeout              int      `json:"timeout" default:"300" doc:"Seconds that taking a scheduled snapshot, and uploading it, may each take."`
	SafeTimestamp        bool     `json:"safe_timestamp" doc:"Leave colons out of scheduled snapshots' names."`
	AgeRecipients        []string `json:"age_recipients" doc:"Public age keys. The state in each snapshot is encrypted to them; a restore then needs SLIPWAY_SNAPSHOT_KEY_FILE."`
	AllowUnencryptedKeys bool     `json:"allow_unencrypted_keys" doc:"Let snapshots go to a bucket with no age_recipients. Whoever reads the bucket then has every key of the cluster."`
	S3                   S3       `json:"s3backupconfig" doc:"A bucket that gets a copy of each snapshot. It needs age_recipients, or allow_unencrypted_keys."`
	ExtraEnv             []string `json:"extra_env" doc:"Environment variables for reaching S3, as NAME=VALUE: HTTPS_PROXY, NO_PROXY, AWS_EC2_METADATA_SERVICE_ENDPOINT."`
}

// S3 is a folder in a bucket.
type S3 struct {
	Bucket    string `json:"bucket_name" doc:"Required. It must exist."`
	Folder    string `json:"folder" doc:"A folder in it."`
	Endpoint  string `json:"endpoint" doc:"HOST[:PORT], reached over TLS unless it starts with http://. Default: s3.amazonaws.com."`
	Region    string `json:"region" doc:"The bucket's region."`
	AccessKey Secret `json:"access_key" doc:"Unset, the etcd host's instance credentials are used."`
	SecretKey Secret `json:"secret_key" doc:"The secret of access_key."`
	CustomCA  string `json:"custom_ca" doc:"The endpoint's CA, in PEM."`
}

// URL is the endpoint, with its scheme.
func (s S3) URL() string {
	endpoint := strings.TrimSuffix(cmp.Or(s.Endpoint, "s3.amazonaws.com"), "/")
	if !strings.Contains(endpoint, "://") {
		return "https://" + endpoint
	}
	return endpoint
}

// Key is where in the bucket a file of the folder is.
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

func (s S3) validate(r *report, at string) {
	if !regexp.MustCompile(`^[A-Za-z0-9][\w.-]+$`).MatchString(s.Bucket) {
		r.errorf(at+"bucket_name", "%q is not a bucket's name; a path in it goes in folder", s.Bucket)
	}
	if u, err := url.Parse(s.URL()); err != nil || u.Scheme != "http" && u.Scheme != "https" || !isHost(u.Hostname()) || u.Path != "" || u.User != nil {
		r.errorf(at+"endpoint", "is not HOST[:PORT], such as s3.example.com:9000")
	}
	if (s.AccessKey == "") != (s.SecretKey == "") {
		r.errorf(at+"access_key", "give it with secret_key, or neither to use the instance's credentials")
	}
	r.checkCA(at+"custom_ca", s.CustomCA)
}

// ErrKeysInTheClear is an upload that cluster.yml neither encrypts nor allows.
var ErrKeysInTheClear = errors.New("snapshots hold every key of the cluster, and would go to the bucket unencrypted\n" +
	"make a key with `age-keygen -o snapshots.key`, and put the public key that it prints in services.etcd.backup_config.age_recipients\n" +
	"or, to trust the bucket with the keys, set services.etcd.backup_config.allow_unencrypted_keys to true")

// MayUpload reports whether snapshots may go to a bucket: their keys are encrypted, or the file says that they need not be.
func (b Backup) MayUpload() bool { return len(b.AgeRecipients) > 0 || b.AllowUnencryptedKeys }

// CheckBucket returns an [InvalidError] if the file has a bucket to which snapshots may not go.
// Reading the file does not check this, since it must not stop a restore, a rotation or a look at the cluster.
func (c *Config) CheckBucket() error {
	if backup := c.Services.Etcd.Backup; backup.S3.Bucket == "" || backup.MayUpload() {
		return nil
	}
	return c.Invalid(map[string]error{"services.etcd.backup_config.s3backupconfig": ErrKeysInTheClear})
}

// Schedule returns the time between scheduled snapshots, which is zero if none are asked for.
func (e EtcdService) Schedule() time.Duration {
	if e.External() || !*e.Backup.Enabled || e.Snapshot != nil && !*e.Snapshot {
		return 0
	}
	return cmp.Or(e.Backup.Interval.Value(), time.Duration(e.Backup.IntervalHours)*time.Hour)
}

// fillFromOlderKeys comes before the defaults, which would hide what backup_config leaves unset.
func (e *EtcdService) fillFromOlderKeys() {
	b := &e.Backup
	if b.IntervalHours != 0 || b.Retention != 0 || b.Interval != "" || e.Creation == "" && e.Retention == "" {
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
	for key, n := range map[string]int{"interval_hours": b.IntervalHours, "retention": b.Retention, "timeout": b.Timeout} {
		if n < 0 || n > 1e6 {
			r.errorf(at+key, "%d is not from 1 to a million", n)
		}
	}
	for i, text := range b.AgeRecipients {
		// It is not quoted back, since the likely mistake is the private key.
		if _, err := age.ParseRecipients(strings.NewReader(text)); err != nil {
			r.errorf(item(at+"age_recipients", i), "is not a public age key: `age-keygen -y KEYFILE` prints it")
		}
	}
	validateEnv(r, at+"extra_env", b.ExtraEnv)
	if b.S3.Bucket != "" || b.S3.AccessKey != "" {
		b.S3.validate(r, at+"s3backupconfig.")
	}
	if e.External() && b.S3.Bucket != "" {
		r.errorf(at+"s3backupconfig", "etcd is external, so no snapshot would be taken: remove it, and back etcd up where it runs")
	}
}
