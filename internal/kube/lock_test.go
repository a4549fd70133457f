package kube

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

// These tests run on a simulated clock, against client-go's stand-in for an API server.

func TestASecondRunIsToldWhoHoldsTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{typed: fake.NewSimpleClientset()}
		first, err := c.Lock(t.Context(), "n", "the first run")
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		if _, err := c.Lock(t.Context(), "n", "the second run"); err == nil || !strings.Contains(err.Error(), "holds it: the first run") {
			t.Errorf("got %v", err)
		}
		first.Release(t.Context())
		second, err := c.Lock(t.Context(), "n", "the second run")
		if err != nil || time.Since(began) > 2*renewEvery {
			t.Fatalf("after %s: %v", time.Since(began), err)
		}
		second.Release(t.Context())
	})
}

func TestTheLockOfADeadRunIsTakenOverAndALostOneIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: lockName}}
		theirs.Spec.HolderIdentity = new("another run")
		c := &Client{typed: fake.NewSimpleClientset(theirs)}
		began := time.Now()
		lock, err := c.Lock(t.Context(), "n", "this run")
		if err != nil || time.Since(began) < takeAfter || !lock.Held() {
			t.Fatalf("after %s: %v", time.Since(began), err)
		}
		leases := c.typed.CoordinationV1().Leases("n")
		if _, err := leases.Update(t.Context(), theirs, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
		<-lock.Gone()
		lock.Release(context.Background())
		if _, err := leases.Get(t.Context(), lockName, metav1.GetOptions{}); lock.Held() || err != nil {
			t.Errorf("held: %v; the other run's lease: %v", lock.Held(), err)
		}
	})
}
