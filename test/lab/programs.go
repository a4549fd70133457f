//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	defaultMinor  = "1.34"
	rcloneVersion = "1.73.3"
	rcloneDir     = "rclone-" + rcloneVersion
)

// A release is the patch of a Kubernetes minor that the lab runs.
type release struct {
	minor, version string
	prebuilt       bool // conda-forge has it
}

func findRelease(minor string) (release, error) {
	for _, r := range []release{
		{"1.30", "1.30.3", true}, {"1.31", "1.31.4", true}, {"1.32", "1.32.3", true}, {"1.33", "1.33.4", true},
		{"1.34", "1.34.3", true}, {"1.35", "1.35.4", false}, {"1.36", "1.36.3", false}, {"1.37", "1.37.2", false},
	} {
		if r.minor == minor {
			return r, nil
		}
	}
	return release{}, fmt.Errorf("LAB_KUBERNETES is %q: use a minor from 1.30 to 1.37", minor)
}

func (r release) toolsDir() string { return "tools-" + r.version }

// sources are the folders that programs were put in, and the versions that depend on where they came from.
type sources struct {
	own, kubernetes, cni, coreDNS, rclone string
	cniVersion, coreDNSVersion            string
}

func (l *lab) fetchPrograms(ctx context.Context, from *sources) error {
	_, err := exec.LookPath("micromamba")
	conda := err == nil

	kubernetes := "kubernetes-" + l.release.version
	fill := l.buildKubernetes
	if conda && l.release.prebuilt {
		version := "=" + l.release.version
		fill = l.fromConda("kubernetes-server"+version, "kubernetes-node"+version, "kubernetes-client"+version)
	}
	if err := l.once(ctx, kubernetes, fill); err != nil {
		return err
	}
	from.kubernetes = l.cached(kubernetes, "bin")
	err = l.once(ctx, l.release.toolsDir(), func(_ context.Context, dir string) error {
		return os.Symlink(from.kubernetes+"/kubectl", dir+"/kubectl")
	})
	if err != nil {
		return err
	}

	fill = l.fromConda("rclone=" + rcloneVersion)
	if !conda {
		fill = func(ctx context.Context, dir string) error {
			return goBuild(ctx, dir, "require github.com/rclone/rclone v"+rcloneVersion, "", "github.com/rclone/rclone")
		}
	}
	if err := l.once(ctx, rcloneDir, fill); err != nil {
		return err
	}
	from.rclone = l.cached(rcloneDir, "bin", "rclone")

	if conda && !l.latest() {
		const name = "network-conda-1"
		from.cni, from.cniVersion = l.cached(name, "lib", "cni"), "1.3.0"
		from.coreDNS, from.coreDNSVersion = l.cached(name, "bin"), "1.8.4"
		return l.once(ctx, name, l.fromConda("cni-plugins="+from.cniVersion, "coredns="+from.coreDNSVersion))
	}
	const name = "network-go-2"
	from.cni, from.cniVersion = l.cached(name, "bin"), "1.9.1"
	from.coreDNS, from.coreDNSVersion = l.cached(name, "bin"), "1.14.7"
	return l.once(ctx, name, func(ctx context.Context, dir string) error {
		return errors.Join(
			goBuild(ctx, dir, "require github.com/containernetworking/plugins v"+from.cniVersion, "",
				prefixed("github.com/containernetworking/plugins/plugins/",
					"main/bridge", "main/loopback", "ipam/host-local", "meta/portmap", "meta/bandwidth")...),
			goBuild(ctx, dir, "require github.com/coredns/coredns v"+from.coreDNSVersion, "", "github.com/coredns/coredns"))
	})
}

func (l *lab) fromConda(packages ...string) func(context.Context, string) error {
	return func(ctx context.Context, dir string) error {
		lock, err := l.lock(ctx, "conda.lock")
		if err != nil {
			return err
		}
		defer lock.Close()
		// micromamba wants to make the folder itself.
		if err := os.Remove(dir); err != nil {
			return err
		}
		return run(ctx, append([]string{"micromamba", "create", "-q", "-y", "--no-deps", "-p", dir,
			"--override-channels", "-c", "conda-forge"}, packages...)...)
	}
}

func (l *lab) buildKubernetes(ctx context.Context, dir string) error {
	say("compiling Kubernetes %s, which takes about a quarter of an hour on 2 cores", l.release.version)
	goMod, ldflags, err := l.kubernetesModule(ctx, dir)
	if err != nil {
		return err
	}
	return goBuild(ctx, dir, goMod, ldflags, prefixed("k8s.io/kubernetes/cmd/",
		"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl")...)
}

// kubernetesModule returns the lines of a go.mod that pins Kubernetes, and the flags that give programs its version.
func (l *lab) kubernetesModule(ctx context.Context, dir string) (goMod, ldflags string, err error) {
	version := l.release.version
	path, err := output(ctx, dir, "go", "list", "-m", "-f", "{{.GoMod}}", "k8s.io/kubernetes@v"+version)
	if err != nil {
		return "", "", err
	}
	upstream, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	// Its go.mod points each staging module at a folder that the module's zip leaves out.
	goMod = "require k8s.io/kubernetes v" + version + "\n"
	for _, m := range regexp.MustCompile(`(k8s\.io/\S+) => \./staging`).FindAllStringSubmatch(string(upstream), -1) {
		goMod += fmt.Sprintf("replace %s => %[1]s v0%s\n", m[1], version[1:])
	}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		ldflags += fmt.Sprintf(" -X %s.gitVersion=v%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s",
			pkg, version, l.release.minor[2:])
	}
	return goMod, ldflags, nil
}

// goBuild builds other people's programs into dir/bin, in a module of their own that pins them.
func goBuild(ctx context.Context, dir, goMod, ldflags string, packages ...string) error {
	return goCompile(ctx, []string{"build"}, dir, goMod, ldflags, packages)
}

func goCompile(ctx context.Context, verb []string, dir, goMod, ldflags string, packages []string) error {
	module := filepath.Join(dir, "module-"+filepath.Base(packages[0]))
	if err := writeFile(module+"/go.mod", "module pinned\ngo 1.26\n"+goMod+"\n"); err != nil {
		return err
	}
	// Without inlining and debug data, and with a lazier collector, the compiler takes about half as long.
	flags := []string{
		"-mod=mod", "-buildvcs=false", "-gcflags=all=-l -dwarf=false", "-ldflags=-s -w" + ldflags, "-o", dir + "/bin/",
	}
	_, err := output(ctx, module, slices.Concat([]string{"env", "GOGC=400", "go"}, verb, flags, packages)...)
	return err
}

func prefixed(prefix string, names ...string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = prefix + name
	}
	return out
}
