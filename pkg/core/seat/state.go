package seat

import (
	"cmp"
	"slices"

	"github.com/baton-k8s/baton/pkg/clock"
)

// State is all that a member stores about seats.
type State struct {
	Self MemberID `json:"self"`
	// UID is the store's own id when this was written. If they differ, this is a
	// copy in a new store, as after a restore that recreates objects (C5).
	UID    string `json:"uid"`
	Writes uint64 `json:"writes"`
	Runs   []run  `json:"runs"`

	Peers    []Memory       `json:"peers,omitempty"`
	Records  []StoredRecord `json:"records,omitempty"`
	Holdings []Holding      `json:"holdings,omitempty"`
}

// StoredRecord is a voter's record for one seat.
type StoredRecord struct {
	Seat   Seat   `json:"seat"`
	Record Record `json:"record"`
}

// own reports whether the state is this member's, in the store that it was written to.
func (s State) own(name, uid string) bool { return s.UID == uid && s.Self.Name() == name }

// Lead makes this replica the leader, from the state that it found on claiming
// the store (S2). The state of a new store is the zero State.
func (n *Node) Lead(now clock.Time, uid string, s State) {
	wentBack := s.Self == n.self && s.Writes < n.stored
	n.StepDown()
	n.load(uid, s)
	n.leading, n.warmUpUntil = true, now.Add(warmUp)
	n.nextRound, n.next = 0, 0
	for _, p := range n.peers {
		p.checkedUs = false
	}
	if !s.own(n.name, uid) || wentBack {
		n.resetIdentity()
		return
	}
	n.beginRun()
	n.records = len(s.Records)
	for _, r := range s.Records {
		c := n.seatState(r.Seat)
		c.vote = vote{Record: r.Record, expiry: now.Add(r.Record.Hold), renewedAt: now} // V5: each stored hold is waited out in full.
		n.observe(now, c, c.vote.answer(now, false))
	}
}

// StepDown ends this replica's time as leader. It keeps only what is stored.
func (n *Node) StepDown() {
	n.leading, n.watching, n.dirty, n.leaseUntil, n.records = false, false, false, 0, 0
	for _, c := range n.sorted {
		c.vote, c.pendingVote = vote{}, nil
		if c.durable == nil {
			c.tenure = tenure{}
		} else {
			*c.held = *c.durable
		}
	}
}

// Follow takes a state that the leader stored, so that this replica renews
// the same terms (S3). It reports whether the state was new enough to use.
//
// Give a leader each version of the store too. Renewals write nothing, so it
// would otherwise never find out that its store was deleted or restored.
func (n *Node) Follow(uid string, s State) bool {
	if n.leading && (uid != n.uid || s.Writes < n.watched || s.Self != n.self && s.Writes >= n.firstWrite) {
		n.RequestWrite() // The write fails if the store is no longer this leader's.
	}
	n.watched, n.watching = s.Writes, n.leading
	if n.leading || s.Self == n.self && s.UID == uid && s.Writes < n.stored {
		return false
	}
	n.load(uid, s)
	return true
}

// checkWatch asks for a write if the watch stays behind the last one. A watch may
// skip versions, and then a store that went back looks like a watch that lags.
func (n *Node) checkWatch() {
	const patience = 10
	if !n.watching || n.watched >= n.stored {
		n.roundsBehind = 0
	} else if n.roundsBehind++; n.roundsBehind%patience == 0 {
		n.RequestWrite()
	}
}

// load replaces the holdings with those of a stored state.
func (n *Node) load(uid string, s State) {
	n.uid, n.issued, n.stored, n.runs = uid, s.Writes, s.Writes, s.Runs
	for _, m := range s.Peers {
		p := n.peer(m.Member.Name())
		if p.Member == "" || m.retired(p.Member) || m.Member == p.Member && m.Mark.Writes > p.Mark.Writes {
			p.Memory = m
		}
	}
	holdings := map[Seat]Holding{}
	if s.own(n.name, uid) {
		n.self = s.Self
		for _, h := range s.Holdings {
			holdings[h.Seat] = h
			n.seatState(h.Seat)
		}
	}
	for _, r := range s.Records {
		n.learn(n.seatState(r.Seat), r.Record.Base)
	}
	for _, c := range n.sorted {
		h, ok := holdings[c.seat]
		if !ok || superseded(h.Base, c.base) {
			n.drop(c)
			continue
		}
		if c.held == nil || c.held.Base.Holder != h.Base.Holder || c.held.Base.Since != h.Base.Since {
			c.tenure = tenure{}
		}
		held := h
		c.held = &held
		n.markDurable(c, h)
	}
}

// markDurable notes that a holding is stored, and renews a new term at once.
func (n *Node) markDurable(c *seatState, h Holding) {
	if c.durable != nil && *c.durable == h {
		return
	}
	if c.durable == nil || c.durable.Base != h.Base || c.durable.Pin != h.Pin {
		c.jointUntil = 0
		n.scheduleAt(c, 0)
	}
	c.durable = &h
	n.learn(c, h.Base)
	n.markChanged(c)
}

// RequestWrite asks for a write, and returns its number.
func (n *Node) RequestWrite() uint64 {
	n.dirty = n.leading
	return n.issued + 1
}

// Stored is the number of the latest write known to be durable.
func (n *Node) Stored() uint64 { return n.stored }

// Snapshot returns the state to store, if a write is needed and none is under
// way. Retry the write until it lands and call Saved, or call StepDown.
func (n *Node) Snapshot(now clock.Time) (State, bool) {
	if !n.dirty || n.issued != n.stored || !n.Voting(now) {
		return State{}, false
	}
	n.dirty = false
	n.issued++
	n.runs[len(n.runs)-1].Last = n.issued
	s := State{Self: n.self, UID: n.uid, Writes: n.issued, Runs: slices.Clone(n.runs)}
	for _, p := range n.peers {
		if p.Member != "" {
			s.Peers = append(s.Peers, p.Memory)
		}
	}
	slices.SortFunc(s.Peers, func(a, b Memory) int { return cmp.Compare(a.Member, b.Member) })
	for _, c := range n.sorted {
		if c.vote.Record != (Record{}) {
			s.Records = append(s.Records, StoredRecord{Seat: c.seat, Record: c.vote.Record})
		}
		if c.held != nil {
			s.Holdings = append(s.Holdings, *c.held)
		}
	}
	return s, true
}

// Saved says that a state from Snapshot is durable.
func (n *Node) Saved(s State) {
	if !n.leading || s.Writes != n.issued {
		return
	}
	n.stored = s.Writes
	if s.Writes == n.firstWrite {
		n.nextRound, n.next = 0, 0
	}
	for _, h := range s.Holdings {
		if c := n.seats[h.Seat]; c.held != nil && c.held.Base.Holder == h.Base.Holder && c.held.Base.Since == h.Base.Since {
			c.renewNow = c.renewNow || c.durable == nil || c.durable.Base != h.Base
			n.markDurable(c, h)
		}
	}
}
