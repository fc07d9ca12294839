package handover

import (
	"errors"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Phase is where one cluster stands in a group.
type Phase string

// The phases.
const (
	// Undecided means that no seat has been won yet.
	Undecided Phase = "Undecided"
	Standby   Phase = "Standby"
	// Waiting means that the cluster wants a seat, and does not have one yet.
	Waiting Phase = "Waiting"
	// Starting means that the cluster holds a seat, and some workloads are not ready.
	Starting Phase = "Starting"
	Active   Phase = "Active"
	// Stopping means that the cluster gave its seat up, and keeps it until its pods are gone.
	Stopping Phase = "Stopping"
	// Lapsed means that the cluster's renewals do not reach a quorum.
	Lapsed Phase = "Lapsed"
	// Forced means that the cluster runs on an operator's word, without a quorum.
	Forced Phase = "Forced"
)

// holds reports whether a cluster in this phase has a seat and renews it.
func (p Phase) holds() bool { return p == Starting || p == Active || p == Stopping }

// State is what a cluster gossips about a group. Its slices are never changed in place.
type State struct {
	Summary
	// Picks are the clusters that its policy wants active.
	Picks     []string            `json:"picks,omitempty"`
	Health    placement.Health    `json:"health,omitzero"`
	Workloads []contract.Workload `json:"workloads,omitempty"`
	Databases []contract.Database `json:"databases,omitempty"`
	// Positions are those of its primaries. They alone change at rest.
	Positions []contract.Position `json:"positions,omitempty"`
	// Findings are those of Rehearsal.
	Findings []contract.Finding `json:"findings,omitempty"`
	History  []Move             `json:"history,omitempty"`
	Outages  []Outage           `json:"outages,omitempty"`
	Drills   []PassedDrill      `json:"drills,omitempty"`
	Orders   []AcceptedOrder    `json:"orders,omitempty"`
}

// Summary is the part of State that == can compare.
type Summary struct {
	Phase Phase `json:"phase"`
	// Seat and Base are the seat that the cluster holds, if it holds one.
	Seat int       `json:"seat,omitempty"`
	Base seat.Base `json:"base,omitzero"`
	// Asks says that the cluster's policy names it, and that it could win a seat (L1).
	Asks bool `json:"asks,omitempty"`
	// Yields says that the cluster is about to give its seat up.
	Yields bool `json:"yields,omitempty"`
	// Handover describes the last seat that the cluster gave up.
	Handover Handover `json:"handover,omitzero"`
	// Blocked says why the cluster keeps a seat that should move.
	Blocked Block `json:"blocked,omitzero"`
	// Stuck says that the cluster gave its seat up, and that waiting will not stop its pods. Blocked has the cause.
	Stuck bool `json:"stuck,omitempty"`
	// Reported says that Workloads is known.
	Reported bool `json:"reported,omitempty"`
	// Unready says why the cluster could not take a seat, whatever its checks say.
	Unready   string    `json:"unready,omitempty"`
	Rehearsal Rehearsal `json:"rehearsal,omitzero"`
	Progress  Progress  `json:"progress,omitzero"`
	Data      DataState `json:"data,omitzero"`
	// Request is an order that was placed in this cluster, and Applied has those that it has carried out. Both are as stored.
	Request Request `json:"request,omitzero"`
	Applied Applied `json:"applied,omitzero"`
	Enforcement

	MaxActive    int           `json:"maxActive"`
	TTL          time.Duration `json:"ttl"`
	Digest       string        `json:"digest,omitempty"`
	PolicyDigest string        `json:"policyDigest,omitempty"`
}

// claims reports whether the cluster says that it holds the tenure of b.
func (s Summary) claims(b seat.Base) bool {
	return s.Phase.holds() && s.Base.Holder == b.Holder && s.Base.Since == b.Since
}

// mayHaveSeat reports whether the cluster's phase allows that it has a seat, or runs without one. A cluster is Waiting
// or Undecided between a win and its first renewal. decided says that some seat of the group has been won.
func (s Summary) mayHaveSeat(decided bool) bool {
	return s.Phase.holds() || s.Phase == Lapsed || s.Phase == Forced || s.Phase == Waiting && !s.Asks || s.Phase == Undecided && decided
}

// Enforcement is what a cluster's enforcers report. It is only shown to people, and no decision rests on it.
type Enforcement struct {
	StopTime  time.Duration `json:"stopTime,omitempty"`
	Unguarded int           `json:"unguarded,omitempty"`
	// GuardFault says that the report has a fault of the guards.
	GuardFault bool `json:"guardFault,omitempty"`
	// Problem is the reason of the first thing that keeps it from enforcing the group.
	Problem string `json:"problem,omitempty"`
}

func summarize(r *contract.Report) Enforcement {
	e := Enforcement{StopTime: r.StopTime, Unguarded: r.Guards.Unguarded, GuardFault: len(r.Guards.Faults) > 0}
	if len(r.Problems) > 0 {
		e.Problem = r.Problems[0].Reason
	}
	return e
}

// Handover says why a holder gave up a tenure, and to whom.
type Handover struct {
	Seat  int    `json:"seat,omitempty"`
	Since uint64 `json:"since"`
	// To is empty when fewer clusters are to run.
	To      string `json:"to,omitempty"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// Order is the ID of the Switch or Drain that it is for, if any.
	Order string `json:"order,omitempty"`
	// CannotStop says why the holder takes the seat back instead (H8).
	CannotStop string `json:"cannotStop,omitempty"`
	// FailedTemplates is the digest of the pod templates with which the holder never got the workloads ready. It is
	// zero if it did, or if something has changed since.
	FailedTemplates uint64 `json:"failedTemplates,omitempty"`
	// Began is in seconds since the epoch.
	Began int64 `json:"began"`
	// StoppingAt is when its pods were told to stop, which follows any wait for Jobs or traffic, in milliseconds since the epoch.
	StoppingAt int64 `json:"stoppingAt,omitempty"`
	// Skipped names the cron slots whose Jobs it stopped before they had started.
	Skipped string `json:"skipped,omitempty"`
	// Steps are those of an ordered stop.
	Steps Timeline `json:"steps,omitempty"`
	// Stopped says that the pods are gone, so that Workloads is final.
	Stopped bool `json:"stopped,omitempty"`
	// StoppedAt is when they were, in milliseconds since the epoch.
	StoppedAt int64 `json:"stoppedAt,omitempty"`
}

// damped reports whether the handover is a move that Baton chose, to which damping applies.
func (h Handover) damped() bool {
	return h.To != "" && (h.Cause == CauseUnhealthy || h.Cause == CausePolicy)
}

// abandoned reports whether the holder could not stop its pods for the given order.
func (h Handover) abandoned(order string) bool { return h.Order == order && h.CannotStop != "" }

// Memory is what a cluster stores about a group beside its seats, in the same write.
type Memory struct {
	Key string `json:"key"`
	// Rules let a holder go on enforcing after the group's object is deleted.
	Rules    contract.Rules `json:"rules"`
	Handover Handover       `json:"handover,omitzero"`
	// Move is its latest move to this cluster, without the policy's input.
	Move Move `json:"move,omitzero"`
	// Ordered says that the group's starts and stops are, for a replica whose enforcers have yet to report.
	Ordered bool    `json:"ordered,omitempty"`
	Run     Run     `json:"run,omitzero"`
	Lineage Lineage `json:"lineage,omitzero"`
	// Grants are the promotions that the gate has allowed, until they are made. They are never changed in place.
	Grants []contract.Grant `json:"grants,omitempty"`
	// Request is an order that was placed here, and waits for the cluster that is to act on it.
	Request Request `json:"request,omitzero"`
	Applied Applied `json:"applied,omitzero"`
}

// Validate checks a state that came from outside.
func (s State) Validate() error {
	if s.Seat < 0 || s.Seat >= seat.MaxSeats || s.MaxActive < 1 || s.MaxActive > seat.MaxSeats || len(s.History) > keptMoves || len(s.Outages) > keptOutages ||
		len(s.Findings) > contract.MaxFindings || len(s.Drills) > keptDrills || len(s.Orders) > keptOrders || max(len(s.Databases), len(s.Positions)) > contract.MaxDatabases {
		return errors.New("a number is out of range")
	}
	return s.Base.Validate()
}

// reportedTo numbers the latest move that the cluster knew of when it reported. If the cluster
// had given up the seat that it got by that move, and had stopped, its report covers the next move too.
func (s State) reportedTo() uint64 {
	if len(s.History) == 0 {
		return 0
	}
	m, h := s.History[0], s.Handover
	if h.Stopped && h.Seat == m.Seat && h.Since == m.Term {
		return m.Number + 1
	}
	return m.Number
}

// Equal reports whether two states of one Group are the same. It compares the long lists by identity.
func (s State) Equal(o State) bool {
	return s.Summary == o.Summary && slices.Equal(s.Picks, o.Picks) && slices.Equal(s.Findings, o.Findings) && sameHealth(s.Health, o.Health) &&
		slices.Equal(s.Databases, o.Databases) && slices.Equal(s.Positions, o.Positions) &&
		identical(s.Workloads, o.Workloads) && identical(s.History, o.History) && identical(s.Outages, o.Outages) && identical(s.Drills, o.Drills) &&
		identical(s.Orders, o.Orders)
}

// OnlyProgressed reports whether s differs from old only in how far its workloads have got, which
// no cluster needs at once.
func (s State) OnlyProgressed(old State) bool {
	s.Workloads, s.Blocked.Message, s.Unguarded = old.Workloads, old.Blocked.Message, old.Unguarded
	s.Progress.Waiting, s.Positions = old.Progress.Waiting, old.Positions
	return s.Equal(old)
}

// WithoutWorkloads returns the state without its workloads, for when they are too many to gossip.
// Its cluster's cron slots then count as unknown, and it counts as unfit.
func (s State) WithoutWorkloads() State {
	s.Workloads, s.Reported, s.Problem = nil, false, "TooManyWorkloads"
	s.Unready = "it has too many workloads to report to the other clusters"
	return s
}

// ShareLists returns s with the memory of other's lists where they are equal, as those of standbys mostly are.
func (s State) ShareLists(other *State) State {
	s.Workloads, s.History = reuse(other.Workloads, s.Workloads), reuse(other.History, s.History)
	s.Health.Checks, s.Outages = reuse(other.Health.Checks, s.Health.Checks), reuse(other.Outages, s.Outages)
	s.Drills, s.Orders = reuse(other.Drills, s.Drills), reuse(other.Orders, s.Orders)
	return s
}

// Involves reports whether the state, which the cluster from gossips, shows that a cluster runs the group or is being handed it.
func (s State) Involves(from, cluster string) bool {
	return from == cluster && s.mayHaveSeat(len(s.History) > 0) || s.Phase == Stopping && s.Handover.To == cluster
}

func sameHealth(a, b placement.Health) bool {
	return a.Error == b.Error && a.Pending == b.Pending &&
		slices.Equal(a.Unhealthy, b.Unhealthy) && slices.Equal(a.Unfit, b.Unfit) && slices.Equal(a.Checks, b.Checks)
}
