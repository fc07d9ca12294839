package handover

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// This file has the facts about one group from which package member tells how far
// an order has got. All are as of the last step.

// stateOf returns the last that a cluster said of the group, and whether it still answers.
func (g *Group) stateOf(cluster string) (State, bool) {
	if cluster == g.self {
		return g.state, true
	}
	if p := g.peer(cluster); p != nil {
		return p.State, p.live()
	}
	return State{}, false
}

func keysOf(workloads []contract.Workload, match func(contract.Workload) bool) (keys []string) {
	for _, w := range workloads {
		if match(w) {
			keys = append(keys, w.Key)
		}
	}
	return keys
}

// NotReady names the workloads that are not ready, each with its cause if that is known.
func NotReady(workloads []contract.Workload) string {
	var texts []string
	for _, w := range workloads {
		if !w.Ready {
			texts = append(texts, strings.TrimSuffix(w.Key+" ("+w.Cause+")", " ()"))
		}
	}
	return Some(texts)
}

func running(format string, args ...any) order.Result {
	return order.Result{Phase: order.Running, Message: fmt.Sprintf(format, args...)}
}

// Arrival says how far a cluster has got in taking the group over. It returns the zero
// Result if the cluster holds no seat, and none is being handed to it.
func (g *Group) Arrival(cluster string) order.Result {
	if i := g.filledBy(cluster); i >= 0 {
		return g.startup(cluster, i)
	}
	for i, p := range g.places {
		// Gossip may bring a move before the voters show its term.
		newer := slices.ContainsFunc(g.history, func(m Move) bool { return m.Seat == i && m.To == cluster && m.Term > p.Base.Term })
		switch from := p.Base.Holder.Name(); {
		case p.handover == nil && from == cluster, newer:
			return running("%s has won the vote, but is not known to have started", cluster)
		case p.handover == nil || p.handover.To != cluster:
		case g.Stuck(from) != "":
			return running("%s", g.Stuck(from))
		case g.whatBlocks().Message != "" && g.whatBlocks().Reason != ReasonPaused:
			return running("%s", g.whatBlocks().Message)
		default:
			return running("handing over to %s", cluster)
		}
	}
	return order.Result{}
}

func (g *Group) startup(cluster string, seat int) order.Result {
	s, live := g.stateOf(cluster)
	p := g.places[seat]
	i := slices.IndexFunc(g.history, func(m Move) bool { return m.Seat == seat && m.Term == p.Base.Since && m.To == cluster })
	// Only the move's outcome shows that the workloads were ready in this tenure, and not in an earlier one.
	wasReady := i >= 0 && g.history[i].Outcome.ReadyAt != 0 || i < 0 && len(g.history) == keptMoves && g.seats > 1
	unready := NotReady(s.Workloads)
	switch {
	case !live:
		return running("%s has taken over, but does not answer, so whether its workloads are ready is not known", cluster)
	case s.Phase == Active && s.Base.Since == p.Base.Since && wasReady:
		return order.Result{Phase: order.Done, Message: cluster + " is active"}
	case s.Phase == Starting && i >= 0 && len(s.Health.Unhealthy) > 0:
		return order.Result{Phase: order.Failed, Message: fmt.Sprintf("%s took the group over, but its workloads are not ready and it is unhealthy: %s", cluster, strings.TrimSuffix(Some(s.Health.Unhealthy)+"; "+unready, "; "))}
	case unready != "":
		return running("%s has taken over, and these are not ready yet: %s", cluster, unready)
	default:
		return running("%s has taken over, and is starting", cluster)
	}
}

// Departure says why a cluster that took the group over after the given move no longer has it, or returns "".
func (g *Group) Departure(cluster string, after uint64) string {
	i := slices.IndexFunc(g.history, func(m Move) bool { return m.Number > after && m.To == cluster })
	if i < 0 {
		return ""
	}
	arrival := g.history[i]
	if s, _ := g.stateOf(cluster); s.Handover.Since == arrival.Term {
		return s.Handover.Message
	}
	return cluster + " stopped renewing its lease"
}

// Deciders returns the clusters that could still act on a switch from one cluster to another: the one that would
// give its seat up, and the one that would take an empty seat. anyHolder says that the first is not known.
func (g *Group) Deciders(from, to string, anyHolder bool) []string {
	var names []string
	for _, p := range g.places {
		if name := p.Base.Holder.Name(); name != "" && (anyHolder || name == from) {
			names = append(names, name)
		}
	}
	if _, live := g.stateOf(from); live {
		names = append(names, from)
	}
	if g.countFilled() < g.seats {
		names = append(names, to)
	}
	return names
}

// Listeners returns the clusters that must have stored an order before it counts as in effect: those that
// answer or keep a seat. One that cannot write is not among them, as it can neither take a seat nor give one up.
func (g *Group) Listeners() (must, others []string) {
	add := func(name string) {
		s, live := g.stateOf(name)
		keeps := slices.ContainsFunc(g.places, func(p place) bool { return p.holder == name && p.kept && !p.Pinned })
		if live && s.Unready != cannotWrite || !live && keeps {
			must = append(must, name)
		} else {
			others = append(others, name)
		}
	}
	for _, name := range g.clusterNames {
		add(name)
	}
	for _, p := range g.places {
		if p.holder != "" && !g.spec.lists(p.holder) {
			add(p.holder)
		}
	}
	return must, others
}

// Occupies says whether a cluster runs the group or is about to, or may be for all that is known here.
// detail, unless empty, says more.
func (g *Group) Occupies(cluster string) (occupies bool, detail string) {
	s, live := g.stateOf(cluster)
	has := slices.Contains(g.verdict.Active, cluster) || live && (s.Phase.holds() || s.Phase == Lapsed || s.Phase == Forced)
	for _, p := range g.places {
		if h := p.handover; h != nil && (h.To == cluster || h.To != "" && !has && p.Base.Holder.Name() == cluster) {
			return true, "it is being handed over to " + h.To
		}
		has = has || p.holder == cluster && p.kept || p.Base.Holder.Name() == cluster && g.env.Now < p.FreeAt
	}
	switch {
	case has, !g.won && live && countRunning(s.Workloads) > 0 && !g.followsDNSAlone():
		return true, g.whatBlocks().Message
	case g.won && !live && g.spec.lists(cluster) && g.missing != nil && g.countFilled() < g.seats:
		return true, "it may, as neither it nor a quorum answers"
	case g.won && g.spec.lists(cluster) && g.missing != nil && g.countFilled() < g.seats && g.lastHolder() != g.self && !g.peer(g.lastHolder()).live():
		return true, "it may be being handed the group, as neither " + g.lastHolder() + " nor a quorum answers"
	default:
		return false, ""
	}
}

// Involves says whether the state, which is from's, shows that a cluster runs the group or is being handed it.
func (s State) Involves(from, cluster string) bool {
	return from == cluster && (s.Phase.holds() || s.Phase == Forced) || s.Phase == Stopping && s.Handover.To == cluster
}

// Leaving says whether a cluster holds a seat, and whether it has given one up on an order that nobody has taken yet.
func (g *Group) Leaving(cluster string) (holds, ordered bool) {
	for _, p := range g.places {
		if p.Base.Holder.Name() == cluster {
			holds, ordered = true, ordered || p.Winning || p.handover != nil && p.handover.Cause == CauseOrder
		}
	}
	return holds, ordered
}

// TakenBack returns why a holder that gave its seat up for an order has taken it back (H8), or "" if none has.
func (g *Group) TakenBack(id string) string {
	for _, p := range g.places {
		if s, _ := g.stateOf(p.holder); p.filled() && s.Handover.abandoned(id) && s.Handover.Since != p.Base.Since {
			return fmt.Sprintf("%s cannot stop its pods, so it runs the group again: %s", p.holder, s.Handover.CannotStop)
		}
	}
	return ""
}

// Parked says how far a cluster has got with a Park order that was accepted after the given move.
// heard says that the cluster has stored the order.
func (g *Group) Parked(cluster string, after uint64, heard bool) order.Result {
	s, live := g.stateOf(cluster)
	left := keysOf(s.Workloads, func(w contract.Workload) bool { return w.Running })
	switch {
	case g.filledBy(cluster) >= 0 || slices.ContainsFunc(g.history, func(m Move) bool { return m.Number > after && m.To == cluster }):
		return order.Result{Phase: order.Failed, Message: "the group has since moved to " + cluster + ", so the order no longer applies"}
	case !live && (!heard || g.spec.lists(cluster)):
		return running("%s does not answer, or lacks the group; it parks when it is back", cluster)
	case !heard, live && !s.Reported:
		return running("waiting for %s to confirm the order", cluster)
	case live && len(left) > 0:
		return running("%s still runs %s", cluster, Some(left))
	default:
		return order.Result{Phase: order.Done, Message: cluster + " has parked all of the group's workloads"}
	}
}

// Spent says whether any attempt counts as spent here.
func (g *Group) Spent() bool { return g.spent() > 0 }

// Unrefilled names the other holders that may still count attempts as spent.
func (g *Group) Unrefilled() (names []string) {
	for _, p := range g.places {
		other := g.peer(p.holder)
		if p.holder != "" && p.holder != g.self && !p.Pinned &&
			(!other.live() || slices.ContainsFunc(other.History, func(m Move) bool { return m.Cause == CauseUnhealthy && !m.Settled })) {
			names = append(names, p.holder)
		}
	}
	return names
}
