package seat

import (
	"errors"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// ErrNotLeader means that this replica may not answer as a voter now (S1).
var ErrNotLeader = errors.New("the replica of Baton that answered does not vote for its cluster, or cannot reach its API server")

// ErrImpostor means that a message names another member than its connection proved.
var ErrImpostor = errors.New("the message is in another member's name")

// vote is the voter's side of one seat.
type vote struct {
	Record
	// expiry is when a new holder may be granted. It is never stored (V5).
	expiry    clock.Time
	renewedAt clock.Time
	// write is the number of the write that stores Record as it is now.
	write uint64
}

// Handle answers a request from the named member. The reply must not leave
// until Stored has reached the returned write (V4); pass it through Stamp then.
func (n *Node) Handle(now clock.Time, from string, req Request) (reply Reply, write uint64, err error) {
	if req.From.Name() != from {
		return Reply{}, 0, fmt.Errorf("%w: %s spoke as %s", ErrImpostor, from, req.From.Name())
	}
	if !n.Voting(now) {
		return Reply{}, 0, ErrNotLeader
	}
	n.checkStore(now, from, req.Seen)
	reply = Reply{From: n.self, Seen: n.peer(from).Memory, Answers: make([]Answer, len(req.Ops))}
	write = n.firstWrite
	for i, op := range req.Ops {
		c := n.seats[op.Seat]
		if c == nil {
			if op.Kind == Look {
				continue
			}
			c = n.seatState(op.Seat)
		}
		before := c.vote.Record
		granted := n.allowed(now, c, req.From, op) && c.vote.apply(now, req.From, op)
		if c.vote.Record != before {
			if c.vote.write = n.RequestWrite(); before == (Record{}) {
				n.records++
			}
		}
		if granted && !op.Probe {
			write = max(write, c.vote.write)
		}
		reply.Answers[i] = c.vote.answer(now, granted)
		n.observe(now, c, reply.Answers[i])
		if !granted {
			reply.Answers[i].Left = max(reply.Answers[i].Left, n.warmUpUntil.Sub(now))
		}
	}
	return reply, write, nil
}

// Full reports whether this voter takes on no more seats (V9).
func (n *Node) Full() bool { return n.records >= MaxRecords }

// Stamp adds the store's latest write to a reply, as that leaves.
func (n *Node) Stamp(reply Reply) Reply {
	reply.Mark = Mark{Run: n.runs[len(n.runs)-1].Run, Writes: n.stored}
	return reply
}

// allowed applies the refusals that do not depend on the seat's record.
func (n *Node) allowed(now clock.Time, c *seatState, from MemberID, op Op) bool {
	if now < n.warmUpUntil && (op.Kind == Vote || op.Probe) {
		return false // C5: no cluster may start on the grant of a store that may have been restored.
	}
	if n.Full() && c.vote.Record == (Record{}) {
		return false // V9: a full voter takes no new seat.
	}
	if op.Kind == Vote && c.spec.Abandon && c.held != nil && from != n.self && !op.Force {
		return false // P3: a member that is being removed keeps its seat pinned.
	}
	if limit := n.limits[op.Seat.Group]; op.Kind == Vote && limit > 0 && op.Seat.Index >= limit {
		return from == c.vote.Base.Holder && c.vote.Floor <= c.vote.Base.Term && now < c.vote.expiry // V8: beyond maxActive, only a holder that still renews gets a vote.
	}
	return true
}

// apply reports whether op is granted, and carries it out unless it is a probe.
func (v *vote) apply(now clock.Time, from MemberID, op Op) bool {
	switch op.Kind {
	case Vote:
		return v.elect(now, from, op)
	case Renew:
		return v.renew(now, from, op)
	case Release, Revoke:
		return v.end(now, from, op)
	default:
		return false
	}
}

// elect decides on a vote (V1). A probe asks about whichever term comes next.
func (v *vote) elect(now clock.Time, from MemberID, op Op) bool {
	first := op.Base.Term == 0
	// A voter may have missed the higher term that ended the pin (P2). The pinned
	// cluster itself may come back with a new store (P4).
	pinned := v.Pinned && !op.Force && op.Base.Term == v.Base.Term && from.Name() != v.Holder.Name()
	switch {
	case !op.Probe && op.Term <= v.Term:
		return false
	case op.Base.Term < v.Base.Term:
		return false
	case from != v.Holder && (now < v.expiry || pinned):
		return false
	case first && !op.Force && !op.Sets.Covers(v.Tried): // C4: a first vote must name every set that was tried.
		return false
	case op.Probe:
		return true
	}
	v.Term = op.Term
	if from != v.Holder {
		v.Holder, v.Floor, v.Hold, v.Pinned = from, op.Term, 0, false
	}
	if first {
		v.Tried = op.Sets
	}
	return true
}

// renew decides on a renewal (V2).
func (v *vote) renew(now clock.Time, from MemberID, op Op) bool {
	term, same := op.Base.Term, from == v.Holder
	switch {
	case same && term < v.Floor:
		return false
	case !same && (term < v.Term || now < v.expiry || v.Pinned && term == v.Term):
		return false
	case op.Probe:
		return true
	}
	if !same {
		v.Hold = 0
	}
	// A pin lasts for its term, so that a delayed renewal cannot undo it (P1).
	v.Pinned = op.Pin || v.Pinned && same && term == v.Base.Term
	v.Holder, v.Floor, v.Term, v.Base, v.Tried = from, term, max(v.Term, term), op.Base, ""
	v.Hold = max(v.Hold, op.Hold)
	v.expiry, v.renewedAt = max(v.expiry, now.Add(op.Hold)), now
	return true
}

// end decides on a release (V3) or a revocation (V7).
func (v *vote) end(now clock.Time, from MemberID, op Op) bool {
	if from != v.Holder || op.Term < v.Floor {
		return false
	}
	switch {
	case op.Kind == Release:
		v.Hold, v.expiry = 0, now
	case v.Pinned:
		v.expiry = max(v.expiry, now.Add(v.Hold))
	}
	v.Floor, v.Pinned = op.Term+1, false
	return true
}

func (v *vote) answer(now clock.Time, granted bool) Answer {
	a := Answer{Granted: granted, Record: v.Record, Left: max(0, v.expiry.Sub(now))}
	if v.Base.Term > 0 {
		a.Idle = max(time.Duration(0), now.Sub(v.renewedAt))
	}
	return a
}
