package services

import (
	"path"
	"slices"
	"strings"
)

// A Content says what one of Slipway's own files holds, and so what a plan may show of the file.
type Content int

// A file that is not known here counts as secret.
const (
	// SecretContent comes from cluster.yml.
	SecretContent Content = iota
	// KeyContent has keys or certificates that Slipway makes, so two plans may give it different text.
	KeyContent
	// TextContent is configuration. It may have secret values among other values.
	TextContent
	// RecordContent is Slipway's own record of the cluster, which changes with most runs.
	RecordContent
)

// ContentOf classifies a file that Slipway writes for itself or for a component.
func ContentOf(file string) Content {
	texts := []string{
		"kubelet.yaml", "taints.conf", "containerd.toml", "hosts.toml", "haproxy.cfg", "audit-policy.yaml",
		"admission.yaml", "egress.yaml", path.Base(CNIConfig), "Corefile", "names", "empty.zone", staticPodNote,
	}
	switch name := path.Base(file); {
	case slices.Contains([]string{MarkerPath, StatePath, SnapshotState, SnapshotStateSum}, file):
		return RecordContent
	case slices.Contains(texts, name) || path.Ext(name) == ".sh":
		return TextContent
	case path.Ext(name) == ".pem" || strings.HasSuffix(path.Dir(file), sslDir):
		return KeyContent
	}
	return SecretContent
}
