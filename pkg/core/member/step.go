package member

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Work is what a replica must do. Nothing in it may be changed.
type Work struct {
	// Save is to be stored. Retry until it is and call Saved, or call StepDown.
	Save *Document
	// Requests go to voters, this member's own included. Call Replied with each reply.
	Requests []seat.Outgoing
	// Replies answer requests given to Handle.
	Replies []Reply

	// Publish changes this member's gossip, all at once. So do Orders and FleetDigest, unless they are zero.
	Publish     []Announcement
	Orders      []order.Directive
	FleetDigest string
	// Republish says that Publish is the whole of this member's gossip.
	Republish bool

	// Verdicts and Withdrawn, which names groups, go to this replica's enforcers.
	// There are none until Synced, which stays true from then on.
	Verdicts  []contract.Verdict
	Withdrawn []string
	Synced    bool

	// Permits go to the guards.
	Permits []contract.Permit

	// RenewalGaps has, for each lease that was extended, how long ago the renewal before
	// was sent. Lapses counts the leases that ran out while their seat was held.
	RenewalGaps []time.Duration
	Lapses      int

	// Questions go to the groups' policies. Pass each answer back to the Replica.
	Questions []Question

	// Rechecks ask groups' checks to run once more. The answer comes with SetHealth.
	Rechecks []Recheck

	// Sync says to exchange a SyncMessage with each other replica.
	Sync bool
	// ListReplicas, if not zero, says to read the other replicas from the API server, and call SetReplicas with it.
	ListReplicas uint64

	// StatusChanged says that some group's status has probably changed.
	StatusChanged bool

	// Next is when to call Step again, if nothing happens before.
	Next clock.Time
}

// Question is one group's question for its policy.
type Question struct {
	handover.Question
	Key   string
	group *group
}

// Recheck asks that one group's checks run once more. A zero Number withdraws the request.
type Recheck struct {
	Group  string
	Number uint64
}

// Step returns the work that is due. Call it after any other method, and at Work.Next.
func (m *Replica) Step(now clock.Time, wall time.Time) Work {
	var w Work
	if m.loadedAt == 0 {
		w.Next = now.Add(seat.Round)
		return w
	}
	resync := now >= m.nextResync
	if voting := m.node.Voting(now); voting != m.voting {
		m.voting = voting
		m.markAllDirty()
	}
	if resync {
		m.resync(now)
	}
	m.resumeLists(now)
	m.markChangedSeats()
	for i := 0; i < len(m.dirty); i++ { //nolint:intrange // A step may change a seat, and so add to the list.
		m.stepGroup(m.dirty[i], now, wall, &w)
		m.markChangedSeats()
	}
	m.checkSynced(now)
	m.collect(now, &w)
	w.Requests, w.Next = m.node.Tick(now)
	w.Next = min(w.Next, m.nextResync)
	if m.withholding {
		w.Next = min(w.Next, m.nextListAt)
	}
	if !m.synced {
		w.Next = min(w.Next, m.loadedAt.Add(startGrace))
	}
	m.releaseReplies(&w)
	w.StatusChanged, m.statusChanged = m.statusChanged || len(w.Publish) > 0, false
	if state, ok := m.node.Snapshot(now); ok {
		w.Save = m.document(state)
	}
	m.planSync(now, resync, &w)
	return w
}

// idleResyncs is how many resyncs apart an idle group is stepped.
const idleResyncs = 10

// resync marks the groups for a step, so that they see time pass.
func (m *Replica) resync(now clock.Time) {
	m.nextResync = now.Add(seat.Round)
	m.resyncs++
	for i, g := range m.sorted {
		if !g.idle || (i+m.resyncs)%idleResyncs == 0 {
			m.markDirty(g)
		}
	}
}

func (m *Replica) markChangedSeats() {
	for _, s := range m.node.Changed() {
		if g := m.groups[s.Group]; g != nil {
			g.SeatChanged(s.Index)
			m.markDirty(g)
		}
	}
}

func (m *Replica) stepGroup(g *group, now clock.Time, wall time.Time, w *Work) {
	g.dirty = false
	orders := m.directives.Effect(g.Name(), m.name)
	g.Step(handover.Env{Now: now, Wall: wall, Leader: m.leading, Enforcing: m.enforcing, Removed: m.removed, Orders: orders, Confirmed: m.confirmed})
	g.idle = g.Idle()
	if q := g.Question(); q.Number != g.question {
		g.question = q.Number
		w.Questions = append(w.Questions, Question{Question: q, Key: g.key, group: g})
	}
	if number := g.Recheck(); number != g.recheck {
		g.recheck = number
		w.Rechecks = append(w.Rechecks, Recheck{Group: g.Name(), Number: number})
	}
	if t := g.Dropped(); t != g.dropped {
		g.dropped = t
		m.due = m.due || !m.leading
	}
	if m.leading && !g.Deleted() {
		m.finishOrders(g, orders)
	}
}

// checkSynced ends the start of a replica, once its verdicts are better than those that the enforcers have.
func (m *Replica) checkSynced(now clock.Time) {
	if m.synced {
		return
	}
	pending := slices.ContainsFunc(m.sorted, func(g *group) bool { return g.AwaitsRenewal() })
	if now.Sub(m.loadedAt) >= startGrace || !pending && (m.leading || m.have.Run != 0) {
		m.synced = true
		m.dirty = append(m.dirty[:0], m.sorted...)
	}
}

// collect takes the verdicts and gossip out of the groups that were stepped.
func (m *Replica) collect(now clock.Time, w *Work) {
	w.Synced = m.synced
	for _, g := range m.dirty {
		if m.synced {
			m.sendVerdict(g, w)
		}
		if p, ok := g.Permit(); ok {
			if g.countRenewal(now, p, w); p != g.permit {
				g.permit = p
				w.Permits = append(w.Permits, p)
			}
		}
		if m.leading {
			m.announce(now, g, w)
		}
		if g.Finished() && m.synced && m.groups[g.key] == g {
			delete(m.groups, g.key)
			m.sorted = slices.DeleteFunc(m.sorted, func(other *group) bool { return other == g })
		}
	}
	m.dirty = m.dirty[:0]
	if m.leading && (m.ordersUnpublished || m.publishAll) {
		w.Orders = append([]order.Directive{}, m.storedOrders...)
	}
	if m.leading && (m.fleetUnpublished || m.publishAll) {
		w.FleetDigest = m.fleet.Digest
	}
	w.Republish = m.leading && m.publishAll
	m.ordersUnpublished, m.fleetUnpublished, m.publishAll = false, false, false
}

// countRenewal counts a lapse or a renewal of the last permit's lease, given the next permit.
func (g *group) countRenewal(now clock.Time, next contract.Permit, w *Work) {
	last := g.permit
	until := last.Lease.RunUntil
	if until == 0 || last.Claim.Holder == "" || last.Pinned {
		return
	}
	if now >= until && g.lapsedAt != until {
		g.lapsedAt = until
		w.Lapses++
	}
	if next.Lease.RunUntil > until && next.Claim.Holder != "" {
		w.RenewalGaps = append(w.RenewalGaps, now.Sub(until)+last.TTL)
	}
}

// sendVerdict adds a group's verdict to the work, if the enforcers lack it. They get one verdict for each name.
func (m *Replica) sendVerdict(g *group, w *Work) {
	v, changed := g.Verdict(), g.VerdictChanged()
	switch {
	case v == nil && g.verdictSent:
		g.verdictSent = false
		w.Withdrawn = append(w.Withdrawn, g.Name())
		for other := range m.named(g.Name()) {
			if other != g {
				m.sendVerdict(other, w)
			}
		}
	case v != nil && (changed || !g.verdictSent):
		for other := range m.named(g.Name()) {
			if other != g && other.verdictSent && v.Rules.Observe {
				return // The enforced group comes first.
			}
			other.verdictSent = other == g
		}
		w.Withdrawn = slices.DeleteFunc(w.Withdrawn, func(name string) bool { return name == v.Name })
		w.Verdicts = append(w.Verdicts, *v)
	}
}
