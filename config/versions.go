package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

const oldestMinor, newestMinor = 30, 37

// A Version is a release of Kubernetes 1.
type Version struct {
	Minor, Patch int
}

func (v Version) String() string { return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch) }

// Compare orders versions, as [cmp.Compare] does.
func (v Version) Compare(other Version) int { return cmp.Or(v.Minor-other.Minor, v.Patch-other.Patch) }

// A minor is one row of the version table.
type minor struct {
	patch                      int // what a bare minor means: the newest whose kubelet image is known to exist
	etcd, pause, metricsServer string
}

// The etcd tags are at or above 3.5.26 and 3.6.11, from which etcd can go on to its next minor.
func minorOf(number int) minor {
	const (
		etcd35 = "quay.io/coreos/etcd:v3.5.33"
		etcd36 = "quay.io/coreos/etcd:v3.6.14"
		etcd37 = "registry.k8s.io/etcd:v3.7.3"
	)
	return [...]minor{
		30 - oldestMinor: {14, etcd35, "3.9", "v0.7.2"},
		31 - oldestMinor: {14, etcd35, "3.10", "v0.8.1"},
		32 - oldestMinor: {13, etcd35, "3.10", "v0.8.1"},
		33 - oldestMinor: {13, etcd35, "3.10", "v0.8.1"},
		34 - oldestMinor: {9, etcd36, "3.10.1", "v0.9.1"},
		35 - oldestMinor: {6, etcd36, "3.10.1", "v0.9.1"},
		36 - oldestMinor: {2, etcd36, "3.10.2", "v0.9.1"},
		37 - oldestMinor: {2, etcd37, "3.10.2", "v0.9.1"},
	}[number-oldestMinor]
}

// DefaultVersion is what a new cluster runs when its file names no version.
func DefaultVersion() Version { return Version{newestMinor, minorOf(newestMinor).patch} }

var versionPattern = regexp.MustCompile(`^v?1\.(\d{1,3})(?:\.(\d{1,3})(?:-rancher[0-9.-]*)?)?$`)

// ParseVersion reads v1.32.6, 1.32.6, 1.32 or v1.32.6-rancher1-1. It takes any patch of a supported minor.
func ParseVersion(text string) (Version, error) {
	m := versionPattern.FindStringSubmatch(text)
	if m == nil {
		return Version{}, fmt.Errorf("%q is not a Kubernetes version: write a version such as %s", text,
			DefaultVersion())
	}
	number, _ := strconv.Atoi(m[1])
	switch {
	case number < oldestMinor:
		return Version{}, fmt.Errorf("%s is older than 1.%d, the oldest that Slipway runs: "+
			"for a new cluster choose 1.%[2]d to 1.%d; "+
			"upgrade a running cluster with RKE first", text, oldestMinor, newestMinor)
	case number > newestMinor:
		return Version{}, fmt.Errorf("%s is newer than this version of Slipway supports: "+
			"choose 1.%d to 1.%d, or update Slipway", text, oldestMinor, newestMinor)
	case m[2] == "":
		return Version{number, minorOf(number).patch}, nil
	}
	patch, _ := strconv.Atoi(m[2])
	return Version{number, patch}, nil
}

// Versions lists what each supported minor means when it is written without a patch, oldest first.
func Versions() []Version {
	var all []Version
	for number := oldestMinor; number <= newestMinor; number++ {
		all = append(all, Version{number, minorOf(number).patch})
	}
	return all
}
