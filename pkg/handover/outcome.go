package handover

import (
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/verdict"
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
		Gap: max(o.Gap, p.Gap), Overlap: max(o.Overlap, p.Overlap), Skipped: o.Skipped, Complete: o.Complete || p.Complete,
	}
}

func (g *Group) beganAt(own place, h Handover) int64 {
	if h.Since == 0 && own.FromRenewedAt != 0 {
		return g.env.Wall.Add(own.FromRenewedAt.Sub(g.env.Now)).UnixMilli()
	}
	return time.Unix(h.Began, 0).UnixMilli()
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
	runs := func(s verdict.Strategy) bool {
		return slices.ContainsFunc(g.report.Workloads, func(w verdict.Workload) bool { return w.Strategy == s && w.Running })
	}
	unready := slices.ContainsFunc(g.report.Workloads, func(w verdict.Workload) bool { return w.Strategy == verdict.DestroyBeforeCreate && !w.Ready })
	if o.Gap == 0 && o.StoppedAt != 0 && runs(verdict.DestroyBeforeCreate) && !unready {
		o.Gap = since(o.StoppedAt)
	}
	var skipped []string
	for _, s := range g.report.Skipped {
		skipped = append(skipped, s.Key+" at "+s.Slot.UTC().Format(time.RFC3339))
	}
	o.Skipped = Some(skipped)
	if o.ReadyAt == 0 && g.readiness() == Active {
		o.ReadyAt = now
	}
	switch from := g.peer(m.From); {
	case o.ReadyAt == 0:
	case !from.live() || m.UnknownUntil != 0 || !runs(verdict.CreateBeforeDestroy):
		o.Complete = true
	case !g.yetToYield(from):
		o.Overlap, o.Complete = since(o.StartedAt), true
	}
	g.Recall(m)
}

// yetToYield says that another cluster runs a CreateBeforeDestroy workload that this one has too.
func (g *Group) yetToYield(other *peer) bool {
	return slices.ContainsFunc(other.Workloads, func(w verdict.Workload) bool {
		if w.Strategy != verdict.CreateBeforeDestroy || !w.Running {
			return false
		}
		_, own := slices.BinarySearchFunc(g.report.Workloads, w.Key, func(own verdict.Workload, key string) int { return strings.Compare(own.Key, key) })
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
		if w.Running && w.Strategy != verdict.DestroyBeforeCreate {
			keys = append(keys, w.Key)
		}
	}
	return keys
}
