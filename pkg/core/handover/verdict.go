package handover

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
)

var (
	runAll  = contract.Actions{DestroyBeforeCreate: contract.Run, CreateBeforeDestroy: contract.Run, CreateOnly: contract.Run}
	holdAll = contract.Actions{DestroyBeforeCreate: contract.Hold, CreateBeforeDestroy: contract.Hold, CreateOnly: contract.Hold}
)

// verdictInput is what a verdict is made from.
type verdictInput struct {
	*view
	local   *local
	history *history
	// stored is memory as far as it has been written.
	memory, stored *Memory
	// asks says that this cluster is asking for a seat.
	asks bool
	// rehearseAfter is when an order last asked this cluster to rehearse, or zero.
	rehearseAfter time.Time
	// expectsSeat says that this cluster will probably take over soon.
	expectsSeat bool
}

// verdictBuilder derives this cluster's phase, and what its enforcers and guards must do.
type verdictBuilder struct {
	// seq is the last verdict number that any of the replica's groups has used.
	seq     *uint64
	phase   Phase
	verdict contract.Verdict
	// withdrawn says that there is no verdict, as the group is deleted and no pod needs stopping.
	withdrawn, changed bool
	// parkSeq numbers the first of the present run of Park verdicts, or is zero.
	parkSeq uint64
	// mayRunUntil is the latest time at which an enforcer could act on an earlier Run.
	mayRunUntil clock.Time
	// unrenewed runs while this cluster holds a seat for which this process has had no renewal granted.
	unrenewed stopwatch
	adoption  adoption
	sequencer sequencer
	// dnsSince is when DNS, with no Fleet, began to lead here.
	dnsSince time.Time
	// wasReady says that the workloads have been ready since this cluster began to run.
	wasReady bool
	// active and remote are buffers, so that a step that changes nothing allocates nothing.
	active []string
	remote []contract.Remote
}

func (b *verdictBuilder) awaitsRenewal() bool { return b.unrenewed != 0 && !b.withdrawn }

// renumber gives the verdict a new number, so that a report which echoes it is known to be later.
func (b *verdictBuilder) renumber() uint64 {
	*b.seq++
	b.verdict.Seq, b.changed = *b.seq, true
	return *b.seq
}

func (b *verdictBuilder) build(in verdictInput) {
	own, now, move := in.seats.own(), in.env.Now, &in.memory.Move
	if b.verdict.Seq == 0 { // The enforcers may still obey an earlier process.
		b.mayRunUntil = now.Add(max(in.spec.TTL, own.Holding.TTL))
	}
	unrenewedFor := b.unrenewed.elapsed(now, own.Mine && own.RunUntil == 0)
	b.adoption.trackPin(in.view, b.awaitsRenewal())
	untouched := b.verdict.Seq == 0 || b.verdict.Actions.DestroyBeforeCreate == contract.Hold
	reclaiming := b.adoption.mayReclaim(in.view, untouched, move.Term == 0 && in.history.latest().To == in.self)
	decided, recorded := in.seats.won || len(in.history.moves) > 0, in.seats.takenBy(*move)

	v := contract.Verdict{Name: in.spec.Name, Rules: in.spec.Rules, Clusters: in.clusterNames, Term: own.Holding.Base.Term, Self: in.self, WasActive: move.Term > 0}
	if recorded {
		v.TookOverAt = time.Unix(move.At, 0)
	}
	if park := in.parkOrder(); park != nil {
		v.ParkOrderedAt = park.At
	}
	switch {
	case in.dnsOnly():
		b.followDNS(in, &v)
	case own.Holding.Leaving:
		h := &in.memory.Handover
		b.phase, v.Actions, v.Lease, v.Reason = Stopping, in.parkActions(), b.leaseOf(own), "the group is moving: "+h.Message
		if h.Cause != CauseForce { // The forced cluster is running already.
			v.DrainUntil = time.Unix(h.Began, 0).Add(in.spec.DrainTimeout)
		}
	case in.seats.running:
		b.phase, v.Actions, v.Lease, v.Inherited = in.local.readiness(), runAll, b.leaseOf(own), recorded
	case in.forced():
		b.phase, v.Actions, v.Inherited, v.UnknownUntil = Forced, runAll, true, in.env.Orders.Force.At
	case own.pinnedHere(): // The group is back, and the pin stands until renewals do.
		b.phase, v.Actions, v.Reason = in.local.readiness(), holdAll, "this cluster has not renewed its lease since the group was deleted"
	case !decided, !own.Mine && b.adoption.underWay(in.view), b.awaitsRenewal() && now < b.adoption.until:
		b.phase, v.Actions, v.Reason = Undecided, holdAll, "the fleet has not decided the group yet"
	case reclaiming:
		b.phase, v.Actions, v.Reason = Waiting, holdAll, "this cluster may have left the group running when Baton was removed"
	case own.Mine:
		b.phase, v.Actions, v.Lease, v.Reason = Lapsed, in.parkActions(), b.leaseOf(own), "this cluster cannot renew its lease"
		if b.awaitsRenewal() && unrenewedFor < own.Holding.TTL {
			b.phase = Waiting
		}
	default:
		b.phase, v.Actions, v.Lease, v.Standby = Standby, in.parkActions(), b.leftoverLease(in), true
		if in.asks || in.seats.winning {
			b.phase = Waiting
		}
	}
	v.Sequence = b.sequencer.limit(in, &b.verdict, v.Actions.DestroyBeforeCreate)
	v.Data = dataVerdict(in, v.Actions.DestroyBeforeCreate, time.UnixMilli(b.sequencer.since))
	// A start counts as finished only once that is stored, with the steps that it took.
	unfinished := in.stored.Run.starts(in.view) && !in.stored.Run.Finished && isOrdered(in.view, in.local, in.stored)
	waits := v.Sequence.Limited && (in.env.Enforcing || !v.Sequence.Finished) // A limit that only awaits the enforcers changes no phase.
	in.local.sequencing = v.Actions == runAll && (waits || unfinished)
	if b.phase == Active || b.phase == Starting && v.Actions == runAll {
		b.phase = in.local.readiness()
	}
	if v.Rehearse = v.Standby && in.spec.Rehearse && !in.deleted && in.spec.lists(in.self); v.Rehearse {
		v.RehearseAfter, v.Pull = in.rehearseAfter, in.expectsSeat
	}
	if !decided || reclaiming {
		b.adoption.until = now.Add(in.spec.TTL)
	}
	b.wasReady = v.Actions == runAll && (b.wasReady || in.local.readiness() == Active)
	b.addOtherClusters(in, &v)
	b.commit(v, in.deleted && (in.spec.Rules.Observe || !own.Mine && v.Lease == nil || own.pinnedHere()))
}

func (b *verdictBuilder) followDNS(in verdictInput, v *contract.Verdict) {
	switch in.local.dns {
	case "":
		b.phase, v.Actions, v.Reason = Undecided, holdAll, "DNS has not named a cluster yet"
	case in.self:
		if b.dnsSince.IsZero() {
			b.dnsSince = in.env.Wall
		}
		b.phase, v.Actions, v.Inherited, v.UnknownUntil = in.local.readiness(), runAll, true, b.dnsSince
	default:
		b.phase, v.Actions, v.Standby, b.dnsSince = Standby, in.parkActions(), true, time.Time{}
		v.Actions.CreateBeforeDestroy = contract.Park // With no mesh, nothing will say that the new copy is ready.
	}
}

// parkActions returns what each strategy does in a cluster that may not run.
func (in verdictInput) parkActions() contract.Actions {
	a := contract.Actions{DestroyBeforeCreate: contract.Park, CreateBeforeDestroy: contract.Yield, CreateOnly: contract.Hold}
	if h := in.memory.Handover; h.To == "" && h.Since != 0 && h.Since == in.memory.Move.Term {
		a.CreateBeforeDestroy = contract.Park // No new copy is coming.
	}
	if in.parkOrder() != nil {
		a.CreateBeforeDestroy, a.CreateOnly = contract.Park, contract.Park
	}
	return a
}

// parkOrder returns the Park order for this cluster, unless the group has moved here since.
func (in verdictInput) parkOrder() *order.Directive {
	if park := in.env.Orders.Park; park != nil && in.memory.Move.Number <= park.After {
		return park
	}
	return nil
}

// leaseOf returns a held seat's lease. After a restart the real one is unknown and may be over
// already, so it counts as having ended when this process first saw the seat.
func (b *verdictBuilder) leaseOf(own seatState) *contract.Lease {
	if own.RunUntil == 0 {
		return b.lease(clock.Time(b.unrenewed), clock.Time(b.unrenewed).Add(own.Holding.Stop))
	}
	return b.lease(own.RunUntil, own.StopBy)
}

// leftoverLease keeps the pods' deadline after the seat is gone, until the pods are gone too.
func (b *verdictBuilder) leftoverLease(in verdictInput) *contract.Lease {
	old, now, report := b.verdict.Lease, in.env.Now, &in.local.report
	stopBy := now.Add(in.local.stopTime(seatState{}, in.spec.Rules))
	// Until a revoked seat lapses, a replica that missed the handover may admit pods (V7).
	revoked := slices.ContainsFunc(in.seats.all, func(s seatState) bool { return s.Ended && s.Base.Holder == in.id && now < s.FreeAt })
	switch {
	case b.parkSeq != 0 && report.Seq >= b.parkSeq && report.Stopped && !revoked:
		return nil
	case old != nil:
		return b.lease(min(old.RunUntil, now), min(old.StopBy, stopBy))
	case b.verdict.Actions == runAll:
		return b.lease(now, stopBy)
	case revoked:
		return b.lease(now, now)
	default:
		return nil
	}
}

// lease returns the last verdict's own pointer if the times are the same, so that commit sees no change.
func (b *verdictBuilder) lease(runUntil, stopBy clock.Time) *contract.Lease {
	if old := b.verdict.Lease; old != nil && old.RunUntil == runUntil && old.StopBy == stopBy {
		return old
	}
	return &contract.Lease{RunUntil: runUntil, StopBy: stopBy}
}

// addOtherClusters adds who is active, and what the other clusters have reported.
func (b *verdictBuilder) addOtherClusters(in verdictInput, v *contract.Verdict) {
	b.active, b.remote = in.appendActive(b.active[:0], b.phase), in.appendRemote(b.remote[:0])
	v.Active, v.Remote = b.verdict.Active, b.verdict.Remote
	if !slices.Equal(v.Active, b.active) {
		v.Active = slices.Clone(b.active)
	}
	if !slices.EqualFunc(v.Remote, b.remote, sameRemote) {
		v.Remote = slices.Clone(b.remote)
	}
	for _, m := range in.history.moves {
		if until := in.unreportedUntil(m); until != 0 && time.Unix(until, 0).After(v.UnknownUntil) {
			v.UnknownUntil = time.Unix(until, 0)
		}
	}
	switch {
	case !v.Standby:
	case b.verdict.Standby && identical(v.Active, b.verdict.Active):
		v.Reason = b.verdict.Reason
	case len(v.Active) > 0:
		v.Reason = "the group is active in " + strings.Join(v.Active, ", ")
	default:
		v.Reason = "this cluster is a standby"
	}
}

// appendActive appends the clusters that may be running the group. phase is this cluster's.
func (in verdictInput) appendActive(names []string, phase Phase) []string {
	if in.dnsOnly() {
		return appendName(names, in.local.dns)
	}
	force := in.env.Orders.Force
	if force != nil {
		names = appendName(names, force.Cluster)
	}
	for i, s := range in.seats.all {
		active := s.renewing || in.env.Now < s.FreeAt && (force == nil || force.Seat != i)
		if s.holder == in.self {
			active = phase.holds()
		}
		if active {
			names = appendName(names, s.holder)
		}
	}
	return names
}

// appendRemote appends what the enforcers need of the other clusters' reports.
func (in verdictInput) appendRemote(remote []contract.Remote) []contract.Remote {
	for _, p := range in.peers {
		r := contract.Remote{Cluster: p.name, Workloads: p.Workloads}
		for _, s := range in.seats.all {
			r.Active = r.Active || s.filled() && p.live() && p.claims(s.Base)
			r.Previous = r.Previous || s.Mine && s.Holding.From.Name() == p.name || in.seats.mine < 0 && s.winner() == p.name
		}
		if !r.Active && !r.Previous && !slices.Contains(in.local.haltedIn, p.name) { // Enforcers take only cron slots from the rest.
			r.Workloads = p.scheduled
		}
		if r.Active || r.Previous || len(r.Workloads) > 0 {
			remote = append(remote, r)
		}
	}
	return remote
}

// unreportedUntil returns the last moment at which a move's old holder may have started work that
// this process has no report of, or zero. The move outlasts a restart, and the report does not.
func (in verdictInput) unreportedUntil(m Move) int64 {
	if p := in.peers.get(m.From); m.UnknownUntil != 0 || m.From == "" || m.From == in.self || p != nil && p.reportedTo >= m.Number {
		return m.UnknownUntil
	}
	return m.At + int64(clockSlack/time.Second)
}

// commit replaces the verdict, and notes whether the enforcers must hear of it.
func (b *verdictBuilder) commit(v contract.Verdict, withdrawn bool) {
	old := b.verdict
	v.Seq = old.Seq
	b.changed = b.changed || withdrawn != b.withdrawn || v.Lease != old.Lease || v.Term != old.Term || v.Reason != old.Reason ||
		v.WasActive != old.WasActive || v.Standby != old.Standby || v.Inherited != old.Inherited || !v.UnknownUntil.Equal(old.UnknownUntil) || !v.DrainUntil.Equal(old.DrainUntil) ||
		!v.ParkOrderedAt.Equal(old.ParkOrderedAt) || v.Rehearse != old.Rehearse || !v.RehearseAfter.Equal(old.RehearseAfter) || !identical(v.Clusters, old.Clusters) ||
		v.Pull != old.Pull || !identical(v.Active, old.Active) || !identical(v.Remote, old.Remote) || !sameRules(v.Rules, old.Rules)
	b.verdict, b.withdrawn = v, withdrawn
	if v.Actions != old.Actions || v.Sequence != old.Sequence || !sameData(v.Data, old.Data) {
		b.renumber()
	}
	switch v.Actions.DestroyBeforeCreate {
	case contract.Park:
		b.parkSeq = cmp.Or(b.parkSeq, b.verdict.Seq)
	case contract.Run:
		b.parkSeq, b.mayRunUntil = 0, math.MaxInt64
		if v.Lease != nil {
			b.mayRunUntil = v.Lease.RunUntil
		}
	case contract.Hold, contract.Yield:
		b.parkSeq = 0
	}
}

func sameRemote(a, b contract.Remote) bool {
	return a.Cluster == b.Cluster && a.Active == b.Active && a.Previous == b.Previous && identical(a.Workloads, b.Workloads)
}

func sameRules(a, b contract.Rules) bool {
	return a.Strategy == b.Strategy && a.StopTimeout == b.StopTimeout && a.Guard == b.Guard && a.Shared == b.Shared &&
		slices.Equal(a.Namespaces, b.Namespaces) && slices.Equal(a.Overrides, b.Overrides)
}

// stopped reports whether the seat is given up and this replica's enforcers can no longer start
// pods: they have echoed a Park verdict, or their last lease has ended.
func (b *verdictBuilder) stopped(now clock.Time, reportSeq uint64) bool {
	return b.phase == Stopping && (reportSeq >= b.parkSeq || now >= b.mayRunUntil)
}

// serving reports whether traffic belongs here: from when the workloads are first ready until they
// are told to stop. CreateBeforeDestroy workloads serve until they are parked, and pinned ones go on.
func (b *verdictBuilder) serving(now clock.Time, own seatState, workloads []contract.Workload) bool {
	if v := &b.verdict; v.Actions == runAll && (v.Lease == nil || now < v.Lease.RunUntil || b.withdrawn) {
		return b.wasReady
	}
	overlapping := b.phase != Undecided && slices.ContainsFunc(workloads, func(w contract.Workload) bool {
		return w.Strategy == contract.CreateBeforeDestroy && w.Running && w.Ready
	})
	return overlapping || own.pinnedHere() || b.adoption.pinnedSeat != nil
}

// permit returns what the guards are told. A holder's pods may run for as long as it has a lease,
// also while it hands over: the webhook stops them then, and the seat waits for that.
func (b *verdictBuilder) permit(v *view, l *local) contract.Permit {
	own, now := v.seats.own(), v.env.Now
	p := contract.Permit{Group: v.spec.Name}
	switch {
	case b.phase == Forced: // This is a lease too, so that no guard is left disarmed when the order ends.
		p.TTL, p.Claim.Term = v.spec.TTL, v.seats.term()
		p.Lease = contract.Lease{RunUntil: now.Add(p.TTL), StopBy: now.Add(p.TTL + l.stopTime(own, v.spec.Rules))}
	case own.Mine:
		p.TTL, p.Pinned = own.Holding.TTL, own.pinnedHere()
		p.Lease = contract.Lease{RunUntil: own.RunUntil, StopBy: own.StopBy}
		p.Claim = contract.Claim{Holder: string(own.Holding.Base.Holder), Seat: v.seats.mine, Term: own.Holding.Base.Term}
	case v.deleted:
		return p
	}
	p.Reason = cmp.Or(b.verdict.Reason, "this cluster cannot renew its lease")
	return p
}
