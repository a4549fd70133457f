package addons

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/templates"
)

// maxListLength keeps an expression well under CEL's limit of 100,000 characters.
const maxListLength = 50_000

// PolicyGuard returns the admission policy that refuses a NetworkPolicy which selects one of these pods.
func PolicyGuard(pods []templates.SitePod) ([]templates.Object, error) {
	entries := map[string]bool{}
	for _, pod := range pods {
		// A map in CEL has values of one type. No label's key begins with "@".
		entry := map[string]string{}
		maps.Copy(entry, pod.Labels)
		entry["@namespace"], entry["@name"] = pod.Namespace, pod.Name
		literal, err := toJSON(entry) // which is also CEL
		if err != nil {
			return nil, fmt.Errorf("encode the labels of the static pod %s: %w", pod.Name, err)
		}
		entries[literal] = true
	}
	lists := []string{""}
	for _, entry := range slices.Sorted(maps.Keys(entries)) {
		if len(lists[len(lists)-1]) > maxListLength {
			lists = append(lists, "")
		}
		lists[len(lists)-1] += entry + ","
	}
	return render("static-pod-policies.yaml", struct {
		Name  string
		Lists []string
	}{templates.PolicyGuard, lists})
}

func policyGuard(v Values) ([]templates.Object, error) { return PolicyGuard(v.SitePods) }
