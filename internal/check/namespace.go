package check

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/poll"
)

const (
	namespacePrefix = "slipway-check-"
	// ownerLabel has the namespace's own name, so that a copy of the namespace does not count as a check's.
	ownerLabel = "slipway-k8s.github.io/check"
	// renewalAnnotation changes for as long as the namespace's run is alive.
	renewalAnnotation = "slipway-k8s.github.io/renewal"

	namespaceTimeout = 30 * time.Second
)

func newNamespaceName() string { return namespacePrefix + strings.ToLower(rand.Text()[:10]) }

// inNamespace creates the run's namespace, does the work, and deletes the namespace with everything in it.
// Meanwhile it deletes the namespaces of runs that were killed.
func inNamespace(ctx context.Context, r *run, work func(context.Context) error) error {
	// A request that is cancelled could still create the namespace, after its deletion was asked for.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), namespaceTimeout)
	defer cancel()
	if err := apply(creating, r.API, namespaceObject(r.namespace)); err != nil {
		return errors.Join(fmt.Errorf("%w\nrun `slipway status`", err), removeNamespace(ctx, r))
	}
	var sweep, renewal sync.WaitGroup
	var sweepErr error
	sweep.Go(func() { sweepErr = removeAbandoned(ctx, r) })

	working, stop := context.WithCancelCause(ctx)
	renewal.Go(func() { stop(keepRenewing(working, r)) })
	workErr := work(working)
	stop(nil)
	renewal.Wait()

	removeErr := removeNamespace(ctx, r)
	sweep.Wait()
	if sweepErr != nil && ctx.Err() == nil {
		r.Log.Warnf("could not remove what an earlier check left behind: %v", sweepErr)
	}
	return errors.Join(workErr, removeErr)
}

// keepRenewing returns when the context ends, or with an error when someone has deleted the namespace.
func keepRenewing(ctx context.Context, r *run) error {
	ticker := time.NewTicker(r.limits.renewal)
	defer ticker.Stop()
	for count := 1; ; count++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		active, err := r.Namespaces.AnnotateNamespace(ctx, r.namespace, renewalAnnotation, strconv.Itoa(count))
		if err != nil {
			r.Log.Debug(err)
		} else if !active {
			return fmt.Errorf("the namespace %s was deleted during the check\nrun `slipway check` again", r.namespace)
		}
	}
}

// removeNamespace works even if the context is cancelled.
func removeNamespace(ctx context.Context, r *run) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), namespaceTimeout)
	defer cancel()
	r.Log.Infof("deleting the namespace %s", r.namespace)
	if err := r.Namespaces.DeleteNamespace(ctx, r.namespace, ""); err != nil {
		return fmt.Errorf("%w\nits pods end by themselves, and the next `slipway check` deletes it", err)
	}
	waitUntilGone(ctx, r, r.namespace)
	return nil
}

// waitUntilGone only warns: a claim slows a deletion down, and the faults that a check finds can hold it up.
func waitUntilGone(ctx context.Context, r *run, name string) {
	err := poll.Until(ctx, r.limits.removal, func(ctx context.Context) error {
		left, err := r.Namespaces.Namespaces(ctx, ownerLabel+"="+name)
		if err == nil && slices.ContainsFunc(left, isOfACheck) {
			err = errors.New("it still exists")
		}
		return poll.NotYet(err)
	})
	if err != nil && ctx.Err() == nil {
		r.Log.Warnf("the namespace %s is still terminating; Kubernetes will finish deleting it", name)
	}
}

func isOfACheck(namespace corev1.Namespace) bool {
	return strings.HasPrefix(namespace.Name, namespacePrefix) && namespace.Labels[ownerLabel] == namespace.Name
}

// otherRuns returns the resourceVersion of each other run's namespace, by name.
func otherRuns(ctx context.Context, r *run) (map[string]string, error) {
	namespaces, err := r.Namespaces.Namespaces(ctx, ownerLabel)
	versions := map[string]string{}
	for _, namespace := range namespaces {
		isOther := namespace.Name != r.namespace && namespace.DeletionTimestamp == nil
		if isOther && isOfACheck(namespace) {
			versions[namespace.Name] = namespace.ResourceVersion
		}
	}
	return versions, err
}

// removeAbandoned deletes the namespaces that nobody renews. It watches them, and so compares no clocks.
func removeAbandoned(ctx context.Context, r *run) error {
	unchanged, err := otherRuns(ctx, r)
	if err != nil || len(unchanged) == 0 {
		return err
	}
	began := time.Now()
	err = poll.Until(ctx, r.limits.stale+namespaceTimeout, func(ctx context.Context) error {
		now, err := otherRuns(ctx, r)
		if err != nil {
			return err
		}
		maps.DeleteFunc(unchanged, func(name, version string) bool { return now[name] != version })
		if len(unchanged) > 0 && time.Since(began) < r.limits.stale {
			return poll.NotYet(errors.New("another check may still be running"))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for name, version := range unchanged {
		r.Log.Infof("deleting the namespace %s, which an earlier check left behind", name)
		if err := r.Namespaces.DeleteNamespace(ctx, name, version); err != nil {
			return err
		}
	}
	for name := range unchanged {
		waitUntilGone(ctx, r, name)
	}
	return nil
}
