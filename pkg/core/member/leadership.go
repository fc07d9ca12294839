package member

import (
	"github.com/baton-k8s/baton/pkg/clock"
)

// Election is this replica's standing in its cluster's leader election.
type Election struct {
	// Elected says that this replica has taken the leader's Lease, and has not learnt that it lost it.
	Elected bool
	// Epoch grows each time that the replica is elected. While it stays the same, no other replica has led.
	Epoch uint64
	// ValidUntil is when another replica might take the Lease.
	ValidUntil clock.Time
}

// leadership reports whether this replica votes and writes for its member. Being elected is not
// enough: the replica must then claim the store, so that no earlier leader's write can land (S2).
type leadership struct {
	election Election
	// leading says that the store was claimed in the present epoch, at leadingSince.
	leading      bool
	leadingSince clock.Time
	// lastRead is the store as it was last watched or claimed, or nil.
	lastRead *storeContent
}

type storeContent struct {
	uid      string
	document Document
}

// Leading reports whether this replica has claimed the store and not stepped down. Its Lease may have lapsed.
func (l *leadership) Leading() bool { return l.leading }

// Elected reports whether this replica's Lease is valid (S1).
func (l *leadership) Elected(now clock.Time) bool {
	return l.election.Elected && now < l.election.ValidUntil
}

// ShouldClaim reports whether the caller should claim the store now, and then call Claimed with epoch.
func (l *leadership) ShouldClaim(now clock.Time) (epoch uint64, ok bool) {
	return l.election.Epoch, !l.leading && l.Elected(now)
}

// SetElection takes each change of the election. A leader steps down unless it is still elected in the same epoch.
func (m *Replica) SetElection(now clock.Time, e Election) {
	sameEpoch := e.Elected && e.Epoch == m.election.Epoch
	m.election = e
	switch {
	case !m.leading:
	case sameEpoch:
		m.node.SetLease(e.ValidUntil)
	default:
		m.StepDown(now)
	}
}

// Claimed makes this replica the leader, with what it found on claiming the store. It reports
// false if the Lease lapsed or changed hands meanwhile, as another's claim may then be the later one.
func (m *Replica) Claimed(now clock.Time, epoch uint64, uid string, d Document) bool {
	if epoch != m.election.Epoch || !m.Elected(now) {
		return false
	}
	m.node.Lead(now, uid, d.Seats)
	m.node.SetLease(m.election.ValidUntil)
	m.leading, m.leadingSince, m.lastRead = true, now, &storeContent{uid, d}
	m.publishAll, m.ordersUnsaved, m.nextDiagnosticsAt = true, true, 0
	m.position = Cursor{Run: m.rand.Uint64()>>12 | 1, N: m.position.N}
	m.forgetReplicas()
	for _, g := range m.sorted {
		g.announced = nil
	}
	m.load(now, d)
	return true
}

// StepDown makes the leader a follower of the store as it was last read. Call it when a write
// shows that the store is no longer this replica's. Replies that wait for a write are never sent.
func (m *Replica) StepDown(now clock.Time) {
	m.leading, m.pendingReplies = false, nil
	m.node.StepDown()
	m.forgetUnstored()
	m.markAllDirty()
	if m.lastRead != nil {
		m.follow(now, *m.lastRead)
	}
}

// Follow takes each version of the store that a watch shows (S3), also on the leader.
// A store that is gone has no uid, and the zero Document.
func (m *Replica) Follow(now clock.Time, uid string, d Document) {
	if m.removed && uid == "" {
		return // The store goes with Baton's namespace, and the seats are still to be pinned (P3).
	}
	m.lastRead = &storeContent{uid, d}
	m.follow(now, *m.lastRead)
}

// StoreUnreadable says that the watch has shown a store that cannot be decoded.
func (m *Replica) StoreUnreadable(now clock.Time) {
	switch {
	case m.leading:
		m.node.RequestWrite() // The write will fail, and end this replica's voting.
	case m.lastRead == nil:
		m.follow(now, storeContent{}) // With no proof of a seat, the enforcers must hear that there is none.
	}
}

func (m *Replica) follow(now clock.Time, s storeContent) {
	if m.node.Follow(s.uid, s.document.Seats) {
		m.load(now, s.document)
	}
}
