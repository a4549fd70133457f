//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/config"
)

const (
	localPathVersion = "v0.0.37"
	metalLBModule    = "go.universe.tf/metallb"
	localPathModule  = "github.com/rancher/local-path-provisioner"

	dayTwoDir     = "metallb-" + config.MetalLBVersion + "-local-path-" + localPathVersion
	downloadsDir  = "manifests-metallb-" + config.MetalLBVersion + "-gateway-api-" + config.GatewayAPIVersion
	prometheusDir = "prometheus-1"
	oidcAddress   = registryName + ":5556"
)

// withDayTwo is true only if asked for, since MetalLB and the local-path provisioner take minutes to build.
func withDayTwo() bool { return os.Getenv("LAB_DAY_TWO") == "1" }

func (l *lab) fetchDayTwo(ctx context.Context) error {
	if !withDayTwo() {
		return nil
	}
	// In one module, they share the compiled client-go.
	compile := func(ctx context.Context, dir string) error {
		goMod := fmt.Sprintf("require %s %s\nrequire %s %s",
			metalLBModule, config.MetalLBVersion, localPathModule, localPathVersion)
		return goBuild(ctx, dir, goMod, "", metalLBModule+"/controller", metalLBModule+"/speaker", localPathModule)
	}
	return errors.Join(
		l.once(ctx, dayTwoDir, compile), l.once(ctx, downloadsDir, fetchManifests),
		l.once(ctx, prometheusDir, l.fetchPrometheus))
}

// fetchManifests takes the published manifests from their Go modules, and names each after its checksum.
func fetchManifests(ctx context.Context, dir string) error {
	take := func(module, version string, manifests ...config.Manifest) error {
		if _, err := output(ctx, dir, "go", "mod", "download", module+"@"+version); err != nil {
			return err
		}
		source, err := output(ctx, dir, "go", "list", "-m", "-f", "{{.Dir}}", module+"@"+version)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			_, path, _ := strings.Cut(m.URL, "/"+version+"/")
			content, err := os.ReadFile(filepath.Join(source, path))
			if err != nil {
				return err
			}
			if err := writeFile(fmt.Sprintf("%s/%x", dir, sha256.Sum256(content)), string(content)); err != nil {
				return err
			}
		}
		return nil
	}
	return errors.Join(
		take(metalLBModule, config.MetalLBVersion, config.MetalLBManifest()),
		take("sigs.k8s.io/gateway-api", config.GatewayAPIVersion, config.GatewayAPIManifests()...))
}

// cacheManifests gives the workstation the manifests, as an earlier run with a network would have.
func (l *lab) cacheManifests(ctx context.Context) error {
	if !withDayTwo() {
		return nil
	}
	cache := l.path("home", ".cache", "slipway", "downloads")
	return runAll(ctx, []string{"mkdir", "-p", cache}, []string{"cp", "-rT", l.cached(downloadsDir), cache})
}

const unpackPrometheus = `debian=$1 dir=$2
mkdir "$dir/layer" "$dir/work" "$dir/root" "$dir/bin"
mount -t overlay overlay -o "lowerdir=$debian,upperdir=$dir/layer,workdir=$dir/work" "$dir/root"
for file in resolv.conf hosts; do mount --bind "/etc/$file" "$dir/root/etc/$file"; done
chroot "$dir/root" sh -ec 'apt-get update; cd /tmp; apt-get download prometheus promtool; for deb in *.deb; do dpkg-deb -x "$deb" .; done'
cp "$dir/root/tmp/usr/bin/prometheus" "$dir/root/tmp/usr/bin/promtool" "$dir/bin"`

// fetchPrometheus unpacks the packages of the hosts' Debian.
func (l *lab) fetchPrometheus(ctx context.Context, dir string) error {
	if err := run(ctx, privateMounts("sh", "-ec", unpackPrometheus, "sh", l.cached(debianDir, "root"), dir)...); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir+"/layer"), os.RemoveAll(dir+"/work"), os.Remove(dir+"/root"))
}

// dayTwoImages have the names that Slipway runs by default, so they need no key under system_images.
func (l *lab) dayTwoImages(busybox func(*layer)) []image {
	if !withDayTwo() {
		return nil
	}
	const provisioner = "/usr/bin/local-path-provisioner"
	images := []image{
		{"", "rancher/local-path-provisioner:" + localPathVersion, oci.ImageConfig{Cmd: []string{provisioner}}, func(y *layer) {
			y.program(l.cached(dayTwoDir, "bin", "local-path-provisioner"), provisioner)
		}},
		{"", "prometheus/prometheus:latest", entrypoint("65534", "/bin/prometheus"), func(y *layer) {
			busybox(y)
			for _, name := range []string{"prometheus", "promtool"} {
				y.program(l.cached(prometheusDir, "bin", name), "/bin/"+name)
			}
		}},
	}
	for _, name := range []string{"controller", "speaker"} {
		images = append(images, image{"", "metallb/" + name + ":" + config.MetalLBVersion, entrypoint("", "/"+name), func(y *layer) {
			y.program(l.cached(dayTwoDir, "bin", name), "/"+name)
		}})
	}
	return images
}

// serveOIDC runs an OpenID provider on the workstation, with the registry's certificate, until it is stopped.
func (l *lab) serveOIDC(ctx context.Context) error {
	programs, err := l.buildOwnPrograms(ctx)
	if err != nil {
		return err
	}
	return l.execAsWorkstation([]string{programs + "/oidc", oidcAddress, l.path(registryCertificate), l.path(registryKey)})
}
