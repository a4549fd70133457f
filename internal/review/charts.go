package review

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// release shows a chart's version and values, and then the workloads that restart. A value is secret if it comes from
// the environment, if its name looks secret, or if the chart puts it in a Secret.
func (r *reviewer) release(ctx context.Context, chart helm.Chart) ([]item, error) {
	one := item{effect: plan.Add, subject: chart.Ref().String(), exact: chart.Sum}
	var installed *helm.Installed
	if api := r.in.Actual.API; api != nil {
		installed = api.Releases[chart.Ref()]
	}
	objects, renderErr := chart.Render(ctx, r.in.Desired.Version)
	var oldChart string
	var oldValues []byte
	var restarts []item
	if installed != nil {
		one.effect, one.exact = plan.Change, one.exact+installed.Sum
		oldChart, oldValues = installed.Chart+" "+installed.Version, installed.Values
		one.note, restarts = changedObjects(installed.Objects, objects, chart.Ref())
		objects = append(objects, installed.Objects...)
	}
	if oldChart != chart.String() {
		if oldChart != "" {
			one.diff = "- chart: " + oldChart + "\n"
		}
		one.diff += "+ chart: " + chart.String() + "\n"
	}
	if renderErr != nil {
		one.note = "the chart cannot be rendered without the cluster, so any of its values may be secret, " +
			"and any of its pods may restart"
	}
	fromEnvironment, inSecrets := chart.SecretValues(installed), secretData(objects)
	isSecret := func(path []string, value string) bool {
		return renderErr != nil || fromEnvironment(path) || isAmong(value, inSecrets)
	}
	diff, removed, err := r.treeDiff(oldValues, []byte(chart.Values), isSecret)
	one.diff, one.exact = one.diff+diff, one.exact+removed
	return append([]item{one}, restarts...), err
}

// changedObjects only names what a chart renders differently, since a template may put a secret anywhere.
func changedObjects(installed, rendered []templates.Object, release helm.Release) (note string, restarts []item) {
	was := map[string][]byte{}
	for _, o := range installed {
		was[o.Key()] = o.JSON
	}
	var changed []string
	for _, o := range rendered {
		o.Namespace = cmp.Or(o.Namespace, release.Namespace)
		old, exists := was[o.Key()]
		if !exists || bytes.Equal(old, o.JSON) {
			continue
		}
		changed = append(changed, o.String())
		if kube.Rolls(o.Ref) && !bytes.Equal(podTemplate(old), podTemplate(o.JSON)) {
			restarts = append(restarts, item{effect: plan.Restart, subject: o.String(), note: "of the " + release.String()})
		}
	}
	if changed == nil {
		return "", nil
	}
	return "this changes " + plan.ShortList(changed), restarts
}

// secretData lists what some objects' Secrets hold.
func secretData(objects []templates.Object) []string {
	var data []string
	for _, o := range objects {
		var secret corev1.Secret
		if o.Kind != "Secret" {
			continue
		}
		// The API would refuse such a Secret, but its text is secret all the same.
		if json.Unmarshal(o.JSON, &secret) != nil {
			data = append(data, string(o.JSON))
		}
		for _, value := range secret.Data {
			data = append(data, string(value), base64.StdEncoding.EncodeToString(value))
		}
		for _, value := range secret.StringData {
			data = append(data, value)
		}
	}
	return data
}

// isAmong is true of a value that a Secret holds, whole or as a part. A very short value is a part of anything.
func isAmong(value string, data []string) bool {
	return slices.ContainsFunc(data, func(held string) bool {
		return held == value || len(value) > 3 && strings.Contains(held, value)
	})
}
