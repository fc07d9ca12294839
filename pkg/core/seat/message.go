package seat

import (
	"cmp"
	"time"
)

// Seat is the right to run one group. A group has one for each cluster that may be active.
type Seat struct {
	Group string `json:"group"`
	Index int    `json:"index,omitempty"`
}

func (s Seat) compare(o Seat) int {
	return cmp.Or(cmp.Compare(s.Group, o.Group), cmp.Compare(s.Index, o.Index))
}

// Base is a term that was won, with its voters.
type Base struct {
	Term   uint64   `json:"term,omitempty"`
	Holder MemberID `json:"holder,omitempty"`
	Sets   Sets     `json:"sets,omitempty"`
	// Since is the term with which the holder took the seat. It names the whole
	// tenure, during which the holder may win higher terms.
	Since uint64 `json:"since,omitempty"`
}

// Record is what a voter stores for one seat.
type Record struct {
	Term   uint64   `json:"term,omitempty"`
	Holder MemberID `json:"holder,omitempty"`
	// Floor is the lowest term that the holder may renew.
	Floor uint64        `json:"floor,omitempty"`
	Hold  time.Duration `json:"hold,omitempty"`
	Base  Base          `json:"base,omitzero"`
	// Tried are the sets that were proposed for the first term (C4).
	Tried Sets `json:"tried,omitempty"`
	// Pinned says that the hold does not run out (P1).
	Pinned bool `json:"pinned,omitempty"`
}

// Kind is what an Op asks for.
type Kind string

// The kinds of Op.
const (
	// Look only asks for the record.
	Look Kind = "look"
	// Vote picks a term's winner, and reserves no time (V1).
	Vote Kind = "vote"
	// Renew reserves time for the winner (V2).
	Renew Kind = "renew"
	// Release ends a term and frees the seat (V3).
	Release Kind = "release"
	// Revoke ends a term, and lets the time already reserved run out (V7).
	Revoke Kind = "revoke"
)

// Op is one question about one seat.
type Op struct {
	Seat Seat `json:"seat"`
	Kind Kind `json:"kind"`
	// Probe asks whether a vote or renewal would be granted, and changes nothing (V6).
	Probe bool `json:"probe,omitempty"`
	// Term is the term to vote for or to end.
	Term uint64 `json:"term,omitempty"`
	// Base is the highest base that a candidate knows, or the term to renew.
	Base Base `json:"base,omitzero"`
	// Sets are the voters that the term voted for will have.
	Sets Sets          `json:"sets,omitempty"`
	Hold time.Duration `json:"hold,omitempty"`
	// Pin makes a renewal last until the holder or an operator ends it (P1).
	Pin bool `json:"pin,omitempty"`
	// Force marks a vote that an operator ordered.
	Force bool `json:"force,omitempty"`
}

// Answer is a voter's answer to one Op (V6).
type Answer struct {
	Granted bool   `json:"granted,omitempty"`
	Record  Record `json:"record,omitzero"`
	// Left is how long the voter will go on refusing a new holder.
	Left time.Duration `json:"left,omitempty"`
	// Idle is how long ago it last granted a renewal, or started.
	Idle time.Duration `json:"idle,omitempty"`
}

// Request carries all that a member has to ask of one voter (H7). With no Ops,
// it still tests the path and compares stores.
type Request struct {
	From MemberID `json:"from"`
	// Seen is what the sender remembers of the voter's store.
	Seen Memory `json:"seen,omitzero"`
	Ops  []Op   `json:"ops,omitempty"`
}

// Reply has one Answer for each Op of a Request.
type Reply struct {
	From MemberID `json:"from"`
	Mark Mark     `json:"mark"`
	// Seen is what the voter remembers of the asker's store.
	Seen    Memory   `json:"seen,omitzero"`
	Answers []Answer `json:"answers,omitempty"`
}

// Outgoing is a request to send. Hand it back to Node.Replied with the reply.
// It may be lost, delayed, repeated or reordered.
type Outgoing struct {
	// To is a member's name, which may be the sender's own.
	To      string
	Request Request
	// ballots has the ballot that each Op belongs to.
	ballots []*ballot
}

// Hold is how long a voter keeps a seat for a silent holder. The factor covers
// two clocks that are each 1% off; the margin covers the time to act.
func Hold(ttl, stop time.Duration) time.Duration {
	return ttl + stop + (ttl+stop)/50 + 2*time.Second
}
