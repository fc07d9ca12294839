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

// own says whether the state is this member's, in the store that it was written to.
func (s State) own(name, uid string) bool { return s.UID == uid && s.Self.Name() == name }

// Speak makes this replica the speaker, from the state that it found on claiming
// the store (S2). The state of a new store is the zero State.
func (n *Node) Speak(now clock.Time, uid string, s State) {
	wentBack := s.Self == n.self && s.Writes < n.stored
	n.Silence()
	n.load(uid, s)
	n.speaking, n.warmUntil = true, now.Add(warmUp)
	n.nextRound, n.next = 0, 0
	for _, p := range n.peers {
		p.compared = false
	}
	if !s.own(n.name, uid) || wentBack {
		n.becomeNew()
		return
	}
	n.beginRun()
	n.records = len(s.Records)
	for _, r := range s.Records {
		c := n.claim(r.Seat)
		c.vote = vote{Record: r.Record, expiry: now.Add(r.Record.Hold), renewedAt: now} // V5
		n.observe(now, c, c.vote.answer(now, false))
	}
}

// Silence ends this replica's time as speaker. It keeps only what is stored.
func (n *Node) Silence() {
	n.speaking, n.watching, n.dirty, n.leaseUntil, n.records = false, false, false, 0, 0
	for _, c := range n.order {
		c.vote, c.poll = vote{}, nil
		if c.durable == nil {
			c.tenure = tenure{}
		} else {
			*c.held = *c.durable
		}
	}
}

// Follow takes in a state that the speaker stored, so that this replica renews
// the same terms (S3). It says whether the state was new enough to use.
//
// Give a speaker each version of the store too. Renewals write nothing, so it
// would otherwise never find out that its store was deleted or restored.
func (n *Node) Follow(uid string, s State) bool {
	if n.speaking && (uid != n.uid || s.Writes < n.watched || s.Self != n.self && s.Writes >= n.firstWrite) {
		n.Touch() // The write fails if the store is no longer this speaker's.
	}
	n.watched, n.watching = s.Writes, n.speaking
	if n.speaking || s.Self == n.self && s.UID == uid && s.Writes < n.stored {
		return false
	}
	n.load(uid, s)
	return true
}

// doubtStore asks for a write if the watch stays behind the last one. A watch may
// skip versions, and then a store that went back looks like a watch that lags.
func (n *Node) doubtStore() {
	const patience = 10
	if !n.watching || n.watched >= n.stored {
		n.unseen = 0
	} else if n.unseen++; n.unseen%patience == 0 {
		n.Touch()
	}
}

func (n *Node) load(uid string, s State) {
	n.uid, n.issued, n.stored, n.runs = uid, s.Writes, s.Writes, s.Runs
	for _, m := range s.Peers {
		p := n.peer(m.Member.Name())
		if p.Member == "" || m.retired(p.Member) || m.Member == p.Member && m.Mark.Writes > p.Mark.Writes {
			p.Memory, n.wantedSet = m, ""
		}
	}
	holdings := map[Seat]Holding{}
	if s.own(n.name, uid) {
		n.self = s.Self
		for _, h := range s.Holdings {
			holdings[h.Seat] = h
			n.claim(h.Seat)
		}
	}
	for _, r := range s.Records {
		n.learn(n.claim(r.Seat), r.Record.Base)
	}
	for _, c := range n.order {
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
		n.settle(c, h)
	}
}

// settle notes that a holding is stored, and renews a new term at once.
func (n *Node) settle(c *claim, h Holding) {
	if c.durable != nil && *c.durable == h {
		return
	}
	if c.durable == nil || c.durable.Base != h.Base || c.durable.Pin != h.Pin {
		c.settledAt = 0
		n.wake(c, 0)
	}
	c.durable = &h
	n.learn(c, h.Base)
	n.note(c)
}

// Touch asks for a write, and returns its number.
func (n *Node) Touch() uint64 {
	n.dirty = n.speaking
	return n.issued + 1
}

// Stored is the number of the latest write known to be durable.
func (n *Node) Stored() uint64 { return n.stored }

// Snapshot returns the state to store, if a write is needed and none is under
// way. Retry the write until it lands and call Saved, or call Silence.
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
	for _, c := range n.order {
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
	if !n.speaking || s.Writes != n.issued {
		return
	}
	n.stored = s.Writes
	if s.Writes == n.firstWrite {
		n.nextRound, n.next = 0, 0
	}
	for _, h := range s.Holdings {
		if c := n.claims[h.Seat]; c.held != nil && c.held.Base.Holder == h.Base.Holder && c.held.Base.Since == h.Base.Since {
			c.renewNow = c.renewNow || c.durable == nil || c.durable.Base != h.Base
			n.settle(c, h)
		}
	}
}
