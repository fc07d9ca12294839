package member

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	neverStored  = "Baton restarted here before it had stored the order, or the order comes from a backup. It did nothing; give it again"
	groupDeleted = "group %s was deleted in this cluster, so what became of the order is not known here"
)

func result(phase order.Phase, format string, args ...any) order.Result {
	return order.Result{Phase: phase, Message: fmt.Sprintf(format, args...)}
}

// Progress says how far an accepted order has got (O2). It keeps no state of its own, so a
// new leader carries on. It ends the directive of an order that is to fail.
func (m *Replica) Progress(now clock.Time, r order.Request) order.Result {
	if !m.HandlesOrders(now) {
		return order.Result{}
	}
	if r.DryRun { // It is not stored, so this may not be the leader that validated it.
		if err := m.Order(time.Time{}, r); err != nil {
			return result(order.Failed, "%v", err)
		}
		if r.Action == order.Drain {
			return result(order.Done, "%s could be drained; nothing was changed", r.Cluster)
		}
		return result(order.Done, "%s could take the group over; nothing was changed", r.Cluster)
	}
	g := m.existing(r.Group)
	if g != nil && g.Phase() == "" {
		return order.Result{}
	}
	switch {
	case r.Action == order.Reset:
		return m.resetProgress(now, r, g)
	case r.Action.IsRequest() && g == nil:
		return result(order.Failed, groupDeleted, r.Group)
	case r.Action.IsRequest():
		return g.Orders().RequestProgress(r)
	}
	subjects := []order.Directive{{Action: r.Action, Group: r.Group, Cluster: r.Cluster}}
	if r.Action == order.Resume {
		subjects = resumable(r.Group, r.Cluster)
	}
	var latest []order.Directive
	for _, subject := range subjects {
		if d, known := m.directives.Latest(subject); known {
			latest = append(latest, d)
		}
	}
	switch {
	case len(latest) == 0:
		return result(order.Failed, neverStored)
	case len(m.unconfirmed([]string{m.name}, latest...)) > 0:
		return order.Result{}
	}
	d := latest[0]
	var res order.Result
	switch {
	case (r.Action == order.Pause || r.Action == order.Resume) && r.Group != "" && g == nil:
		return result(order.Running, groupDeleted, r.Group)
	case r.Action == order.Pause || r.Action == order.Resume:
		return m.pauseProgress(r, latest)
	case r.Action == order.Drain:
		res = m.drainProgress(r, d)
	case r.Action == order.Force:
		res = m.forceProgress(r, d, g)
	case g == nil:
		res = result(order.Running, groupDeleted, r.Group)
	case r.Action == order.Switch:
		res = m.switchProgress(r, d, g)
	default:
		res = g.Orders().ParkProgress(r.Cluster, d.After, m.receipts.Has(r.Cluster, d))
	}
	if res.Phase == order.Failed && d.ID == r.ID && !d.Ended {
		m.end(d)
		return order.Result{}
	}
	return res
}

// unconfirmed returns those of the members that have not stored all of the directives, sorted.
func (m *Replica) unconfirmed(members []string, directives ...order.Directive) []string {
	members = slices.Compact(slices.Sorted(slices.Values(members)))
	return slices.DeleteFunc(members, func(name string) bool {
		return !slices.ContainsFunc(directives, func(d order.Directive) bool { return !m.receipts.Has(name, d) })
	})
}

// awaitedMembers returns the members that must store the directives before they count as in effect, and the clusters
// that lack them but need not be waited for. Every majority meets any half of the voters, so no cluster can
// then win a seat without reaching a member that has them.
func (m *Replica) awaitedMembers(group string, directives ...order.Directive) (awaited, absent []string) {
	must, others := map[string]bool{}, map[string]bool{}
	for _, g := range m.sorted {
		if g.Deleted() || group != "" && g.Name() != group {
			continue
		}
		listeners, rest := g.Orders().MustConfirm()
		for _, name := range listeners {
			must[name] = true
		}
		for _, name := range rest {
			others[name] = true
		}
	}
	for _, d := range directives {
		if d.Action == order.Force && d.Cluster != "" && m.alive[d.Cluster] {
			must[d.Cluster] = true
		}
	}
	awaited = slices.Collect(maps.Keys(must))
	if voters := m.fleet.Voters; 2*len(m.unconfirmed(voters, directives...)) > len(voters) {
		awaited = append(awaited, voters...)
	}
	return m.unconfirmed(awaited, directives...), m.unconfirmed(slices.Collect(maps.Keys(others)), directives...)
}

func awaiting(self string, members []string) order.Result {
	return result(order.Running, "%s has stored the order, and waits for confirmation from %s", self, handover.ListFew(members))
}

// pauseProgress is for Pause and Resume, which only set what is in effect.
func (m *Replica) pauseProgress(r order.Request, latest []order.Directive) order.Result {
	awaited, absent := m.awaitedMembers(r.Group, latest...)
	if len(awaited) > 0 {
		return awaiting(m.name, awaited)
	}
	for _, d := range latest {
		if d.Ended == (r.Action == order.Pause) {
			return overridden(d)
		}
	}
	if len(absent) > 0 {
		return result(order.Done, "in effect, but %s has not confirmed it, and follows it once it is back", handover.ListFew(absent))
	}
	return result(order.Done, "in effect")
}

// overridden is the result of an order whose subject has a directive to the contrary.
func overridden(by order.Directive) order.Result {
	action := by.Action
	if by.Ended && action != order.Switch {
		action = order.Resume
	}
	return result(order.Failed, "the %s order that was placed in %s at %s stands instead of this one; if that is not wanted, give this order again",
		action, by.By, by.At.Format(time.RFC3339))
}

func (m *Replica) resetProgress(now clock.Time, r order.Request, g *group) order.Result {
	if g == nil {
		return result(order.Running, groupDeleted, r.Group)
	}
	m.reset(g) // A reset is not stored, so an earlier leader's may be lost.
	if g.resetAt <= m.leadingSince {
		g.resetAt = now
	}
	if doubt := g.Orders().Doubt(""); doubt != "" {
		return result(order.Running, "%s", doubt)
	}
	if holders := g.Orders().HoldersWithUsedAttempts(g.resetAt); len(holders) > 0 {
		return result(order.Running, "waiting for confirmation from %s", handover.ListFew(holders))
	}
	return result(order.Done, "bad health may move the group again")
}

func (m *Replica) forceProgress(r order.Request, d order.Directive, g *group) order.Result {
	switch {
	case g == nil:
		if d.ID == r.ID && !d.Ended {
			m.end(d)
		}
		return result(order.Running, groupDeleted, r.Group) // The holder may already be handing over.
	case !d.Ended && d.Cluster == r.Cluster:
		return result(order.Running, "%s runs the group without a quorum", r.Cluster)
	}
	if res := g.Orders().TakeoverProgress(r.Cluster); res.Phase == order.Done {
		return result(order.Done, "%s is active, now with the votes of a quorum", r.Cluster)
	} else if res.Phase != "" && (d.ID == r.ID || g.Phase() != handover.Lapsed) {
		return res
	}
	holders := slices.DeleteFunc(g.Orders().SwitchActors("", r.Cluster, true), func(name string) bool { return !m.alive[name] })
	if awaited := m.unconfirmed(holders, d); len(awaited) > 0 {
		return result(order.Running, "the force has ended, but the group may still move to %s without confirmation from %s", r.Cluster, handover.ListFew(awaited))
	}
	if d.ID != r.ID {
		return overridden(d)
	}
	why := cmp.Or(g.Orders().WhyLost(r.Cluster, d.After), "a Resume order, or a lower maxActive, ended it")
	return result(order.Failed, "the force has ended, and %s is not active: %s", r.Cluster, why)
}

func (m *Replica) switchProgress(r order.Request, d order.Directive, g *group) order.Result {
	if res := g.Orders().TakeoverProgress(r.Cluster); res.Phase != "" {
		if res.Phase == order.Done && !m.receipts.Has(r.Cluster, d) { // Its gossip may be from before the order.
			return awaiting(m.name, []string{r.Cluster})
		}
		return res
	}
	status, own := g.Status(), d.ID == r.ID
	blocked := status.Blocked.Message
	if status.Blocked.Reason == handover.ReasonPaused { // A pause holds no switch back.
		blocked = ""
	}
	if !d.Ended && d.Cluster == r.Cluster {
		return result(order.Running, "%s", cmp.Or(blocked, "handing over to "+r.Cluster))
	}
	if awaited := m.unconfirmed(g.Orders().SwitchActors(d.From, r.Cluster, !own), d); len(awaited) > 0 {
		return result(order.Running, "the switch is called off, but the group may still move to %s without confirmation from %s", r.Cluster, handover.ListFew(awaited))
	}
	next := slices.IndexFunc(status.History, func(move handover.Move) bool { return move.Number == d.After+1 })
	switch {
	case g.Orders().TakenBack(r.ID) != "":
		return result(order.Failed, "%s", g.Orders().TakenBack(r.ID))
	case !own:
		return overridden(d)
	case g.Orders().WhyLost(r.Cluster, d.After) != "":
		return result(order.Failed, "%s took the group over, but did not keep it: %s", r.Cluster, g.Orders().WhyLost(r.Cluster, d.After))
	case next >= 0:
		return result(order.Failed, "the group went to %s instead: %s", status.History[next].To, status.History[next].Message)
	case blocked != "":
		return result(order.Failed, "the handover did not begin: %s", blocked)
	default:
		return result(order.Failed, "the handover did not begin within a minute, so the switch was called off")
	}
}

func (m *Replica) drainProgress(r order.Request, d order.Directive) order.Result {
	var left, leaving, deciders []string
	var takenBack string
	for _, g := range m.sorted {
		if g.Verdict() == nil { // Baton no longer manages a deleted group.
			continue
		}
		if occupies, detail := g.Orders().Occupies(r.Cluster); occupies && detail != "" {
			left = append(left, g.Name()+" ("+detail+")")
		} else if occupies {
			left = append(left, g.Name())
		}
		if holds, ordered := g.Orders().Leaving(r.Cluster); ordered {
			leaving = append(leaving, g.Name())
		} else if holds {
			deciders = []string{r.Cluster}
		}
		if why := g.Orders().TakenBack(d.ID); why != "" && takenBack == "" {
			takenBack = "group " + g.Name() + " cannot move, so " + r.Cluster + " is no longer drained. " + why
		}
	}
	if !d.Ended && (takenBack == "" || d.ID != r.ID) {
		return m.activeDrainProgress(d, append(left, m.unknownGroupsOf(r.Cluster)...))
	}
	if m.alive[r.Cluster] {
		deciders = []string{r.Cluster}
	}
	switch {
	case d.Ended && len(leaving) > 0:
		return result(order.Running, "the drain has ended, but %s is still handing over %s", r.Cluster, handover.ListFew(leaving))
	case d.Ended && len(m.unconfirmed(deciders, d)) > 0:
		return result(order.Running, "the drain has ended, but %s may still give groups up until it confirms that", r.Cluster)
	case takenBack != "":
		return result(order.Failed, "%s", takenBack)
	case d.ID == r.ID:
		return result(order.Failed, "%s could not stop a group's pods, so it is no longer drained; see kubectl baton history", r.Cluster)
	default:
		return overridden(d)
	}
}

// activeDrainProgress is the result of a drain that is in effect, given the groups that its cluster has left.
func (m *Replica) activeDrainProgress(d order.Directive, left []string) order.Result {
	if len(left) > 0 {
		return result(order.Running, "%s still runs %s", d.Cluster, handover.ListFew(left))
	}
	if awaited, _ := m.awaitedMembers("", d); len(awaited) > 0 {
		return awaiting(m.name, awaited)
	}
	return result(order.Done, "%s runs no group", d.Cluster)
}

// unknownGroupsOf names the groups that this cluster lacks, and that another says it runs or is about to.
func (m *Replica) unknownGroupsOf(cluster string) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(m.heard)) {
		if m.groups[key] != nil {
			continue
		}
		for from, h := range m.heard[key] {
			if h.State != nil && m.alive[from] && h.State.Involves(from, cluster) {
				keys = append(keys, key)
				break
			}
		}
	}
	return keys
}
