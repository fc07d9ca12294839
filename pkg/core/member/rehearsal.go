package member

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// A rehearsalWait is when an order began to wait for a rehearsal.
type rehearsalWait struct {
	since clock.Time
	// latest is the ID of the directive that the order's subject had then.
	latest string
}

// Rehearse has the clusters that a Switch or a Drain would move groups to rehearse them anew, and says what the order
// waits for. Call it until it returns "", and then Order. Nothing is stored meanwhile, so a new leader starts again.
func (m *Replica) Rehearse(now clock.Time, r order.Request) (waiting string) {
	unrehearsed := r
	unrehearsed.DryRun, unrehearsed.SkipRehearsal = true, true
	if r.SkipRehearsal || r.Action != order.Switch && r.Action != order.Drain || m.Order(time.Time{}, unrehearsed) != nil {
		return ""
	}
	groups, target := m.movedBy(r)
	maps.DeleteFunc(m.rehearsing, func(_ string, w rehearsalWait) bool { return now.Sub(w.since) > 10*handover.RehearsalTimeout })
	wait, begun := m.rehearsing[r.ID]
	if !begun {
		wait.since = now
		if latest := m.latestFor(r); r.WaitingSince.IsZero() || latest.At.Before(r.WaitingSince) { // An earlier leader may have accepted a later order.
			wait.latest = latest.ID
		}
		if m.rehearsing == nil {
			m.rehearsing = map[string]rehearsalWait{}
		}
		m.rehearsing[r.ID] = wait
	}
	if m.overtaken(r) {
		return ""
	}
	var awaited []string
	for _, g := range groups {
		if !begun {
			g.RequestRehearsal(now, r.ID, target)
			m.markDirty(g)
		}
		awaited = append(awaited, g.Orders().AwaitedRehearsals(target)...)
	}
	if slices.Sort(awaited); len(awaited) == 0 || now.Sub(wait.since) >= handover.RehearsalTimeout {
		return ""
	}
	return "rehearsing in " + handover.ListFew(slices.Compact(awaited))
}

// movedBy returns the groups that a Switch or a Drain would move, and where to if that is known.
func (m *Replica) movedBy(r order.Request) (groups []*group, target string) {
	if r.Action == order.Switch {
		return []*group{m.existing(r.Group)}, r.Cluster
	}
	for _, g := range m.sorted {
		if !g.Deleted() && g.Orders().Runs(r.Cluster) {
			groups = append(groups, g)
		}
	}
	return groups, ""
}

func (m *Replica) latestFor(r order.Request) order.Directive {
	latest, _ := m.directives.Latest(order.Directive{Action: r.Action, Group: r.Group, Cluster: r.Cluster})
	return latest
}

// overtaken reports whether a later order on the same subject was accepted while this one waited.
func (m *Replica) overtaken(r order.Request) bool {
	wait, waited := m.rehearsing[r.ID]
	latest := m.latestFor(r)
	other, alsoWaited := m.rehearsing[latest.ID]
	return waited && !r.DryRun && latest.ID != wait.latest && (!alsoWaited || other.since > wait.since)
}

// checkRehearsals refuses an order that was overtaken, and a drain that some group could not follow.
func (m *Replica) checkRehearsals(r order.Request) error {
	if m.overtaken(r) {
		return errors.New(overridden(m.latestFor(r)).Message)
	}
	if r.Action != order.Drain || r.SkipRehearsal {
		return nil
	}
	groups, _ := m.movedBy(r)
	for _, g := range groups {
		if why := g.Orders().WhyNoStandbyStarts(); why != "" {
			return fmt.Errorf("the standbys may be unable to start group %s, so nothing was stopped: %s%s", g.Name(), why, handover.OverruleHint)
		}
	}
	return nil
}
