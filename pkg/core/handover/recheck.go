package handover

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

// recheckTimeout bounds the holder's wait for a recheck, because a probe that hangs is not a recovery.
const recheckTimeout = time.Second

// recheck has the checks run once more before ill health moves a group. Clusters run their checks
// at different moments, so when a dependency that they share fails or recovers, the standby looks
// better than the active for a while.
//
// A request lasts only as long as each step renews it, through done or keep.
type recheck struct {
	// number names the open request, or is zero. count counts all requests.
	number, count uint64
	requestedAt   clock.Time
	renewed       bool

	// now and health are the present step's. health is nil until the checks have run.
	now    clock.Time
	health *placement.Health
}

func (r *recheck) beginStep(now clock.Time, health *placement.Health) {
	r.now, r.health, r.renewed = now, health, false
}

func (r *recheck) endStep() {
	if !r.renewed {
		r.number = 0
	}
}

// keep renews the open request, if there is one.
func (r *recheck) keep() { r.renewed = true }

// done requests a recheck, and reports whether its result is in.
func (r *recheck) done() bool {
	r.keep()
	if r.number == 0 {
		r.count++
		r.number, r.requestedAt = r.count, r.now
	}
	return r.health == nil || len(r.health.Checks) == 0 || r.health.Recheck == r.number
}

// stillUnhealthy requests a recheck, and reports whether it has confirmed this cluster's ill health or timed out.
func (r *recheck) stillUnhealthy() bool {
	if r.done() {
		return r.health == nil || !r.health.Recovering
	}
	return r.now.Sub(r.requestedAt) >= recheckTimeout
}
