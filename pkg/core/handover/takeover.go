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

// Takeover is a failover that waits until the old holder's pods must have stopped. It is only shown to people.
type Takeover struct {
	// To is empty if no cluster is in line.
	From, To string
	// Silent says that From does not answer either.
	Silent bool
	// RenewedAt is when From last renewed its lease, or zero, and At when the wait ends. Both are whole seconds.
	RenewedAt, At time.Time
}

// Describe returns a sentence about the takeover. With a zero now it gives the times of day, which stay true in a stored status.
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

// nextTakeover returns the takeover that the group waits for, or the zero Takeover. old is the one from the last step.
func nextTakeover(v *view, p *plan, old Takeover) Takeover {
	for _, s := range v.seats.all {
		if s.Base.Term == 0 || s.Mine || s.Pinned || v.env.Now >= s.FreeAt {
			continue
		}
		t := Takeover{From: s.winner()}
		t.Silent = t.From != v.self && !v.peers.get(t.From).live()
		if s.renewing && (!t.Silent || v.env.Now.Sub(s.RenewedAt) < renewalsOverdue) {
			continue
		}
		t.To, t.At = nextInLine(v, p, t.From), v.env.wallAt(s.FreeAt).Round(time.Second)
		if s.RenewedAt != 0 {
			t.RenewedAt = v.env.wallAt(s.RenewedAt).Round(time.Second)
		}
		if old.From == t.From && old.At.Sub(t.At).Abs() <= time.Second { // Each answer of a voter shifts the times a little.
			t.RenewedAt, t.At = old.RenewedAt, old.At
		}
		return t
	}
	return Takeover{}
}

// nextInLine names the cluster that will probably take a seat over from a silent one, or is empty.
func nextInLine(v *view, p *plan, from string) string {
	free := func(name string) bool { return p.cluster(name).Live && !v.seats.fills(name) }
	if i := slices.IndexFunc(p.wanted, free); i >= 0 {
		return p.wanted[i]
	}
	return p.bestEligible(func(name string) bool { return !v.spec.FollowDNS && name != from && free(name) })
}
