package handover

import (
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Group is one replica's state for one group. Its getters answer as of the last step.
// It is not safe for concurrent use.
type Group struct {
	key  string
	node *seat.Node

	view
	local   local
	history history
	memory  Memory
	// stored is memory as it was last written or read.
	stored Memory
	// released has a bit for each seat whose holder has said, since the last step, that it stopped.
	released uint
	// ranDrill says that this cluster has a passed drill to tell the others of.
	ranDrill bool
	// version grows with each input, and with each change that the status shows.
	version uint64

	planner    planner
	recheck    recheck
	leaver     leaver
	damper     damper
	releaser   releaser
	recorder   recorder
	verdicts   verdictBuilder
	outages    outageTracker
	startup    startupWatch
	rehearsals rehearsals
	replicas   replicas
	takeover   Takeover

	// state is what this cluster gossips.
	state State
}

// New returns a group that knows nothing yet, and counts as deleted until SetSpec.
// Verdicts draw their numbers from seq.
func New(self, key string, node *seat.Node, seq *uint64) *Group {
	g := &Group{key: key, node: node, memory: Memory{Key: key}, verdicts: verdictBuilder{seq: seq}}
	g.view = view{self: self, deleted: true, spec: Spec{MaxActive: 1}, seats: seatTable{mine: -1}}
	g.spec.Name, g.spec.Rules.Observe = strings.CutSuffix(key, observeSuffix)
	for i := range seat.MaxSeats {
		g.SeatChanged(i)
	}
	return g
}

func (g *Group) seat(index int) seat.Seat { return seat.Seat{Group: g.key, Index: index} }

// SetSpec replaces the spec.
func (g *Group) SetSpec(spec Spec) {
	if spec.PolicyDigest != g.spec.PolicyDigest {
		g.planner.question.Input = placement.Input{} // The next step asks again, though the facts are the same.
	}
	g.spec, g.deleted, g.clusterNames = spec, false, reuse(g.clusterNames, spec.clusterNames())
	g.version++
	g.node.SetLimit(g.key, spec.MaxActive)
}

// Delete says that the group's object is gone. A holder then pins its seat, so that it can run
// on while no other cluster starts.
func (g *Group) Delete() {
	g.deleted = true
	g.node.SetLimit(g.key, 0)
	g.ForgetRequest()
}

// ForgetRequest drops an order that was placed here. Call it before the store is read, which may not have the order.
func (g *Group) ForgetRequest() { g.memory.Request, g.stored.Request = Request{}, Request{} }

// Replace takes the place of the same group in its other mode, and deletes that. The checks and
// the DNS poll report only changes, so their last results carry over.
func (g *Group) Replace(old *Group) {
	g.local.setHealth(old.local.checked)
	g.local.dns = old.local.dns
	old.Delete()
}

// SetHealth sets the result of this cluster's checks.
func (g *Group) SetHealth(h placement.Health) {
	g.local.setHealth(&h)
	g.version++
}

// SetReport sets the enforcers' report. It ignores one that answers a verdict of an earlier process.
func (g *Group) SetReport(r contract.Report) {
	if r.Seq <= g.verdicts.verdict.Seq {
		g.local.setReport(r)
		g.version++
	}
}

// SetDNS sets the cluster that DNS leads to.
func (g *Group) SetDNS(cluster string) {
	g.local.dns = cluster
	g.version++
}

// SeatChanged makes the group follow the seat with this index, if it has ever been won.
func (g *Group) SeatChanged(index int) {
	if g.node.View(g.seat(index)).Base.Term > 0 {
		g.seats.known = max(g.seats.known, index+1)
	}
}

// SetPeer sets another cluster's gossip. A nil state means that the cluster lacks the group.
func (g *Group) SetPeer(name string, s *State, alive bool) {
	p := g.peers.add(name)
	g.version++
	p.alive, p.present = alive, s != nil
	if s == nil {
		return
	}
	if h := s.Handover; h.StoppedAt != 0 && h.StoppedAt != p.Handover.StoppedAt && h.Seat >= 0 {
		g.released |= 1 << h.Seat
	}
	p.update(*s)
	g.node.Learn(g.seat(s.Seat), s.Base)
	g.history.merge(s.storedHistory())
}

// SetAlive sets whether another cluster is alive, and reports whether that is a change.
func (g *Group) SetAlive(name string, alive bool) bool {
	p := g.peers.get(name)
	if p == nil || p.alive == alive {
		return false
	}
	p.alive = alive
	g.version++
	return true
}

// RequestRehearsal asks one standby, or with "" all, to rehearse the workloads anew for the order with the given ID.
func (g *Group) RequestRehearsal(now clock.Time, id, cluster string) {
	g.rehearsals.request(now, id, cluster)
}

// MergeHistory adds the moves and outages that the group's status holds.
func (g *Group) MergeHistory(past StoredHistory) { g.history.merge(past) }

// ResetAttempts restores the attempts that ill health has used, and reports whether there were any.
func (g *Group) ResetAttempts() bool { return g.history.settle() }

// Memory returns what to store, and false if there is nothing.
func (g *Group) Memory() (Memory, bool) {
	if !g.deleted && (!g.spec.OverLimit || g.memory.Rules.Strategy == "") { // Rules past the limit might not fit in the store.
		g.memory.Rules = g.spec.Rules
	}
	m := g.memory
	requests := m.Request.ID != "" || g.stored.Request.ID != "" || m.Applied != Applied{}
	return m, g.Holds() || !g.deleted && (m.Move.Term > 0 || m.Ordered || m.Run.Move != "" || m.Lineage != Lineage{} || requests)
}

// SetMemory sets what was stored.
func (g *Group) SetMemory(m Memory) {
	g.memory, g.stored = m, m
	if g.deleted {
		g.spec.Rules = m.Rules
	}
	if m.Move.Term > 0 {
		g.history.addMove(m.Move)
	}
}

// SetStored says that what Memory returned has been written, and reports whether a step may depend on that.
func (g *Group) SetStored(m Memory) bool {
	old := g.stored
	g.stored = m
	runChanged := m.Run.Move != "" && (!m.Run.Finished || !old.Run.Finished || m.Run.Tenure != old.Run.Tenure || m.Run.Cleared != old.Run.Cleared)
	return runChanged || m.Lineage != old.Lineage || m.Applied != old.Applied || m.Request != old.Request || len(m.Grants) != len(old.Grants)
}

// Question returns the latest question for the policy. Its Number is zero if there has been none.
func (g *Group) Question() Question { return g.planner.question }

// SetAnswer sets the policy's answer to the question with the given number.
func (g *Group) SetAnswer(number uint64, result placement.Result, err error) {
	if g.planner.setAnswer(number, result, err) {
		g.version++
	}
}

// AwaitsPolicy reports whether the policy has yet to answer about the present facts.
func (g *Group) AwaitsPolicy() bool { return g.env.Leader && !g.dnsOnly() && g.planner.outdated() }

// State returns what to gossip.
func (g *Group) State() State { return g.state }

// Verdict returns the verdict, or nil if there is none.
func (g *Group) Verdict() *contract.Verdict {
	if g.verdicts.withdrawn {
		return nil
	}
	return &g.verdicts.verdict
}

// VerdictChanged reports whether the verdict changed since the last call.
func (g *Group) VerdictChanged() bool {
	changed := g.verdicts.changed
	g.verdicts.changed = false
	return changed
}

// Permit returns what the group's guards are told, and false for an observed group, which has none.
func (g *Group) Permit() (contract.Permit, bool) {
	return g.verdicts.permit(&g.view, &g.local), !g.spec.Rules.Observe
}

// Serving reports whether the group's traffic belongs in this cluster.
func (g *Group) Serving(now clock.Time) bool {
	return g.verdicts.serving(now, g.seats.own(), g.local.report.Workloads)
}

// Dropped returns the tenure that is being given up, once this replica's enforcers have heard
// so or their last lease has ended (H5). Until then it returns the zero Tenure.
func (g *Group) Dropped() Tenure {
	if !g.verdicts.stopped(g.env.Now, g.local.report.Seq) {
		return Tenure{}
	}
	return g.seats.tenure()
}

// Name is the name of the group's object.
func (g *Group) Name() string { return g.spec.Name }

// Deleted reports whether this cluster lacks the group's object.
func (g *Group) Deleted() bool { return g.deleted }

// Phase is this cluster's phase. It is empty until the first step.
func (g *Group) Phase() Phase { return g.verdicts.phase }

// Workloads are this cluster's, as last reported.
func (g *Group) Workloads() []contract.Workload { return g.local.report.Workloads }

// Recheck numbers the extra run that the checks should make now, or is zero if none is wanted.
func (g *Group) Recheck() uint64 { return g.recheck.number }

// Holds reports whether this cluster holds one of the group's seats, or is storing a win.
func (g *Group) Holds() bool { return len(g.seats.held) > 0 || g.seats.winning }

// AwaitsRenewal reports whether this cluster holds a seat and has not yet had a renewal granted.
func (g *Group) AwaitsRenewal() bool { return g.verdicts.awaitsRenewal() }

// Finished reports whether the group is deleted and nothing here depends on it any more.
func (g *Group) Finished() bool {
	return g.deleted && g.verdicts.withdrawn && !g.Holds() && !g.verdicts.adoption.lostPin(&g.seats)
}

// VotersSettled reports whether the group's seats have the voters that the Fleet wants.
func (g *Group) VotersSettled() bool {
	return !slices.ContainsFunc(g.seats.allowed(), func(s seatState) bool { return s.Base.Term > 0 && !g.node.HasWantedVoters(s.Base.Sets) })
}

// TakesPart reports whether the other clusters need this one's gossip about the group: it may run
// the group, has run it, has workloads in it, or differs from them about its spec. Every cluster
// has every group, so in a large fleet most only listen.
func (g *Group) TakesPart() bool {
	if g.Holds() || g.forced() || g.memory.Move.Term > 0 || g.memory.Handover.Since != 0 || g.rehearsals.own.Request+g.stored.Request.ID != "" || g.ranDrill {
		return true
	}
	return !g.spec.OverLimit && (g.spec.lists(g.self) || len(g.Workloads()) > 0 ||
		slices.ContainsFunc(g.peers, func(p *peer) bool { return p.live() && p.Digest != g.spec.Digest }))
}

// Idle reports whether nothing here depends on the group, so that it may be stepped less often.
func (g *Group) Idle() bool {
	return !g.deleted && !g.spec.NoFleet && g.local.reported() && len(g.Workloads()) == 0 && g.verdicts.verdict.Lease == nil && !g.TakesPart()
}

// Partners names the clusters that may act on this one's gossip, some more than once.
func (g *Group) Partners() []string {
	names := slices.Clone(g.clusterNames)
	for _, p := range g.peers {
		names = append(names, p.name)
	}
	return names
}

// Status describes the group. Only the leader's has ranks, and all that blocks the group.
func (g *Group) Status() Status { return g.reporter().status() }

// StatusFingerprint returns a value that changes whenever Status does, and is far cheaper.
func (g *Group) StatusFingerprint() StatusFingerprint { return g.reporter().fingerprint(g.version) }

// Orders returns the group's answers to questions about orders.
func (g *Group) Orders() OrderView {
	return OrderView{g.reporter(), g.seats.takenBy(g.memory.Move), g.rehearsals.own.Request, g.memory.Request, g.stored.Request, g.memory.Applied}
}

func (g *Group) reporter() reporter {
	return reporter{
		view: &g.view, local: &g.local, history: &g.history, plan: &g.planner.plan,
		state: &g.state, active: g.verdicts.verdict.Active, takeover: &g.takeover,
	}
}
