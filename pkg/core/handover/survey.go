package handover

import (
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// survey is who holds what, as of this step.
type survey struct {
	// known counts the seats that have been heard of.
	known int
	// seats is how many may be filled: the least maxActive among the clusters that live or keep a seat.
	seats  int
	places []place
	// held has the indexes of this cluster's seats. There are two only while it
	// moves to a lower seat. mine is the one that counts, or -1.
	held []int
	mine int
	// winning says that a win is being stored, and won that any seat ever was.
	winning, won bool
	// missing names the voters that this cluster lacks for a win.
	missing []string
	unready string
}

// place is one seat.
type place struct {
	seat.View
	// holder last won the seat and has not ended its term. It may be dead.
	holder string
	// kept says that the holder is renewing the seat.
	kept bool
	// handover is set once the holder has given the seat up.
	handover *Handover
	// vacantSince is when it was first seen with nobody meaning to keep it.
	vacantSince clock.Time
}

func (p place) filled() bool { return p.kept && p.handover == nil }

func (g *Group) look() {
	g.seats = g.spec.MaxActive
	for _, p := range g.peers {
		if p.live() || p.present && g.filledBy(p.name) >= 0 {
			g.seats = min(g.seats, p.MaxActive)
		}
	}
	for len(g.places) < max(g.spec.MaxActive, g.known) {
		g.places = append(g.places, place{})
	}
	g.held, g.mine, g.winning, g.won = g.held[:0], -1, false, false
	for i := range g.places {
		p := g.lookAt(i)
		if !p.filled() {
			p.vacantSince = g.places[i].vacantSince
			if p.vacantSince == 0 {
				p.vacantSince = g.env.Now
			}
		}
		g.places[i] = p
		g.winning = g.winning || p.Winning
		g.won = g.won || p.Base.Term > 0
		if p.Mine {
			g.held = append(g.held, i)
			if g.mine < 0 || g.worth(p) > g.worth(g.places[g.mine]) {
				g.mine = i
			}
		}
	}
	g.unready = g.whyUnready()
}

func (g *Group) lookAt(index int) place {
	p := place{View: g.node.View(g.seat(index))}
	name := p.Base.Holder.Name()
	if !p.Ended {
		p.holder = name
	}
	other := g.peer(name)
	handover := &g.memory.Handover
	if other != nil {
		handover = &other.Handover
	}
	if handover.Since != 0 && handover.Since == p.Base.Since && handover.Seat == index && (other != nil || name == g.self) {
		p.handover = handover
	}
	switch {
	case p.Mine || p.Winning:
		p.holder, p.kept = g.self, true
		if !p.Holding.Leaving {
			p.handover = nil
		}
	case p.holder == "":
	case p.Pinned:
		p.kept = true
	case name != g.self:
		// The voters know best. Gossip counts only while they do not contradict it.
		ttl := g.spec.TTL
		if other != nil {
			ttl = max(ttl, other.TTL)
		}
		renewed := p.RenewedAt != 0 && g.env.Now.Sub(p.RenewedAt) < ttl
		p.kept = renewed || other.live() && other.claims(p.Base) && p.Silence() < ttl
	}
	return p
}

func (p *peer) claims(b seat.Base) bool {
	return p.Phase.holds() && p.Base.Holder == b.Holder && p.Base.Since == b.Since
}

// worth ranks this cluster's own seats.
func (g *Group) worth(p place) int {
	switch {
	case p.Holding.Leaving:
		return 0
	case g.env.Now < p.RunUntil:
		return 2
	default:
		return 1
	}
}

// own is this cluster's seat, or the zero place.
func (g *Group) own() place {
	if g.mine < 0 {
		return place{}
	}
	return g.places[g.mine]
}

// running says that this cluster has validity, and means to keep its seat.
func (g *Group) running() bool { return g.mine >= 0 && g.worth(g.own()) == 2 }

func (g *Group) decided() bool { return g.won || len(g.history) > 0 }

// adopting says that the first decision is still under way: of several seats,
// one is won before the others.
func (g *Group) adopting() bool {
	return g.env.Now < g.adoptUntil && slices.ContainsFunc(g.places[:g.seats], func(p place) bool { return p.Base.Term == 0 })
}

// heirloom returns a seat that this cluster pinned and no longer holds, as after
// Baton was removed and installed again, or -1 (P4).
func (g *Group) heirloom() int {
	return slices.IndexFunc(g.places, func(p place) bool {
		return p.Pinned && p.Base.Holder.Name() == g.self && g.env.Now.Sub(p.LookedAt) < g.spec.TTL
	})
}

// filledBy returns the seat that a cluster keeps, or -1.
func (g *Group) filledBy(cluster string) int {
	return slices.IndexFunc(g.places, func(p place) bool { return p.holder == cluster && p.filled() })
}

func (g *Group) countFilled() int {
	count := 0
	for i, p := range g.places {
		if p.filled() && g.filledBy(p.holder) == i {
			count++
		}
	}
	return count
}

// nextSeat is the seat whose voters this cluster needs: its own, or else the first that is not filled.
func (g *Group) nextSeat() int {
	if g.mine >= 0 {
		return g.mine
	}
	return max(0, slices.IndexFunc(g.places[:g.seats], func(p place) bool { return !p.filled() }))
}

// cannotWrite is gossiped, and other clusters compare it, so it must not be reworded.
const cannotWrite = "it cannot write to its API server"

func (g *Group) whyUnready() string {
	g.missing = g.node.Missing(g.env.Now, g.seat(g.nextSeat()))
	switch {
	case g.spec.NoFleet:
		return "it has no Fleet"
	case g.spec.OverLimit:
		return "the group is past a limit there"
	case !g.node.Voting(g.env.Now):
		return cannotWrite
	case !g.env.Enforcing || g.report.Group == "":
		return "its webhook is not reporting"
	case g.health == nil || g.health.Pending:
		return "its checks have not run yet"
	case g.missing != nil:
		return "it lacks the votes of " + strings.Join(g.missing, ", ")
	default:
		return ""
	}
}
