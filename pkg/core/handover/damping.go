package handover

import (
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// damper keeps a group from flapping. Ill health may move it only Damping.Attempts times, and the
// least time between two moves doubles with each attempt that is used.
type damper struct {
	// healthy runs while every active is ready and healthy.
	healthy stopwatch
	// heldMove is the latest move that has held another up, and heldSince when it first did, in seconds since the epoch.
	heldMove  uint64
	heldSince int64
}

// allows reports whether the group may move now. recorded says that the history has the move that
// made this cluster active. Without it a running holder waits, as the time of that move is unknown.
// A takeover that has failed uses an attempt too, but does not wait, as nothing runs meanwhile.
func (d *damper) allows(v *view, h *history, cause Cause, recorded, takeoverFailed bool) (bool, Block) {
	limits, used, last := v.spec.Damping, h.attemptsUsed(), h.latest()
	switch {
	case cause == CauseUnhealthy && used >= limits.Attempts:
		return false, blockf(ReasonBudgetSpent, "%s is unhealthy, but bad health has already moved the group as often as damping.attempts allows (%d); mend the cause, then switch or reset the group", v.self, limits.Attempts)
	case !recorded:
		return !v.seats.running, Block{}
	case len(h.moves) == 0 || last.Cause == CauseFirst || takeoverFailed:
		return true, Block{}
	}
	// The move was timed by another cluster's clock, which may be far ahead.
	if d.heldMove != last.Number {
		d.heldMove, d.heldSince = last.Number, v.env.Wall.Unix()
	}
	until := time.Unix(min(last.At, d.heldSince), 0).Add(limits.MinInterval << max(0, used-1))
	if v.env.Wall.Before(until) {
		return false, blockf(ReasonDamped, "the group moved lately, and stays until %s", until.UTC().Format(time.RFC3339))
	}
	return true, Block{}
}

// refillDue reports whether every active has been well for long enough to restore the attempts.
// phase and health are this cluster's.
func (d *damper) refillDue(v *view, phase Phase, health *placement.Health) bool {
	well := phase == Active && health != nil && len(health.Unhealthy) == 0
	for _, s := range v.seats.all {
		if other := v.peers.get(s.holder); other != nil && s.filled() {
			well = well && other.Phase == Active && len(other.Health.Unhealthy) == 0
		}
	}
	return d.healthy.elapsed(v.env.Now, well) >= v.spec.Damping.RefillAfter && well
}
