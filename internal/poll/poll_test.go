package poll

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitLastsAsLongAsItAdvances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := WhileAdvancing(t.Context(), 5*time.Minute, func(_ context.Context, reached func(int)) error {
			reached(min(60, int(time.Since(began)/time.Minute)))
			return NotYet(errors.New("a pod is not ready"))
		})
		if took := time.Since(began).Round(time.Minute); err == nil || took != 65*time.Minute {
			t.Errorf("after %s: %v", took, err)
		}
	})
}
