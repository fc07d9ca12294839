package seat

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	// Round is the time between renewals.
	Round = time.Second
	// reachWindow is how long an answer counts as proof that a voter is reachable.
	reachWindow = 3500 * time.Millisecond
)

// Node is one replica's side of every seat. It is not safe for concurrent use.
type Node struct {
	name string
	rand *rand.Rand

	// self is empty until a store has been read.
	self MemberID
	uid  string
	runs []run
	// leading says that this replica owns the store, and leaseUntil how long it may answer (S1).
	leading    bool
	leaseUntil clock.Time
	// warmUpUntil is when a starting voter stops waiting for the others to check its store.
	warmUpUntil clock.Time
	// issued numbers the latest write handed out, stored the latest known durable,
	// and firstWrite the one that began this run as leader.
	issued, stored, firstWrite uint64
	// dirty says that there is something to write.
	dirty bool
	// watched is the write that Follow last saw. watching says that it was called
	// during this run as leader, and roundsBehind counts the rounds for which it has lagged.
	watched      uint64
	watching     bool
	roundsBehind int

	voters []string
	// unidentified are members that a Force order names, and that must be asked for their ids.
	unidentified []string
	// limits has each group's maxActive (V8).
	limits map[string]int
	// records counts the seats for which this voter has a record.
	records int
	peers   map[string]*peer
	seats   map[Seat]*seatState
	// sorted has the seats in a fixed order, so that the same inputs give the same outputs.
	sorted []*seatState
	// changed has the seats whose View changed since Changed was last called.
	changed []*seatState

	// nextRound is when every seat is next visited, and next when any is.
	nextRound, next clock.Time
	outbox          []Outgoing
}

// seatState is all that this replica knows of one seat.
type seatState struct {
	seat Seat
	spec LeaseSpec
	vote vote
	observed
	tenure
	candidacy
	// ending is the release or revocation that is being repeated, or nil.
	ending  *ballot
	changed bool
}

// LeaseSpec is what the caller wants of a seat.
type LeaseSpec struct {
	// TTL and Stop are the lease's length and the time that pods need to exit.
	// With a zero TTL, a held seat keeps the values that it has.
	TTL, Stop time.Duration
	// Watch keeps the View current by asking the voters.
	Watch bool
	// Campaign takes the seat as soon as the voters allow.
	Campaign bool
	// Retake wins a new tenure of a seat that this member is leaving, and has not released (H8).
	Retake bool
	// Pin asks that a held seat never lapse (P1).
	Pin bool
	// Abandon asks for that with no write, as this member is being removed (P3).
	Abandon bool
	// Force marks the campaign as an operator's. The members named in Voters
	// then replace the seat's voters.
	Force  bool
	Voters []string
}

// NewNode returns the node of the named member. Its randomness comes only from r.
func NewNode(name string, r *rand.Rand) *Node {
	return &Node{name: name, rand: r, limits: map[string]int{}, peers: map[string]*peer{}, seats: map[Seat]*seatState{}}
}

// Self is this member's identity, or empty before a store has been read.
func (n *Node) Self() MemberID { return n.self }

// SetVoters names the voters that this member's Fleet wants.
func (n *Node) SetVoters(names []string) {
	n.voters = slices.Sorted(slices.Values(names))
	n.nextRound, n.next = 0, 0
}

// SetLimit makes this voter refuse to fill more than the given number of a
// group's seats (V8). Zero lifts the limit.
func (n *Node) SetLimit(group string, seats int) {
	if seats == 0 {
		delete(n.limits, group)
		return
	}
	n.limits[group] = seats
}

// SetLease says until when this replica's leader Lease is valid.
func (n *Node) SetLease(until clock.Time) { n.leaseUntil = until }

// Voting reports whether this replica may vote, campaign and write now (S1).
func (n *Node) Voting(now clock.Time) bool { return n.leading && now < n.leaseUntil }

// SetSpec replaces the spec for a seat.
func (n *Node) SetSpec(s Seat, w LeaseSpec) {
	c := n.seatState(s)
	if w.Campaign && !c.spec.Campaign || w.Retake && !c.spec.Retake || w.Force && !c.spec.Force || w.Abandon && !c.spec.Abandon {
		n.scheduleAt(c, 0)
	}
	for _, name := range w.Voters {
		if n.peer(name).Member == "" && !slices.Contains(n.unidentified, name) {
			n.unidentified = append(n.unidentified, name)
		}
	}
	c.spec = w
	n.applySpec(c)
}

// ExpectRelease says that a seat's holder has just released it. A candidate that is not
// one of its voters would otherwise find out only with the next round.
func (n *Node) ExpectRelease(now clock.Time, s Seat) {
	c := n.seatState(s)
	if c.releasedAt = now; c.spec.Campaign {
		n.scheduleAt(c, now)
	}
}

// Tick returns the requests that are due, and when to call it again at the
// latest. Call it after every other method too.
func (n *Node) Tick(now clock.Time) ([]Outgoing, clock.Time) {
	if n.self == "" {
		return nil, now.Add(Round)
	}
	if now >= n.next {
		round := now >= n.nextRound
		if round {
			n.nextRound = now.Add(Round)
			n.checkWatch()
			for _, name := range slices.Concat(n.voters, n.unidentified, []string{n.name}) {
				n.outgoing(name)
			}
			n.unidentified = nil
		}
		n.next = n.nextRound
		for _, c := range n.sorted {
			n.tickSeat(now, c, round)
		}
	}
	out := n.outbox
	n.outbox = nil
	return out, n.next
}

// tickSeat sends what is due for one seat. round says that a new round begins.
func (n *Node) tickSeat(now clock.Time, c *seatState, round bool) {
	due := c.due <= now
	if due {
		c.due = never
	}
	if round || due {
		n.renew(now, c)
		asked := n.campaign(now, c)
		if round {
			n.resendEnd(now, c)
		}
		if round && !asked {
			n.query(now, c)
		}
	}
	n.next = min(n.next, c.due)
}

const never = clock.Time(1<<63 - 1)

// scheduleAt makes Tick visit a seat at the given time, ahead of the next round.
func (n *Node) scheduleAt(c *seatState, at clock.Time) {
	c.due = min(c.due, at)
	n.next = min(n.next, at)
}

// Changed returns the seats whose View changed, other than by time passing.
func (n *Node) Changed() (seats []Seat) {
	for _, c := range n.changed {
		c.changed = false
		seats = append(seats, c.seat)
	}
	n.changed = n.changed[:0]
	return seats
}

func (n *Node) markChanged(c *seatState) {
	if !c.changed {
		c.changed = true
		n.changed = append(n.changed, c)
	}
}

// seatState returns the state of a seat, which it creates if need be.
func (n *Node) seatState(s Seat) *seatState {
	c := n.seats[s]
	if c == nil {
		c = &seatState{seat: s}
		c.due = never
		n.seats[s] = c
		i, _ := slices.BinarySearchFunc(n.sorted, s, func(c *seatState, s Seat) int { return c.seat.compare(s) })
		n.sorted = slices.Insert(n.sorted, i, c)
	}
	return c
}
