// Package leader picks the one replica that votes and writes for its cluster.
//
// The speaker holds the Lease baton-speaker and renews it every second. Another
// replica takes it when it is given up, or has been seen unchanged for four
// seconds. Each replica also registers a Lease of its own, which gives its
// address. A replica that is better placed than the speaker bids there, through
// the API server because the two may not reach each other, and the speaker hands over.
//
// [Elector] makes every decision and does no I/O, so a simulation can drive it
// (elector.go, and bid.go for handing over). [Speaker] carries its steps out
// against an API server (speaker.go, watch.go), and lease.go has the form of the objects.
//
// No two replicas are valid speakers at once, provided that clocks run within 1%
// of the true rate, and that a pod's process has ended before its next one starts.
// That holds also if the Lease is deleted, edited or restored from a backup.
package leader

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/clock"
)

// Replica is a registered replica.
type Replica struct {
	Name string
	// Address is where the cluster's other replicas reach its mesh port.
	Address string
}

// State is what a replica knows of who speaks.
type State struct {
	// Registered is true once the other replicas can find this one.
	Registered bool

	// Speaking is true from when this replica takes the Lease until it gives it
	// up or learns that it lost it. It stays true while the API server is down.
	Speaking bool

	// Reign grows whenever Speaking turns true. While it stays the same, no other
	// replica has spoken, even if the Lease lapsed in between.
	Reign uint64

	// ValidUntil is when another replica might take over. A process can be frozen
	// at any point, so compare it with the clock at each use.
	ValidUntil clock.Time

	// SpeakerAddress is the address of the last known speaker, or "" if there is
	// none. It is this replica's own only while Speaking.
	SpeakerAddress string

	// Others are the other registered replicas by name, as last seen. The slice
	// is shared and must not be changed.
	Others []Replica
}

// Valid reports whether this replica is certain to be the only speaker at now.
func (s State) Valid(now clock.Time) bool { return s.Speaking && now < s.ValidUntil }

func (s State) equal(o State) bool {
	return s.Registered == o.Registered && s.Speaking == o.Speaking && s.Reign == o.Reign &&
		s.ValidUntil == o.ValidUntil && s.SpeakerAddress == o.SpeakerAddress && slices.Equal(s.Others, o.Others)
}

// Identity names one run of one replica.
type Identity struct {
	Name    string `json:"name,omitempty"`
	Address string `json:"address,omitempty"`
	PodUID  string `json:"podUID,omitempty"`
	// Process differs each time that the replica starts.
	Process string `json:"process,omitempty"`
}

// Record is what a replica writes in the speaker's Lease.
type Record struct {
	// UID is that of the Lease that the record was written to. In any other, the
	// record is a copy from a backup and proves nothing.
	UID string `json:"uid"`
	// Holder is zero if the Lease was given up.
	Holder   Identity `json:"holder,omitzero"`
	Standing Fitness  `json:"standing,omitzero"`
	// Successor names the only replica that may take a given-up Lease at once.
	// If it is empty, any may.
	Successor string `json:"successor,omitempty"`
}

// Lease is one version of the speaker's Lease. The zero Lease is an absent one.
type Lease struct {
	UID, Version string
	// Record is zero if the Lease has none that can be read.
	Record Record
}

// genuine reports whether a replica wrote the record to this very object. Any
// other Lease may hide a speaker that is still valid.
func (l Lease) genuine() bool { return l.UID != "" && l.Record.UID == l.UID }

func (l Lease) holder() Identity {
	if !l.genuine() {
		return Identity{}
	}
	return l.Record.Holder
}

// Registration is a replica's own Lease.
type Registration struct {
	Replica
	Bid Bid
}
