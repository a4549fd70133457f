package addons

import (
	"encoding/json"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// localPathSettings is the provisioner's config.json.
type localPathSettings struct {
	NodePathMap []nodePaths `json:"nodePathMap"`
}

type nodePaths struct {
	Node  string   `json:"node"`
	Paths []string `json:"paths"`
}

func localPath(v Values) ([]templates.Object, error) {
	settings, settingsErr := json.Marshal(localPathSettings{
		[]nodePaths{{"DEFAULT_PATH_FOR_NON_LISTED_NODES", []string{v.Config.VolumesPath()}}},
	})
	helper, helperErr := json.Marshal(localPathHelper(v))
	setup, setupErr := manifests.ReadFile("local-path-setup.sh")
	if err := errors.Join(settingsErr, helperErr, setupErr); err != nil {
		return nil, err
	}
	return render("local-path.yaml", struct {
		pods
		Settings, Helper, Setup, IsDefault, Hash string
	}{
		v.place(v.Images.LocalPath, "system-cluster-critical", "1", config.Placement{}),
		string(settings), string(helper), string(setup), strconv.FormatBool(*v.Config.Storage.DefaultClass),
		hashOf(string(settings), string(helper)),
	})
}

// localPathHelper is the pod that creates or deletes a volume's folder on its node.
func localPathHelper(v Values) corev1.Pod {
	container := corev1.Container{
		Name: "helper", Image: v.Images.Helper, ImagePullPolicy: corev1.PullIfNotPresent,
		// SELinux lets no confined pod write to a folder of the host.
		SecurityContext: &corev1.SecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}},
	}
	return corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: config.LocalPath},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, Tolerations: pods{}.tolerateAll().Tolerations,
			PriorityClassName: "system-node-critical", AutomountServiceAccountToken: new(false),
		},
	}
}
