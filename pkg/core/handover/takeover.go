package handover

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

// renewalsOverdue is how old a silent holder's last known renewal must be for a takeover
// to be announced. A cluster that only the voters reach is seen to renew more often.
const renewalsOverdue = 4 * seat.Round

// Takeover is a failover that waits until the old holder's pods must have stopped. It is for people.
type Takeover struct {
	// To is empty if no cluster is in line.
	From, To string
	// Silent says that From does not answer either.
	Silent bool
	// RenewedAt is when From last renewed its lease, or zero, and At when the wait ends. Both are whole seconds.
	RenewedAt, At time.Time
}

// Describe words the takeover. With a zero now it gives the times of day, which stay true in a stored status.
func (t Takeover) Describe(now time.Time) string {
	since, at := " since "+t.RenewedAt.UTC().Format(time.TimeOnly)+" UTC", "at "+t.At.UTC().Format(time.TimeOnly)+" UTC"
	if !now.IsZero() {
		since, at = " for "+max(now.Sub(t.RenewedAt), 0).Round(time.Second).String(), "in "+max(t.At.Sub(now), time.Second).Round(time.Second).String()
	}
	if t.RenewedAt.IsZero() {
		since = ""
	}
	lack := "has not renewed its lease"
	if t.Silent {
		lack = "has not answered"
	}
	if t.To == "" {
		return fmt.Sprintf("%s %s%s. Another cluster may take over %s, when %[1]s's pods must have stopped, but none is in line", t.From, lack, since, at)
	}
	return fmt.Sprintf("%s %s%s. %s takes over %s, when %[1]s's pods must have stopped", t.From, lack, since, t.To, at)
}

func (g *Group) timeTakeover() {
	old := g.takeover
	g.takeover = Takeover{}
	for _, p := range g.places {
		if p.Base.Term == 0 || p.Mine || p.Pinned || g.env.Now >= p.FreeAt {
			continue
		}
		t := Takeover{From: p.Base.Holder.Name()}
		if t.Silent = t.From != g.self && !g.peer(t.From).live(); p.kept && (!t.Silent || g.env.Now.Sub(p.RenewedAt) < renewalsOverdue) {
			continue
		}
		if t.To, t.At = g.nextInLine(t.From), g.wallOf(p.FreeAt).Round(time.Second); p.RenewedAt != 0 {
			t.RenewedAt = g.wallOf(p.RenewedAt).Round(time.Second)
		}
		if old.From == t.From && old.At.Sub(t.At).Abs() <= time.Second { // Each answer of a voter shifts the times a little.
			t.RenewedAt, t.At = old.RenewedAt, old.At
		}
		g.takeover = t
		return
	}
}

// nextInLine names the cluster that will probably take a seat over from a silent one, or is empty.
func (g *Group) nextInLine(from string) string {
	free := func(name string) bool { return g.cluster(name).Live && g.filledBy(name) < 0 }
	if i := slices.IndexFunc(g.wanted, free); i >= 0 {
		return g.wanted[i]
	}
	for _, r := range g.result.Ranking {
		if !g.spec.FollowDNS && r.Eligible && r.Cluster != from && free(r.Cluster) {
			return r.Cluster
		}
	}
	return ""
}
