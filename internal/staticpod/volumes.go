package staticpod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

// A projection is a volume of a ConfigMap or of a Secret.
type projection struct {
	kind, name  string
	data        map[string]string // nil if there is no such object
	items       []corev1.KeyToPath
	defaultMode *int32
	optional    *bool
}

func (b builder) ofConfigMap(namespace string, v *corev1.ConfigMapVolumeSource) projection {
	p := projection{kind: "ConfigMap", name: v.Name, items: v.Items, defaultMode: v.DefaultMode, optional: v.Optional}
	if found, exists := b.configMaps[name{namespace, v.Name}]; exists {
		p.data = together(found.value.BinaryData, found.value.Data)
	}
	return p
}

func (b builder) ofSecret(namespace string, v *corev1.SecretVolumeSource) projection {
	p := projection{kind: "Secret", name: v.SecretName, items: v.Items, defaultMode: v.DefaultMode, optional: v.Optional}
	if found, exists := b.secrets[name{namespace, v.SecretName}]; exists {
		p.data = together(found.value.Data, found.value.StringData)
	}
	return p
}

func together(binary map[string][]byte, text map[string]string) map[string]string {
	all := map[string]string{}
	for key, value := range binary {
		all[key] = string(value)
	}
	maps.Copy(all, text)
	return all
}

// moveToHost turns a volume of a ConfigMap or a Secret into a folder on the host, and returns the folder's files.
// Other content gets another folder, so the pod restarts with it, and never sees half of a change.
func (b builder) moveToHost(pod *corev1.Pod, v *corev1.Volume) ([]docker.File, error) {
	var p projection
	switch {
	case v.ConfigMap != nil:
		p = b.ofConfigMap(pod.Namespace, v.ConfigMap)
	case v.Secret != nil:
		p = b.ofSecret(pod.Namespace, v.Secret)
	case v.HostPath != nil, v.EmptyDir != nil, v.DownwardAPI != nil, v.NFS != nil:
		return nil, nil
	default:
		return nil, errors.New("this type of volume needs the API server: " +
			"use hostPath for data that must last, or emptyDir, configMap, secret, downwardAPI or nfs")
	}
	b.mounted[p.kind+" "+name{pod.Namespace, p.name}.String()] = true
	files, err := p.files(pod.Spec.SecurityContext)
	if err != nil {
		return nil, fmt.Errorf("on %s, %w", b.node.Name, err)
	}
	hashed := fmt.Sprintln(b.salt, v.Name)
	for _, f := range files {
		hashed += fmt.Sprintln(f.Path, f.Summary())
	}
	folder := path.Join(services.FoldersOf(b.config).StaticPodData(), pod.Namespace+"_"+pod.Name, docker.Sum(hashed)[:16])
	for i := range files {
		files[i].Path = path.Join(folder, files[i].Path)
	}
	hostPath := corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectory)}
	if len(files) == 0 {
		v.VolumeSource = corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}
	} else {
		v.VolumeSource = corev1.VolumeSource{HostPath: &hostPath}
	}
	mountReadOnly(pod, v.Name)
	return files, nil
}

func mountReadOnly(pod *corev1.Pod, volume string) {
	for _, container := range containersOf(pod) {
		for i, mount := range container.VolumeMounts {
			container.VolumeMounts[i].ReadOnly = mount.ReadOnly || mount.Name == volume
		}
	}
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// files returns the files as Kubernetes would project them, with paths inside the volume.
func (p projection) files(security *corev1.PodSecurityContext) ([]docker.File, error) {
	optional := p.optional != nil && *p.optional
	if p.data == nil && !optional {
		return nil, fmt.Errorf("static_pods has no %s %s in the pod's namespace: add its manifest there", p.kind, p.name)
	}
	items := p.items
	if len(items) == 0 {
		for _, key := range slices.Sorted(maps.Keys(p.data)) {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	var files []docker.File
	for _, item := range items {
		content, exists := p.data[item.Key]
		switch {
		case !exists && optional:
			continue
		case !exists:
			return nil, fmt.Errorf("the %s %s has no key %q: add the key, or correct items", p.kind, p.name, item.Key)
		case !fs.ValidPath(item.Path) || item.Path == "." || !plainPath.MatchString(item.Path):
			return nil, fmt.Errorf("%q is no path inside the volume: use letters, digits, dashes and dots", item.Path)
		}
		mode := *cmp.Or(item.Mode, p.defaultMode, new(corev1.SecretVolumeSourceDefaultMode))
		if mode <= 0 || mode > 0o777 {
			return nil, fmt.Errorf("%d is not a file's mode: write the mode in octal, such as 0640", mode)
		}
		f := docker.File{Path: item.Path, Content: content, Mode: fs.FileMode(mode)}
		if security != nil && security.FSGroup != nil {
			f.GID, f.Mode = int(*security.FSGroup), f.Mode|0o440
		}
		files = append(files, f)
	}
	return files, nil
}
