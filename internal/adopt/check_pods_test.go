package adopt

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
)

func TestPodsThatDependOnDockerOrOnRKEsKubeletBlockAnAdoption(t *testing.T) {
	hostPath := func(place string) corev1.VolumeSource {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: place}}
	}
	claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db"}}
	nfs := corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}
	local := corev1.PersistentVolume{}
	local.Spec.ClaimRef = &corev1.ObjectReference{Name: "db"}
	local.Spec.Local = &corev1.LocalVolumeSource{Path: "/srv/db"}
	in := replacingNginx(t)
	in.Host("h1").Info.DataDir = "/data/docker"
	for name, c := range map[string]struct {
		volume                  corev1.VolumeSource
		subPath, hostHas, topic string
	}{
		"an ordinary hostPath":    {volume: hostPath("/srv")},
		"Docker's socket":         {volume: hostPath("/var/run/docker.sock"), topic: "docker-pods"},
		"Docker's logs":           {volume: hostPath("/data/docker/containers"), topic: "log-collectors"},
		"NFS without its tool":    {volume: nfs, topic: "volume-tools"},
		"NFS with its tool":       {volume: nfs, hostHas: "/usr/sbin/mount.nfs"},
		"an unbound subPath":      {volume: hostPath("/srv"), subPath: "a", topic: "hidden-data"},
		"a bound subPath":         {volume: hostPath("/bound/a"), subPath: "a"},
		"an unbound local volume": {volume: claim, topic: "hidden-data"},
	} {
		pod := readyPod("a", "h1")
		pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: c.volume}}
		pod.Spec.Containers = []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "v", SubPath: c.subPath}}}}
		pod.OwnerReferences[0].Kind = "ReplicaSet"
		e := &checker{in: in, Inventory: Inventory{RKE: &rke.State{}}}
		e.Pods, e.Volumes = []corev1.Pod{pod}, []corev1.PersistentVolume{local}
		e.Hosts = map[string]*RKEHost{"h1": {
			Has:        map[string]bool{c.hostHas: true},
			Containers: map[string]docker.Status{services.Kubelet: {Mounts: map[string]string{"/bound": "/bound"}}},
		}}
		e.checkPods()
		e.checkVolumes()
		e.checkHiddenData()
		var topics []string
		for _, b := range e.Blockers {
			topics = append(topics, b.Topic)
		}
		if strings.Join(topics, ",") != c.topic {
			t.Errorf("%s: got %+v", name, e.Blockers)
		}
	}
}

func TestOnlyAClusterThatRancherImportedCanBeAdopted(t *testing.T) {
	for nodeName, want := range map[string]string{"": "can be adopted", "c-abcde:m-12345": "is not supported"} {
		e := checkerAt(t, "v1.30.5-rancher1-1")
		wantError(t, "decode", json.Unmarshal([]byte(`{"nodes": [{"nodeName": "`+nodeName+`"}]}`), &e.RKE.Config), "")
		e.Pods = []corev1.Pod{readyPod("cattle-cluster-agent-1", "h1")}
		e.Pods[0].Namespace = "cattle-system"
		e.checkPods()
		if len(e.Blockers) != 1 || !strings.Contains(e.Blockers[0].Fix, want) {
			t.Errorf("with the nodeName %q: %+v", nodeName, e.Blockers)
		}
	}
}
