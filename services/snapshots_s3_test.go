package services

import (
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

func TestRcloneIsToldWhatTheWorkstationWorksOut(t *testing.T) {
	for endpoint, want := range map[string][]string{
		"s3.eu-west-2.amazonaws.com": {"RCLONE_S3_REGION=eu-west-2", "RCLONE_IGNORE_CHECKSUM=true"},
		"storage.googleapis.com":     {"RCLONE_S3_PROVIDER=GCS"},
		"s3.example.com":             {"RCLONE_S3_PROVIDER=Other", "RCLONE_S3_REGION="},
	} {
		b := new(builder)
		b.s3(config.S3{Bucket: "b", Endpoint: endpoint}, ScheduleDir)
		for _, variable := range want {
			if !slices.Contains(b.Spec.Env, variable) {
				t.Errorf("%s: want %s in %v", endpoint, variable, b.Spec.Env)
			}
		}
	}
}
