package reconcile

import (
	"math"
	"time"

	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// writeTime is what the hold allows for each write that a lapse needs.
	writeTime = 20 * time.Millisecond
	// parkingStep keeps small changes from reaching the voters, who store each hold.
	parkingStep = 5 * time.Second
	// freeParking is taken from the hold's margin.
	freeParking = time.Second
	maxParking  = 30 * time.Minute
	// maxStopTime keeps the hold within what a voter accepts, at the longest ttl.
	maxStopTime = 45 * time.Minute
)

// parkingTime is the stop time that lets a cluster make so many writes before the voters stop waiting.
func parkingTime(writes int64) time.Duration {
	needed := time.Duration(min(writes, math.MaxInt32))*writeTime - freeParking
	if needed <= 0 {
		return 0
	}
	return min((needed + parkingStep - 1).Truncate(parkingStep), maxParking)
}

// stopTime is how long the group's pods may run on after a lapse. A guard ends its pod at the stop timeout. Any other pod
// may be deleted by its controller, after the last park, with its whole grace, and a kubelet never shortens that.
func (p *pass) stopTime(seen guardStatus) time.Duration {
	var guarded time.Duration
	unguarded, exclusive := seen.unguardedGrace, false
	for _, m := range p.members {
		if !p.stance.Exclusive(m.Object) || m.Finished {
			continue
		}
		exclusive = true
		if grace := max(m.Grace, time.Second); p.stance.RequiresGuard(m.Object) || p.stance.Verdict.Rules.Observe {
			guarded = max(guarded, min(grace, p.stance.Verdict.Rules.StopTimeout))
		} else {
			unguarded = max(unguarded, grace)
		}
	}
	parking := p.parking(seen.Unguarded)
	switch {
	case !exclusive:
		return 0
	case unguarded > 0:
		parking += min(unguarded, workload.MaxUnguardedGrace) + killTime
	}
	return min(max(guarded, parking), maxStopTime)
}

// parking returns the cluster's parkingTime, once this group's writes are counted anew.
// All groups count, as a partition makes all lapse at once. So do parked workloads,
// as a cluster may be cut off while it restores them.
func (p *pass) parking(unguardedPods int) time.Duration {
	var writes int64
	for _, m := range p.members {
		if p.stance.Stops(m.Object) && !m.Finished {
			// A guard stops its pod in time whenever the pod is deleted.
			if writes++; !p.stance.Guards(m.Object) {
				writes += int64(m.Pods())
			}
		}
	}
	return p.countWrites(writes + int64(unguardedPods))
}

func (l *loop) countWrites(writes int64) time.Duration {
	more := writes - l.lapseWrites
	total := l.s.lapseWrites.Add(more)
	if l.lapseWrites = writes; parkingTime(total) != parkingTime(total-more) {
		l.s.wakeAll()
	}
	return parkingTime(total)
}
