package reconcile

import (
	"math"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
)

// After a lapse, the voters keep a seat from other clusters for a fixed margin plus the stop time that its holder has reported.
const (
	// timePerWrite is what the stop time allows for each write that a lapse needs.
	timePerWrite = 20 * time.Millisecond
	// parkingTimeStep keeps small changes from reaching the voters, who store each one.
	parkingTimeStep = 5 * time.Second
	// parkingTimeInMargin is the part of the parking time that the fixed margin covers.
	parkingTimeInMargin = time.Second
	maxParkingTime      = 30 * time.Minute
	// maxStopTime keeps the whole wait within what a voter accepts, at the longest ttl.
	maxStopTime = 45 * time.Minute
)

// parkingTime returns the stop time that lets a cluster make so many writes before the voters stop waiting.
func parkingTime(writes int64) time.Duration {
	needed := time.Duration(min(writes, math.MaxInt32))*timePerWrite - parkingTimeInMargin
	if needed <= 0 {
		return 0
	}
	return min((needed + parkingTimeStep - 1).Truncate(parkingTimeStep), maxParkingTime)
}

// stopTime returns how long the group's pods may run on after a lapse. A guard ends its pod at the stop timeout. Any other
// pod may be deleted by its controller, after the last park, with its whole grace, and a kubelet never shortens that.
func (p *pass) stopTime(status guards.Status) time.Duration {
	var guarded time.Duration
	unguarded, writes := status.UnguardedGrace, int64(status.Unguarded)
	// awaitsWrites says that something would run on until Baton writes. Guards need no write, but theirs still count, as they delay the others.
	awaitsWrites := status.Unguarded > 0
	anyExclusive := false
	for _, m := range p.members {
		if !p.desired.Exclusive(m.Object) || m.Finished && !m.IsStep() {
			continue
		}
		anyExclusive = true
		if grace := max(m.Grace, time.Second); p.desired.RequiresGuard(m.Object) || p.desired.Verdict.Rules.Observe {
			guarded = max(guarded, min(grace, p.desired.Verdict.Rules.StopTimeout))
		} else {
			unguarded = max(unguarded, grace)
		}
		// A parked workload counts too, as a cluster may be cut off while it restores it.
		if p.desired.MustStop(m.Object) {
			writes++
			// A workload with no pod template may act by other means than pods. A Job should be suspended before its guard acts.
			awaitsWrites = awaitsWrites || m.Template == nil || m.Kind.RunsToCompletion
			if !p.desired.WantsGuard(m.Object) { // A guarded pod stops in time whenever it is deleted.
				writes += int64(m.Pods())
			}
		}
	}
	if len(p.databases) > 0 { // A fence is one write, and the database gets as long to shut down as a pod that names no grace.
		awaitsWrites = true
		anyExclusive, writes, guarded = true, writes+int64(len(p.databases)), max(guarded, min(workload.DefaultGrace, p.desired.Verdict.Rules.StopTimeout))
	}
	parking := p.setLapseWrites(writes)
	switch {
	case !anyExclusive:
		return 0
	case unguarded > 0:
		parking += min(unguarded, workload.MaxUnguardedGrace) + kubeletDelay
	case parking > guarded && !awaitsWrites && !slices.ContainsFunc(p.members, p.hasUnguardedPod):
		parking = 0
	}
	return min(max(guarded, parking), maxStopTime)
}

// hasUnguardedPod asks the cache, as the guards' status comes later and leaves out an opted-out pod with no grace.
func (p *pass) hasUnguardedPod(m member) bool {
	if !p.desired.MustStop(m.Object) {
		return false
	}
	if len(m.LivePods) == 0 {
		m = p.withPods(m)
	}
	return slices.ContainsFunc(m.LivePods, func(pod *cache.Pod) bool { return !pod.Guard.Armed() })
}

// setLapseWrites records how many writes a lapse of this group would need, and returns
// the parking time for the writes of all groups, as a partition makes all of them lapse at once.
func (p *pass) setLapseWrites(writes int64) time.Duration {
	added := writes - p.lapseWrites
	p.lapseWrites = writes
	total := p.totalLapseWrites.Add(added)
	if parkingTime(total) != parkingTime(total-added) {
		p.EnqueueAll()
	}
	return parkingTime(total)
}
