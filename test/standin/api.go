package standin

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

type object = map[string]any

func nodePath(name string) string { return "/api/v1/nodes/" + name }

// Object returns the object at a path of the API as JSON. It is empty if there is none.
func (c *Cluster) Object(path string) (encoded string) {
	c.locked(func() {
		if o := c.objects[path]; o != nil {
			encoded = string(must(json.Marshal(o)))
		}
	})
	return encoded
}

// SetObject stores an object in JSON at a path of the API. An empty text deletes it.
func (c *Cluster) SetObject(path, encoded string) {
	c.locked(func() {
		if delete(c.objects, path); encoded != "" {
			c.objects[path] = c.stored(path, decode([]byte(encoded)))
		}
	})
}

func decode(encoded []byte) (o object) {
	if err := json.Unmarshal(encoded, &o); err == nil {
		return o
	}
	typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(encoded, nil, nil)
	if err != nil {
		panic(err)
	}
	typed.GetObjectKind().SetGroupVersionKind(*kind)
	return decode(must(json.Marshal(typed)))
}

// stored gives an object what the server and the controllers would: every workload is ready at once.
func (c *Cluster) stored(path string, o object) object {
	live := unstructured.Unstructured{Object: o}
	live.SetUID(types.UID(path))
	live.SetResourceVersion(strconv.Itoa(c.next()))
	switch live.GetKind() {
	case "Deployment":
		spec := o["spec"].(object)
		if spec["replicas"] == nil {
			spec["replicas"] = 1
		}
		o["status"] = object{"replicas": spec["replicas"], "updatedReplicas": spec["replicas"], "availableReplicas": spec["replicas"]}
	case "DaemonSet":
		o["spec"].(object)["updateStrategy"] = object{"type": "RollingUpdate"}
	case "APIService":
		o["status"] = object{"conditions": []any{object{"type": "Available", "status": "True"}}}
	}
	return o
}

// register is what a kubelet does when it starts.
func (c *Cluster) register(name, version string) {
	node := c.objects[nodePath(name)]
	if node == nil {
		node = object{"apiVersion": "v1", "kind": "Node", "metadata": object{"name": name}}
	}
	ready := object{"type": "Ready", "status": "True", "lastHeartbeatTime": time.Now().Add(time.Second).UTC().Format(time.RFC3339)}
	node["status"] = object{"conditions": []any{ready}, "nodeInfo": object{"kubeletVersion": version}}
	c.objects[nodePath(name)] = c.stored(nodePath(name), node)
	lease := "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/" + name
	c.objects[lease] = c.stored(lease, object{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"})
}

func (c *Cluster) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	var encoded []byte
	c.locked(func() {
		if answer := c.answerAPI(r, body); answer != nil {
			encoded = must(json.Marshal(answer))
		}
	})
	if encoded == nil {
		w.WriteHeader(http.StatusNotFound)
		encoded = []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}`)
	}
	_, _ = w.Write(encoded)
}

// answerAPI returns nil for what is not found.
func (c *Cluster) answerAPI(r *http.Request, body []byte) any {
	path := r.URL.Path
	parts := regexp.MustCompile(`^/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))??(?:/([^/]+))?(?:/([^/]+))?(/eviction|/proxy/healthz)?$`).
		FindStringSubmatch(path)
	if parts == nil {
		return object{"gitVersion": "v1.99.0", "major": "1", "minor": "99"} // for /version and /readyz
	}
	version, resource, name, sub := parts[1]+parts[2], parts[4], parts[5], parts[6]
	live := c.objects[strings.TrimSuffix(path, sub)]
	switch {
	case resource == "":
		return discovery(version)
	case sub == "/eviction":
		delete(c.objects, strings.TrimSuffix(path, sub))
		return object{}
	case name == "" && r.Method == http.MethodPost:
		o := decode(body)
		path += "/" + o["metadata"].(object)["name"].(string)
		c.objects[path] = c.stored(path, o)
		return o
	case name == "":
		return c.list(r, parts[3], resource)
	case r.Header.Get("Content-Type") == string(types.ApplyPatchType):
		return c.apply(r, decode(body), live)
	case live == nil:
		return nil
	case r.Method == http.MethodDelete:
		delete(c.objects, path)
		return object{"apiVersion": "v1", "kind": "Status", "status": "Success"}
	case r.Method == http.MethodPatch:
		c.objects[path] = c.stored(path, decode(must(jsonpatch.MergePatch(must(json.Marshal(live)), body))))
	case r.Method == http.MethodPut:
		c.objects[path] = c.stored(path, decode(body))
	}
	return c.objects[strings.TrimSuffix(path, sub)]
}

func (c *Cluster) apply(r *http.Request, applied, live object) object {
	applied = c.stored(r.URL.Path, applied)
	if !r.URL.Query().Has("dryRun") {
		c.objects[r.URL.Path] = applied
	} else if live != nil {
		applied["metadata"].(object)["resourceVersion"] = live["metadata"].(object)["resourceVersion"]
	}
	return applied
}

func (c *Cluster) list(r *http.Request, namespace, resource string) object {
	byLabel, byField := must(labels.Parse(r.URL.Query().Get("labelSelector"))), must(fields.ParseSelector(r.URL.Query().Get("fieldSelector")))
	items := []object{}
	for _, path := range slices.Sorted(maps.Keys(c.objects)) {
		o := unstructured.Unstructured{Object: c.objects[path]}
		node, _, _ := unstructured.NestedString(o.Object, "spec", "nodeName")
		kind, _, _ := unstructured.NestedString(o.Object, "type")
		inPlace := filepath.Base(filepath.Dir(path)) == resource && (namespace == "" || strings.Contains(path, "/"+namespace+"/"))
		selected := byField.Matches(fields.Set{"metadata.name": o.GetName(), "spec.nodeName": node, "type": kind})
		if inPlace && selected && byLabel.Matches(labels.Set(o.GetLabels())) {
			items = append(items, o.Object)
		}
	}
	if strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") {
		return object{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": items}
	}
	return object{"items": items}
}

// discovery gives every API version the same kinds.
func discovery(version string) metav1.APIResourceList {
	const namespaced = "ConfigMap Secret Service ServiceAccount Pod Deployment DaemonSet Role RoleBinding PodDisruptionBudget"
	const global = "Namespace Node ClusterRole ClusterRoleBinding APIService IngressClass"
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: version}
	for i, kind := range strings.Fields(namespaced + " " + global) {
		plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
		list.APIResources = append(list.APIResources,
			metav1.APIResource{Name: plural.Resource, Kind: kind, Namespaced: i < len(strings.Fields(namespaced))})
	}
	list.APIResources = append(list.APIResources, metav1.APIResource{Name: "pods/eviction", Kind: "Eviction", Group: "policy", Version: "v1"})
	return list
}
