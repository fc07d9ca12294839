package reconcile

import (
	"time"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// A pass and its report cost more the larger the group is. So the group pauses between passes,
	// for pausePerMember up to maxPause. It skips a pause that would be shorter than minPause.
	pausePerMember = time.Millisecond
	minPause       = 20 * time.Millisecond
	maxPause       = 2 * time.Second
	// A handover that waits only for its pods to go divides its pause by handoverSpeedup.
	handoverSpeedup = 40
	// Each report that differs from the last is work for every other cluster too.
	// A group at its task limit puts reports off for pausePerMember, up to maxReportDelay.
	maxReportDelay = 10 * time.Second
)

// A pass is one look at a group. It starts the tasks that are needed, and reports.
type pass struct {
	*Reconciler
	*group
	*loop.Timer
	desired workload.DesiredState
	members []member
	// allDatabases are not among members. databases are those of them whose roles Baton decides.
	allDatabases, databases []member
	// activeJob names work that a drain waits for, or is empty.
	activeJob string
}

// A member is a workload with what the pass has found out about it.
type member struct {
	cache.GroupMember
	// held means that it is not parked and cannot be, so Baton deletes its pods and gates their replacements.
	// failsClosed means that the API server would refuse those replacements, or the pods of its runs, if it could not call the webhook.
	held, failsClosed bool
	// stalled means that its controller has ignored the park for the stop timeout.
	// stalledWithoutPods means that it has also had no pods for that long.
	stalled, stalledWithoutPods bool
}

func (p *pass) run() {
	p.watchesPods.Store(true) // This comes before the cache is read, or a change could be missed.
	cached := p.cfg.Cache.Members(p.name, p.desired.Stopping())
	p.watchesPods.Store(p.desired.Stopping())
	p.members = make([]member, len(cached))
	for i, m := range cached {
		p.members[i] = p.newMember(m)
	}

	p.takeDatabases()
	p.stalls.StartPass()
	p.activeJob = p.findActiveJob()
	p.desired.Draining = p.drains()
	p.notePresences()
	p.findStalled()
	if p.round.leads {
		p.startWrites()
	}
	switch {
	case !p.desired.Known:
		p.setLapseWrites(0)
	case p.atTaskLimit && p.Now.Before(p.round.nextReport): // Another pass is sure to follow.
	default:
		p.cfg.Report(p.report())
		p.round.nextReport = p.Now.Add(min(time.Duration(len(p.members))*pausePerMember, maxReportDelay))
	}
	for key, f := range p.failures {
		if !f.wanted {
			p.forgetFailure(key)
		}
		f.wanted = false
	}
}

// drains reports whether the workloads serve on while a handover waits for a Job.
// A drain releases gated pods, so it must not begin again during a proof, nor after one.
func (p *pass) drains() bool {
	until := p.desired.Verdict.DrainUntil
	return p.activeJob != "" && !p.desired.Lapsed && !p.proving() && !p.provenDrain.Equal(until) && p.WaitsFor(until)
}

func (p *pass) startWrites() {
	p.verifyLooseMembers()
	for _, m := range p.databases {
		p.reconcileDatabase(m)
	}
	// Jobs come first. If a guard ends a Job's pod before the Job is suspended, its controller takes the exit for the Job's result.
	for _, jobs := range []bool{true, false} {
		for _, m := range p.members {
			if m.Kind.RunsToCompletion == jobs {
				p.reconcileMember(m)
			}
		}
	}
	if p.desired.Stopping() && !p.desired.Draining && (p.activeJob == "" || !p.proving()) {
		p.stopRemaining()
	}
}

func (p *pass) reconcileMember(m member) {
	// A failed write is asked for even at the task limit, or its failure would be forgotten.
	if !m.Loose() && (!p.atTaskLimit || p.failures[m.Key] != nil) {
		p.reconcileWorkload(m)
	}
	if m.IsStep() {
		p.runStep(m)
	} else {
		p.releaseGatedPods(m)
	}
}

// pause returns the least time from this pass to the next, unless that is urgent.
func (p *pass) pause() time.Duration {
	pause := min(time.Duration(len(p.members))*pausePerMember, maxPause)
	if p.round.leads && p.desired.Stopping() && p.round.proven == running && (len(p.tasks) == 0 || p.proving()) {
		pause /= handoverSpeedup
	}
	if pause < minPause {
		return 0
	}
	return pause
}
