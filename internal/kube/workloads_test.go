package kube

import (
	"fmt"
	"net/http"
	"path"
	"testing"
)

func answering(t *testing.T, byLastName map[string]string) *Client {
	return standIn(t, func(r *http.Request) (int, string) {
		if body, known := byLastName[path.Base(r.URL.Path)]; known {
			return 200, body
		}
		return 404, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}`
	})
}

func TestOnlyWebhooksThatNeedTheClustersPodsAreRead(t *testing.T) {
	hook := func(name, policy, client string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "webhooks": [{"failurePolicy": %q, "clientConfig": %s}]}`, name, policy, client)
	}
	service := func(name string) string { return `{"service": {"namespace": "n", "name": "` + name + `"}}` }
	// This API is too old to serve PodDisruptionBudgets as policy/v1.
	w, err := ReadWorkloads(t.Context(), answering(t, map[string]string{
		"pods": "{}", "persistentvolumes": "{}", "namespaces": "{}",
		"validatingwebhookconfigurations": `{"items": [` + hook("needed", "Fail", service("pods-behind")) + `, ` +
			hook("optional", "Ignore", service("pods-behind")) + `, ` + hook("outside", "Fail", `{"url": "https://x"}`) + `]}`,
		"mutatingwebhookconfigurations": `{"items": [` + hook("orphan", "Fail", service("gone")) + `, ` +
			hook("by-hand", "Fail", service("no-selector")) + `]}`,
		"pods-behind": `{"spec": {"selector": {"app": "hook"}}}`, "no-selector": "{}",
	}))
	var got string
	for _, one := range w.Webhooks {
		got += fmt.Sprint(one.Configuration, one.Selector, "; ")
	}
	const want = "ValidatingWebhookConfiguration neededmap[app:hook]; MutatingWebhookConfiguration orphanmap[]; "
	if got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestReplicasAreCountedForEachKind(t *testing.T) {
	const name = `"metadata": {"namespace": "n", "name": "a"}`
	all, err := CountReplicas(t.Context(), answering(t, map[string]string{
		"deployments":  `{"items": [{` + name + `, "spec": {"replicas": 3}, "status": {"readyReplicas": 1}}]}`,
		"statefulsets": `{"items": [{` + name + `, "spec": {"replicas": 0}, "status": {"readyReplicas": 1}}]}`,
		"daemonsets":   `{"items": [{` + name + `, "status": {"desiredNumberScheduled": 4, "numberReady": 3}}]}`,
	}))
	var got string
	for _, r := range all {
		got += fmt.Sprint(r.Workload, " ", r.Missing(), "; ")
	}
	if got != "Deployment n/a 2; StatefulSet n/a 0; DaemonSet n/a 1; " || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOnlyDeprecatedAPIsThatAreToBeRemovedAreListed(t *testing.T) {
	found, err := RequestedDeprecatedAPIs(t.Context(), answering(t, map[string]string{"metrics": `# TYPE x gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="componentstatuses",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="batch",removed_release="1.25",resource="cronjobs",subresource="",version="v1beta1"} 1
`}))
	if got := fmt.Sprint(found); got != "[{batch/v1beta1/cronjobs 25}]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
