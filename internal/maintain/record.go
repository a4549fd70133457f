package maintain

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// resumable is how long the same command goes on with an unfinished maintenance. After that, the hosts that were done
// are likely to need the command again, as in a weekly job.
const resumable = 3 * 24 * time.Hour

// A record says that a maintenance is unfinished. It is in the cluster, so that any workstation can go on with it.
type record struct {
	// ID names the folder in which each host keeps its own progress.
	ID       string         `json:"id"`
	Began    time.Time      `json:"began"`
	Baseline state.Baseline `json:"baseline"`
}

func newRecord(now time.Time) record {
	return record{ID: now.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6]), Began: now.UTC()}
}

// records are the unfinished maintenances, by the key of their request.
type records map[string]record

// key is equal for two requests of which one goes on with the other. It does not give the command away.
func (r Request) key() string {
	return docker.Sum(fmt.Sprintf("%q %q %q", r.Command, r.Reboot, slices.Sorted(slices.Values(r.Hosts))))[:20]
}

func recordsRef() templates.Ref {
	return templates.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: templates.Namespace, Name: "slipway-maintenance"}
}

// readRecords leaves out the records that are too old.
func readRecords(ctx context.Context, api *kube.Client, now time.Time) (records, error) {
	stored, err := kube.Read[corev1.ConfigMap](ctx, api, recordsRef())
	if stored == nil || err != nil {
		return records{}, err
	}
	return parseRecords(stored.Data, now)
}

func parseRecords(data map[string]string, now time.Time) (records, error) {
	all := records{}
	for key, text := range data {
		var r record
		// The id becomes a path on the hosts.
		if json.Unmarshal([]byte(text), &r) != nil || len(validation.IsDNS1123Label(r.ID)) > 0 {
			return nil, fmt.Errorf("the %s is damaged\ndelete it with kubectl; every host is then maintained again",
				recordsRef())
		}
		if now.Sub(r.Began) < resumable {
			all[key] = r
		}
	}
	return all, nil
}

func (all records) with(key string, r record) records {
	next := maps.Clone(all)
	next[key] = r
	return next
}

func (all records) without(key string) records {
	next := maps.Clone(all)
	delete(next, key)
	return next
}

// saveRecords replaces the records in the cluster.
type saveRecords struct {
	records records
	what    string
}

// Describe implements [plan.Step].
func (s saveRecords) Describe() plan.Description {
	return plan.Description{Action: "note", Subject: s.what}
}

// Run implements [plan.Step].
func (s saveRecords) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	ref := recordsRef()
	if len(s.records) == 0 {
		return env.API.Remove(ctx, ref, false)
	}
	stored := corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, Data: map[string]string{},
	}
	for key, r := range s.records {
		encoded, err := json.Marshal(r)
		if err != nil {
			return fmt.Errorf("encode the record of a maintenance: %w", err)
		}
		stored.Data[key] = string(encoded)
	}
	encoded, err := json.Marshal(stored)
	if err != nil {
		return fmt.Errorf("encode %s: %w", ref, err)
	}
	return env.API.Apply(ctx, templates.Object{Ref: ref, JSON: encoded})
}
