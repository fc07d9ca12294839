package handover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Env is what a step knows from outside the group.
type Env struct {
	Now  clock.Time
	Wall time.Time
	// Speaking says that this replica decides for its cluster. One that does not
	// only derives its verdict.
	Speaking bool
	// Enforcing says that this replica's webhook process is connected.
	Enforcing bool
	// Removed says that Baton is being removed from this cluster, and may be unable to write.
	Removed  bool
	Orders   order.Effect
	Replicas Replicas
}

// Replicas knows what the cluster's other replicas have confirmed.
type Replicas interface {
	// Confirmed says whether every one of them has dropped a tenure, whose end
	// was stored by the given write (H5).
	Confirmed(t Tenure, write uint64) bool
}

// Tenure is one holder's unbroken time on one seat.
type Tenure struct {
	Seat   seat.Seat     `json:"seat"`
	Holder seat.MemberID `json:"holder"`
	Since  uint64        `json:"since"`
}

func (g *Group) tenure() Tenure {
	h := g.own().Holding
	return Tenure{Seat: h.Seat, Holder: h.Base.Holder, Since: h.Base.Since}
}

// Group is one replica's part in one group. It is not safe for concurrent use.
type Group struct {
	self, key string
	node      *seat.Node
	seq       *uint64

	spec Spec
	// clusterNames are those of spec.Clusters.
	clusterNames []string
	// deleted says that the group's object is gone from this cluster.
	deleted bool
	// checked is what the checks say, and health is that with the report's CannotStart added.
	// Both are nil, and report.Group is empty, until first heard.
	checked, health *placement.Health
	report          contract.Report
	dns             string
	// runs counts the report's workloads that run, and haltedIn names the clusters in which some of them were stopped on purpose.
	runs     int
	haltedIn []string
	// inputs counts the times that the group was told something.
	inputs uint64
	// released has a bit for each seat whose holder has said, since the last step, that it stopped.
	released uint
	// peers are sorted by name.
	peers    []*peer
	memory   Memory
	history  []Move
	outages  []Outage
	watch    outageWatch
	takeover Takeover
	// told is history as it is gossiped, and toldOf the history that it was made from.
	told, toldOf []Move

	env Env
	survey
	advice
	leaving
	secondLook
	enforcement

	asks, yields bool
	// goodSince is when this holder became healthy and ready, or zero.
	goodSince clock.Time
	// dampedSince is when, in seconds since the epoch, dampedMove first held another move up.
	dampedMove  uint64
	dampedSince int64
	// waitingSince is when it began to wait for its predecessor's last report.
	waitingSince clock.Time
	blocked      Block
	// stuck says that this cluster gave its seat up, and that waiting will not stop its pods. blocked has the cause.
	stuck bool

	state        State
	stateChanged bool
}

// New returns a group that knows nothing yet, and counts as deleted until
// SetSpec. Verdicts draw their numbers from seq.
func New(self, key string, node *seat.Node, seq *uint64) *Group {
	g := &Group{self: self, key: key, node: node, seq: seq, deleted: true, memory: Memory{Key: key}}
	g.mine, g.spec.MaxActive = -1, 1
	g.spec.Name, g.spec.Rules.Observe = strings.CutSuffix(key, observed)
	for i := range seat.MaxSeats {
		if node.View(g.seat(i)).Base.Term > 0 {
			g.Saw(i)
		}
	}
	return g
}

// Name is the name of the group's object.
func (g *Group) Name() string { return g.spec.Name }

// Deleted says whether this cluster lacks the group's object.
func (g *Group) Deleted() bool { return g.deleted }

// Stepped says whether the group has had its first step. Until then it knows of no seat.
func (g *Group) Stepped() bool { return len(g.places) > 0 }

// Workloads are this cluster's, as last reported.
func (g *Group) Workloads() []contract.Workload { return g.report.Workloads }

func (g *Group) seat(index int) seat.Seat { return seat.Seat{Group: g.key, Index: index} }

// SetSpec replaces the spec.
func (g *Group) SetSpec(spec Spec) {
	if spec.PolicyDigest != g.spec.PolicyDigest {
		g.forgetQuestion()
	}
	g.spec, g.deleted, g.clusterNames = spec, false, keep(g.clusterNames, spec.clusterNames())
	g.inputs++
	g.node.SetLimit(g.key, spec.MaxActive)
}

// Delete says that the group's object is gone. A holder then pins its seat, so
// that it can run on while no other cluster starts.
func (g *Group) Delete() {
	g.deleted = true
	g.node.SetLimit(g.key, 0)
}

// Succeed replaces the same group in its other mode. The checks and DNS speak only
// of changes, so their last word carries over.
func (g *Group) Succeed(old *Group) {
	g.checked, g.dns = old.checked, old.dns
	g.combineHealth()
	old.Delete()
}

// SetHealth takes in this cluster's judgement of itself.
func (g *Group) SetHealth(h placement.Health) {
	g.checked = &h
	g.combineHealth()
	g.inputs++
}

// combineHealth makes a cluster that cannot start the group's pods unfit. As that is gossiped
// like a failed check, members of every release avoid the cluster, and keep it as a last resort.
func (g *Group) combineHealth() {
	if g.health = g.checked; g.checked != nil && g.report.CannotStart != "" {
		h := *g.checked
		h.Unfit = append(slices.Clip(h.Unfit), g.report.CannotStart)
		g.health = &h
	}
}

// SetReport takes in the enforcers' report.
func (g *Group) SetReport(r contract.Report) {
	if r.Seq > g.verdict.Seq {
		return // It answers an earlier process, whose clock was ahead.
	}
	r.Workloads = keep(g.report.Workloads, r.Workloads)
	r.CannotStop, r.CannotStart = clip(r.CannotStop), clip(r.CannotStart)
	g.report, g.runs, g.haltedIn = r, countRunning(r.Workloads), nil
	for _, w := range r.Workloads {
		if w.HaltedIn != "" && !slices.Contains(g.haltedIn, w.HaltedIn) {
			g.haltedIn = append(g.haltedIn, w.HaltedIn)
		}
	}
	g.combineHealth()
	g.inputs++
}

// clip bounds a cause that is gossiped, as it may quote an admission webhook's message of any length.
func clip(cause string) string {
	const most = 1024
	if len(cause) <= most {
		return cause
	}
	return strings.ToValidUTF8(cause[:most], "") + "…"
}

// SetDNS takes in the id of the cluster that DNS leads to.
func (g *Group) SetDNS(id string) {
	g.dns = id
	g.inputs++
}

// Saw says that the seat with this index may have been won.
func (g *Group) Saw(index int) { g.known = max(g.known, index+1) }

// Heard takes in another cluster's gossip. Nil means that it lacks the group.
func (g *Group) Heard(from string, s *State, alive bool) {
	i, found := g.findPeer(from)
	if !found {
		g.peers = slices.Insert(g.peers, i, &peer{name: from})
	}
	p := g.peers[i]
	g.inputs++
	if p.alive, p.present = alive, s != nil; s == nil {
		return
	}
	if s.Reported {
		p.setWorkloads(keep(p.Workloads, s.Workloads))
		p.reportedTo = s.reportedTo()
	}
	if h := s.Handover; h.StoppedAt != 0 && h.StoppedAt != p.Handover.StoppedAt && h.Seat >= 0 {
		g.released |= 1 << h.Seat
	}
	workloads := p.Workloads
	p.State = *s
	p.Workloads = workloads
	if s.Base.Term > 0 {
		g.node.Learn(g.seat(s.Seat), s.Base)
	}
	g.Recall(Past{s.History, s.Outages})
}

// SetAlive takes in whether another cluster is alive, and says whether that is news.
func (g *Group) SetAlive(name string, alive bool) bool {
	p := g.peer(name)
	if p == nil || p.alive == alive {
		return false
	}
	p.alive = alive
	g.inputs++
	return true
}

func (g *Group) findPeer(name string) (int, bool) {
	return slices.BinarySearchFunc(g.peers, name, func(p *peer, name string) int { return cmp.Compare(p.name, name) })
}

func (g *Group) peer(name string) *peer {
	if name == "" || name == g.self {
		return nil
	}
	if i, found := g.findPeer(name); found {
		return g.peers[i]
	}
	return nil
}

// Memory returns what to store, if the group has ever held a seat here.
func (g *Group) Memory() (Memory, bool) {
	if !g.deleted && (!g.spec.OverLimit || g.memory.Rules.Strategy == "") { // Rules past the limit might not fit in the store.
		g.memory.Rules = g.spec.Rules
	}
	return g.memory, g.Holds() || !g.deleted && g.memory.Move.Term > 0
}

// Remember takes in what was stored.
func (g *Group) Remember(m Memory) {
	g.memory = m
	if g.deleted {
		g.spec.Rules = m.Rules
	}
	if m.Move.Term > 0 {
		g.mergeMoves(m.Move)
	}
}

// Step brings the group up to date. Call it when anything changes, and each second.
func (g *Group) Step(env Env) {
	g.env = env
	g.look()
	g.asks, g.yields, g.stuck, g.retaking, g.blocked = false, false, false, false, Block{}
	target := -1
	if env.Speaking && !g.followsDNSAlone() {
		if !g.deleted && (!g.spec.OverLimit || g.TakesPart()) {
			g.consult()
		}
		if g.mine >= 0 {
			target = g.stay()
		} else if !g.deleted && !g.winning {
			target = g.take()
		}
	}
	g.endLook()
	g.wish(target)
	g.judge()
	g.watchOutages()
	g.timeTakeover()
	g.announce()
}

func (g *Group) followsDNSAlone() bool { return g.spec.FollowDNS && g.spec.NoFleet && g.mine < 0 }

// wish tells the node what is wanted of each seat. target is the one to campaign for, or -1.
func (g *Group) wish(target int) {
	if g.followsDNSAlone() {
		return
	}
	for i, p := range g.places {
		w := seat.LeaseSpec{Pin: g.deleted && !g.spec.Rules.Observe && !p.Holding.Leaving}
		w.Abandon = w.Pin && g.env.Removed
		if !g.deleted {
			w = seat.LeaseSpec{TTL: g.spec.TTL, Stop: g.stopTime(p), Watch: g.spec.lists(g.self) && !g.spec.OverLimit, Campaign: i == target}
			w.Retake = g.retaking && i == g.mine
			if f := g.env.Orders.Force; g.forced() && f.Seat == i {
				w.Force, w.Voters = true, f.Voters
			}
		}
		if g.node.Want(g.seat(i), w); g.released&(1<<i) != 0 && !p.Ended {
			g.node.Expect(g.env.Now, g.seat(i))
		}
	}
	g.released = 0
}

// stopTime is what this cluster's pods need to exit. Until the enforcers have
// said, it is what was stored, or else the most that they could say.
func (g *Group) stopTime(p place) time.Duration {
	switch {
	case g.report.Group != "":
		return g.report.StopTime
	case p.Mine:
		return p.Holding.Stop
	default:
		return g.spec.Rules.StopTimeout
	}
}

func (g *Group) forced() bool {
	f := g.env.Orders.Force
	return f != nil && f.Cluster == g.self && !g.deleted
}

// ForceWon says that the order that forces the group here has run its course: the
// seat is won, or a quorum is back and maxActive no longer has that seat.
func (g *Group) ForceWon() bool {
	return g.forced() && (g.running() && g.inherited() || g.env.Orders.Force.Seat >= g.seats && g.missing == nil)
}

func (g *Group) announce() {
	s := State{
		Summary: Summary{
			Phase: g.phase, Asks: g.asks, Yields: g.yields, Handover: g.memory.Handover, Blocked: g.blocked, Stuck: g.stuck,
			Reported: g.report.Group != "", Unready: g.unready, Enforcement: summarize(g.report),
			MaxActive: g.spec.MaxActive, TTL: g.spec.TTL, Digest: g.spec.Digest, PolicyDigest: g.spec.PolicyDigest,
		},
		Picks: g.result.Active, Workloads: g.report.Workloads, History: g.historyToTell(), Outages: g.outages,
	}
	if g.health != nil {
		s.Health = *g.health
	}
	if g.phase.holds() {
		s.Seat, s.Base = max(g.mine, 0), g.own().Holding.Base
	}
	if !s.equal(g.state) {
		g.state, g.stateChanged = s, true
		g.inputs++
	}
}

// State returns what to gossip, and whether it changed since the last call.
func (g *Group) State() (State, bool) {
	changed := g.stateChanged
	g.stateChanged = false
	return g.state, changed
}
