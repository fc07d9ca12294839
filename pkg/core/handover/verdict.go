package handover

import (
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

var (
	runAll  = contract.Actions{DestroyBeforeCreate: contract.Run, CreateBeforeDestroy: contract.Run, CreateOnly: contract.Run}
	holdAll = contract.Actions{DestroyBeforeCreate: contract.Hold, CreateBeforeDestroy: contract.Hold, CreateOnly: contract.Hold}
)

// heirWait is long enough to ask the voters about a seat.
const heirWait = 2*seat.Round + seat.Round/2

// enforcement is what the enforcers were last told.
type enforcement struct {
	phase   Phase
	verdict contract.Verdict
	// silent says that there is no verdict: the group is deleted, and nothing depends on it.
	silent, verdictChanged bool
	// parkSeq numbers the first of the present run of Park verdicts, or is zero.
	parkSeq uint64
	// mayRunUntil is the latest time at which an enforcer could act on an earlier Run.
	mayRunUntil clock.Time
	// adoptUntil is how long the first winner leaves its workloads alone while it
	// waits for its first renewal, and pendingSince when any such wait began.
	adoptUntil, pendingSince clock.Time
	// unaskedSince is when it first heard that it was the last active, with no memory of that.
	unaskedSince clock.Time
	// pinnedSeat is the seat that it pinned when the group was deleted, or nil. That outlasts the loss of its store (P4).
	pinnedSeat *int
	// dnsSince is when DNS, with no Fleet, began to lead here.
	dnsSince time.Time
	// served says that the workloads have been ready since this cluster began to run.
	served bool
	// Scratch space for the next verdict.
	active []string
	remote []contract.Remote
}

// Verdict returns the verdict as of the last step, or nil if there is none.
func (g *Group) Verdict() *contract.Verdict {
	if g.silent {
		return nil
	}
	return &g.verdict
}

// VerdictChanged says whether the verdict changed since the last call.
func (g *Group) VerdictChanged() bool {
	changed := g.verdictChanged
	g.verdictChanged = false
	return changed
}

// Phase is this cluster's phase.
func (g *Group) Phase() Phase { return g.phase }

// Serving says whether the group's traffic belongs here: from when its workloads
// are first ready until they are told to stop. CreateBeforeDestroy workloads serve
// on until they are parked.
func (g *Group) Serving(now clock.Time) bool {
	if v := g.verdict; v.Actions == runAll && (v.Lease == nil || now < v.Lease.RunUntil || g.silent) {
		return g.served
	}
	return g.phase != Undecided && slices.ContainsFunc(g.report.Workloads, func(w contract.Workload) bool {
		return w.Strategy == contract.CreateBeforeDestroy && w.Running && w.Ready
	}) || g.own().pinned() || g.pinnedSeat != nil
}

// Pending says that this cluster holds a seat and has not yet had a renewal granted.
func (g *Group) Pending() bool { return g.pendingSince != 0 && !g.silent }

// Holds says whether this cluster holds one of the group's seats, or is about to.
func (g *Group) Holds() bool { return len(g.held) > 0 || g.winning }

// Dropped returns the tenure that is being given up, once this replica's
// enforcers have heard so or their last leave to run has ended.
func (g *Group) Dropped() (Tenure, bool) {
	if g.phase != Stopping || g.report.Seq < g.parkSeq && g.env.Now < g.mayRunUntil {
		return Tenure{}, false
	}
	return g.tenure(), true
}

func (g *Group) renumber() uint64 {
	*g.seq++
	g.verdict.Seq, g.verdictChanged = *g.seq, true
	return *g.seq
}

func (g *Group) judge() {
	own := g.own()
	if g.verdict.Seq == 0 { // The enforcers may still obey an earlier process.
		g.mayRunUntil = g.env.Now.Add(max(g.spec.TTL, own.Holding.TTL))
	}
	g.since(&g.pendingSince, own.Mine && own.RunUntil == 0)
	g.trackPin()
	heir := g.Reclaiming() || g.mayBeHeir()
	v := contract.Verdict{Name: g.spec.Name, Rules: g.spec.Rules, Clusters: g.clusterNames, Term: own.Holding.Base.Term, Self: g.self, WasActive: g.memory.Move.Term > 0}
	if g.inherited() {
		v.TookOverAt = time.Unix(g.memory.Move.At, 0)
	}
	if park := g.parkOrder(); park != nil {
		v.ParkOrderedAt = park.At
	}
	switch {
	case g.followsDNSAlone():
		g.judgeByDNS(&v)
	case own.Holding.Leaving:
		g.phase, v.Actions, v.Lease = Stopping, g.parkActions(), g.leaseOf(own)
		v.Reason = "the group is moving: " + g.memory.Handover.Message
		if g.memory.Handover.Cause != CauseForce { // The forced cluster is running already.
			v.DrainUntil = time.Unix(g.memory.Handover.Began, 0).Add(g.spec.DrainTimeout)
		}
	case g.running():
		g.phase, v.Actions, v.Lease, v.Inherited = g.readiness(), runAll, g.leaseOf(own), g.inherited()
	case g.forced():
		g.phase, v.Actions, v.Inherited, v.UnknownUntil = Forced, runAll, true, g.env.Orders.Force.At
	case own.pinned(): // The group is back, and the pin stands until renewals do.
		g.phase, v.Actions, v.Reason = g.readiness(), holdAll, "this cluster has not renewed its lease since the group was deleted"
	case !g.decided(), !own.Mine && g.adopting(), g.Pending() && g.env.Now < g.adoptUntil:
		g.phase, v.Actions, v.Reason = Undecided, holdAll, "the fleet has not decided the group yet"
	case heir:
		g.phase, v.Actions, v.Reason = Waiting, holdAll, "this cluster may have left the group running when Baton was removed"
	case own.Mine:
		g.phase, v.Actions, v.Lease, v.Reason = Lapsed, g.parkActions(), g.leaseOf(own), "this cluster cannot renew its lease"
		if g.Pending() && g.env.Now.Sub(g.pendingSince) < own.Holding.TTL {
			g.phase = Waiting
		}
	default:
		g.phase, v.Actions, v.Lease, v.Standby = Standby, g.parkActions(), g.leftoverLease(), true
		if g.asks || g.winning {
			g.phase = Waiting
		}
	}
	if !g.decided() || heir {
		g.adoptUntil = g.env.Now.Add(g.spec.TTL)
	}
	g.served = v.Actions == runAll && (g.served || g.readiness() == Active)
	g.describeOthers(&v)
	silent := g.deleted && (g.spec.Rules.Observe || g.mine < 0 && v.Lease == nil || own.pinned())
	g.publish(v, silent)
}

func (g *Group) trackPin() {
	switch own := g.own(); {
	case g.deleted && own.Holding.Pin == seat.PinGranted && !own.Holding.Leaving:
		g.pinnedSeat = new(g.mine)
	case g.pinnedSeat == nil:
	case own.Mine && (!g.Pending() || g.env.Now >= g.adoptUntil), g.env.Orders.Force != nil,
		g.places[*g.pinnedSeat].Ended, g.places[*g.pinnedSeat].Base.Holder.Name() != g.self:
		g.pinnedSeat = nil
	}
}

// Reclaiming says that this cluster has lost the store under which it pinned a seat. What
// runs here is left alone, and keeps its traffic, until the seat is won again (P4).
func (g *Group) Reclaiming() bool { return g.pinnedSeat != nil && g.mine < 0 }

// mayBeHeir says that what runs here is left alone for now: this cluster has a pin
// to take over (P4), or is new, was the last active, and has yet to ask the voters.
func (g *Group) mayBeHeir() bool {
	if g.mine >= 0 || g.deleted || g.verdict.Actions.DestroyBeforeCreate != contract.Hold && g.verdict.Seq != 0 {
		return false
	}
	unasked := g.memory.Move.Term == 0 && len(g.history) > 0 && g.history[0].To == g.self
	return g.heirloom() >= 0 || unasked && g.since(&g.unaskedSince, true) < heirWait
}

// pinned says that the seat cannot lapse, so that its pods need no lease (P1, P3).
// The holder ends that only while it has one (P2).
func (p place) pinned() bool {
	return (p.Holding.Pin == seat.PinGranted || p.Abandoned) && !p.Holding.Leaving
}

func (g *Group) judgeByDNS(v *contract.Verdict) {
	switch g.dns {
	case "":
		g.phase, v.Actions, v.Reason = Undecided, holdAll, "DNS has not named a cluster yet"
	case g.self:
		if g.dnsSince.IsZero() {
			g.dnsSince = g.env.Wall
		}
		g.phase, v.Actions, v.Inherited, v.UnknownUntil = g.readiness(), runAll, true, g.dnsSince
	default:
		g.phase, v.Actions, v.Standby, g.dnsSince = Standby, g.parkActions(), true, time.Time{}
		v.Actions.CreateBeforeDestroy = contract.Park // With no mesh, DNS is the only word on the new copy.
	}
}

func (g *Group) readiness() Phase {
	if g.report.Group == "" || slices.ContainsFunc(g.report.Workloads, func(w contract.Workload) bool { return !w.Ready }) {
		return Starting
	}
	return Active
}

// parkActions is what each strategy does in a cluster that may not run.
func (g *Group) parkActions() contract.Actions {
	a := contract.Actions{DestroyBeforeCreate: contract.Park, CreateBeforeDestroy: contract.Yield, CreateOnly: contract.Hold}
	if h := g.memory.Handover; h.To == "" && h.Since != 0 && h.Since == g.memory.Move.Term {
		a.CreateBeforeDestroy = contract.Park // No new copy is coming.
	}
	if g.parkOrder() != nil {
		a.CreateBeforeDestroy, a.CreateOnly = contract.Park, contract.Park
	}
	return a
}

// parkOrder returns the Park order for this cluster, unless the group has moved here since.
func (g *Group) parkOrder() *order.Directive {
	if park := g.env.Orders.Park; park != nil && g.memory.Move.Number <= park.After {
		return park
	}
	return nil
}

// leaseOf returns a held seat's lease. After a restart the real one is unknown,
// and may be over already, so it counts as ending then.
func (g *Group) leaseOf(own place) *contract.Lease {
	lease := contract.Lease{RunUntil: own.RunUntil, StopBy: own.StopBy}
	if own.RunUntil == 0 {
		lease = contract.Lease{RunUntil: g.pendingSince, StopBy: g.pendingSince.Add(own.Holding.Stop)}
	}
	return g.reuse(lease)
}

// leftoverLease keeps the pods' deadline after the seat is gone, until they are too.
func (g *Group) leftoverLease() *contract.Lease {
	old, now := g.verdict.Lease, g.env.Now
	stop := g.stopTime(place{})
	// Until a revoked seat lapses, a replica that missed the handover may admit pods (V7).
	revoked := slices.ContainsFunc(g.places, func(p place) bool { return p.Ended && p.Base.Holder == g.node.Self() && now < p.FreeAt })
	switch {
	case g.parkSeq != 0 && g.report.Seq >= g.parkSeq && g.report.Stopped && !revoked:
		return nil
	case old != nil:
		return g.reuse(contract.Lease{RunUntil: min(old.RunUntil, now), StopBy: min(old.StopBy, now.Add(stop))})
	case g.verdict.Actions == runAll:
		return &contract.Lease{RunUntil: now, StopBy: now.Add(stop)}
	case revoked:
		return &contract.Lease{RunUntil: now, StopBy: now}
	default:
		return nil
	}
}

func (g *Group) reuse(lease contract.Lease) *contract.Lease {
	if old := g.verdict.Lease; old != nil && *old == lease {
		return old
	}
	fresh := lease
	return &fresh
}

// describeOthers adds who is active, and what the other clusters have reported.
func (g *Group) describeOthers(v *contract.Verdict) {
	g.active, g.remote = g.appendActive(g.active[:0]), g.remote[:0]
	for _, p := range g.peers {
		r := contract.Remote{Cluster: p.name, Workloads: p.Workloads}
		for _, at := range g.places {
			r.Active = r.Active || at.filled() && p.live() && p.claims(at.Base)
			r.Previous = r.Previous || at.Mine && at.Holding.From.Name() == p.name || g.mine < 0 && at.Base.Holder.Name() == p.name
		}
		if !r.Active && !r.Previous && !slices.Contains(g.haltedIn, p.name) { // Enforcers take only cron slots from the rest.
			r.Workloads = p.scheduled
		}
		if r.Active || r.Previous || len(r.Workloads) > 0 {
			g.remote = append(g.remote, r)
		}
	}
	if v.Active = g.verdict.Active; !slices.Equal(v.Active, g.active) {
		v.Active = slices.Clone(g.active)
		g.inputs++
	}
	if v.Remote = g.verdict.Remote; !slices.EqualFunc(v.Remote, g.remote, sameRemote) {
		v.Remote = slices.Clone(g.remote)
	}
	for _, m := range g.history {
		if until := g.unreportedUntil(m); until != 0 && time.Unix(until, 0).After(v.UnknownUntil) {
			v.UnknownUntil = time.Unix(until, 0)
		}
	}
	switch {
	case !v.Standby:
	case g.verdict.Standby && identical(v.Active, g.verdict.Active):
		v.Reason = g.verdict.Reason
	case len(v.Active) > 0:
		v.Reason = "the group is active in " + strings.Join(v.Active, ", ")
	default:
		v.Reason = "this cluster is a standby"
	}
}

func sameRemote(a, b contract.Remote) bool {
	return a.Cluster == b.Cluster && a.Active == b.Active && a.Previous == b.Previous && identical(a.Workloads, b.Workloads)
}

// appendActive appends the clusters that may be running the group.
func (g *Group) appendActive(names []string) []string {
	add := func(name string) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if g.followsDNSAlone() {
		add(g.dns)
		return names
	}
	force := g.env.Orders.Force
	if force != nil {
		add(force.Cluster)
	}
	for i, p := range g.places {
		switch {
		case p.holder == g.self:
			if g.phase.holds() {
				add(g.self)
			}
		case force != nil && force.Seat == i && !p.kept:
		case p.kept || g.env.Now < p.FreeAt:
			add(p.holder)
		}
	}
	return names
}

func (g *Group) publish(v contract.Verdict, silent bool) {
	old := g.verdict
	v.Seq = old.Seq
	g.verdictChanged = g.verdictChanged || silent != g.silent || v.Lease != old.Lease || v.Term != old.Term || v.Reason != old.Reason ||
		v.WasActive != old.WasActive || v.Standby != old.Standby || v.Inherited != old.Inherited || !v.UnknownUntil.Equal(old.UnknownUntil) || !v.DrainUntil.Equal(old.DrainUntil) ||
		!v.ParkOrderedAt.Equal(old.ParkOrderedAt) || !identical(v.Clusters, old.Clusters) ||
		!identical(v.Active, old.Active) || !identical(v.Remote, old.Remote) || !sameRules(v.Rules, old.Rules)
	g.verdict, g.silent = v, silent
	if v.Actions != old.Actions {
		g.renumber()
	}
	switch v.Actions.DestroyBeforeCreate {
	case contract.Park:
		if g.parkSeq == 0 {
			g.parkSeq = g.verdict.Seq
		}
	case contract.Run:
		g.parkSeq, g.mayRunUntil = 0, 1<<63-1
		if v.Lease != nil {
			g.mayRunUntil = v.Lease.RunUntil
		}
	case contract.Hold, contract.Yield:
		g.parkSeq = 0
	}
}

func sameRules(a, b contract.Rules) bool {
	return a.Strategy == b.Strategy && a.StopTimeout == b.StopTimeout && a.Guard == b.Guard &&
		slices.Equal(a.Namespaces, b.Namespaces) && slices.Equal(a.Overrides, b.Overrides)
}
