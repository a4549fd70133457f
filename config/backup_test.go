package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSchedules(t *testing.T) {
	const nodes = "nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane]}]\n"
	for settings, want := range map[string]string{
		"{}":                                "12h0m0s 6",
		"{snapshot: false}":                 "0s 6",
		"{backup_config: {enabled: false}}": "0s 6",
		"{creation: 5m0s, retention: 24h}":  "5m0s 288",
		"{snapshot: null, retention: 24h}":  "12h0m0s 2",
		"{creation: 6h, backup_config: {interval_hours: 1, retention: 3}}": "1h0m0s 3",
		"{backup_config: {interval: 2d, interval_hours: 1}}":               "48h0m0s 6",
		"{creation: often}": "services.etcd.creation: \"often\" is not",
		"{backup_config: {age_recipients: [AGE-SECRET-KEY-1]}}": "not a public age key",
		"{backup_config: {s3backupconfig: {bucket_name: a/b}}}": "goes in folder",
	} {
		c, err := Parse("cluster.yml", []byte(nodes+"services: {etcd: "+settings+"}"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Services.Etcd.Schedule(), " ", c.Services.Etcd.Backup.Retention)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "AGE-SECRET") {
			t.Errorf("%s: got %s", settings, got)
		}
	}
}
