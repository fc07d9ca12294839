package handover

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// stateOf returns the last that a cluster said of the group, and whether it still answers.
func (o OrderView) stateOf(cluster string) (State, bool) {
	if cluster == o.self {
		return *o.state, true
	}
	if p := o.peers.get(cluster); p != nil {
		return p.State, p.live()
	}
	return State{}, false
}

func running(format string, args ...any) order.Result {
	return order.Result{Phase: order.Running, Message: fmt.Sprintf(format, args...)}
}

// TakeoverProgress says how far a cluster has got in taking the group over. It returns the zero
// Result if the cluster holds no seat, and none is being handed to it.
func (o OrderView) TakeoverProgress(cluster string) order.Result {
	if i := o.seats.filledBy(cluster); i >= 0 {
		return o.startupProgress(cluster, i)
	}
	for i, s := range o.seats.allowed() {
		// Gossip may bring a move before the voters show its term.
		newer := slices.ContainsFunc(o.history.moves, func(m Move) bool { return m.Seat == i && m.To == cluster && m.Term > s.Base.Term })
		switch from := s.winner(); {
		case s.handover == nil && from == cluster, newer:
			return running("%s has won the vote, but is not known to have started", cluster)
		case s.handover == nil || s.handover.To != cluster:
		case o.stuck(from) != "":
			return running("%s", o.stuck(from))
		case o.blocked().Message != "" && o.blocked().Reason != ReasonPaused:
			return running("%s", o.blocked().Message)
		default:
			return running("handing over to %s", cluster)
		}
	}
	return order.Result{}
}

// startupProgress says how far a cluster that fills the given seat has got in starting the workloads.
func (o OrderView) startupProgress(cluster string, seat int) order.Result {
	state, live := o.stateOf(cluster)
	s := o.seats.all[seat]
	i := slices.IndexFunc(o.history.moves, func(m Move) bool { return m.Seat == seat && m.Term == s.Base.Since && m.To == cluster })
	// Only the move's outcome shows that the workloads were ready in this tenure, and not in an earlier one.
	wasReady := i >= 0 && o.history.moves[i].Outcome.ReadyAt != 0 || i < 0 && len(o.history.moves) == keptMoves && o.seats.limit > 1
	unready := NotReady(state.Workloads)
	switch {
	case !live:
		return running("%s has taken over, but does not answer, so whether its workloads are ready is not known", cluster)
	case state.Phase == Active && state.Base.Since == s.Base.Since && wasReady:
		return order.Result{Phase: order.Done, Message: cluster + " is active"}
	case state.Phase == Starting && i >= 0 && len(state.Health.Unhealthy) > 0:
		return order.Result{Phase: order.Failed, Message: fmt.Sprintf("%s took the group over, but its workloads are not ready and it is unhealthy: %s", cluster, strings.TrimSuffix(ListFew(state.Health.Unhealthy)+"; "+unready, "; "))}
	case state.Blocked.Reason == ReasonStepFailed || state.Blocked.Reason == ReasonDataLoss:
		return running("%s", state.Blocked.Message)
	case state.Progress.Name != "":
		return running("%s has taken over, and is at the step %s", cluster, state.Progress.Describe())
	case unready != "":
		return running("%s has taken over, and these are not ready yet: %s", cluster, unready)
	default:
		return running("%s has taken over, and is starting", cluster)
	}
}

// WhyLost says why a cluster that took the group over after the given move no longer has it, or returns "".
func (o OrderView) WhyLost(cluster string, after uint64) string {
	i := slices.IndexFunc(o.history.moves, func(m Move) bool { return m.Number > after && m.To == cluster })
	if i < 0 {
		return ""
	}
	arrival := o.history.moves[i]
	if s, _ := o.stateOf(cluster); s.Handover.Since == arrival.Term {
		return s.Handover.Message
	}
	return cluster + " stopped renewing its lease"
}

// SwitchActors returns the clusters that could still act on a switch from one cluster to another: the one that would
// give its seat up, and the one that would take an empty seat. anyHolder says that the first is not known.
func (o OrderView) SwitchActors(from, to string, anyHolder bool) []string {
	var names []string
	for _, s := range o.seats.all {
		if name := s.winner(); name != "" && (anyHolder || name == from) {
			names = append(names, name)
		}
	}
	if _, live := o.stateOf(from); live {
		names = append(names, from)
	}
	if o.seats.countFilled() < o.seats.limit {
		names = append(names, to)
	}
	return names
}

// MustConfirm returns the clusters that must have stored an order before it counts as in effect: those that
// answer or keep a seat. One that cannot write is not among them, as it can neither take a seat nor give one up.
func (o OrderView) MustConfirm() (must, others []string) {
	add := func(name string) {
		state, live := o.stateOf(name)
		keeps := slices.ContainsFunc(o.seats.all, func(s seatState) bool { return s.holder == name && s.renewing && !s.Pinned })
		if live && state.Unready != cannotWrite || !live && keeps {
			must = append(must, name)
		} else {
			others = append(others, name)
		}
	}
	for _, name := range o.clusterNames {
		add(name)
	}
	for _, s := range o.seats.all {
		if s.holder != "" && !o.spec.lists(s.holder) {
			add(s.holder)
		}
	}
	return must, others
}

// Occupies reports whether a cluster runs the group or is about to, or may be for all that is known here.
// detail, unless empty, adds to that for the operator.
func (o OrderView) Occupies(cluster string) (occupies bool, detail string) {
	state, live := o.stateOf(cluster)
	has := slices.Contains(o.active, cluster) || live && state.mayHaveSeat(o.seats.won)
	for i, s := range o.seats.all {
		if h := o.seats.openHandover(i); h != nil && (h.To == cluster || !has && s.winner() == cluster) {
			return true, "it is being handed over to " + h.To
		}
		has = has || s.holder == cluster && s.renewing || s.winner() == cluster && o.env.Now < s.FreeAt
	}
	switch doubt := o.Doubt(cluster); {
	case has, !o.seats.won && live && slices.ContainsFunc(state.Workloads, isRunning) && !o.dnsOnly():
		return true, o.blocked().Message
	case doubt != "" && o.spec.lists(cluster):
		return true, "it may, as " + doubt
	case live && state.Asks && o.seats.firstVacant() >= 0:
		return true, "it is in line to take over"
	default:
		return false, ""
	}
}

// Doubt says why this cluster cannot tell who has the group's seats or is about to, or returns "".
// The silence of the cluster named by except is no reason, once a quorum shows that it has lost its seat.
func (o OrderView) Doubt(except string) string {
	silent := func(name string) bool {
		_, live := o.stateOf(name)
		return !live && o.spec.lists(name)
	}
	switch {
	case o.state.Phase == Lapsed || o.state.Phase == Forced: // Its own seat counts as filled all the same.
		return o.self + " has no lease, and cannot tell whether another cluster has taken over"
	case o.seats.winning:
		return o.self + " has yet to store that it won the vote"
	case !o.seats.won || o.seats.firstVacant() < 0:
		return ""
	}
	if i := slices.IndexFunc(o.clusterNames, silent); i >= 0 && o.seats.missingVoters != nil {
		return "neither " + o.clusterNames[i] + " nor a quorum answers"
	}
	for _, s := range o.seats.allowed() {
		next := s.winner() // It may have begun a handover that nobody has heard of.
		if s.handover != nil {
			next = s.handover.To
		}
		lapsed := s.Ended || s.UnrenewedFor() >= o.longestTTL(next)
		if !s.filled() && silent(next) && (next != except || !lapsed) {
			return next + " does not answer, and no cluster is known to have taken over"
		}
	}
	return ""
}

// Leaving reports whether a cluster holds a seat, and whether it has given one up on an order that nobody has taken yet.
func (o OrderView) Leaving(cluster string) (holds, ordered bool) {
	for i, s := range o.seats.all {
		if s.winner() == cluster && (i < o.seats.limit || s.renewing) {
			holds, ordered = true, ordered || s.Winning || s.handover != nil && s.handover.Cause == CauseOrder
		}
	}
	return holds, ordered
}

// TakenBack returns why a holder that gave its seat up for an order has taken it back (H8), or "" if none has.
func (o OrderView) TakenBack(id string) string {
	for _, s := range o.seats.all {
		if state, _ := o.stateOf(s.holder); s.filled() && state.Handover.abandoned(id) && state.Handover.Since != s.Base.Since {
			return fmt.Sprintf("%s cannot stop its pods, so it runs the group again: %s", s.holder, state.Handover.CannotStop)
		}
	}
	return ""
}

// ParkProgress says how far a cluster has got with a Park order that was accepted after the given move.
// heard says that the cluster has stored the order.
func (o OrderView) ParkProgress(cluster string, after uint64, heard bool) order.Result {
	s, live := o.stateOf(cluster)
	left := keysOf(s.Workloads, isRunning)
	switch {
	case o.seats.fills(cluster) || slices.ContainsFunc(o.history.moves, func(m Move) bool { return m.Number > after && m.To == cluster }):
		return order.Result{Phase: order.Failed, Message: "the group has since moved to " + cluster + ", so the order no longer applies"}
	case !live && (!heard || o.spec.lists(cluster)):
		return running("%s does not answer, or lacks the group; it parks when it is back", cluster)
	case !heard, live && !s.Reported:
		return running("waiting for %s to confirm the order", cluster)
	case live && len(left) > 0:
		return running("%s still runs %s", cluster, ListFew(left))
	default:
		return order.Result{Phase: order.Done, Message: cluster + " has parked all of the group's workloads"}
	}
}

// HoldersWithUsedAttempts names the other clusters that may hold a seat and still count attempts as spent. A holder's
// gossip counts only if a voter has renewed its seat since the given time, as the group may have moved unnoticed.
func (o OrderView) HoldersWithUsedAttempts(since clock.Time) (names []string) {
	for i, s := range o.seats.all {
		other := o.peers.get(s.holder)
		switch h := o.seats.openHandover(i); {
		case h != nil && !s.renewing: // The move that ends it may use an attempt.
			names = append(names, h.To)
		case s.holder == "" || s.holder == o.self, i >= o.seats.limit && !s.renewing && o.env.Now >= s.FreeAt:
		case !other.live() || !other.claims(s.Base) || s.RenewedAt < since || slices.ContainsFunc(other.History, Move.usesAttempt):
			names = append(names, s.holder)
		}
	}
	return names
}

// SwitchOver reports whether a switch has nothing left to ask for: the group has moved,
// or the handover has not begun in time. Its result may still be open.
func (o OrderView) SwitchOver(d order.Directive) bool {
	begun := slices.ContainsFunc(o.seats.allowed(), func(s seatState) bool {
		return s.handover != nil && s.handover.To == d.Cluster || !s.renewing && o.env.Now < s.FreeAt
	})
	moved := o.history.latest().Number > d.After || o.seats.fills(d.Cluster) || o.TakenBack(d.ID) != ""
	return moved || !begun && o.env.Wall.Sub(d.At) > order.SwitchTimeout
}

// ForceWon reports whether the order that forces the group here has run its course: the
// seat is won, or a quorum is back and maxActive no longer has that seat.
func (o OrderView) ForceWon() bool {
	return o.forced() && (o.seats.running && o.moveRecorded || o.env.Orders.Force.Seat >= o.seats.limit && o.seats.missingVoters == nil)
}
