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

// validator keeps the first fault that it finds. Most seats of a message share
// their holder and sets, so it matches each only when it changes.
type validator struct {
	err        error
	lastMember MemberID
	lastSets   Sets
}

func (v *validator) require(ok bool, fault string) {
	if !ok && v.err == nil {
		v.err = errors.New(fault)
	}
}

func (v *validator) member(m MemberID) {
	if m != "" && m != v.lastMember {
		v.require(memberPattern.MatchString(string(m)), "a member's id is malformed")
		v.lastMember = m
	}
}

func (v *validator) sets(s Sets) {
	if s != "" && s != v.lastSets {
		v.require(len(s) <= maxSets && setsPattern.MatchString(string(s)), "a set of voters is malformed")
		v.lastSets = s
	}
}

func (v *validator) seat(s Seat) {
	v.require(s.Group != "" && len(s.Group) <= maxGroup && s.Index >= 0 && s.Index < MaxSeats, "a seat's name or number is out of range")
}

func (v *validator) hold(d time.Duration) {
	v.require(d >= 0 && d <= maxHold, "a duration is out of range")
}

func (v *validator) base(b Base) {
	v.require(b == Base{} || b.Term < maxTerm && b.Since > 0 && b.Since <= b.Term && b.Holder != "" && b.Sets != "", "a won term is incomplete")
	v.member(b.Holder)
	v.sets(b.Sets)
}

func (v *validator) record(r Record) {
	v.require(r.Term < maxTerm && r.Floor <= maxTerm && r.Base.Term <= r.Term, "a record's terms are out of order")
	v.member(r.Holder)
	v.hold(r.Hold)
	v.base(r.Base)
	v.sets(r.Tried)
}

func (v *validator) memory(m Memory) {
	v.member(m.Member)
	v.sets(Sets(m.Retired))
}

// Validate checks a base that came from outside.
func (b Base) Validate() error {
	var v validator
	v.base(b)
	return v.err
}

// Validate checks a request that came from outside.
func (r Request) Validate() error {
	var v validator
	v.require(r.From != "", "it names no sender")
	v.require(len(r.Ops) <= MaxOps, "it has too many seats")
	v.member(r.From)
	v.memory(r.Seen)
	for _, op := range r.Ops {
		v.seat(op.Seat)
		v.require(op.Term < maxTerm, "a term is out of range")
		v.base(op.Base)
		v.sets(op.Sets)
		v.hold(op.Hold)
		switch op.Kind {
		case Look, Release, Revoke:
		case Vote:
			v.require(op.Sets != "", "a vote names no voters")
		case Renew:
			v.require(op.Base.Holder == r.From && op.Hold > 0, "a renewal is not the sender's own")
		default:
			return fmt.Errorf("unknown operation %.20q", op.Kind)
		}
	}
	return v.err
}

// Validate checks a reply that came from outside.
func (r Reply) Validate() error {
	var v validator
	v.require(r.From != "", "it names no sender")
	v.member(r.From)
	v.memory(r.Seen)
	for _, a := range r.Answers {
		v.record(a.Record)
		v.hold(a.Left)
		v.require(a.Idle >= 0, "a duration is out of range")
	}
	return v.err
}

// Validate checks a state that was read from a store.
func (s State) Validate() error {
	var v validator
	v.require(s.Self != "" && s.UID != "" && len(s.Runs) > 0, "it does not say whose it is")
	v.member(s.Self)
	for _, m := range s.Peers {
		v.require(m.Member != "", "a peer has no id")
		v.memory(m)
	}
	for _, r := range s.Records {
		v.seat(r.Seat)
		v.record(r.Record)
	}
	for _, h := range s.Holdings {
		v.seat(h.Seat)
		v.base(h.Base)
		v.member(h.From)
		v.require(h.Base.Holder == s.Self, "it holds another member's seat")
		v.require(h.TTL > 0 && h.Pin >= Unpinned && h.Pin <= PinGranted, "a held seat is incomplete")
		v.hold(h.TTL)
		v.hold(h.Stop)
	}
	return v.err
}
