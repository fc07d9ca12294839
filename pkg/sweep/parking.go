package sweep

import (
	"math"
	"time"
)

const (
	// writeTime is what the hold allows for each write that a lapse needs.
	writeTime = 20 * time.Millisecond
	// parkingStep keeps small changes from reaching the voters, who store each hold.
	parkingStep = 5 * time.Second
	// freeParking is taken from the hold's margin.
	freeParking = time.Second
	maxParking  = 30 * time.Minute
)

// parkingTime is the stop time that lets a cluster make so many writes before the voters stop waiting.
func parkingTime(writes int64) time.Duration {
	needed := time.Duration(min(writes, math.MaxInt32))*writeTime - freeParking
	if needed <= 0 {
		return 0
	}
	return min((needed + parkingStep - 1).Truncate(parkingStep), maxParking)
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
