package rehearsal

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

func TestAFailureOutlastsAnInterruptionAndANewOutcomeIsTriedAgainSoon(t *testing.T) {
	c, r, now := New(Config{}), &record{}, time.Now()
	finish := func(f contract.Finding) {
		r.cancel = func() {}
		c.finish(t.Context(), r, subject{}, now, result{Finding: f})
	}
	for range 10 {
		finish(preflight.Failure("FailedCreate", "it is refused"))
	}
	finish(preflight.CannotRead("the nodes", nil))
	if wait := r.next.Sub(now); r.result.Outcome != contract.Failed || wait > maxFailedRetry {
		t.Errorf("after an interruption the result is %v, and the next rehearsal is in %v", r.result, wait)
	}
	finish(preflight.Doubt("PodRefused", "only the rehearsal pod is refused"))
	if wait := r.next.Sub(now); r.result.Outcome != contract.Unknown || wait > 2*firstRetry {
		t.Errorf("after a doubt the result is %v, and the next rehearsal is in %v", r.result, wait)
	}
}
