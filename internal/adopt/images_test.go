package adopt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/fakehost"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const localImage, otherImage = "registry.example/local:1", "registry.example/other:1"

// withLocalImage is a host whose Docker has an image of 1 GB, in a cluster with a pod that uses that image.
func withLocalImage(t *testing.T) (*fakehost.Host, *plan.Env, []corev1.Pod) {
	t.Helper()
	pod := readyPod("a", "h1")
	pod.Spec.Containers = []corev1.Container{{Image: localImage}, {Image: otherImage}}
	pods := corev1.PodList{Items: []corev1.Pod{pod}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(pods); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	dial := func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	api, err := kube.New(server.Client().Transport.(*http.Transport).TLSClientConfig, []kube.Dial{dial})
	if err != nil {
		t.Fatal(err)
	}
	h := fakehost.New(t)
	h.Images = map[string]int64{localImage: 1e9}
	env := envOf(h)
	env.API = api
	return h, env, pods.Items
}

func TestAnImageNeedsTwiceItsSize(t *testing.T) {
	h, env, _ := withLocalImage(t)
	for megabytes, want := range map[int]string{1900: "no space left", 2500: ""} {
		h.Answer = func(string, []string) (string, error) { return fmt.Sprint(megabytes, " 9000 1000000"), nil }
		wantError(t, fmt.Sprint(megabytes, " MB"), CheckImageRoom{Host: "h1"}.Run(t.Context(), env, noReport), want)
	}
}

func TestAnImageThatCannotBePulledIsCopiedOnceAndPinned(t *testing.T) {
	for copied, wantPin := range map[string]bool{"": true, localImage: false} {
		h, env, _ := withLocalImage(t)
		h.Answer = func(script string, _ []string) (string, error) {
			if script == "ctr" {
				return copied, nil
			}
			return "9000 9000 1000000", nil
		}
		wantError(t, "copy", CopyImages{Host: "h1"}.Run(t.Context(), env, noReport), "")
		calls := strings.Join(h.Calls(), "\n")
		if strings.Contains(calls, "=pinned") != wantPin || strings.Contains(calls, otherImage) {
			t.Errorf("with %q copied before:\n%s", copied, calls)
		}
	}
}

func TestAnImageThatOnlyDockerHasIsFound(t *testing.T) {
	_, env, pods := withLocalImage(t)
	s := &observe.Session{Config: &config.Config{}, Env: env, Nodes: []config.Node{{Name: "h1"}}}
	s.Options.Parallel = 1
	inventory := Inventory{Workloads: kube.Workloads{Pods: pods}}
	err := findLocalImages(t.Context(), s, &inventory)
	if got := fmt.Sprint(inventory.OnlyLocal); err != nil || got != "map["+localImage+":[h1]]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAnyPodThatMayNotPullAnImageCounts(t *testing.T) {
	never, always := readyPod("a", "h1"), readyPod("b", "h1")
	never.Spec.Containers = []corev1.Container{{Image: localImage, ImagePullPolicy: corev1.PullNever}}
	always.Spec.Containers = []corev1.Container{{Image: localImage, ImagePullPolicy: corev1.PullAlways}}
	for _, pods := range [][]corev1.Pod{{never, always}, {always, never}} {
		if !pullPolicies(pods)[localImage] {
			t.Errorf("the pod %s has decided", pods[1].Name)
		}
	}
}

func TestTheCheckListsTheImagesThatTheRegistryLacks(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "private_registries: [{url: registry.example, is_default: true}]")
	h := fakehost.New(t)
	s := &observe.Session{Env: envOf(h)}
	s.Options.Parallel = 1
	kubelet, _ := in.Desired.Component("h1", services.Kubelet)
	etcd, _ := in.Desired.Component("h1", services.Etcd)
	in.Host("h1").Images.Add(etcd.Spec.Image)
	e := &checker{in: in}
	e.MissingImages = findMissingImages(t.Context(), s, in)
	e.checkImages()
	got := fmt.Sprint(e.Blockers)
	if len(e.Blockers) != 1 || !strings.Contains(got, kubelet.Spec.Image) || !strings.Contains(got, "/pause:") ||
		strings.Contains(got, etcd.Spec.Image) {
		t.Errorf("got %s", got)
	}
}

func TestEachImageIsLookedUpOnceAndEachHostTriesTheRegistry(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w", "private_registries: [{url: registry.example, is_default: true}]")
	fromSecond := slices.DeleteFunc(lookups(in), func(p image.Pull) bool { return p.Host != "h2" })
	// Only a worker has the API proxy.
	if len(fromSecond) != 2 || !strings.Contains(fromSecond[1].Image.Reference, "haproxy") {
		t.Errorf("got %+v", fromSecond)
	}
}

func TestTheCheckFindsAFullDiskWithoutAHelper(t *testing.T) {
	h, env, pods := withLocalImage(t)
	s := &observe.Session{Config: phasetest.Config(t, "ecw", ""), Env: env, Nodes: []config.Node{{Name: "h1"}}}
	s.Options.Parallel = 1
	for megabytes, want := range map[int]string{1900: "h1: the pods' images are copied to containerd: no space left", 2500: ""} {
		h.Answer = func(string, []string) (string, error) { return fmt.Sprint(megabytes, " 9000 1000000"), nil }
		wantError(t, fmt.Sprint(megabytes, " MB"), errors.Join(findFullDisks(t.Context(), s, pods)...), want)
	}
}
