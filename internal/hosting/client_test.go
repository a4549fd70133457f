package hosting

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// apiStandIn is a host cluster that reads and deletes a fixed list of objects.
type apiStandIn struct {
	objects []templates.Object
	deleted chan string
}

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

func (a apiStandIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	kinds := []string{"Pod", "Secret", "Service", "PodDisruptionBudget", "StatefulSet", "Deployment"}
	_, rest, namespaced := strings.Cut(r.URL.Path, "/namespaces/a/")
	resource, name, _ := strings.Cut(rest, "/")
	selector, err := k8slabels.Parse(r.URL.Query().Get("labelSelector"))
	var items []string
	for _, o := range a.objects {
		var head metav1.PartialObjectMetadata
		err = errors.Join(err, json.Unmarshal(o.JSON, &head))
		named := resourceOf(o.Kind) == resource && (name == "" || name == o.Name)
		if named && selector.Matches(k8slabels.Set(head.Labels)) {
			items = append(items, string(o.JSON))
		}
	}
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case !namespaced:
		for _, kind := range kinds {
			items = append(items, fmt.Sprintf(`{"name": %q, "kind": %q, "namespaced": true}`, resourceOf(kind), kind))
		}
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "APIResourceList", "resources": [%s]}`, strings.Join(items, ","))
	case name == "":
		kind := kinds[slices.IndexFunc(kinds, func(kind string) bool { return resourceOf(kind) == resource })]
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "%sList", "items": [%s]}`, kind, strings.Join(items, ","))
	case items == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		if r.Method == http.MethodDelete {
			a.deleted <- rest
		}
		fmt.Fprint(w, items[0])
	}
}

func (a apiStandIn) open(t *testing.T) *Client {
	t.Helper()
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	text := "clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]\n" +
		"contexts: [{name: c, context: {cluster: c}}]\ncurrent-context: c\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Open(config.Hosted{Kubeconfig: file, Namespace: "a", ServiceType: "LoadBalancer"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func planeInNamespace() *Plane {
	p := &Plane{}
	p.ID, p.Config = "id", &config.Config{Hosted: &config.Hosted{Namespace: "a", ServiceType: "LoadBalancer"}}
	p.Config.Konnectivity.Port = 8132
	return p
}

// unreadyMember is a pod whose helper runs, and whose etcd does not.
func unreadyMember(name string, phase corev1.PodPhase) templates.Object {
	pod := corev1.Pod{TypeMeta: kind("v1", "Pod"), ObjectMeta: planeInNamespace().meta(name, services.Etcd)}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod.Status = corev1.PodStatus{
		Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: helper, State: running}},
	}
	return object(pod)
}

func TestObserveFindsTheStateAndTheMembersWithoutData(t *testing.T) {
	p := planeInNamespace()
	keys, _ := p.secretOf("keys", services.Etcd, nil)
	c := apiStandIn{objects: []templates.Object{
		p.State("the state"), keys, p.apiService(),
		unreadyMember("etcd-0", corev1.PodRunning), unreadyMember("etcd-1", corev1.PodFailed),
	}}.open(t)
	c.exec = newVolume(t, nil).run
	s, err := c.Observe(t.Context(), services.Endpoint{})
	if err != nil {
		t.Fatal(err)
	}
	if s.ClusterID != "id" || string(s.State) != "the state" || !s.AwaitsAddress() {
		t.Errorf("got %+v", s)
	}
	if !slices.Equal(s.PodsWithShell(), []string{"etcd-0"}) || !s.Pod("etcd-0").Empty || len(s.Secrets) != 1 {
		t.Errorf("got the pods %+v and the Secrets %v", s.Pods, s.Secrets)
	}
	if m, err := c.Await(t.Context(), "etcd-0", Workload{}, "", nil); err != nil || !m.Crashing {
		t.Errorf("Await: got %+v, %v", m, err)
	}
	if _, err := c.DialAPI(t.Context()); !strings.Contains(fmt.Sprint(err), "no API server") {
		t.Errorf("DialAPI: got %v", err)
	}
}

func TestTheStateIsListedLastAndOnlyIfAsked(t *testing.T) {
	p := planeInNamespace()
	c := apiStandIn{objects: []templates.Object{p.State(""), p.etcdService(), p.budget("budget")}}.open(t)
	for withState, want := range map[bool]string{false: "etcd budget", true: "etcd budget " + stateSecret} {
		refs, err := c.OtherObjects(t.Context(), withState)
		var names []string
		for _, r := range refs {
			names = append(names, r.Name)
		}
		if err != nil || strings.Join(names, " ") != want {
			t.Errorf("want %s, got %v, %v", want, names, err)
		}
	}
}

func TestStopDeletesOnlySlipwaysWorkloads(t *testing.T) {
	p := planeInNamespace()
	ours := metav1.PartialObjectMetadata{TypeMeta: kind("apps/v1", "StatefulSet"), ObjectMeta: p.meta("etcd", "etcd")}
	theirs := metav1.PartialObjectMetadata{TypeMeta: kind("apps/v1", "Deployment")}
	theirs.Name = services.Scheduler
	api := apiStandIn{objects: []templates.Object{object(ours), object(theirs)}, deleted: make(chan string, 2)}
	c := api.open(t)
	if err := errors.Join(c.Stop(t.Context(), services.Scheduler), c.Stop(t.Context(), services.Etcd)); err != nil {
		t.Fatal(err)
	}
	if len(api.deleted) != 1 || <-api.deleted != "statefulsets/etcd" {
		t.Error("something else than etcd's StatefulSet was deleted")
	}
}
