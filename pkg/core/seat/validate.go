package seat

import (
	"errors"
	"fmt"
	"regexp"
	"time"
)

// Limits on what a message or a store may hold.
const (
	// MaxSeats is the most seats that a group may have.
	MaxSeats = 16
	// MaxOps is the most that one request may ask.
	MaxOps = 1 << 16
	// MaxRecords is the most seats that a voter remembers, those of deleted groups included.
	MaxRecords = 8000
	maxTerm    = 1 << 53
	maxHold    = time.Hour
	maxGroup   = 128
	// maxSets is in bytes: some 25 sets of 7 voters with the longest names.
	maxSets = 16 << 10
)

const memberForm = `[a-z0-9-]{1,63}/[0-9a-f]{1,32}`

var (
	memberPattern = regexp.MustCompile(`^` + memberForm + `$`)
	setsPattern   = regexp.MustCompile(`^` + memberForm + `([, ]` + memberForm + `)*$`)
)

// checker keeps the first fault that it finds. Most seats of a message share
// their holder and sets, so it matches each only when it changes.
type checker struct {
	err      error
	goodOne  MemberID
	goodSets Sets
}

func (c *checker) must(ok bool, fault string) {
	if !ok && c.err == nil {
		c.err = errors.New(fault)
	}
}

func (c *checker) member(m MemberID) {
	if m != "" && m != c.goodOne {
		c.must(memberPattern.MatchString(string(m)), "a member's id is malformed")
		c.goodOne = m
	}
}

func (c *checker) sets(s Sets) {
	if s != "" && s != c.goodSets {
		c.must(len(s) <= maxSets && setsPattern.MatchString(string(s)), "a set of voters is malformed")
		c.goodSets = s
	}
}

func (c *checker) seat(s Seat) {
	c.must(s.Group != "" && len(s.Group) <= maxGroup && s.Index >= 0 && s.Index < MaxSeats, "a seat's name or number is out of range")
}

func (c *checker) hold(d time.Duration) { c.must(d >= 0 && d <= maxHold, "a duration is out of range") }

func (c *checker) base(b Base) {
	c.must(b == Base{} || b.Term < maxTerm && b.Since > 0 && b.Since <= b.Term && b.Holder != "" && b.Sets != "", "a won term is incomplete")
	c.member(b.Holder)
	c.sets(b.Sets)
}

func (c *checker) record(r Record) {
	c.must(r.Term < maxTerm && r.Floor <= maxTerm && r.Base.Term <= r.Term, "a record's terms are out of order")
	c.member(r.Holder)
	c.hold(r.Hold)
	c.base(r.Base)
	c.sets(r.Tried)
}

func (c *checker) memory(m Memory) {
	c.member(m.Member)
	c.sets(Sets(m.Retired))
}

// Validate checks a base that came from outside.
func (b Base) Validate() error {
	var c checker
	c.base(b)
	return c.err
}

// Validate checks a request that came from outside.
func (r Request) Validate() error {
	var c checker
	c.must(r.From != "", "it names no sender")
	c.must(len(r.Ops) <= MaxOps, "it has too many seats")
	c.member(r.From)
	c.memory(r.Seen)
	for _, op := range r.Ops {
		c.seat(op.Seat)
		c.must(op.Term < maxTerm, "a term is out of range")
		c.base(op.Base)
		c.sets(op.Sets)
		c.hold(op.Hold)
		switch op.Kind {
		case Look, Release, Revoke:
		case Vote:
			c.must(op.Sets != "", "a vote names no voters")
		case Renew:
			c.must(op.Base.Holder == r.From && op.Hold > 0, "a renewal is not the sender's own")
		default:
			return fmt.Errorf("unknown operation %.20q", op.Kind)
		}
	}
	return c.err
}

// Validate checks a reply that came from outside.
func (r Reply) Validate() error {
	var c checker
	c.must(r.From != "", "it names no sender")
	c.member(r.From)
	c.memory(r.Seen)
	for _, a := range r.Answers {
		c.record(a.Record)
		c.hold(a.Left)
		c.must(a.Idle >= 0, "a duration is out of range")
	}
	return c.err
}

// Validate checks a state that was read from a store.
func (s State) Validate() error {
	var c checker
	c.must(s.Self != "" && s.UID != "" && len(s.Runs) > 0, "it does not say whose it is")
	c.member(s.Self)
	for _, m := range s.Peers {
		c.must(m.Member != "", "a peer has no id")
		c.memory(m)
	}
	for _, r := range s.Records {
		c.seat(r.Seat)
		c.record(r.Record)
	}
	for _, h := range s.Holdings {
		c.seat(h.Seat)
		c.base(h.Base)
		c.member(h.From)
		c.must(h.Base.Holder == s.Self, "it holds another member's seat")
		c.must(h.TTL > 0 && h.Pin >= Unpinned && h.Pin <= PinGranted, "a held seat is incomplete")
		c.hold(h.TTL)
		c.hold(h.Stop)
	}
	return c.err
}
