package member

import (
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// A state carries its group's whole list of workloads, which keeps changing while they are parked
// or restored. So lists are rate-limited: each one that is gossiped delays the next by workloadTime
// for each workload. Any other change is gossiped at once, with the list as it is.
const (
	workloadTime = 100 * time.Microsecond
	// listBurst is the delay that is ignored, so that short lists never wait. None waits longer than maxListDelay.
	listBurst    = 10 * time.Millisecond
	maxListDelay = time.Second
)

// Announcement is one group's gossip. A nil State withdraws it.
type Announcement struct {
	Key   string
	State *handover.State
}

// announcer decides when a group's state is gossiped.
type announcer struct {
	// nextListAt is the earliest time at which the rate limit allows another list.
	nextListAt clock.Time
	// throttled says that the limit applies in this step, and withholding that some group's list waits.
	throttled, withholding bool
	// partners is shared with the mesh, so it is replaced and never changed.
	partners map[string]bool
}

// Partners has the members that may act on this one's gossip. The rest only show it to people.
func (m *Replica) Partners() map[string]bool { return m.partners }

// resumeLists marks the groups whose lists were withheld, once the rate limit allows them.
func (m *Replica) resumeLists(now clock.Time) {
	if m.throttled = m.nextListAt.Sub(now) > listBurst; m.throttled || !m.withholding {
		return
	}
	m.withholding = false
	for _, g := range m.sorted {
		if g.announced != nil && !g.State().Equal(*g.announced) {
			m.markDirty(g)
		}
	}
}

func (m *Replica) announce(now clock.Time, g *group, w *Work) {
	state := g.State()
	switch {
	case g.Deleted() && g.Phase() != handover.Stopping, !g.Deleted() && !g.TakesPart():
		if g.announced != nil {
			w.Publish = append(w.Publish, Announcement{Key: g.key})
		}
		g.announced = nil
	case g.announced != nil && state.Equal(*g.announced):
	case g.announced != nil && m.throttled && state.OnlyProgressed(*g.announced):
		m.withholding = true
	default:
		g.announced = new(state)
		w.Publish = append(w.Publish, Announcement{Key: g.key, State: g.announced})
		m.nextListAt = min(max(m.nextListAt, now).Add(workloadTime*time.Duration(len(state.Workloads))), now.Add(maxListDelay))
		m.addPartners(g)
	}
}

func (m *Replica) addPartners(g *group) {
	names := g.Partners()
	if !slices.ContainsFunc(names, func(name string) bool { return !m.partners[name] }) {
		return
	}
	partners := map[string]bool{}
	maps.Copy(partners, m.partners)
	for _, name := range names {
		partners[name] = true
	}
	m.partners = partners
}
