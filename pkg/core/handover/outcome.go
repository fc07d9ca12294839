package handover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Outcome is how a move went. It is for people: no decision rests on it. The
// winner fills it in, and a field is zero until known.
type Outcome struct {
	// These are in milliseconds since the epoch. StoppedAt is on the old holder's clock.
	// BeganAt is when the old holder gave its seat up, or else last renewed it.
	BeganAt   int64 `json:"beganAt,omitempty"`
	StoppedAt int64 `json:"stoppedAt,omitempty"`
	StartedAt int64 `json:"startedAt,omitempty"`
	ReadyAt   int64 `json:"readyAt,omitempty"`
	// The DestroyBeforeCreate workloads were told to stop, or died, between DownFrom and DownBy,
	// and were ready again at UpAt. DownFrom is zero if nothing bounds that.
	DownFrom int64 `json:"downFrom,omitempty"`
	DownBy   int64 `json:"downBy,omitempty"`
	UpAt     int64 `json:"upAt,omitempty"`
	// Gap runs from StoppedAt until the DestroyBeforeCreate workloads were ready, and
	// Overlap from StartedAt until the old holder had parked its CreateBeforeDestroy ones.
	Gap     time.Duration `json:"gap,omitempty"`
	Overlap time.Duration `json:"overlap,omitempty"`
	// Skipped names the cron slots that were skipped.
	Skipped  string `json:"skipped,omitempty"`
	Complete bool   `json:"complete,omitempty"`
}

// merge joins two copies. The result does not depend on their order.
func (o Outcome) merge(p Outcome) Outcome {
	if len(p.Skipped) > len(o.Skipped) || len(p.Skipped) == len(o.Skipped) && p.Skipped > o.Skipped {
		o.Skipped = p.Skipped
	}
	return Outcome{
		BeganAt: max(o.BeganAt, p.BeganAt), StoppedAt: max(o.StoppedAt, p.StoppedAt), StartedAt: max(o.StartedAt, p.StartedAt), ReadyAt: max(o.ReadyAt, p.ReadyAt),
		DownFrom: max(o.DownFrom, p.DownFrom), DownBy: max(o.DownBy, p.DownBy), UpAt: max(o.UpAt, p.UpAt),
		Gap: max(o.Gap, p.Gap), Overlap: max(o.Overlap, p.Overlap), Skipped: o.Skipped, Complete: o.Complete || p.Complete,
	}
}

// firstOutcome is what is known of a move when the new holder records it. h is zero unless the old holder gave its seat up.
func (g *Group) firstOutcome(m Move, own place, h Handover) Outcome {
	o := Outcome{BeganAt: h.Began * 1000, StoppedAt: h.StoppedAt, StartedAt: g.env.Wall.UnixMilli(), Skipped: h.Skipped}
	switch {
	case h.Since != 0:
		o.DownFrom = cmp.Or(h.StoppingAt, o.BeganAt)
		if o.DownBy = o.DownFrom; h.StoppedAt == 0 && !own.FromEnded { // It may have served on while it waited for Jobs, until it died.
			o.DownBy = max(o.DownBy, g.lapsedBy(m, own))
		}
	case m.From != "":
		if o.DownBy = g.lapsedBy(m, own); own.FromRenewedAt != 0 {
			o.BeganAt = g.wallOf(own.FromRenewedAt).UnixMilli()
			o.DownFrom = o.BeganAt
		}
	}
	if !slices.ContainsFunc(g.report.Workloads, servesAlone) {
		o.DownBy = 0 // The old pods serve until the new ones are ready, unless their cluster has died.
		if h.Since != 0 {
			o.DownFrom = 0
		}
	}
	if up := g.watch.forcedUpAt; up != 0 && g.forced() { // It has run by force since then, and only now has a quorum to record that.
		o.DownBy, o.UpAt = min(cmp.Or(o.DownBy, up), up), up
	}
	// If the old holder never got ready, the outage began with the move before.
	if i := slices.IndexFunc(g.history, func(old Move) bool { return old.Seat == m.Seat }); i >= 0 {
		if before := g.history[i].Outcome; before.DownBy != 0 && before.UpAt == 0 && before.ReadyAt == 0 {
			o.DownFrom, o.DownBy = before.DownFrom, before.DownBy
		}
	}
	return o
}

// servesAlone says that a workload should have pods, and that a move stops those before it starts others.
func servesAlone(w contract.Workload) bool {
	return w.Strategy == contract.DestroyBeforeCreate && !w.Scheduled && !w.Halted && !w.Finished
}

// up says that each workload which a move interrupts has a ready pod, and that some workload is no schedule.
func (g *Group) up() bool {
	all := g.report.Workloads
	alone := slices.ContainsFunc(all, servesAlone)
	return slices.ContainsFunc(all, func(w contract.Workload) bool { return w.Running && !w.Scheduled }) &&
		!slices.ContainsFunc(all, func(w contract.Workload) bool { return isDown(w) && (servesAlone(w) || !alone) })
}

// lapsedBy returns the latest time, in milliseconds, at which the old holder's lease may have told its pods to stop.
func (g *Group) lapsedBy(m Move, own place) int64 {
	ttl := g.spec.TTL
	if from := g.peer(m.From); from != nil {
		ttl = max(ttl, from.TTL)
	}
	if own.FromRenewedAt == 0 {
		return g.env.Wall.UnixMilli()
	}
	return g.wallOf(min(own.FromRenewedAt.Add(ttl), g.env.Now)).UnixMilli()
}

// follow brings the outcome of this tenure's move up to date.
func (g *Group) follow() {
	i, found := slices.BinarySearchFunc(g.history, g.memory.Move, newestFirst)
	if !found || g.history[i].Outcome.Complete || g.verdict.Actions != runAll || g.report.Seq < g.verdict.Seq {
		return
	}
	m := g.history[i]
	o, now := &m.Outcome, g.env.Wall.UnixMilli()
	// Clocks that differ must not make a span look like none.
	since := func(then int64) time.Duration { return time.Duration(max(now-then, 1)) * time.Millisecond }
	runs := func(s contract.Strategy) bool {
		return slices.ContainsFunc(g.report.Workloads, func(w contract.Workload) bool { return w.Strategy == s && w.Running })
	}
	unready := slices.ContainsFunc(g.report.Workloads, func(w contract.Workload) bool { return w.Strategy == contract.DestroyBeforeCreate && !w.Ready })
	if o.Gap == 0 && o.StoppedAt != 0 && runs(contract.DestroyBeforeCreate) && !unready {
		o.Gap = since(o.StoppedAt)
	}
	if o.UpAt == 0 && (o.DownBy != 0 || o.DownFrom != 0) && g.up() {
		o.DownBy, o.UpAt = cmp.Or(o.DownBy, now), now
	}
	first, ownSince := g.memory.Move.Outcome, o.StartedAt
	if m.From == g.self && o.StoppedAt == 0 { // It stopped Jobs when its lease lapsed, and had no handover to tell of them.
		ownSince = cmp.Or(o.BeganAt, ownSince)
	}
	o.Skipped = strings.Trim(first.Skipped+", "+g.skippedSince(ownSince), ", ")
	if o.ReadyAt == 0 && g.readiness() == Active {
		o.ReadyAt = now
	}
	switch from := g.peer(m.From); {
	case o.ReadyAt == 0:
	case !from.live() || m.UnknownUntil != 0 || !runs(contract.CreateBeforeDestroy):
		o.Complete = true
	case !g.yetToYield(from):
		o.Overlap, o.Complete = since(o.StartedAt), true
	}
	g.mergeMoves(m)
}

// yetToYield says that another cluster runs a CreateBeforeDestroy workload that this one has too.
func (g *Group) yetToYield(other *peer) bool {
	return slices.ContainsFunc(other.Workloads, func(w contract.Workload) bool {
		if w.Strategy != contract.CreateBeforeDestroy || !w.Running {
			return false
		}
		_, own := findWorkload(g.report.Workloads, w.Key)
		return own
	})
}

// leftRunning returns what a cluster with no seat last reported running, as its strategy allows.
func (g *Group) leftRunning(cluster string) []string {
	if !g.won || g.spec.Rules.Observe || slices.Contains(g.verdict.Active, cluster) {
		return nil
	}
	workloads := g.report.Workloads
	if cluster != g.self {
		p := g.peer(cluster)
		if p == nil || !p.present {
			return nil
		}
		workloads = p.Workloads
	}
	var keys []string
	for _, w := range workloads {
		if w.Running && w.Strategy != contract.DestroyBeforeCreate {
			keys = append(keys, w.Key)
		}
	}
	return keys
}
