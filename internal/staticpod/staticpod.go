// Package staticpod turns the manifests under static_pods into what a host keeps: pods that need no API server, the
// files of their ConfigMaps and Secrets, and the names of their Services. It reads and changes nothing.
package staticpod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

// HashAnnotation is on each static pod of Slipway's, and changes with the pod's manifest and data.
const HashAnnotation = "slipway-k8s.github.io/static-pod"

// A Set is the static pods of one node.
type Set struct {
	Pods []Pod
	// Names has the names of the Services, in the format of /etc/hosts.
	Names string
}

// A Pod is one static pod.
type Pod struct {
	Namespace, Name string
	Labels          map[string]string
	HostNetwork     bool
	Images          []string
	Hash            string
	Manifest        docker.File
	Data            []docker.File // of its ConfigMaps and Secrets
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Files lists the pod's data, and then its manifest.
func (p Pod) Files() []docker.File { return append(slices.Clone(p.Data), p.Manifest) }

// Files lists the files of every pod.
func (s Set) Files() []docker.File {
	var files []docker.File
	for _, p := range s.Pods {
		files = append(files, p.Files()...)
	}
	return files
}

// Images lists the images of every pod.
func (s Set) Images() []string {
	var images []string
	for _, p := range s.Pods {
		images = append(images, p.Images...)
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// Namespaces lists the namespaces of some nodes' pods, other than those that every cluster has.
func Namespaces(sets map[string]Set) []string {
	all := map[string]bool{}
	for _, set := range sets {
		for _, p := range set.Pods {
			all[p.Namespace] = true
		}
	}
	for _, builtIn := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic} {
		delete(all, builtIn)
	}
	return slices.Sorted(maps.Keys(all))
}

// NameOf returns the namespace and the name of the pod whose manifest has a path. It is empty for any other file.
func NameOf(folders services.Folders, file string) string {
	name, isManifest := strings.CutSuffix(path.Base(file), ".json")
	if !isManifest || path.Dir(file) != folders.StaticPods() {
		return ""
	}
	return strings.Replace(name, "_", "/", 1)
}

// Owns reports whether a file that Slipway has written is a static pod's manifest or data.
func Owns(folders services.Folders, file string) bool {
	return NameOf(folders, file) != "" || strings.HasPrefix(file, folders.StaticPodData()+"/")
}

// Build returns the static pods of each node that has any. Mistakes come back together in a [config.InvalidError].
// The salt keeps a Secret from being guessed from the name of its folder.
// If some manifest could not be read, the result is empty: a command that writes to hosts has refused that before.
func Build(c *config.Config, salt string) (map[string]Set, error) {
	sets := map[string]Set{}
	if unread := c.CheckReferences(config.ForStaticPods) != nil; unread {
		return sets, nil
	}
	r := reader{mistakes: map[string]error{}, parsed: map[string]objects{}}
	for _, n := range c.Nodes {
		if sources := c.StaticPodsOn(n); len(sources) > 0 {
			b := builder{r.merge(sources), c, n, salt, r.mistakes, map[string]bool{}}
			sets[n.Name] = b.build()
		}
	}
	return sets, c.Invalid(r.mistakes)
}

// Check returns the mistakes in the static pods, and the files that could not be read, as a [config.InvalidError].
func Check(c *config.Config) error {
	_, err := Build(c, "")
	return cmp.Or(c.CheckReferences(config.ForStaticPods), err)
}

// A builder makes the set of one node.
type builder struct {
	objects
	config   *config.Config
	node     config.Node
	salt     string
	mistakes map[string]error // by the entry's key in cluster.yml
	mounted  map[string]bool  // by the kind, the namespace and the name
}

// fail keeps the first mistake of an entry, since every node of a pool would repeat the pool's mistake.
func (b builder) fail(key, subject string, err error) {
	if err != nil && b.mistakes[key] == nil {
		b.mistakes[key] = fmt.Errorf("%s: %w", subject, err)
	}
}

func (b builder) build() Set {
	pods := map[name]*corev1.Pod{}
	for id, pod := range b.pods {
		pods[id] = pod.value.DeepCopy()
	}
	set := Set{Names: b.expose(pods)}
	ports := nodePorts(b.config, b.node)
	for _, id := range sortedNames(pods) {
		b.fail(b.pods[id].key, "the Pod "+id.String(), ports.claim(pods[id]))
		pod, err := b.finish(pods[id])
		b.fail(b.pods[id].key, "the Pod "+id.String(), err)
		set.Pods = append(set.Pods, pod)
	}
	// A pod with a mistake may not have got as far as its volumes.
	if len(b.mistakes) == 0 {
		refuseUnmounted(b, "ConfigMap", b.configMaps)
		refuseUnmounted(b, "Secret", b.secrets)
	}
	return set
}

func refuseUnmounted[T any](b builder, kind string, all map[name]entry[T]) {
	for _, id := range sortedNames(all) {
		if subject := kind + " " + id.String(); !b.mounted[subject] {
			b.fail(all[id].key, "the "+subject,
				fmt.Errorf("no static pod of %s has it as a volume: add the volume, or remove the object", b.node.Name))
		}
	}
}

func (b builder) finish(pod *corev1.Pod) (Pod, error) {
	if err := check(pod, b.node); err != nil {
		return Pod{}, err
	}
	result := Pod{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, HostNetwork: pod.Spec.HostNetwork}
	for i := range pod.Spec.Volumes {
		files, err := b.moveToHost(pod, &pod.Spec.Volumes[i])
		if err != nil {
			return Pod{}, fmt.Errorf("the volume %s: %w", pod.Spec.Volumes[i].Name, err)
		}
		result.Data = append(result.Data, files...)
	}
	for _, container := range containersOf(pod) {
		// With the tag "latest", the default would ask the registry at each start.
		if container.ImagePullPolicy == "" {
			container.ImagePullPolicy = corev1.PullIfNotPresent
		}
		result.Images = append(result.Images, container.Image)
	}
	plain, err := json.Marshal(pod)
	if err != nil {
		return Pod{}, err
	}
	result.Hash = docker.Sum(string(plain))[:16]
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, HashAnnotation, result.Hash)
	text, err := json.MarshalIndent(pod, "", "  ")
	file := path.Join(services.FoldersOf(b.config).StaticPods(), pod.Namespace+"_"+pod.Name+".json")
	result.Manifest = docker.File{Path: file, Content: string(text) + "\n", Mode: 0o600}
	return result, err
}

func containersOf(pod *corev1.Pod) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func sortedNames[V any](objects map[name]V) []name {
	return slices.SortedFunc(maps.Keys(objects), func(a, b name) int { return strings.Compare(a.String(), b.String()) })
}
