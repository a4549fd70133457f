//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

const kubeRouterVersion, metricsServerVersion, traefikVersion, helmVersion = "2.1.0", "0.8.1", "3.7.1", "4.2.0"

const konnectivityVersion = "0.36.0"

// withTunnel is true only if asked for, since Konnectivity takes minutes to build.
func withTunnel() bool { return os.Getenv("LAB_TUNNEL") == "1" }

func (l *lab) fetchTunnel(ctx context.Context) error {
	if !withTunnel() {
		return nil
	}
	const module = "sigs.k8s.io/apiserver-network-proxy"
	return l.once(ctx, "konnectivity-"+konnectivityVersion, func(ctx context.Context, dir string) error {
		return goBuild(ctx, dir, fmt.Sprintf("require %s v%s\nrequire %[1]s/konnectivity-client v%[2]s", module, konnectivityVersion), "", module+"/cmd/server", module+"/cmd/agent")
	})
}

func (l *lab) tunnelImages() (images []image) {
	for _, end := range []string{"server", "agent"} {
		if program := "/proxy-" + end; withTunnel() {
			images = append(images, image{"", "kas-network-proxy" + program + ":v" + konnectivityVersion, entrypoint("65532", program), func(y *layer) {
				y.program(l.cached("konnectivity-"+konnectivityVersion, "bin", end), program)
			}})
		}
	}
	return images
}

// withAddOns is false if the add-ons that take minutes to build are to be left out.
func withAddOns() bool { return os.Getenv("LAB_ADDONS") != "0" }

// withTraefik is false without micromamba: Traefik's module cannot be built from outside its repository.
func withTraefik() bool {
	_, err := exec.LookPath("micromamba")
	return withAddOns() && err == nil
}

func (l *lab) fetchAddOns(ctx context.Context) error {
	if !withAddOns() {
		return nil
	}
	compile := func(module, version, command string) func(context.Context, string) error {
		return func(ctx context.Context, dir string) error {
			return goBuild(ctx, dir, "require "+module+" v"+version, "", module+"/cmd/"+command)
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return l.once(ctx, "kube-router-"+kubeRouterVersion, compile("github.com/cloudnativelabs/kube-router/v2", kubeRouterVersion, "kube-router"))
	})
	g.Go(func() error {
		return l.once(ctx, "metrics-server-"+metricsServerVersion, compile("sigs.k8s.io/metrics-server", metricsServerVersion, "metrics-server"))
	})
	if withTraefik() {
		g.Go(func() error {
			return l.once(ctx, condaAddOnsDir, l.fromConda("traefik="+traefikVersion, "kubernetes-helm="+helmVersion))
		})
	}
	return g.Wait()
}

const condaAddOnsDir = "traefik-" + traefikVersion + "-helm-" + helmVersion

func (l *lab) addOnImages(busybox func(*layer)) []image {
	if !withAddOns() {
		return nil
	}
	images := []image{
		{"kube_router", "cloudnativelabs/kube-router:v" + kubeRouterVersion, entrypoint("", "/usr/local/bin/kube-router"), func(y *layer) {
			busybox(y)
			y.program(l.cached("kube-router-"+kubeRouterVersion, "bin", "kube-router"), "/usr/local/bin/kube-router")
			y.fromDebian("/usr/sbin/ipset", "/usr/sbin/conntrack")
			y.iptables()
		}},
		{"metrics_server", "metrics-server/metrics-server:v" + metricsServerVersion, entrypoint("65534", "/metrics-server"), func(y *layer) {
			y.program(l.cached("metrics-server-"+metricsServerVersion, "bin", "metrics-server"), "/metrics-server")
		}},
	}
	if withTraefik() {
		images = append(images, image{"traefik", "library/traefik:v" + traefikVersion, oci.ImageConfig{Entrypoint: []string{"/entrypoint.sh"}}, func(y *layer) {
			busybox(y)
			y.program(l.cached(condaAddOnsDir, "bin", "traefik"), "/usr/local/bin/traefik")
		}})
	}
	return images
}

// leftOut turns off the add-ons that the lab has no image of.
func leftOut(images map[string]string) string {
	var text string
	for _, addOn := range [][2]string{{"kube_router", "network: {policy: false}"}, {"traefik", "ingress: {provider: none}"}, {"metrics_server", "monitoring: {provider: none}"}} {
		if images[addOn[0]] == "" || !withAddOns() {
			text += addOn[1] + "\n"
		}
	}
	return text
}
