package leader

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	// transferDelay is how long a replica must be better placed than the leader before it asks for a
	// transfer.
	transferDelay    = 3 * time.Second
	transferInterval = 500 * time.Millisecond
	// transferTTL is how long a transfer request counts after its last change.
	transferTTL = 2 * time.Second
)

// Fitness is how well placed a replica is to be the leader.
type Fitness struct {
	// ReachableVoters is how many voters the replica can reach.
	ReachableVoters int `json:"reach"`
	// Enforcing is true if the replica's webhook is connected. It breaks a tie in the number of voters.
	Enforcing bool `json:"enforcing"`
}

// beats is a strict order, so two replicas never both want the Lease from each other.
func (f Fitness) beats(other Fitness) bool {
	if f.ReachableVoters != other.ReachableVoters {
		return f.ReachableVoters > other.ReachableVoters
	}
	return f.Enforcing && !other.Enforcing
}

// TransferRequest asks the leader to transfer its leadership. A request is never withdrawn: it counts only while its
// Counter keeps changing. The zero value asks for nothing.
type TransferRequest struct {
	Counter uint64  `json:"counter"`
	Fitness Fitness `json:"standing"`
}

// transfers handles both sides of a leadership transfer: when to ask for one, and whose request to grant.
type transfers struct {
	fitness Fitness
	counter uint64

	outranked   Identity // the leader, if this replica has been better placed than it ever since outrankedAt
	outrankedAt clock.Time

	observed map[string]observedRequest // by replica
}

type observedRequest struct {
	TransferRequest
	at      clock.Time // when the request last changed
	changes int        // how many changes in a row each came within transferTTL of the one before
}

// due returns the request to make of the leader, or the zero value if there is none.
func (t *transfers) due(now clock.Time, leader Record) TransferRequest {
	if leader.Holder == (Identity{}) || !t.fitness.beats(leader.Fitness) {
		t.outranked = Identity{}
		return TransferRequest{}
	}
	if t.outranked != leader.Holder {
		t.outranked, t.outrankedAt = leader.Holder, now
	}
	// The seats of a leader that reaches no voter are about to expire, so there is no time to wait. Either
	// this replica can renew them, or only its webhook can park the workloads.
	if leader.Fitness.ReachableVoters > 0 && now.Sub(t.outrankedAt) < transferDelay {
		return TransferRequest{}
	}
	return TransferRequest{Counter: t.counter + 1, Fitness: t.fitness}
}

// observe records the other replicas' current requests, and which of them have changed.
func (t *transfers) observe(now clock.Time, requests map[string]TransferRequest) {
	observed := make(map[string]observedRequest, len(requests))
	for name, request := range requests {
		seen, known := t.observed[name]
		switch {
		case !known || request == (TransferRequest{}):
			seen = observedRequest{TransferRequest: request}
		case request == seen.TransferRequest:
		case now.Sub(seen.at) > transferTTL:
			seen = observedRequest{TransferRequest: request, at: now, changes: 1}
		default:
			seen = observedRequest{TransferRequest: request, at: now, changes: seen.changes + 1}
		}
		observed[name] = seen
	}
	t.observed = observed
}

// winner returns the best live requester that is better placed than this replica, or "". A single change does
// not show that a requester is alive, since a watch that was broken reports it however old it is.
func (t *transfers) winner(now clock.Time) string {
	name, best := "", t.fitness
	for requester, seen := range t.observed {
		better := seen.Fitness.beats(best) || seen.Fitness == best && requester < name
		if seen.changes >= 2 && now.Sub(seen.at) <= transferTTL && better {
			name, best = requester, seen.Fitness
		}
	}
	return name
}
