package kube

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestWhyAnObjectIsNotReady(t *testing.T) {
	const rolling, onDelete = `"updateStrategy": {"type": "RollingUpdate"}`, `"updateStrategy": {"type": "OnDelete"}`
	for _, c := range []struct{ kind, spec, status, want string }{
		{"Deployment", `"replicas": 2`, `"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2`, ""},
		{"Deployment", `"replicas": 2`, `"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2`, "to be observed"},
		{"Deployment", `"replicas": 2`, `"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 1`, "1 of 2"},
		{"Deployment", `"replicas": 2`, `"observedGeneration": 2, "replicas": 3, "updatedReplicas": 2, "availableReplicas": 3`, "1 old"},
		{"Deployment", `"replicas": 2, "paused": true`, ``, ""},
		{"Deployment", `"replicas": 2`, `"conditions": [{"type": "ReplicaFailure", "message": "exceeded quota"}]`, "exceeded quota"},
		{"Deployment", `"replicas": 2`, `"observedGeneration": 2, "conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]`, "deadline"},
		{"DaemonSet", rolling, `"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 2, "numberAvailable": 3`, "2 out of 3"},
		{"DaemonSet", onDelete, `"observedGeneration": 2, "desiredNumberScheduled": 3, "numberAvailable": 3`, ""},
		{"DaemonSet", onDelete, `"observedGeneration": 1, "desiredNumberScheduled": 3, "numberAvailable": 3`, "has not seen"},
		{"StatefulSet", `"replicas": 3, ` + onDelete, `"observedGeneration": 2, "availableReplicas": 2`, "2 of 3"},
		{
			"StatefulSet", `"replicas": 3, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}`,
			`"observedGeneration": 2, "readyReplicas": 3, "availableReplicas": 3, "updatedReplicas": 1`, "",
		},
		{"StatefulSet", `"replicas": 1, ` + onDelete, `"observedGeneration": 2, "replicas": 2, "availableReplicas": 2`, "an old pod"},
		{"StatefulSet", `"replicas": 1, ` + rolling, `"observedGeneration": 2, "replicas": 1, "readyReplicas": 1`, "0 of 1"},
		{"APIService", ``, ``, "has not checked"},
		{"APIService", ``, `"conditions": [{"type": "Available", "status": "False", "message": "no endpoints"}]`, "no endpoints"},
		{"APIService", ``, `"conditions": [{"type": "Available", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]`, ""},
		{"Mouse", `"replicas": "many"`, ``, ""},
	} {
		text := fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": %q, "metadata": {"generation": 2}, "spec": {%s}, "status": {%s}}`, c.kind, c.spec, c.status)
		got := whyNotReady(decoded[*unstructured.Unstructured](t, text))
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %q, want %q", text, got, c.want)
		}
	}
}
