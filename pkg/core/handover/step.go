package handover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

// cannotWrite is gossiped, and other clusters compare it, so it must not be reworded.
const cannotWrite = "it cannot write to its API server"

// decision is what a step has decided about the seats. The zero decision changes nothing.
type decision struct {
	// campaign says to campaign for the seat numbered target.
	campaign bool
	target   int
	// byPolicy says that the campaign follows the policy's answer, which is then recorded with the move.
	byPolicy bool
	// retake says to win this cluster's seat anew, as it cannot stop its pods for an order (H8).
	retake bool
	// end, unless empty, is how to end the tenure that was given up. podsGone says that its pods are known to be gone.
	end      seat.Kind
	podsGone bool
	// The rest is gossiped, in the fields of Summary that have the same names.
	asks, yields, stuck bool
	blocked             Block
	loss                Loss
}

// campaignFor returns the decision to campaign for a seat, or the zero decision for -1.
func campaignFor(index int) decision { return decision{campaign: index >= 0, target: max(index, 0)} }

// Step brings the group up to date. Call it when anything changes, and each second.
func (g *Group) Step(env Env) {
	g.env, g.id = env, g.node.Self()
	g.refreshSeats()
	g.replicas.observe(&g.view, &g.local)
	data := g.dataState()
	g.leadsDatabases = g.seats.running && g.cleared() && slices.ContainsFunc(g.local.report.Databases, isPrimary)
	g.local.setFaults(g.startup.failure(&g.view, g.Workloads(), g.takingOver()), dataFault(g.spec.Name, g.self, data))
	g.rehearsals.collect(&g.view, &g.local.report)
	g.recheck.beginStep(env.Now, g.local.health)
	var d decision
	if env.Leader && !g.dnsOnly() {
		d = g.decide()
	}
	g.recheck.endStep()
	if !g.dnsOnly() {
		g.requestLeases(d)
	}

	active := g.verdicts.verdict.Active
	g.verdicts.build(verdictInput{
		view: &g.view, local: &g.local, history: &g.history, memory: &g.memory, stored: &g.stored, asks: d.asks,
		rehearseAfter: g.rehearsals.after, expectsSeat: expectsSeat(&g.view, &g.planner.plan, &g.rehearsals),
	})
	if !identical(active, g.verdicts.verdict.Active) {
		g.version++
	}
	g.recorder.trackForce(&g.view, &g.local, g.verdicts.verdict.Seq)
	if o, ended := g.outages.observe(&g.view, &g.local, g.memory.Move, g.history.wasUpAfter(g.memory.Move)); ended && env.Leader {
		g.history.addOutage(o)
	}
	g.takeover = nextTakeover(&g.view, &g.planner.plan, g.takeover)
	g.updateState(d, data)
}

func (g *Group) takingOver() bool { return takingOver(&g.view, &g.history, g.memory.Move) }

func (g *Group) refreshSeats() {
	g.readSeats(func(i int) seat.View { return g.node.View(g.seat(i)) }, &g.memory.Handover)
	g.seats.missingVoters = g.node.MissingVoters(g.env.Now, g.seat(g.seats.next()))
	switch {
	case g.spec.NoFleet:
		g.unready = "it has no Fleet"
	case g.spec.OverLimit:
		g.unready = "the group is past a limit there"
	case !g.node.Voting(g.env.Now):
		g.unready = cannotWrite
	case !g.env.Enforcing || !g.local.reported():
		g.unready = "its webhook is not reporting"
	case g.local.health == nil || g.local.health.Pending:
		g.unready = "its checks have not run yet"
	case g.seats.missingVoters != nil:
		g.unready = "it lacks the votes of " + strings.Join(g.seats.missingVoters, ", ")
	default:
		g.unready = ""
	}
}

// decide is the part of a step that only the leader takes.
func (g *Group) decide() (d decision) {
	if g.memory.Handover.Since != g.seats.tenure().Since && g.rehearsals.mended(&g.view, &g.local, g.memory.Handover) {
		g.memory.Handover.FailedTemplates = 0
		g.node.RequestWrite()
	}
	var blocked Block
	if !g.deleted && (!g.spec.OverLimit || g.TakesPart()) {
		g.planner.ask(&g.view, &g.local, &g.state, &g.history, g.seats.won && !g.verdicts.adoption.underWay(&g.view))
		blocked = g.planner.applyOrders(&g.view, g.local.dns, g.history.latest().Number, g.memory.Handover)
	}
	gated := hasData(&g.view, &g.local) && !g.deleted
	if gated {
		g.updateLineage()
		g.steerByData()
	}
	g.applyRequests()
	switch {
	case g.seats.own().Holding.Leaving:
		d = g.release()
	case g.seats.mine >= 0:
		d = g.hold()
	case !g.deleted && !g.seats.winning:
		if !g.seats.won && g.env.Orders.Force == nil && len(g.notReadyToDecide()) > 0 {
			for i := range g.seats.all { // No cluster's turn (L2) begins before the first decision can.
				g.seats.all[i].vacantSince = g.env.Now
			}
		} else if g.firstReadyAt == 0 && !g.planner.decided {
			g.firstReadyAt = g.env.Now
		}
		if d = (taker{&g.view, &g.planner.plan}).decide(&g.recheck, g.state.Asks); d.byPolicy {
			g.recorder.policyInput = g.planner.question.Input
		}
		if gated {
			d = g.gateCampaign(d)
		}
	}
	g.sequence()
	if gated && (g.seats.running || g.forced()) && g.memory.Run.starts(&g.view) && g.local.reported() {
		var closed Block
		d.loss, closed = g.lead()
		d.blocked = cmp.Or(closed, d.blocked)
	}
	d.blocked = cmp.Or(d.blocked, blocked)
	return d
}

// hold is the step of a holder that has not given its seat up.
func (g *Group) hold() (d decision) {
	g.releaser = releaser{}
	if g.seats.running {
		g.recordMove()
		if g.damper.refillDue(&g.view, g.Phase(), g.local.health) {
			g.history.settle()
		}
		for _, i := range g.seats.held {
			if i > g.seats.mine || g.seats.all[i].Holding.Leaving { // It runs under the lower seat now, so no pod need stop.
				g.node.Leave(g.seat(i))
				g.node.End(g.env.Now, g.seat(i), seat.Revoke)
			}
		}
	}
	if g.seats.mine >= g.seats.limit && !g.deleted {
		d = campaignFor(g.seats.firstVacant())
	}
	var h Handover
	h, d.yields, d.blocked = g.leaver.reason(&g.view, &g.planner.plan, &g.recheck)
	if forced, ok := g.overtaken(); ok && h.Cause != CauseForce {
		h, d.yields = forced, true
	}
	if d.yields && h.damped() {
		d.yields, d.blocked = g.damper.allows(&g.view, &g.history, h.Cause, g.seats.takenBy(g.memory.Move), g.local.startupFailure != "")
		d.yields = d.yields && (h.Cause != CauseUnhealthy || g.recheck.stillUnhealthy())
	}
	// A handover that could not finish must not begin.
	if canStop := g.node.Voting(g.env.Now) && (g.env.Enforcing || g.deleted); d.yields && !canStop {
		d.yields, d.blocked = false, blockf(ReasonCannotStop, "%s should give the group up, but cannot stop its pods: %s", g.self, g.unready)
	}
	if wait, why := g.awaitsStart(h); d.yields && wait {
		d.yields, d.blocked = false, why
	}
	leave, blocked := g.leaver.mayBegin(&g.view, &g.planner.plan, h, d.yields)
	d.blocked = cmp.Or(blocked, d.blocked)
	if leave {
		g.leave(h)
		d.campaign = false
	}
	return d
}

// recordMove records how this cluster came by its seat, and from then on how that move turns out.
func (g *Group) recordMove() {
	if !g.seats.takenBy(g.memory.Move) {
		if m, ok := g.recorder.newMove(&g.view, &g.local, &g.history, g.memory); ok {
			g.history.addMove(m)
			m.Input = ""
			g.memory.Move = m
			g.node.RequestWrite()
		}
		return
	}
	g.recorder.waiting = 0
	verdict := &g.verdicts.verdict
	if m, found := g.history.find(g.memory.Move); found && !m.Outcome.Complete && verdict.Actions == runAll && g.local.report.Seq >= verdict.Seq {
		m.Outcome = updateOutcome(&g.view, &g.local, m, g.memory.Move.Outcome.Skipped)
		g.history.addMove(m)
	}
}

// leave gives up every seat that this cluster holds. Its pods stop once that is stored.
func (g *Group) leave(h Handover) {
	h.Seat, h.Since = g.seats.mine, g.seats.tenure().Since
	h.Began, h.StoppingAt = g.env.Wall.Unix(), g.env.Wall.UnixMilli()
	if h.Cause == CauseUnhealthy && g.takingOver() {
		h.FailedTemplates = g.local.report.Templates
	}
	g.memory.Handover, g.leaver = h, leaver{}
	g.beginStop(h)
	for _, i := range g.seats.held {
		g.node.Leave(g.seat(i))
	}
}

// release is the step of a holder that has stored that it gave its seat up (H5).
func (g *Group) release() decision {
	h := &g.memory.Handover
	if g.releaser.needsProof(&g.view, g.node.Stored()) {
		g.releaser.proofSeq = g.verdicts.renumber()
	}
	d := g.releaser.decide(&g.view, &g.local.report, g.verdicts.parkSeq, h)
	if run := &g.memory.Run; run.stops(&g.view) && g.env.Orders.Force != nil { // The forced cluster is running already.
		run.Finished = true
		g.node.RequestWrite()
	}
	if g.stored.Run.stops(&g.view) { // No release is sent while a later leader could still run a step (W2).
		d.end = ""
		d.retake = d.retake || g.planner.switching && g.env.Orders.Switch != nil && g.env.Orders.Switch.Cluster == g.self
	}
	if d.end == "" {
		return d
	}
	for _, i := range g.seats.held {
		g.node.End(g.env.Now, g.seat(i), d.end)
	}
	h.Order, h.CannotStop = "", "" // Only H8 needs them.
	h.Skipped = g.local.skippedSince(h.Began * 1000)
	// A holder that never recorded its own move has not passed on what the holder before it did.
	h.Stopped = d.podsGone && g.seats.takenBy(g.memory.Move)
	if d.podsGone {
		h.StoppedAt = g.env.Wall.UnixMilli()
	}
	g.releaser = releaser{}
	g.refreshSeats()
	return d
}

// requestLeases tells the node what is wanted of each seat.
func (g *Group) requestLeases(d decision) {
	for i, s := range g.seats.all {
		var want seat.LeaseSpec
		if g.deleted {
			want.Pin = !g.spec.Rules.Observe && !s.Holding.Leaving
			want.Abandon = want.Pin && g.env.Removed
		} else {
			want = seat.LeaseSpec{
				TTL: g.spec.TTL, Stop: g.local.stopTime(s, g.spec.Rules), Watch: g.spec.lists(g.self) && !g.spec.OverLimit,
				Campaign: d.campaign && i == d.target, Retake: d.retake && i == g.seats.mine,
			}
		}
		if f := g.env.Orders.Force; g.forced() && f.Seat == i {
			want.Force, want.Voters = true, f.Voters
		}
		g.node.SetSpec(g.seat(i), want)
		if g.released&(1<<i) != 0 && !s.Ended {
			g.node.ExpectRelease(g.env.Now, g.seat(i))
		}
	}
	g.released = 0
}

// updateState rebuilds what this cluster gossips.
func (g *Group) updateState(d decision, data DataState) {
	s := State{
		Summary: Summary{
			Phase: g.Phase(), Asks: d.asks, Yields: d.yields, Handover: g.memory.Handover, Blocked: d.blocked, Stuck: d.stuck,
			Reported: g.local.reported(), Unready: g.unready, Enforcement: summarize(&g.local.report),
			MaxActive: g.spec.MaxActive, TTL: g.spec.TTL, Digest: g.spec.Digest, PolicyDigest: g.spec.PolicyDigest,
		},
		Picks: g.planner.result.Active, Health: g.local.lastHealth(), Workloads: g.Workloads(),
		History: reuse(g.state.History, g.history.forGossip(g.self, len(g.spec.Clusters))), Outages: g.history.outages, Drills: g.history.drills, Orders: g.history.orders,
	}
	s.Data, s.Request, s.Applied, s.Databases = data, g.stored.Request, g.stored.Applied, g.local.report.Databases
	s.Data.Loss = d.loss
	s.Positions, s.Progress = g.local.primaryPositions(), g.progress()
	if s.Phase == Stopping && s.Progress.Name != "" && !d.stuck {
		s.Blocked = blockf(ReasonStopping, "%s is stopping, and is at the step %s", g.self, s.Progress.Describe())
	}
	s.Blocked = cmp.Or(stepBlock(&g.view, s.Progress), s.Blocked)
	s.Rehearsal, s.Findings = g.rehearsals.state(&g.verdicts.verdict, &g.local.report, g.memory.Handover)
	if s.Phase.holds() {
		s.Seat, s.Base = max(g.seats.mine, 0), g.seats.own().Holding.Base
	}
	if !s.Equal(g.state) {
		g.state = s
		g.version++
	}
}
