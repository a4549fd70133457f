package check

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestAnInterruptedRunDeletesItsNamespaceAndReportsNoFault(t *testing.T) {
	s := newStandIn(t, "ecw w", faults{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.onExec = cancel
	results, err := s.check(ctx)
	if results != nil || !errors.Is(err, context.Canceled) || len(s.namespaceNames()) > 0 {
		t.Errorf("got %v and %v, and left %v", results, err, s.namespaceNames())
	}
}

func TestANamespaceThatCannotBeDeletedIsAnError(t *testing.T) {
	s := newStandIn(t, "ecw w", faults{})
	s.deleteErr = errors.New("refused")
	results, err := s.check(t.Context())
	phasetest.WantError(t, err, "the next `slipway check` deletes it")
	if results == nil {
		t.Error("the results are lost")
	}
}

func TestOnlyAnAbandonedNamespaceOfACheckIsRemoved(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, "ecw w", faults{})
	const abandoned, copied, lookAlike = namespacePrefix + "killed", namespacePrefix + "copy", "theirs"
	for _, name := range []string{abandoned, copied, lookAlike} {
		s.namespaces[name] = namespaceObject(name)
		s.namespaces[name].ResourceVersion = "1"
	}
	s.namespaces[copied].Labels[ownerLabel] = abandoned

	// Another run stays alive for as long as this one takes.
	other := &run{Cluster: s.Cluster, namespace: namespacePrefix + "alive", limits: limits{renewal: time.Millisecond}}
	s.namespaces[other.namespace] = namespaceObject(other.namespace)
	ctx, cancel := context.WithCancel(t.Context())
	var renewal sync.WaitGroup
	renewal.Go(func() { phasetest.WantError(t, keepRenewing(ctx, other), "") })
	_, err := s.check(t.Context())
	cancel()
	renewal.Wait()

	if left := s.namespaceNames(); err != nil || !slices.Equal(left, []string{other.namespace, copied, lookAlike}) {
		t.Errorf("left %v: %v", left, err)
	}
}

func TestARunWhoseNamespaceIsDeletedSaysSo(t *testing.T) {
	s := newStandIn(t, "ecw", faults{})
	r := &run{Cluster: s.Cluster, namespace: newNamespaceName(), limits: limits{renewal: time.Millisecond}}
	err := inNamespace(t.Context(), r, func(ctx context.Context) error {
		err := r.Namespaces.DeleteNamespace(ctx, r.namespace, "")
		<-ctx.Done()
		return errors.Join(err, context.Cause(ctx))
	})
	phasetest.WantError(t, err, "was deleted during the check")
}
