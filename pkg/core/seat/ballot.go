package seat

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// ballot is one Op sent to several voters at one moment, and its tally.
type ballot struct {
	seat *seatState
	op   Op
	from MemberID
	sent clock.Time
	// ttl and stop are the values that a renewal's hold was made from.
	ttl, stop time.Duration
	// since is the tenure that a vote would extend, or 0 for a new one.
	since uint64
	// retake says that the new tenure follows one that this member is leaving.
	retake bool
	// quorum has the sets whose grants count. In addition, every voter in everyone must grant.
	quorum   Sets
	everyone Set

	// heard has the voters that answered, and granted those of them that agreed.
	granted, heard []MemberID
	// longestHold is the longest hold that a granting voter reported.
	longestHold time.Duration
	// decided says that the result has been acted on, so that later answers change nothing.
	decided bool
}

// send queues a ballot's Op for each of its voters that has not answered.
func (n *Node) send(now clock.Time, b *ballot) {
	b.from, b.op.Seat = n.self, b.seat.seat
	if b.sent == 0 {
		b.sent = now
	}
	for m := range b.quorum.Voters().Members() {
		if slices.Contains(b.heard, m) {
			continue
		}
		out := n.outgoing(m.Name())
		if k := len(out.ballots); k == 0 || out.ballots[k-1] != b {
			out.Request.Ops = append(out.Request.Ops, b.op)
			out.ballots = append(out.ballots, b)
		}
	}
}

// outgoing returns the request that is being assembled for a voter (H7).
func (n *Node) outgoing(to string) *Outgoing {
	for i := range n.outbox {
		if n.outbox[i].To == to {
			return &n.outbox[i]
		}
	}
	n.outbox = append(n.outbox, Outgoing{To: to, Request: Request{From: n.self, Seen: n.peer(to).Memory}})
	return &n.outbox[len(n.outbox)-1]
}

// Replied takes the reply to a request that Tick returned.
func (n *Node) Replied(now clock.Time, out Outgoing, reply Reply) error {
	if reply.From.Name() != out.To {
		return fmt.Errorf("%w: %s answered as %s", ErrImpostor, out.To, reply.From.Name())
	}
	if len(reply.Answers) != len(out.ballots) {
		return errors.New("the reply does not answer the request")
	}
	if !n.recordReply(now, out, reply) {
		return nil
	}
	n.checkStore(now, out.To, reply.Seen)
	for i, b := range out.ballots {
		a := reply.Answers[i]
		n.checkBase(now, b.seat, a.Record.Base)
		n.observe(now, b.seat, a)
		if out.To != n.name {
			b.seat.lookedAt = max(b.seat.lookedAt, b.sent)
		}
		if b.from != n.self || slices.Contains(b.heard, reply.From) {
			continue
		}
		b.heard = append(b.heard, reply.From)
		if a.Granted {
			b.granted = append(b.granted, reply.From)
			b.longestHold = max(b.longestHold, a.Record.Hold)
		} else if b.op.Probe && a.Left > 0 && a.Left < Round {
			n.scheduleAt(b.seat, now.Add(a.Left+a.Left/50+time.Millisecond))
		}
		switch b.op.Kind {
		case Vote:
			n.tallyVote(now, b, a)
		case Renew:
			n.tallyRenewal(now, b, a)
		case Look, Release, Revoke:
		}
	}
	return nil
}

// majority reports whether the ballot has won. A running holder may count half of a set as its
// majority, if a reply to this very ballot shows that a voter of that set was replaced (C3).
func (b *ballot) majority(now clock.Time) bool {
	var heard []MemberID
	if now < b.seat.runUntil {
		heard = b.heard
	}
	if b.retake { // An earlier leader may have released the seat, and then no hold backs the lease.
		heard = nil
	}
	return b.quorum.majority(b.granted, heard) && b.everyone.unanimous(b.granted)
}
