package observe

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// warnOfExpiry ends every run that has a state.
func warnOfExpiry(log logrus.FieldLogger, current *state.State, now time.Time) {
	if current == nil {
		return
	}
	names, first := current.PKI.ExpiringBy(now.AddDate(0, 0, 30))
	if names == nil {
		return
	}
	when, fix := "expire within 30 days", "run `slipway cert rotate`"
	if first.Before(now) {
		when = "have expired, or soon will"
	}
	for _, name := range names {
		if _, isCA := current.PKI.Authorities[name]; isCA {
			fix = "run `slipway cert rotate --rotate-ca`"
			break
		}
		if current.PKI.Leaves[name].Supplied {
			fix = "get new certificates signed, and run `slipway up --custom-certs`"
		}
	}
	log.Warnf("certificates %s, the first at %s: %s\n%s", when, first.Format(time.RFC3339), plan.ShortList(names), fix)
}
