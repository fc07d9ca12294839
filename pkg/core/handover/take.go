package handover

import (
	"slices"
	"time"
)

// turn is how long each cluster in line leaves an empty seat to those ahead of it (L2).
const turn = 3 * time.Second

// take returns the seat that a cluster with none should campaign for, or -1.
func (g *Group) take() int {
	if f := g.env.Orders.Force; f != nil {
		if g.forced() {
			return f.Seat
		}
		return -1
	}
	if i := g.heirloom(); i >= 0 && g.unready == "" {
		return i
	}
	if !g.won && len(g.awaited()) > 0 {
		for i := range g.places {
			g.places[i].vacantSince = g.env.Now
		}
		return -1
	}
	sure := g.sureOfOwnHealth()
	if !g.advised {
		g.asks = g.state.Asks && sure && g.policyErr == nil // No flicker while the policy thinks.
		return -1
	}
	if g.unready != "" || !g.spec.lists(g.self) {
		return -1
	}
	target := g.assigned()
	if g.asks = slices.Contains(g.wanted, g.self); !g.asks {
		target = g.neglected()
	}
	g.asks = g.asks && sure
	if by := g.barredBy(target); by != "" && (g.asks || target >= 0) {
		g.asks = false
		g.block(ReasonAwaiting, "%s may be running the group, and is not known to allow %d active clusters", by, g.seats)
		return -1
	}
	if target >= 0 && g.env.Orders.Pause != nil && g.switching() == nil && g.places[target].handover == nil {
		return -1
	}
	if target >= 0 && g.promisedToSilent(g.places[target]) {
		return -1
	}
	if target >= 0 {
		g.campaigned = g.question.Input
	}
	return target
}

// barredBy names a cluster that may still run under a lower seat, and whose maxActive
// is unheard or does not reach to this one (L3). With no seat in view, any may come free.
func (g *Group) barredBy(target int) string {
	if target < 0 {
		target = g.seats - 1
	}
	for _, p := range g.places[:target] {
		name := p.Base.Holder.Name()
		if name == "" || name == g.self || !p.kept && g.env.Now >= p.FreeAt {
			continue
		}
		if other := g.peer(name); other == nil || other.present && other.MaxActive <= target {
			return name
		}
	}
	return ""
}

// promisedToSilent gives a cluster that a seat was handed to one turn to be heard
// from. A replica that has only just started has heard from nobody.
func (g *Group) promisedToSilent(p place) bool {
	h := p.handover
	return h != nil && h.To != "" && h.To != g.self && !g.peer(h.To).live() && g.env.Now.Sub(p.vacantSince) < turn
}

// awaited returns the clusters that the first decision waits for. It needs word
// from all, because the one that already runs the workloads must win.
func (g *Group) awaited() []string {
	var names []string
	for _, c := range g.spec.Clusters {
		if p := g.peer(c.Name); c.Name == g.self && g.unready != "" || c.Name != g.self && (!p.live() || p.Unready != "") {
			names = append(names, c.Name)
		}
	}
	return names
}

// assigned pairs the wanted clusters with the empty seats, the same way in every
// cluster, and returns this one's seat or -1.
func (g *Group) assigned() int {
	var promised []string
	var open []int
	for i, p := range g.places[:g.seats] {
		switch {
		case p.filled():
		case p.handover != nil && slices.Contains(g.wanted, p.handover.To) && g.filledBy(p.handover.To) < 0:
			if p.handover.To == g.self {
				return i
			}
			promised = append(promised, p.handover.To)
		default:
			open = append(open, i)
		}
	}
	for _, name := range g.wanted {
		if at := g.filledBy(name); at >= 0 && at < g.seats || slices.Contains(promised, name) {
			continue
		}
		if len(open) == 0 {
			break
		}
		if name == g.self {
			return open[0]
		}
		open = open[1:]
	}
	return -1
}

// neglected returns a seat that has stayed empty past this cluster's turn, or -1.
// That happens when clusters disagree on who should take it.
func (g *Group) neglected() int {
	if g.spec.FollowDNS || g.countFilled() >= len(g.wanted) || slices.Contains(g.env.Orders.Drained, g.self) {
		return -1
	}
	rank, _ := g.rank(g.self)
	named, disputed := false, false
	for _, p := range g.peers {
		if p.live() && p.PolicyDigest+p.Digest != g.spec.PolicyDigest+g.spec.Digest {
			disputed = true
			named = named || slices.Contains(p.Picks, g.self)
		}
	}
	if rank < 0 && named {
		rank = len(g.clusters)
	}
	if rank < 0 || !g.won && !disputed {
		return -1
	}
	for i, p := range g.places[:g.seats] {
		if !p.filled() && g.env.Now.Sub(max(p.vacantSince, p.FreeAt)) >= turn*time.Duration(rank+1) {
			return i
		}
	}
	return -1
}
