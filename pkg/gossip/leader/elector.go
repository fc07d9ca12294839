package leader

import (
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	// LeaseDuration is how long a Lease must be seen unchanged before it is taken.
	LeaseDuration = 4 * time.Second
	// RenewInterval is the time between the speaker's renewals.
	RenewInterval = time.Second

	// overdue is how long a replica waits to be notified of a renewal before it reads.
	overdue      = RenewInterval * 3 / 2
	readInterval = 500 * time.Millisecond
	retryDelay   = 300 * time.Millisecond
)

// Action is the kind of a Step.
type Action int

// Each Action says which of the Elector's methods takes its result. A request
// that another write overtook goes to Refused, and any other error to Failed.
const (
	// Wait does nothing until Step.Until, or until there is news for the Elector.
	Wait Action = iota
	// Register creates or updates this replica's registration, with Step.Bid. Call Registered.
	Register
	// Read reads the speaker's Lease, never from a cache. Call Observed.
	Read
	// Create creates the speaker's Lease with no record. Call Observed.
	Create
	// Write stores Step.Lease if the Lease still has its UID and Version. Call Written.
	Write
	// Leave deletes this replica's registration. It is the last step.
	Leave
)

// Step is what an Elector wants done next.
type Step struct {
	Action Action
	Until  clock.Time
	Lease  Lease
	Bid    Bid
}

// Elector decides when one replica takes, renews and gives up the speaker's Lease.
//
// Its driver calls Next, acts on State, carries the step out and reports the
// result, in that order and one step at a time. Notified, Listed, SetStanding and
// Stop may be called between steps. It is not safe for concurrent use.
type Elector struct {
	self    Identity
	state   State
	bidding bidding

	lease Lease // as last seen
	fresh bool  // false if the Lease must be read before it is written
	// ours is true if nobody else can have spoken between this replica's last
	// write and this version of the Lease.
	ours      bool
	unchanged time.Duration // how long successful reads have shown this version
	seenAt    clock.Time
	failing   bool // a request has failed since seenAt

	step    Step // the one in hand
	sentAt  clock.Time
	readAt  clock.Time
	renewAt clock.Time
	retryAt clock.Time

	mustRegister bool
	registerAt   clock.Time

	yielding  bool // it has stopped speaking, and the Lease does not yet say so
	successor string
	stopping  bool
}

// NewElector returns the Elector of a process that has just started.
func NewElector(self Identity) *Elector {
	return &Elector{self: self, mustRegister: true}
}

// State returns what the replica knows. The driver must have stopped speaking,
// if State says so, before it carries out the step that Next returned.
func (e *Elector) State() State {
	state := e.state
	if holder := e.lease.holder(); state.Speaking {
		state.SpeakerAddress = e.self.Address
	} else if holder.Name != e.self.Name && holder.Address != e.self.Address {
		state.SpeakerAddress = holder.Address
	}
	return state
}

// Next returns the next step. Validity is counted from now, so the driver must
// read the clock before it sends anything.
func (e *Elector) Next(now clock.Time) Step {
	if bidder := e.bidding.winner(now); bidder != "" && e.state.Valid(now) {
		e.yield(bidder)
	}
	e.step, e.sentAt = e.choose(now), now
	return e.step
}

func (e *Elector) choose(now clock.Time) Step {
	if e.stopping && !e.yielding {
		return Step{Action: Leave}
	}
	step := Step{Action: Wait, Until: now.Add(RenewInterval)}
	if e.state.Registered || e.state.Speaking || e.yielding {
		step = e.leaseStep(now)
	}
	bid := e.bidding.due(now, e.rival())
	if step.Action != Wait || e.stopping {
		return step
	}
	if !e.mustRegister && bid == (Bid{}) {
		return step
	}
	if now < e.registerAt {
		step.Until = min(step.Until, e.registerAt)
		return step
	}
	return Step{Action: Register, Bid: bid}
}

func (e *Elector) leaseStep(now clock.Time) Step {
	switch {
	case now < e.retryAt:
		return Step{Action: Wait, Until: e.retryAt}
	case !e.fresh:
		return Step{Action: Read}
	case e.lease.UID == "":
		// Creating has no precondition, so it cannot show that nobody spoke a
		// moment ago. It only gives the replicas something to watch for changes.
		return Step{Action: Create}
	case e.yielding:
		return e.write(Record{Successor: e.successor})
	case e.state.Speaking && now < e.renewAt:
		return Step{Action: Wait, Until: e.renewAt}
	case e.ours || e.offered() || e.unchanged >= LeaseDuration:
		return e.write(Record{Holder: e.self, Standing: e.bidding.standing})
	case now < e.readAt:
		return Step{Action: Wait, Until: e.readAt}
	}
	return Step{Action: Read}
}

func (e *Elector) write(record Record) Step {
	record.UID = e.lease.UID
	return Step{Action: Write, Lease: Lease{UID: e.lease.UID, Version: e.lease.Version, Record: record}}
}

// offered reports whether the Lease itself shows that its last holder has stopped.
func (e *Elector) offered() bool {
	if !e.lease.genuine() {
		return false
	}
	record := e.lease.Record
	if record.Holder == (Identity{}) {
		return record.Successor == "" || record.Successor == e.self.Name
	}
	// Only before its first reign can a process know that its namesake came before it.
	return e.state.Reign == 0 && record.Holder.Name == e.self.Name && record.Holder.PodUID == e.self.PodUID
}

// rival returns the record of the speaker, if that is another replica.
func (e *Elector) rival() Record {
	if holder := e.lease.holder(); holder.Name == "" || holder.Name == e.self.Name {
		return Record{}
	}
	return e.lease.Record
}

// Observed takes the result of a Read or a Create.
func (e *Elector) Observed(now clock.Time, lease Lease) {
	if lease != e.lease {
		e.see(now, lease)
		return
	}
	// Time in which the API server may have been down does not count: the speaker
	// could not renew then, and a change of speaker makes the voter wait anew.
	if !e.failing {
		e.unchanged += min(now.Sub(e.seenAt), overdue)
	}
	e.fresh, e.failing, e.seenAt = true, false, now
	e.yielding = e.yielding && e.ours
	e.readAt = now.Add(min(readInterval, LeaseDuration-e.unchanged))
}

// Notified takes a version of the Lease from a watch, which may be out of date.
func (e *Elector) Notified(now clock.Time, lease Lease) {
	// A holder would mistake old news for its successor. Its next write finds out.
	if !e.state.Speaking && !e.yielding && lease != e.lease {
		e.see(now, lease)
	}
}

// see takes a version of the Lease that differs from the last.
func (e *Elector) see(now clock.Time, lease Lease) {
	// If somebody deleted or edited the Lease, a speaker that is still valid knows
	// that nobody has taken over. One that is not must wait like any other replica.
	e.ours = lease.holder() == e.self || !lease.genuine() && e.state.Valid(now)
	e.lease, e.fresh, e.failing = lease, true, false
	e.unchanged, e.seenAt, e.readAt = 0, now, now.Add(overdue)
	if !e.ours {
		e.state.Speaking, e.state.ValidUntil, e.yielding = false, 0, false
	}
}

// Written takes the Lease as a Write left it.
func (e *Elector) Written(now clock.Time, lease Lease) {
	e.see(now, lease)
	if lease.holder() != e.self {
		return
	}
	if !e.state.Speaking {
		e.state.Speaking = true
		e.state.Reign++
	}
	e.state.ValidUntil = clock.Deadline(e.sentAt, LeaseDuration)
	e.renewAt = e.sentAt.Add(RenewInterval)
}

// Registered takes the success of a Register.
func (e *Elector) Registered(now clock.Time) {
	e.state.Registered, e.mustRegister = true, false
	e.registerAt = now.Add(bidInterval)
	e.bidding.counter = max(e.bidding.counter, e.step.Bid.Counter)
}

// Refused says that another write overtook the step.
func (e *Elector) Refused(now clock.Time) {
	if e.step.Action == Register {
		e.Failed(now)
		return
	}
	e.fresh = false
}

// Failed says that the step failed. A write may have landed, or may land later.
func (e *Elector) Failed(now clock.Time) {
	if e.step.Action == Register {
		e.state.Registered = e.state.Registered && !e.mustRegister
		e.registerAt = now.Add(retryDelay)
		return
	}
	e.fresh, e.failing, e.retryAt = false, true, now.Add(retryDelay)
}

// Listed takes all registrations, this replica's included, whenever one changes.
func (e *Elector) Listed(now clock.Time, all []Registration) {
	var others []Replica
	bids := map[string]Bid{}
	found := false
	for _, r := range all {
		if r.Name == e.self.Name {
			found = r.Address == e.self.Address
			continue
		}
		others = append(others, r.Replica)
		bids[r.Name] = r.Bid
	}
	slices.SortFunc(others, func(a, b Replica) int { return strings.Compare(a.Name, b.Name) })
	e.state.Others = others
	e.mustRegister = e.mustRegister || !found
	e.bidding.hear(now, bids)
}

// SetStanding says how well placed this replica is to speak.
func (e *Elector) SetStanding(s Fitness) { e.bidding.standing = s }

// Stop begins a clean shutdown: the steps that follow give the Lease up and leave.
func (e *Elector) Stop() {
	// A write that failed may have taken the Lease all the same.
	if e.state.Speaking || e.ours || !e.fresh && e.state.Registered {
		e.yield("")
	}
	e.stopping, e.state.Registered = true, false
}

func (e *Elector) yield(successor string) {
	e.state.Speaking, e.state.ValidUntil = false, 0
	e.yielding, e.successor = true, successor
}

// whySilent says why a replica that was speaking has just stopped.
func (e *Elector) whySilent() string {
	switch holder := e.lease.holder().Name; {
	case e.stopping:
		return "it is shutting down"
	case e.yielding:
		return "replica " + e.successor + " reaches more voters, or as many and has its webhook"
	case holder != "":
		return "replica " + holder + " has taken the Lease"
	}
	return "the Lease lapsed, and then changed"
}
