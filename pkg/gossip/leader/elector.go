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
	// RenewInterval is the time between the leader's renewals.
	RenewInterval = time.Second

	// renewalOverdue is how long a replica waits for the watch to show a renewal before it reads the Lease.
	renewalOverdue = RenewInterval * 3 / 2
	readInterval   = 500 * time.Millisecond
	retryDelay     = 300 * time.Millisecond
)

// Action is the kind of a Step.
type Action int

// Each Action names the Elector's method that takes its result. A conflict with another write, and any other
// error, each have one method for all actions.
const (
	// Wait does nothing until Step.Until, or until the Elector has new input.
	Wait Action = iota
	// Register creates or updates this replica's registration, with the step's transfer request. Call
	// Registered.
	Register
	// Read reads the leader's Lease, never from a cache. Call Observed.
	Read
	// Create creates the leader's Lease with no record. Call Observed.
	Create
	// Write stores Step.Lease if the Lease still has its UID and Version. Call Written.
	Write
	// Deregister deletes this replica's registration. It is the last step.
	Deregister
)

// Step is what an Elector wants done next.
type Step struct {
	Action   Action
	Until    clock.Time
	Lease    Lease
	Transfer TransferRequest
}

// Elector decides when one replica takes, renews and releases the leader's Lease.
//
// Its driver calls Next, acts on State, carries the step out and reports the result, in that order and one
// step at a time. The other methods may be called between steps. An Elector is not safe for concurrent use.
type Elector struct {
	self      Identity
	state     State
	transfers transfers

	lease Lease // as last seen
	fresh bool  // false if the Lease must be read before it is written
	// ours is true if no other replica can have been the leader between this replica's last write and this
	// version of the Lease.
	ours      bool
	unchanged time.Duration // how long successful reads have shown this version
	seenAt    clock.Time
	failing   bool // a request has failed since seenAt

	step    Step // the step that Next last returned
	sentAt  clock.Time
	readAt  clock.Time
	renewAt clock.Time
	retryAt clock.Time

	mustRegister bool
	registerAt   clock.Time

	releasing bool // this replica has stepped down, and the Lease does not say so yet
	successor string
	stopping  bool
}

// NewElector returns the Elector of a process that has just started.
func NewElector(self Identity) *Elector {
	return &Elector{self: self, mustRegister: true}
}

// State returns what the replica knows. If it says that the replica is no longer the leader, the driver must
// stop acting as one before it carries out the step that Next returned.
func (e *Elector) State() State {
	state := e.state
	if holder := e.lease.holder(); state.Leading {
		state.LeaderAddress = e.self.Address
	} else if holder.Name != e.self.Name && holder.Address != e.self.Address {
		state.LeaderAddress = holder.Address
	}
	return state
}

// Next returns the next step. Validity is counted from now, so the driver must
// read the clock before it sends anything.
func (e *Elector) Next(now clock.Time) Step {
	if requester := e.transfers.winner(now); requester != "" && e.state.Valid(now) {
		e.stepDown(requester)
	}
	e.step, e.sentAt = e.choose(now), now
	return e.step
}

func (e *Elector) choose(now clock.Time) Step {
	if e.stopping && !e.releasing {
		return Step{Action: Deregister}
	}
	step := Step{Action: Wait, Until: now.Add(RenewInterval)}
	if e.state.Registered || e.state.Leading || e.releasing {
		step = e.leaseStep(now)
	}
	request := e.transfers.due(now, e.otherLeader())
	if step.Action != Wait || e.stopping {
		return step
	}
	if !e.mustRegister && request == (TransferRequest{}) {
		return step
	}
	if now < e.registerAt {
		step.Until = min(step.Until, e.registerAt)
		return step
	}
	return Step{Action: Register, Transfer: request}
}

func (e *Elector) leaseStep(now clock.Time) Step {
	switch {
	case now < e.retryAt:
		return Step{Action: Wait, Until: e.retryAt}
	case !e.fresh:
		return Step{Action: Read}
	case e.lease.UID == "":
		// A create has no precondition, so it cannot show that there was no leader a moment ago. It only
		// gives the replicas an object to watch for changes.
		return Step{Action: Create}
	case e.releasing:
		return e.write(Record{Successor: e.successor})
	case e.state.Leading && now < e.renewAt:
		return Step{Action: Wait, Until: e.renewAt}
	case e.ours || e.released() || e.unchanged >= LeaseDuration:
		return e.write(Record{Holder: e.self, Fitness: e.transfers.fitness})
	case now < e.readAt:
		return Step{Action: Wait, Until: e.readAt}
	}
	return Step{Action: Read}
}

func (e *Elector) write(record Record) Step {
	record.UID = e.lease.UID
	return Step{Action: Write, Lease: Lease{UID: e.lease.UID, Version: e.lease.Version, Record: record}}
}

// released reports whether the Lease itself shows that its last holder has stopped.
func (e *Elector) released() bool {
	if !e.lease.authentic() {
		return false
	}
	record := e.lease.Record
	if record.Holder == (Identity{}) {
		return record.Successor == "" || record.Successor == e.self.Name
	}
	// A holder with the same name and pod is an earlier process of this replica, which has ended. A process
	// can be sure of that only until it first becomes the leader itself.
	return e.state.LeaderEpoch == 0 && record.Holder.Name == e.self.Name && record.Holder.PodUID == e.self.PodUID
}

// otherLeader returns the leader's record, if the leader is another replica.
func (e *Elector) otherLeader() Record {
	if holder := e.lease.holder(); holder.Name == "" || holder.Name == e.self.Name {
		return Record{}
	}
	return e.lease.Record
}

// Observed takes the result of a Read or a Create.
func (e *Elector) Observed(now clock.Time, lease Lease) {
	if lease != e.lease {
		e.setLease(now, lease)
		return
	}
	// Time in which the API server may have been down does not count. The leader could not renew then, and a
	// needless change of leader would delay this member's votes.
	if !e.failing {
		e.unchanged += min(now.Sub(e.seenAt), renewalOverdue)
	}
	e.fresh, e.failing, e.seenAt = true, false, now
	e.releasing = e.releasing && e.ours
	e.readAt = now.Add(min(readInterval, LeaseDuration-e.unchanged))
}

// Notified takes a version of the Lease from a watch, which may be out of date.
func (e *Elector) Notified(now clock.Time, lease Lease) {
	// The holder ignores the watch, because it could mistake an old event for a successor. Its next write
	// detects any real change.
	if !e.state.Leading && !e.releasing && lease != e.lease {
		e.setLease(now, lease)
	}
}

// setLease records a version of the Lease that differs from the last one.
func (e *Elector) setLease(now clock.Time, lease Lease) {
	// If somebody deleted or edited the Lease, a leader that is still valid knows that nobody has taken over.
	// A leader whose validity has expired must wait like any other replica.
	e.ours = lease.holder() == e.self || !lease.authentic() && e.state.Valid(now)
	e.lease, e.fresh, e.failing = lease, true, false
	e.unchanged, e.seenAt, e.readAt = 0, now, now.Add(renewalOverdue)
	if !e.ours {
		e.state.Leading, e.state.ValidUntil, e.releasing = false, 0, false
	}
}

// Written takes the Lease as a Write left it.
func (e *Elector) Written(now clock.Time, lease Lease) {
	e.setLease(now, lease)
	if lease.holder() != e.self {
		return
	}
	if !e.state.Leading {
		e.state.Leading = true
		e.state.LeaderEpoch++
	}
	e.state.ValidUntil = clock.Deadline(e.sentAt, LeaseDuration)
	e.renewAt = e.sentAt.Add(RenewInterval)
}

// Registered records that a Register succeeded.
func (e *Elector) Registered(now clock.Time) {
	e.state.Registered, e.mustRegister = true, false
	e.registerAt = now.Add(transferInterval)
	e.transfers.counter = max(e.transfers.counter, e.step.Transfer.Counter)
}

// Conflicted records that the step conflicted with another write.
func (e *Elector) Conflicted(now clock.Time) {
	if e.step.Action == Register {
		e.Failed(now)
		return
	}
	e.fresh = false
}

// Failed records that the step failed. A write may still have been applied, or may be applied later.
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
	requests := map[string]TransferRequest{}
	found := false
	for _, r := range all {
		if r.Name == e.self.Name {
			found = r.Address == e.self.Address
			continue
		}
		others = append(others, r.Replica)
		requests[r.Name] = r.Transfer
	}
	slices.SortFunc(others, func(a, b Replica) int { return strings.Compare(a.Name, b.Name) })
	e.state.Others = others
	e.mustRegister = e.mustRegister || !found
	e.transfers.observe(now, requests)
}

// SetFitness records how well placed this replica is to be the leader.
func (e *Elector) SetFitness(s Fitness) { e.transfers.fitness = s }

// Stop begins a clean shutdown: the steps that follow release the Lease and delete the registration.
func (e *Elector) Stop() {
	// A write that failed may have taken the Lease all the same.
	if e.state.Leading || e.ours || !e.fresh && e.state.Registered {
		e.stepDown("")
	}
	e.stopping, e.state.Registered = true, false
}

func (e *Elector) stepDown(successor string) {
	e.state.Leading, e.state.ValidUntil = false, 0
	e.releasing, e.successor = true, successor
}

// stepDownCause explains why this replica has just stopped being the leader.
func (e *Elector) stepDownCause() string {
	switch holder := e.lease.holder().Name; {
	case e.stopping:
		return "it is shutting down"
	case e.releasing:
		return "replica " + e.successor + " reaches more voters, or as many and has its webhook"
	case holder != "":
		return "replica " + holder + " has taken the Lease"
	}
	return "the Lease lapsed, and then changed"
}
