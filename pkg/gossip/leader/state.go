// Package leader elects the one replica that casts its cluster's votes and writes Baton's store and statuses.
//
// The leader holds the Lease baton-speaker and renews it every second. Another replica takes the Lease
// when it is released, or has been seen unchanged for four seconds. Each replica also registers a Lease
// of its own, which gives its address. A replica with a better [Fitness] than the leader, as when it
// reaches more voters, asks there for a transfer of leadership.
// The request goes through the API server, because the two replicas may not be able to reach each other.
//
// [Elector] makes every decision and does no I/O, so that a simulation can drive it (elector.go and
// transfer.go). runner.go and watch.go carry out its steps against an API server, and lease.go has the
// format of the objects.
//
// No two replicas are valid leaders at once, provided that clocks run within 1% of the true rate and
// that a pod's process has ended before its next one starts. Unlike with client-go's leader election,
// that also holds if the Lease is deleted, edited or restored from a backup.
package leader

import (
	"github.com/baton-k8s/baton/pkg/clock"
)

// Replica is a registered replica.
type Replica struct {
	Name string
	// Address is where the cluster's other replicas reach its mesh port.
	Address string
}

// State is what a replica knows about the election.
type State struct {
	// Registered is true once the other replicas can find this one.
	Registered bool

	// Leading is true from when this replica takes the Lease until it releases it or learns that it has lost
	// it. It stays true while the API server is down.
	Leading bool

	// LeaderEpoch increases each time that this replica becomes the leader. If it is the same at two
	// times when Valid is true, no other replica has been the leader in between, even if the Lease expired.
	LeaderEpoch uint64

	// ValidUntil is when another replica might take over. A process can be frozen
	// at any point, so compare it with the clock at each use.
	ValidUntil clock.Time

	// LeaderAddress is the address of the last known leader, or "" if there is none. It is this replica's
	// own only while this replica is the leader.
	LeaderAddress string

	// Others are the other registered replicas as last seen, sorted by name. The slice is shared and must not
	// be changed.
	Others []Replica
}

// Valid reports whether this replica is certain to be the only leader at now.
func (s State) Valid(now clock.Time) bool { return s.Leading && now < s.ValidUntil }

// Identity identifies one process of one replica.
type Identity struct {
	Name    string `json:"name,omitempty"`
	Address string `json:"address,omitempty"`
	PodUID  string `json:"podUID,omitempty"`
	// Process differs each time that the replica starts.
	Process string `json:"process,omitempty"`
}

// Record is what a replica writes in the leader's Lease.
type Record struct {
	// UID is that of the Lease that the record was written to. In any other Lease, the record is a copy from
	// a backup and proves nothing.
	UID string `json:"uid"`
	// Holder is zero if the Lease was released.
	Holder  Identity `json:"holder,omitzero"`
	Fitness Fitness  `json:"standing,omitzero"`
	// Successor names the only replica that may take a released Lease at once. If it is empty, any replica
	// may.
	Successor string `json:"successor,omitempty"`
}

// Lease is one version of the leader's Lease. The zero value means that the Lease does not exist.
type Lease struct {
	UID, Version string
	// Record is zero if the Lease has none that can be read.
	Record Record
}

// authentic reports whether a replica wrote the record to this very object. If not, the Lease may have
// replaced one whose holder is still a valid leader.
func (l Lease) authentic() bool { return l.UID != "" && l.Record.UID == l.UID }

func (l Lease) holder() Identity {
	if !l.authentic() {
		return Identity{}
	}
	return l.Record.Holder
}

// Registration is a replica's own Lease.
type Registration struct {
	Replica
	Transfer TransferRequest
}
