package workload

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

// ReplicaRole says how far a replica of the webhook may trust and act on its own verdicts.
type ReplicaRole int

// The roles.
const (
	// A Stale replica has lost contact with its gossip process while another replica may lead.
	// Its verdicts may be out of date, so it starts nothing and stops nothing.
	Stale ReplicaRole = iota
	// A Follower has current verdicts, and leaves it to the leader to park when a lease runs out.
	Follower
	// The Leader reconciles, and parks when a lease runs out on its own clock.
	Leader
)

// DesiredState is a verdict as one replica must act on it at one moment.
// The zero value is that of an unknown group.
type DesiredState struct {
	// Verdict is unchanged from what the gossip process sent.
	Verdict contract.Verdict
	// Known says that the group exists in this cluster.
	Known bool
	// Now is that moment by the wall clock.
	Now time.Time
	// Lapsed says that the lease has run out and this replica must act on that.
	Lapsed bool
	// Draining parks only what starts new Jobs. The rest serves on until the
	// running Jobs end, so that a long one causes no outage.
	Draining bool
	// RemoteCopies finds copies that run under another group. Nil means that there are none.
	RemoteCopies RemoteCopies
	// Databases are the group's in this cluster, if the caller knows them.
	Databases []contract.Database
	// Allowances holds, by UID, what an upgrade of Baton found and must not stop.
	Allowances map[types.UID]Allowance

	actions   contract.Actions
	overrides []labels.Selector
}

// Allowance holds the faults of a workload that Baton reports, and leaves for the user to end.
type Allowance struct {
	// OnStandby says that it ran where its group was not active.
	OnStandby bool `json:"onStandby,omitempty"`
	// Unguarded says that its pods could not be given a guard.
	Unguarded bool `json:"unguarded,omitempty"`
}

// NewDesiredState returns the desired state for a replica at time now.
func NewDesiredState(g contract.Verdict, role ReplicaRole, now clock.Time) DesiredState {
	s := DesiredState{Verdict: g, Known: true, actions: g.Actions}
	switch expired := g.Lease != nil && now >= g.Lease.RunUntil; {
	case role == Stale:
		s.actions = contract.Actions{}
	case expired && role == Leader:
		s.Lapsed, s.actions.DestroyBeforeCreate = true, contract.Park
	case expired && !g.Standby: // Perhaps only this replica cannot renew.
		s.actions.DestroyBeforeCreate = contract.Hold
	}
	for _, o := range g.Rules.Overrides {
		selector, err := labels.Parse(o.Selector)
		if err != nil {
			selector = labels.Nothing()
		}
		s.overrides = append(s.overrides, selector)
	}
	return s
}

// AllowsNamespace says that the group exists and that o's namespace may join it.
func (s DesiredState) AllowsNamespace(o *Object) bool {
	allowed := s.Verdict.Rules.Namespaces
	return slices.Contains(allowed, "*") || slices.Contains(allowed, o.Ref.Namespace)
}

// Strategy returns o's strategy. The group's default does not reach Jobs and
// CronJobs, as any overlap would run their work twice.
func (s DesiredState) Strategy(o *Object) contract.Strategy {
	if o.Settings.Strategy != "" {
		return o.Settings.Strategy
	}
	for i, selector := range s.overrides {
		if selector.Matches(labels.Set(o.Labels)) {
			return s.Verdict.Rules.Overrides[i].Strategy
		}
	}
	if o.Kind.Batch() || s.Verdict.Rules.Strategy == "" {
		return contract.DestroyBeforeCreate
	}
	return s.Verdict.Rules.Strategy
}

// Action returns Run, Hold or Park: what the group wants of o, whether or not it only observes.
func (s DesiredState) Action(o *Object) contract.Action {
	switch action := s.groupAction(o); {
	case o.Database != nil,
		action == contract.Run && (o.IsStep() || s.AwaitsWave(o) && (o.Parked() || !s.Verdict.Sequence.Finished)),
		action == contract.Park && s.wantsOneCopy(o) && s.ServesOn(o):
		return contract.Hold
	default:
		return action
	}
}

// groupAction is Action as it would be if nothing were ordered.
func (s DesiredState) groupAction(o *Object) contract.Action {
	action := s.actions.DestroyBeforeCreate
	switch s.Strategy(o) {
	case contract.CreateBeforeDestroy:
		action = s.actions.CreateBeforeDestroy
	case contract.CreateOnly:
		action = s.actions.CreateOnly
	case contract.DestroyBeforeCreate:
	}
	if action == contract.Yield && s.activeHas(o, func(w contract.Workload) bool { return w.Ready }) {
		action = contract.Park
	}
	switch {
	case !s.AllowsNamespace(o):
	case action == contract.Run:
		return contract.Run
	case s.Tolerates(o) && (o.Source == TemplateLabel || !o.Parkable()):
	case action == contract.Park && (!s.Draining || o.Kind.StartsJobs):
		return contract.Park
	}
	return contract.Hold
}

// Tolerates says that o has run on this standby since before an upgrade, and is left running.
func (s DesiredState) Tolerates(o *Object) bool {
	return s.Allowances[o.UID].OnStandby && s.Verdict.Actions.DestroyBeforeCreate != contract.Run && !o.Parked()
}

func (s DesiredState) wantsOneCopy(o *Object) bool {
	return !o.RunsOnStandby() && s.Strategy(o) == contract.DestroyBeforeCreate && !s.Tolerates(o)
}

// Exclusive says that o's pods must be gone before the seat moves, whether or not o can be parked.
func (s DesiredState) Exclusive(o *Object) bool { return s.AllowsNamespace(o) && s.wantsOneCopy(o) }

// MustStop says that o is exclusive, and that the group does more than observe.
func (s DesiredState) MustStop(o *Object) bool { return s.Exclusive(o) && !s.Verdict.Rules.Observe }

// WantsGuard says that o's pods should have a guard.
func (s DesiredState) WantsGuard(o *Object) bool {
	return s.Verdict.Rules.Guard && s.Exclusive(o) && !o.Settings.NoGuard
}

// ReleasesGuard says that a guard which one of o's pods got in some group is no longer wanted. Whoever can
// patch a pod can change its labels, so those never release the guard of a pod that has no workload.
func (s DesiredState) ReleasesGuard(o *Object, guardsGroup string) bool {
	rules := s.Verdict.Rules
	byLabels := o.Group != guardsGroup || rules.Guard && o.Settings.Strategy == "" && len(rules.Overrides) > 0
	return !s.WantsGuard(o) && (o.Source != PodLabel || o.Settings.NoGuard || !byLabels)
}

// RequiresGuard says that a new pod of o must not start without a guard.
func (s DesiredState) RequiresGuard(o *Object) bool {
	return s.WantsGuard(o) && !s.Allowances[o.UID].Unguarded
}

// Stopping says that exclusive workloads must stop, now or after a drain.
func (s DesiredState) Stopping() bool {
	return s.actions.DestroyBeforeCreate == contract.Park && !s.Verdict.Rules.Observe
}
