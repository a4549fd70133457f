package observe

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/hosts"
)

// contend asks for every lock after its own delay. Like a run, it gives its locks up only once it has every answer.
func contend(t *testing.T, locks map[string]*atomic.Bool, delays map[string]time.Duration) error {
	c := newContest("h1")
	var mu sync.Mutex
	var held []string
	var errs []error
	var asking sync.WaitGroup
	for host := range locks {
		asking.Go(func() {
			lock, err := c.enter(t.Context(), host, func() (*hosts.Lock, error) {
				<-time.After(delays[host])
				if !locks[host].CompareAndSwap(false, true) {
					return nil, hosts.ErrLockHeld
				}
				return &hosts.Lock{}, nil
			})
			mu.Lock()
			defer mu.Unlock()
			if errs = append(errs, err); lock != nil {
				held = append(held, host)
			}
		})
	}
	asking.Wait()
	err := errors.Join(errs...)
	if err == nil && len(held) != len(locks) {
		t.Error("a run goes on with only", held)
	}
	for _, host := range held {
		locks[host].Store(err == nil)
	}
	return err
}

func TestOfRunsThatStartTogetherExactlyOneGetsThrough(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			locks := map[string]*atomic.Bool{"h1": {}, "h2": {}, "h3": {}}
			var through atomic.Int32
			var runs sync.WaitGroup
			for range 3 {
				delays := map[string]time.Duration{}
				for _, host := range []string{"h1", "h2", "h3"} {
					delays[host] = time.Duration(random.IntN(2000)) * time.Millisecond
				}
				runs.Go(func() {
					if contend(t, locks, delays) == nil {
						through.Add(1)
					}
				})
			}
			if runs.Wait(); through.Load() != 1 {
				t.Error(through.Load(), "runs got through")
			}
		})
	}
}

func TestARunThatHoldsOnlyALaterLockKeepsOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks := map[string]*atomic.Bool{"h1": {}, "h2": {}}
		locks["h2"].Store(true)
		if err := contend(t, locks, nil); !errors.Is(err, hosts.ErrLockHeld) {
			t.Error(err)
		}
	})
}
