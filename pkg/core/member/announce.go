package member

import (
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// A state carries its group's whole list of workloads, which changes all the while
// that they park or restore. So each list that is gossiped puts the next off, by
// workloadTime for each workload. Any other news goes at once, with the list as it is.
const (
	workloadTime = 100 * time.Microsecond
	// listSlack of that is let pass, so that short lists never wait. None waits over listDelay.
	listSlack = 10 * time.Millisecond
	listDelay = time.Second
)

// Announcement is one group's gossip. A nil State withdraws it.
type Announcement struct {
	Key   string
	State *handover.State
}

type announcer struct {
	// listsAt is when the lists so far are paid for. paced says that this step is well before then.
	listsAt            clock.Time
	paced, withholding bool
	// partners is replaced, never changed.
	partners map[string]bool
}

// Partners has the members that may act on this one's gossip. The rest only show it to people.
func (m *Replica) Partners() map[string]bool { return m.partners }

func (m *Replica) resumeLists(now clock.Time) {
	if m.paced = m.listsAt.Sub(now) > listSlack; m.paced || !m.withholding {
		return
	}
	m.withholding = false
	for _, g := range m.sorted {
		if g.withheld {
			m.mark(g)
		}
	}
}

func (m *Replica) announce(now clock.Time, g *group, w *Work) {
	state, changed := g.State()
	switch {
	case g.Deleted() && g.Phase() != handover.Stopping, !g.Deleted() && !g.TakesPart():
		if g.announced != nil {
			w.Publish = append(w.Publish, Announcement{Key: g.key})
		}
		g.announced, g.withheld = nil, false
	case g.announced != nil && !changed && !g.withheld:
	case g.announced != nil && m.paced && state.OnlyProgressed(*g.announced):
		g.withheld, m.withholding = true, true
	default:
		g.announced, g.withheld = new(state), false
		w.Publish = append(w.Publish, Announcement{Key: g.key, State: g.announced})
		m.listsAt = min(max(m.listsAt, now).Add(workloadTime*time.Duration(len(state.Workloads))), now.Add(listDelay))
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
