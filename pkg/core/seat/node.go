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
	// speaking says that this replica owns the store, and leaseUntil how long it may answer (S1).
	speaking   bool
	leaseUntil clock.Time
	// warmUntil is when a starting voter stops waiting for the others to check its store.
	warmUntil clock.Time
	// issued numbers the latest write handed out, stored the latest known durable,
	// and firstWrite the one that began this run as speaker.
	issued, stored, firstWrite uint64
	dirty                      bool
	// watched is the write that Follow last saw. watching says that it was called
	// during this run as speaker, and unseen for how many rounds it has been behind.
	watched  uint64
	watching bool
	unseen   int

	voters []string
	// wantedSet caches the voters' ids. It is cleared when one of them changes.
	wantedSet Set
	// strangers are named by a force order, and must be asked for their ids.
	strangers []string
	limits    map[string]int
	// records counts the claims for which this voter has a record.
	records int
	peers   map[string]*peer
	claims  map[Seat]*claim
	// order has the claims sorted by seat, so that the same inputs give the same outputs.
	order []*claim
	// changed has the claims whose View changed since Changed was last called.
	changed []*claim

	nextRound, next clock.Time
	outbox          []Outgoing
}

// claim is all that this replica knows of one seat.
type claim struct {
	seat Seat
	wish LeaseSpec
	vote vote
	sighting
	tenure
	candidacy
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
	return &Node{name: name, rand: r, limits: map[string]int{}, peers: map[string]*peer{}, claims: map[Seat]*claim{}}
}

// Self is this member's identity, or empty before a store has been read.
func (n *Node) Self() MemberID { return n.self }

// SetVoters names the voters that this member's Fleet wants.
func (n *Node) SetVoters(names []string) {
	n.voters, n.wantedSet = slices.Sorted(slices.Values(names)), ""
	n.nextRound, n.next = 0, 0
}

// Voters names the voters that this member's Fleet wants. The caller must not change them.
func (n *Node) Voters() []string { return n.voters }

// SetLimit makes this voter refuse to fill more than the given number of a
// group's seats (V8). Zero lifts the limit.
func (n *Node) SetLimit(group string, seats int) {
	if seats == 0 {
		delete(n.limits, group)
		return
	}
	n.limits[group] = seats
}

// SetLease says until when this replica's speaker Lease is valid.
func (n *Node) SetLease(until clock.Time) { n.leaseUntil = until }

// Voting says whether this replica may vote, campaign and write now (S1).
func (n *Node) Voting(now clock.Time) bool { return n.speaking && now < n.leaseUntil }

// Want replaces the wish for a seat.
func (n *Node) Want(s Seat, w LeaseSpec) {
	c := n.claim(s)
	if w.Campaign && !c.wish.Campaign || w.Retake && !c.wish.Retake || w.Force && !c.wish.Force || w.Abandon && !c.wish.Abandon {
		n.wake(c, 0)
	}
	for _, name := range w.Voters {
		if n.peer(name).Member == "" && !slices.Contains(n.strangers, name) {
			n.strangers = append(n.strangers, name)
		}
	}
	c.wish = w
	n.adjust(c)
}

// Expect says that a seat's holder has just released it. A candidate that is not
// one of its voters would otherwise find out only with the next round.
func (n *Node) Expect(now clock.Time, s Seat) {
	c := n.claim(s)
	if c.releasedAt = now; c.wish.Campaign {
		n.wake(c, now)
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
			n.doubtStore()
			for _, name := range n.voters {
				n.outgoing(name)
			}
			for _, name := range n.strangers {
				n.outgoing(name)
			}
			n.strangers = nil
			n.outgoing(n.name)
		}
		n.next = n.nextRound
		for _, c := range n.order {
			n.tend(now, c, round)
		}
	}
	out := n.outbox
	n.outbox = nil
	return out, n.next
}

func (n *Node) tend(now clock.Time, c *claim, round bool) {
	due := c.due <= now
	if due {
		c.due = never
	}
	if round || due {
		n.keep(now, c)
		asked := n.campaign(now, c)
		if round {
			n.finish(now, c)
		}
		if round && !asked {
			n.watch(now, c)
		}
	}
	n.next = min(n.next, c.due)
}

const never = clock.Time(1<<63 - 1)

// wake makes Tick tend a seat at the given time, ahead of the next round.
func (n *Node) wake(c *claim, at clock.Time) {
	c.due = min(c.due, at)
	n.next = min(n.next, at)
}

// Changed returns the seats whose View changed, other than by time passing.
func (n *Node) Changed(seats []Seat) []Seat {
	for _, c := range n.changed {
		c.changed = false
		seats = append(seats, c.seat)
	}
	n.changed = n.changed[:0]
	return seats
}

func (n *Node) note(c *claim) {
	if !c.changed {
		c.changed = true
		n.changed = append(n.changed, c)
	}
}

func (n *Node) claim(s Seat) *claim {
	c := n.claims[s]
	if c == nil {
		c = &claim{seat: s}
		c.due = never
		n.claims[s] = c
		i, _ := slices.BinarySearchFunc(n.order, s, func(c *claim, s Seat) int { return c.seat.compare(s) })
		n.order = slices.Insert(n.order, i, c)
	}
	return c
}
