package health

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/templates"
)

// A standInAddOn has one pod, which is not ready between two times.
type standInAddOn struct{ from, until time.Time }

func (a standInAddOn) Rollout(context.Context, templates.Ref) (string, kube.Readiness, error) {
	if time.Now().After(a.until) {
		return "", kube.Readiness{}, nil
	}
	var pod corev1.Pod
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(a.from)},
	}
	return "its pod is not ready", kube.Readiness{Pods: []corev1.Pod{pod}}, nil
}

func TestAnAddOnGetsAMomentToBeReadyAgain(t *testing.T) {
	for name, c := range map[string]struct {
		from, until, takesAtMost time.Duration
		problem                  bool
	}{
		"its kubelet has just restarted": {0, 3 * time.Second, 4 * time.Second, false},
		"it has just broken":             {0, time.Hour, settleTime + time.Second, true},
		"it broke long ago":              {-time.Minute, time.Hour, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				now := time.Now()
				got := checkAddOn(t.Context(), standInAddOn{now.Add(c.from), now.Add(c.until)}, templates.Ref{})
				if strings.HasSuffix(got, "is not ready: its pod is not ready") != c.problem || time.Since(now) > c.takesAtMost {
					t.Errorf("got %q after %s", got, time.Since(now))
				}
			})
		})
	}
}
