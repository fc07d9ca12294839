// Package order holds operators' orders once a cluster has accepted them.
//
// A FailoverOrder object is carried out once, by the cluster that it was placed
// in, which turns it into a Directive. Every member stores and gossips every
// directive, and for each subject the latest wins, so all come to agree whatever
// the order of arrival. The package is pure.
package order

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Action is what a directive does.
type Action string

// The actions. Resume and Reset leave no directive of their own: Resume places
// ended ones of other actions, and Reset changes the group's history.
const (
	Switch Action = "Switch"
	Drain  Action = "Drain"
	Pause  Action = "Pause"
	Resume Action = "Resume"
	Park   Action = "Park"
	Reset  Action = "Reset"
	Force  Action = "Force"
)

// These actions leave no directive either. Each goes to one cluster, as a handover.Request.
const (
	Retry      Action = "Retry"
	Skip       Action = "Skip"
	AcceptLoss Action = "AcceptLoss"
	Rejoin     Action = "Rejoin"
)

// IsRequest reports whether the action is one of those.
func (a Action) IsRequest() bool { return a == Retry || a == Skip || a == AcceptLoss || a == Rejoin }

// SwitchTimeout is how long a switch may wait for its handover to begin.
const SwitchTimeout = time.Minute

const (
	// MaxLasting is how many directives that are never forgotten a member accepts.
	MaxLasting = 5000
	// MaxEvictable is how many of the others, which may be evicted, it keeps.
	MaxEvictable = 2000
	// maxDirectives bounds a book that is read from a store or a peer. Members that accept orders while apart may pass MaxLasting together.
	maxDirectives = 20000
)

// Request is an order as an operator placed it.
type Request struct {
	// ID is the same each time that the same order is seen.
	ID                   string
	Action               Action
	Group, Cluster, From string
	// OrderedBy is the user who gave it.
	OrderedBy string
	// DryRun asks only whether the order would be accepted.
	DryRun bool
	// SkipRehearsal lets a Switch or a Drain move groups to a cluster whatever its rehearsal has shown.
	SkipRehearsal bool
	// WaitingSince is when the order was given, if it has been reported as waiting for a rehearsal.
	WaitingSince time.Time
	// Drill marks a drill's Switch.
	Drill Drill
	// Term is that of a Force or an AcceptLoss, and Voters are Force's.
	Term   uint64
	Voters []string
}

// Drill marks the two Switch directives of a drill, which has no directive of its own. An earlier release ignores it.
type Drill struct {
	// Stay is set on the way out, and Back on the way back.
	Stay time.Duration `json:"stay,omitempty"`
	Back bool          `json:"back,omitempty"`
}

// Directive is an accepted order.
type Directive struct {
	ID            string `json:"id"`
	Action        Action `json:"action"`
	Group         string `json:"group,omitempty"`
	Cluster       string `json:"cluster,omitempty"`
	From          string `json:"from,omitempty"`
	SkipRehearsal bool   `json:"skipRehearsal,omitempty"`
	Drill         Drill  `json:"drill,omitzero"`
	// Seat and Voters are what a Force takes.
	Seat   int      `json:"seat,omitempty"`
	Voters []string `json:"voters,omitempty"`
	// After is the number of the group's latest move when the order was accepted.
	After uint64 `json:"after,omitempty"`
	// Ended says that it is no longer in effect. It stays, to outrank older copies.
	Ended bool `json:"ended,omitempty"`

	// By accepted it, At that time.
	By string    `json:"by"`
	At time.Time `json:"at"`
	// Stamp orders the directives on one subject. It follows the wall clock, but
	// always exceeds the stamp that it replaces, so clocks need not agree.
	Stamp int64 `json:"stamp"`
}

// subject is what a directive is about. Of two with the same subject, only the later counts.
type subject struct {
	action         Action
	group, cluster string
}

func (d Directive) subject() subject {
	if d.Action == Drain {
		return subject{Drain, "", d.Cluster}
	}
	if d.Action == Park {
		return subject{d.Action, d.Group, d.Cluster}
	}
	return subject{d.Action, d.Group, ""}
}

// evictable reports whether d may be forgotten. An older copy could then return, which
// must never happen to a Force. A Switch is stale by then, and a Park carried out.
func (d Directive) evictable() bool {
	return d.Action == Switch || d.Action == Park || d.Ended && d.Action != Force
}

func compareSubjects(a, b Directive) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Action, b.Action), cmp.Compare(a.Cluster, b.Cluster))
}

func (d Directive) outranks(old Directive) bool {
	if c := cmp.Or(cmp.Compare(d.Stamp, old.Stamp), cmp.Compare(d.By, old.By)); c != 0 {
		return c > 0
	}
	return d.Ended && !old.Ended
}

// Validate checks directives that came from outside.
func Validate(directives []Directive) error {
	if len(directives) > maxDirectives {
		return errors.New("there are too many orders")
	}
	for _, d := range directives {
		if !slices.Contains([]Action{Switch, Drain, Pause, Park, Force}, d.Action) || d.Seat < 0 || d.Seat > 15 || len(d.Voters) > 7 {
			return errors.New("an order is malformed")
		}
	}
	return nil
}

// Book holds the latest directive on each subject. The zero Book is empty.
type Book struct {
	latest  map[subject]Directive
	drained []string
}

// Merge takes directives, and reports whether any changed the book.
func (b *Book) Merge(directives ...Directive) bool {
	var changed []subject
	for _, d := range directives {
		if old, ok := b.latest[d.subject()]; ok && !d.outranks(old) {
			continue
		}
		if b.latest == nil {
			b.latest = map[subject]Directive{}
		}
		b.latest[d.subject()], changed = d, append(changed, d.subject())
		if d.Action == Drain {
			b.drained = slices.DeleteFunc(slices.Clone(b.drained), func(c string) bool { return c == d.Cluster })
			if !d.Ended {
				b.drained = append(b.drained, d.Cluster)
			}
		}
	}
	if changed == nil {
		return false
	}
	b.evictOldest()
	return slices.ContainsFunc(changed, func(s subject) bool { return b.latest[s].Action != "" })
}

// evictOldest keeps the same directives in every member, so that gossip does not bring an evicted one back for ever.
func (b *Book) evictOldest() {
	if len(b.latest) <= MaxEvictable {
		return
	}
	evictable := slices.DeleteFunc(slices.Collect(maps.Values(b.latest)), func(d Directive) bool { return !d.evictable() })
	slices.SortFunc(evictable, func(a, b Directive) int { return cmp.Or(cmp.Compare(b.Stamp, a.Stamp), compareSubjects(a, b)) })
	for _, d := range evictable[min(len(evictable), MaxEvictable):] {
		delete(b.latest, d.subject())
	}
}

// CheckLimit returns an error if d would be one lasting directive too many.
func (b *Book) CheckLimit(d Directive) error {
	if old, known := b.latest[d.subject()]; d.evictable() || known && !old.evictable() {
		return nil
	}
	lasting := 0
	for _, other := range b.latest {
		if !other.evictable() {
			lasting++
		}
	}
	if lasting >= MaxLasting {
		return fmt.Errorf("the fleet has its limit of %d pauses, drains and groups that were ever forced or resumed; resume some pauses or drains", MaxLasting)
	}
	return nil
}

// Place adds a new directive, which outranks all known on its subject.
func (b *Book) Place(d Directive) {
	d.Stamp = max(d.At.UnixMilli(), b.latest[d.subject()].Stamp+1)
	b.Merge(d)
}

// End ends a directive, and no later one on the same subject.
func (b *Book) End(d Directive) {
	d.Ended = true
	b.Merge(d)
}

// Latest returns the latest directive on the same subject as like.
func (b *Book) Latest(like Directive) (Directive, bool) {
	d, ok := b.latest[like.subject()]
	return d, ok
}

// All returns the directives, in a fixed order.
func (b *Book) All() []Directive {
	return slices.SortedFunc(maps.Values(b.latest), compareSubjects)
}

// Effect is what the orders mean for one group in one cluster. Nil means no such order.
type Effect struct {
	Pause, Switch, Force, Park *Directive
	// LatestSwitch is the group's latest Switch, even if it has ended, or the zero Directive.
	LatestSwitch Directive
	// Drained names the clusters that are to run nothing, and Drain is the order for this one.
	Drained []string
	Drain   *Directive
	// DrainedUnrehearsed names those of Drained whose order has SkipRehearsal.
	DrainedUnrehearsed []string
}

// Drains reports whether a cluster is drained.
func (e Effect) Drains(cluster string) bool { return slices.Contains(e.Drained, cluster) }

// Effect returns the directives in effect for a group in the cluster self.
func (b *Book) Effect(group, self string) Effect {
	find := func(s subject) *Directive {
		if d, ok := b.latest[s]; ok && !d.Ended {
			return new(d)
		}
		return nil
	}
	var unrehearsed []string
	for _, cluster := range b.drained {
		if b.latest[subject{Drain, "", cluster}].SkipRehearsal {
			unrehearsed = append(unrehearsed, cluster)
		}
	}
	return Effect{
		Pause: find(subject{Pause, group, ""}), Switch: find(subject{Switch, group, ""}), Force: find(subject{Force, group, ""}),
		Park: find(subject{Park, group, self}), Drain: find(subject{Drain, "", self}), Drained: b.drained, DrainedUnrehearsed: unrehearsed,
		LatestSwitch: b.latest[subject{Switch, group, ""}],
	}
}
