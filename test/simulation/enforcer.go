package simulation

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

// staleLease is how long the leader's Lease goes unrenewed before every replica reconciles.
const staleLease = 2 * second

// enforcer is one run of the webhook process, as package contract describes it.
type enforcer struct {
	process
	node  *node
	clock driftingClock

	// source is the gossip process that it polls, and askedAt when it last did.
	source          *replica
	askedAt         time.Duration
	fetching, stale bool

	// verdict has no name while there is none. Its lease is in runUntil and stopBy, in true time.
	verdict          contract.Verdict
	runUntil, stopBy time.Duration
	lapse            timer

	report   contract.Report
	reported *replica

	informers informers
	decided   roleQuestion
	// ranThroughPark says that ever since the app was parked, it has had no verdict of Park or has been unable to see that.
	ranThroughPark bool
}

func newEnforcer(n *node) *enforcer {
	return &enforcer{node: n, clock: n.site.w.newClock(), lapse: timer{w: n.site.w, fire: n.site.reconcile}}
}

func (e *enforcer) poll(r *replica) {
	if e.source != r {
		e.source, e.askedAt, e.fetching = r, r.w.now, false
		e.fetch()
	}
}

// fetch answers the open poll. The time left counts from when that was made (S4).
func (e *enforcer) fetch() {
	r, w := e.source, e.source.w
	if e.stale = e.fetching; e.fetching || !r.synced || r.dead {
		return
	}
	runUntil, stopBy := never, never
	if lease := r.verdict.Lease; lease != nil {
		askedAt := max(e.askedAt, w.now-second)
		asked, arrived := e.clock.at(askedAt), r.node.clock.at(askedAt)
		runUntil = e.clock.when(clock.Deadline(asked, lease.RunUntil.Sub(arrived)))
		stopBy = e.clock.when(clock.Deadline(asked, lease.StopBy.Sub(arrived)))
	}
	if e.node.verdictLag == 0 && e.frozen == 0 {
		e.applyVerdict(&r.verdict, runUntil, stopBy)
		return
	}
	e.fetching = true
	v := r.verdict
	var arrive action
	arrive = func() {
		if e.source == r && e.ready(arrive) {
			e.applyVerdict(&v, runUntil, stopBy)
			if e.fetching = false; e.stale {
				r.after(ms, func() {
					if e.source == r {
						e.fetch()
					}
				})
			}
		}
	}
	w.after(w.between(0, e.node.verdictLag), arrive)
}

func (e *enforcer) applyVerdict(v *contract.Verdict, runUntil, stopBy time.Duration) {
	s, old := e.node.site, &e.verdict
	sameRemote := len(v.Remote) == len(old.Remote) && (len(v.Remote) == 0 || &v.Remote[0] == &old.Remote[0])
	news := v.Seq != old.Seq || v.Inherited != old.Inherited || !sameRemote || e.runUntil <= s.w.now || runUntil <= s.w.now || e.reported != e.source
	if v.Pull && v.Actions.DestroyBeforeCreate != contract.Park {
		s.w.check.fail("%s is told to pull images, though its pods may need the room", s.name)
	}
	if v.Pull {
		s.toldToPull = true
	}
	e.verdict, e.runUntil, e.stopBy, e.askedAt = *v, runUntil, stopBy, s.w.now
	e.ranThroughPark = e.ranThroughPark && (v.Actions.DestroyBeforeCreate != contract.Park || !e.node.reachesAPI())
	if runUntil > s.w.now && runUntil != never {
		e.lapse.set(runUntil)
	}
	if news {
		s.reconcileSoon()
		s.w.check.count()
	}
}

func (s *site) leaseStale() bool { return s.w.now-s.leaseAt >= staleLease }

// working says that it has a verdict, and can act on it.
func (e *enforcer) working() bool {
	return e != nil && e.frozen == 0 && e.verdict.Name != "" && e.node.reachesAPI()
}

// leads reports whether the enforcer runs and acts as the leader.
func (e *enforcer) leads() bool {
	if !e.working() {
		return false
	}
	s := e.node.site
	return s.leaseStale() || s.lease.Record.Holder.Name == e.node.pod && e.node.replica != nil
}

// mayStart says that its admission would let DestroyBeforeCreate pods start now.
func (e *enforcer) mayStart() bool {
	return e != nil && e.verdict.Actions.DestroyBeforeCreate == contract.Run && !e.verdict.Rules.Observe && e.node.site.w.now < e.runUntil
}

// admitsApp says that it would let a write start the app now.
func (e *enforcer) admitsApp() bool {
	return e.working() && e.mayStart() && e.inTurn(e.node.site.app, contract.Run) == contract.Run
}

// action is what a responsible enforcer does with a workload: Run, Hold or Park.
func (e *enforcer) action(l *workload) contract.Action {
	v := &e.verdict
	switch {
	case v.Rules.Observe:
		return contract.Hold
	case l.strategy == contract.CreateOnly:
		return v.Actions.CreateOnly
	case l.strategy == contract.DestroyBeforeCreate && e.node.site.w.now >= e.runUntil:
		return contract.Park
	case l.strategy == contract.DestroyBeforeCreate:
		return e.inTurn(l, v.Actions.DestroyBeforeCreate)
	case v.Actions.CreateBeforeDestroy != contract.Yield:
		return v.Actions.CreateBeforeDestroy
	}
	for _, remote := range v.Remote {
		if remote.Active && slices.ContainsFunc(remote.Workloads, func(w contract.Workload) bool { return w.Key == l.key && w.Ready }) {
			return contract.Park
		}
	}
	return contract.Hold
}

func (e *enforcer) reconcile() {
	s := e.node.site
	for _, l := range s.all {
		switch e.action(l) {
		case contract.Run:
			e.restore(l)
		case contract.Park:
			s.w.check.parking(e, l)
			deadline := never
			if l.strategy == contract.DestroyBeforeCreate && s.w.now >= e.runUntil {
				deadline = e.stopBy
			}
			if s.park(l, deadline); l == s.cronJob && e.verdict.Standby {
				e.markSlots()
			}
		case contract.Hold, contract.Yield:
		}
	}
	if s.app.object != nil {
		e.reconcileApplication()
	}
}

// restore marks a CronJob first, so that it runs no slot that another cluster may have.
func (e *enforcer) restore(l *workload) {
	s, v := e.node.site, &e.verdict
	if l.on || l == s.cronJob && !v.Inherited {
		return
	}
	if l == s.cronJob {
		e.markSlots()
		s.resumedAt = s.wall()
	}
	s.w.check.restoring(e, l)
	s.restore(l)
}

// sendReport sends the report if it changed. Without the API server it only echoes the verdict.
func (e *enforcer) sendReport() {
	s, r, v := e.node.site, e.source, &e.verdict
	if e.frozen > 0 || v.Name == "" {
		return
	}
	old := e.report
	next := contract.Report{Group: v.Name, Seq: v.Seq, Stopped: old.Stopped && old.Seq == v.Seq, StopTime: old.StopTime, Workloads: old.Workloads}
	next.CannotStart, next.Skipped = s.cannotStart, s.skipped
	if e.node.reachesAPI() {
		next.StopTime, next.Workloads = min(s.grace, v.Rules.StopTimeout), s.describe()
		if v.Actions.DestroyBeforeCreate == contract.Park && e.leads() {
			next.Stopped = next.Stopped || v.Rules.Observe || s.stopped() && !v.Sequence.Limited
			if !next.Stopped && s.undeletable != "" {
				// Overdue would end the seat at once, were it not for CannotStop.
				next.CannotStop, next.Overdue = s.undeletable, true
			}
		}
	}
	e.reportApplication(&next)
	if e.reported == r && sameApplication(&next, &old) && next.Seq == old.Seq && next.Stopped == old.Stopped && next.StopTime == old.StopTime &&
		next.CannotStop == old.CannotStop && next.CannotStart == old.CannotStart && slices.Equal(next.Workloads, old.Workloads) {
		return
	}
	if e.report = next; r.synced && !e.fetching || e.reported == r {
		e.reported = r
		serial := s.w.unique()
		r.after(s.w.between(ms, 3*ms+e.node.verdictLag), func() {
			if serial > r.lastReport {
				r.lastReport = serial
				r.SetReport(next)
			}
		})
	}
}
