// Package member is one replica's whole state machine: its seats, its groups and the operators'
// orders, with what it stores, gossips and tells the cluster's other replica.
//
// It is pure, like the packages that it joins. The methods of [Replica] take what has happened,
// and [Replica.Step] returns the [Work] that follows. Package agent does that work with real sockets
// and a real API server, and the simulation with simulated ones. A witness is a Replica with no groups.
//
// Comments cite the rules of docs/protocol.md by their names, such as S2 or O1.
package member

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Config names a replica.
type Config struct {
	// Name is the member's, and Replica this replica's.
	Name, Replica string
	Rand          *rand.Rand
	// FirstSeq must exceed every verdict number that an earlier process gave out.
	FirstSeq uint64
}

// Fleet is what the core needs of the Fleet resource.
type Fleet struct {
	// Members names every member, and Voters those whose votes should count.
	Members, Voters []string
	// Digest lets members notice that their Fleets differ.
	Digest string
}

// startGrace is how long a starting replica keeps its enforcers on their old
// verdicts, while it tries for its first renewals.
const startGrace = 2500 * time.Millisecond

// Replica is the state of one gossip process. It is not safe for concurrent use.
type Replica struct {
	name, replica string
	rand          *rand.Rand
	// seq is the last verdict number that was given out.
	seq   uint64
	node  *seat.Node
	fleet Fleet

	groups map[string]*group
	// sorted has the groups by key, so that the same inputs give the same outputs.
	sorted []*group
	// dirty has the groups that the next step must visit.
	dirty []*group

	enforcing, removed bool
	// voting is what the node said at the last step.
	voting bool
	// loadedAt is when the store was first read, or zero.
	loadedAt clock.Time
	// synced says that verdicts may be sent.
	synced bool
	// Each of these is pending for the next Work.
	publishAll, fleetUnpublished, statusChanged bool
	// pendingReplies are the replies that wait for a write.
	pendingReplies []Reply
	// nextResync is when every group is next stepped. resyncs counts those times, as idle groups take turns.
	nextResync clock.Time
	resyncs    int

	leadership
	orders
	gossip
	diagnostics
	announcer
	replicaSync
}

// group is a handover.Group with what the replica has passed on about it.
type group struct {
	*handover.Group
	key         string
	dirty, idle bool
	// announced is the state that peers have, or nil.
	announced *handover.State
	// verdictSent says that the enforcers have its verdict.
	verdictSent bool
	// The next four are as last put into a Work.
	permit            contract.Permit
	question, recheck uint64
	dropped           handover.Tenure
	// lapsedAt is the end of the last lease that was counted as lapsed.
	lapsedAt clock.Time
	// resetAt is when this leader first reported on the latest Reset order, or zero.
	resetAt clock.Time
}

// New returns a replica that has read nothing yet. Give it the groups before the store.
func New(c Config) *Replica {
	return &Replica{
		name: c.Name, replica: c.Replica, rand: c.Rand, seq: c.FirstSeq, node: seat.NewNode(c.Name, c.Rand),
		groups:      map[string]*group{},
		gossip:      gossip{heard: map[string]map[string]*Heard{}, alive: map[string]bool{}},
		diagnostics: diagnostics{byMember: map[string]Diagnostics{}, fleetDigests: map[string]string{}, calledAt: map[string]clock.Time{}},
		replicaSync: replicaSync{dropped: map[string][]handover.Tenure{}},
	}
}

// Node gives read access to the seats.
func (m *Replica) Node() *seat.Node { return m.node }

// Group returns the group with the given key, for reading, or nil.
func (m *Replica) Group(key string) *handover.Group {
	if g := m.groups[key]; g != nil {
		return g.Group
	}
	return nil
}

// UpToDate reports whether a group has been stepped, and its policy has answered, since it last changed.
func (m *Replica) UpToDate(key string) bool {
	g := m.groups[key]
	return g != nil && !g.dirty && !g.AwaitsPolicy()
}

// GroupsChangingVoters names the groups whose seats do not have the voters that the Fleet wants.
func (m *Replica) GroupsChangingVoters() []string {
	var names []string
	for _, g := range m.sorted {
		if !g.Deleted() && !g.VotersSettled() {
			names = append(names, g.Name())
		}
	}
	return names
}

// SetFleet replaces the Fleet.
func (m *Replica) SetFleet(f Fleet) {
	m.fleet, m.fleetUnpublished = f, true
	m.node.SetVoters(f.Voters)
	m.markAllDirty()
}

// SetGroup adds or changes a group. history is what its status holds.
func (m *Replica) SetGroup(spec handover.Spec, history handover.StoredHistory) {
	g := m.group(spec.Key())
	for old := range m.named(spec.Name) {
		if old != g && !old.Deleted() {
			g.Replace(old.Group)
			m.markDirty(old)
		}
	}
	if g.Deleted() {
		g.MergeHistory(history)
	}
	g.SetSpec(spec)
	m.markDirty(g)
}

// MergeHistory takes the history that a group's status holds.
func (m *Replica) MergeHistory(key string, history handover.StoredHistory) {
	if g := m.groups[key]; g != nil {
		g.MergeHistory(history)
		m.markDirty(g)
	}
}

// DeleteGroup says that a group's object is gone.
func (m *Replica) DeleteGroup(name string) { m.updateGroups(name, (*handover.Group).Delete) }

// SetHealth takes the result of a group's checks in this cluster.
func (m *Replica) SetHealth(name string, h placement.Health) {
	m.updateGroups(name, func(g *handover.Group) { g.SetHealth(h) })
}

// SetReport takes a report from this replica's enforcers. One that names no group is about the whole cluster.
func (m *Replica) SetReport(r contract.Report) {
	if r.Group == "" {
		m.missingGroups = r.MissingGroups
	}
	m.updateGroups(r.Group, func(g *handover.Group) { g.SetReport(r) })
}

// SetDNS takes the id that a group's URL leads to.
func (m *Replica) SetDNS(name, id string) {
	m.updateGroups(name, func(g *handover.Group) { g.SetDNS(id) })
}

// SetEnforcing sets whether this replica's enforcers are connected.
func (m *Replica) SetEnforcing(enforcing bool) {
	if enforcing != m.enforcing {
		m.enforcing = enforcing
		m.markAllDirty()
	}
}

// SetRemoved sets whether Baton is being removed from this cluster. Delete the groups too.
func (m *Replica) SetRemoved(removed bool) {
	if removed != m.removed {
		m.removed = removed
		m.markAllDirty()
	}
}

// ReadyToExit reports whether the process may end without stopping any workload. While Baton is
// being removed, that needs every held seat to be pinned (P3). pinned says that the guards have a pin to hear of.
func (m *Replica) ReadyToExit() (ready, pinned bool) {
	if !m.removed {
		return true, false
	}
	ready = true
	for _, g := range m.sorted {
		p, enforced := g.Permit()
		pinned = pinned || p.Pinned
		ready = ready && (p.Pinned || !enforced || !g.Holds())
	}
	return ready, pinned
}

// SetPlacement takes the answer to one of Work's questions.
func (m *Replica) SetPlacement(q Question, result placement.Result, err error) {
	if g := m.groups[q.Key]; g == q.group {
		g.SetAnswer(q.Number, result, err)
		m.statusChanged = true
		m.markDirty(g)
	}
}

// updateGroups applies f to the groups of a name, and marks them for a step.
func (m *Replica) updateGroups(name string, f func(*handover.Group)) {
	for g := range m.named(name) {
		f(g.Group)
		m.markDirty(g)
	}
}

// named yields the groups of a name, the enforced one first. There are two only
// while one of them, deleted, still holds a seat.
func (m *Replica) named(name string) iter.Seq[*group] {
	return func(yield func(*group) bool) {
		for _, observe := range [...]bool{false, true} {
			key := handover.Spec{Name: name, Rules: contract.Rules{Observe: observe}}.Key()
			if g := m.groups[key]; g != nil && !yield(g) {
				return
			}
		}
	}
}

// group returns the group with the given key, which it creates if need be.
func (m *Replica) group(key string) *group {
	g := m.groups[key]
	if g == nil {
		g = &group{Group: handover.New(m.name, key, m.node, &m.seq), key: key}
		m.groups[key] = g
		i, _ := slices.BinarySearchFunc(m.sorted, key, func(g *group, key string) int { return cmp.Compare(g.key, key) })
		m.sorted = slices.Insert(m.sorted, i, g)
		m.replay(g)
	}
	return g
}

// markDirty makes the next step visit a group.
func (m *Replica) markDirty(g *group) {
	if !g.dirty {
		g.dirty = true
		m.dirty = append(m.dirty, g)
	}
}

func (m *Replica) markAllDirty() {
	for _, g := range m.sorted {
		m.markDirty(g)
	}
}
