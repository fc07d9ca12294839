// Package contract has the types that pass between gossip and the enforcers: what gossip
// tells them (Verdict, Permit) and what the webhook process reports back (Report).
package contract

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// Strategy says what happens to a workload in the cluster that loses the seat.
type Strategy string

// The strategies.
const (
	DestroyBeforeCreate Strategy = "DestroyBeforeCreate"
	CreateBeforeDestroy Strategy = "CreateBeforeDestroy"
	CreateOnly          Strategy = "CreateOnly"
)

// Action is what to do with the workloads of one strategy.
type Action string

// The actions.
const (
	// Run restores what is parked.
	Run Action = "Run"
	// Hold leaves what runs running and what is parked parked, and parks what is new.
	Hold Action = "Hold"
	// Yield parks a workload once Remote shows its copy ready in an active
	// cluster, and holds it until then.
	Yield Action = "Yield"
	// Park stops everything.
	Park Action = "Park"
)

// Actions holds one action for each strategy.
type Actions struct {
	DestroyBeforeCreate Action `json:"destroyBeforeCreate"`
	CreateBeforeDestroy Action `json:"createBeforeDestroy"`
	CreateOnly          Action `json:"createOnly"`
}

// Verdict is what gossip has decided about one group in this cluster.
type Verdict struct {
	Name string `json:"name"`
	// Seq grows when Actions or Sequence change, and when gossip needs a fresh proof that
	// the pods are gone. Reports echo it. It is never reused, even by a later
	// gossip process.
	Seq     uint64  `json:"seq"`
	Actions Actions `json:"actions"`
	// Sequence limits Actions to some of the waves.
	Sequence Sequence `json:"sequence,omitzero"`
	Data     Data     `json:"data,omitzero"`
	// Lease limits DestroyBeforeCreate workloads. Nil means no limit.
	Lease *Lease `json:"lease,omitempty"`
	Rules Rules  `json:"rules"`

	// Self is this cluster's name, and WasActive says that it has held one of the group's seats.
	Self      string `json:"self,omitempty"`
	WasActive bool   `json:"wasActive,omitempty"`

	// Standby says that the group is decided and this cluster holds no seat.
	Standby bool `json:"standby,omitempty"`
	// Rehearse says that this standby is to rehearse the workloads, and to do so again if it last did before RehearseAfter.
	Rehearse      bool      `json:"rehearse,omitempty"`
	RehearseAfter time.Time `json:"rehearseAfter,omitzero"`
	// Pull says that this standby, which rehearses, will probably take over soon, and is to pull the images meanwhile. It permits nothing else.
	Pull bool `json:"pull,omitempty"`
	// Active names the clusters that hold a seat.
	Active []string `json:"active,omitempty"`
	// Clusters names those that may hold one.
	Clusters []string `json:"clusters,omitempty"`
	// Term is this cluster's term while it holds a seat.
	Term uint64 `json:"term,omitempty"`
	// Reason completes "parked because ...", for messages to users.
	Reason string `json:"reason,omitempty"`
	// DrainUntil is when a planned handover stops waiting for running Jobs.
	// It is zero outside one, and then Park stops them at once.
	DrainUntil time.Time `json:"drainUntil,omitzero"`
	// ParkOrderedAt is when the Park order that is in effect for this cluster was accepted, or zero.
	ParkOrderedAt time.Time `json:"parkOrderedAt,omitzero"`

	// Inherited says that Remote and UnknownUntil hold all that will be learned
	// from the cluster that had the seat before. CronJobs wait for it.
	Inherited bool `json:"inherited,omitempty"`
	// TookOverAt is when that became so.
	TookOverAt time.Time `json:"tookOverAt,omitzero"`
	// UnknownUntil is the latest time at which another cluster may have started
	// work without reporting it. It is zero if every handover was confirmed.
	UnknownUntil time.Time `json:"unknownUntil,omitzero"`
	// Remote is what the other clusters last reported, dead ones included.
	Remote []Remote `json:"remote,omitempty"`
}

// Lease bounds how long DestroyBeforeCreate workloads may run. Both times are
// on the clock of the process that holds the value, and either may be past.
type Lease struct {
	// RunUntil is when Run becomes Park, and a drain ends.
	RunUntil clock.Time `json:"runUntil"`
	// StopBy is when the pods must be gone, once RunUntil has passed.
	StopBy clock.Time `json:"stopBy"`
}

// Rules are the parts of the group's spec that enforcers need.
type Rules struct {
	// Namespaces may join the group. "*" is any.
	Namespaces  []string      `json:"namespaces"`
	Strategy    Strategy      `json:"strategy"`
	Overrides   []Override    `json:"overrides,omitempty"`
	StopTimeout time.Duration `json:"stopTimeout"`
	// Guard says that DestroyBeforeCreate pods are to have a guard.
	Guard bool `json:"guard,omitempty"`
	// Shared says that the group may run in several clusters at once, or that no votes decide it. It can then have no databases or step Jobs.
	Shared bool `json:"shared,omitempty"`
	// Observe says to change nothing and report what would be parked.
	Observe bool `json:"observe,omitempty"`
}

// Override gives a strategy to the workloads that match a label selector.
type Override struct {
	// Selector is in the form that kubectl's --selector takes.
	Selector string   `json:"selector"`
	Strategy Strategy `json:"strategy"`
}

// Remote is another cluster's workloads.
type Remote struct {
	Cluster string `json:"cluster"`
	// Active says that the cluster holds a seat now and reported while it did.
	Active bool `json:"active,omitempty"`
	// Previous says that it is the last cluster before this one to hold the seat,
	// or holds it still.
	Previous  bool       `json:"previous,omitempty"`
	Workloads []Workload `json:"workloads,omitempty"`
}
