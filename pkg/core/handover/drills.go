package handover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	// keptDrills is one for each cluster of the largest fleet.
	keptDrills = 256
	// staySlack is how long after its stay a drill may still switch the group back.
	staySlack = 15 * time.Minute
	// drillSwitched begins the message of a drill's move to its standby.
	drillSwitched = "a drill switched it to "
)

// PassedDrill is the last drill that a cluster passed. At is in seconds since the epoch.
type PassedDrill struct {
	Cluster string `json:"cluster"`
	At      int64  `json:"at"`
}

// addDrill keeps the later of a cluster's passed drills, and reports whether that is d.
func (h *history) addDrill(d PassedDrill) bool {
	if slices.ContainsFunc(h.drills, func(old PassedDrill) bool { return old.Cluster == d.Cluster && old.At >= d.At }) {
		return false
	}
	all := append(slices.DeleteFunc(slices.Clone(h.drills), func(old PassedDrill) bool { return old.Cluster == d.Cluster }), d)
	slices.SortFunc(all, func(a, b PassedDrill) int { return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.Cluster, b.Cluster)) })
	h.drills = reuse(h.drills, all[:min(len(all), keptDrills)])
	return true
}

// RecordDrill records a drill that this cluster has run, and reports whether that is a change.
func (g *Group) RecordDrill(d PassedDrill) bool {
	changed := g.history.addDrill(d) || !g.ranDrill
	g.ranDrill = true
	return changed
}

// BeganStay reports whether a drill made the move, to the standby that it tests.
func (m Move) BeganStay() bool {
	return m.Cause == CauseOrder && strings.HasPrefix(m.Message, drillSwitched)
}

// inStay reports whether a drill has moved the group, and may yet switch it back. Failback waits meanwhile.
func inStay(v *view, latest Move) bool {
	switch d := &v.env.Orders.LatestSwitch; {
	case d.Drill.Stay == 0:
		return false
	case latest.Number == d.After: // The standby has its seat before it records the move.
		return v.seats.fills(d.Cluster)
	default:
		arrived := time.UnixMilli(max(latest.At*1000, latest.Outcome.ReadyAt))
		return latest.Number == d.After+1 && latest.To == d.Cluster && v.env.Wall.Sub(arrived) < d.Drill.Stay+staySlack
	}
}

// Switching reports whether a switch awaits its move, or a drill is in its stay.
func (o OrderView) Switching() bool { return o.plan.switching || inStay(o.view, o.history.latest()) }

// switchMessage says, for the history, who made a switch.
func switchMessage(d *order.Directive) string {
	switch {
	case d.Drill.Back:
		return "a drill switched it back to " + d.Cluster
	case d.Drill.Stay > 0:
		return drillSwitched + d.Cluster
	}
	return "an operator switched it to " + d.Cluster
}
