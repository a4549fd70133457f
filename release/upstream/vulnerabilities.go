package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// modulesOf lists the Go modules that an image is a release of. It is nil if the image's tag is no module's version.
func modulesOf(repository string) []string {
	switch program := path.Base(repository); program {
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet":
		return []string{"k8s.io/kubernetes"}
	case "etcd":
		return []string{"go.etcd.io/etcd/v3", "go.etcd.io/etcd/server/v3"}
	case "proxy-server", "proxy-agent":
		return []string{"sigs.k8s.io/apiserver-network-proxy"}
	case "controller", "speaker":
		return []string{"go.universe.tf/metallb"}
	default:
		return map[string][]string{
			"coredns":                {"github.com/coredns/coredns"},
			"flannel":                {"github.com/flannel-io/flannel"},
			"kube-router":            {"github.com/cloudnativelabs/kube-router/v2"},
			"traefik":                {"github.com/traefik/traefik/v3"},
			"metrics-server":         {"sigs.k8s.io/metrics-server"},
			"local-path-provisioner": {"github.com/rancher/local-path-provisioner"},
			"rclone":                 {"github.com/rclone/rclone"},
			"cni-node":               {"github.com/containernetworking/plugins"},
		}[program]
	}
}

// An advisory is the part of an OSV entry that says which releases have a vulnerability.
type advisory struct {
	ID        string `json:"id"`
	Summary   string `json:"summary"`
	Withdrawn string `json:"withdrawn"`
	Affected  []struct {
		Package struct {
			Name string `json:"name"`
		} `json:"package"`
		Ranges []struct {
			Events []event `json:"events"`
		} `json:"ranges"`
	} `json:"affected"`
}

// An event begins or ends a range of versions. They come in order.
type event struct {
	Introduced string `json:"introduced"`
	Fixed      string `json:"fixed"`
}

// affects reports whether a release has the vulnerability, and in which later version it is fixed.
// govulncheck's answer also has advisories that are of other releases.
func (a advisory) affects(release string) (affected bool, fixed string) {
	module, version, _ := strings.Cut(release, "@")
	for _, part := range a.Affected {
		if part.Package.Name != module || a.Withdrawn != "" {
			continue
		}
		for _, span := range part.Ranges {
			if affected, fixed = inRange(version, span.Events); affected {
				return true, fixed
			}
		}
	}
	return false, ""
}

func inRange(version string, events []event) (affected bool, fixed string) {
	for _, e := range events {
		if semver.Compare("v"+e.Introduced+e.Fixed, version) > 0 {
			return affected, e.Fixed
		}
		affected = e.Introduced != ""
	}
	return affected, ""
}

// A query returns what `govulncheck -json` prints about a module at a version, or about a package.
type query func(ctx context.Context, subject string) ([]byte, error)

func govulncheck(command []string, mode string) query {
	return func(ctx context.Context, subject string) ([]byte, error) {
		args := slices.Concat(command[1:], []string{"-mode", mode, "-json", subject})
		cmd := exec.CommandContext(ctx, command[0], args...)
		cmd.Stderr = os.Stderr
		return cmd.Output()
	}
}

// An answer is the advisories that govulncheck has printed, and what it has found of them in a package.
type answer struct {
	advisories []advisory
	findings   []finding
}

func answerAbout(ctx context.Context, ask query, subject string) (answer, error) {
	printed, err := ask(ctx, subject)
	if err != nil {
		return answer{}, fmt.Errorf("ask about %s: %w\nthis check needs a network", subject, err)
	}
	var all answer
	for messages := json.NewDecoder(bytes.NewReader(printed)); messages.More(); {
		var message struct {
			OSV     *advisory `json:"osv"`
			Finding *finding  `json:"finding"`
		}
		if err := messages.Decode(&message); err != nil {
			return answer{}, fmt.Errorf("read the answer about %s: %w", subject, err)
		}
		if message.OSV != nil {
			all.advisories = append(all.advisories, *message.OSV)
		}
		if message.Finding != nil {
			all.findings = append(all.findings, *message.Finding)
		}
	}
	return all, nil
}

// releasesOf returns the images' modules as MODULE@VERSION, and the images that have no module.
func releasesOf(images []string) (releases, unchecked []string) {
	for _, image := range images {
		repository, tag, _ := strings.Cut(image, ":")
		version, _, _ := strings.Cut(strings.TrimPrefix(tag, "v"), "-")
		for _, module := range modulesOf(repository) {
			releases = append(releases, module+"@v"+version)
		}
		if modulesOf(repository) == nil {
			unchecked = append(unchecked, image)
		}
	}
	slices.Sort(releases)
	return slices.Compact(releases), unchecked
}

func isPatchOf(release, fixed string) bool {
	_, version, _ := strings.Cut(release, "@")
	return semver.MajorMinor(version) == semver.MajorMinor("v"+fixed)
}

// checkVulnerabilities fails for a vulnerability that a patch has fixed. It only prints the others.
func checkVulnerabilities(ctx context.Context, out io.Writer, images []string, ask query) error {
	releases, unchecked := releasesOf(images)
	var report strings.Builder
	var fixable []error
	for _, release := range releases {
		known, err := answerAbout(ctx, ask, release)
		if err != nil {
			return err
		}
		for _, a := range known.advisories {
			switch affected, fixed := a.affects(release); {
			case affected && isPatchOf(release, fixed):
				fixable = append(fixable, fmt.Errorf("%s: %s, fixed in %s: %s", release, a.ID, fixed, a.Summary))
			case affected && fixed != "":
				fmt.Fprintf(&report, "%s: %s is fixed only in %s: %s\n", release, a.ID, fixed, a.Summary)
			case affected:
				fmt.Fprintf(&report, "%s: %s has no fix: %s\n", release, a.ID, a.Summary)
			}
		}
	}
	fmt.Fprintf(&report, "Checked %d releases. Go's database does not cover:\n  %s\n",
		len(releases), strings.Join(unchecked, "\n  "))
	if _, err := io.WriteString(out, report.String()); err != nil || fixable == nil {
		return err
	}
	return fmt.Errorf("the version table in config/ has vulnerable releases:\n%w", errors.Join(fixable...))
}
