package handover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	keptOutages = 10
	// minOutage is how long a workload must be without a ready pod, while the lease holds, for that to be recorded.
	minOutage = time.Second
)

// The causes of an outage that is no part of a move.
const (
	CauseLapse    Cause = "Lapse"
	CauseNotReady Cause = "NotReady"
)

// Outage is a time in which workloads of an active were down, and that no move accounts for.
// It is for people: no decision rests on it. It is recorded when it ends, and never changes.
type Outage struct {
	Cluster string `json:"cluster"`
	// After numbers the move by which the cluster became active.
	After   uint64 `json:"after"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// BeganAt and EndedAt are in milliseconds since the epoch.
	BeganAt int64 `json:"beganAt"`
	EndedAt int64 `json:"endedAt"`
	// BeganEarlier says that it was under way at BeganAt, when Baton first looked.
	BeganEarlier bool   `json:"beganEarlier,omitempty"`
	Skipped      string `json:"skipped,omitempty"`
}

// Past is what a group's status holds of its history.
type Past struct {
	Moves   []Move
	Outages []Outage
}

// Recall merges what another cluster or an earlier process knew into the history.
func (g *Group) Recall(past Past) {
	g.mergeMoves(past.Moves...)
	g.mergeOutages(past.Outages...)
}

func (g *Group) mergeOutages(outages ...Outage) {
	for _, o := range outages {
		i, found := slices.BinarySearchFunc(g.outages, o, func(a, b Outage) int {
			return cmp.Or(cmp.Compare(b.After, a.After), cmp.Compare(b.BeganAt, a.BeganAt), strings.Compare(a.Cluster, b.Cluster))
		})
		if !found && i < keptOutages {
			all := slices.Insert(slices.Clone(g.outages), i, o)
			g.outages = all[:min(len(all), keptOutages)]
		}
	}
}

// outageWatch follows an active's workloads. It goes by what the enforcers report,
// as a lease that lapses in one replica alone stops nothing.
type outageWatch struct {
	// tenure is the one that it watches, and seen are the workloads at the last step.
	tenure uint64
	seen   []contract.Workload
	// validUntil is the end of the latest lease, and lapsedAt the end of the last one that ran out.
	validUntil, lapsedAt, lapseSeenAt clock.Time
	// down has the sorted keys of the workloads that the open outage waits for.
	down []string
	open Outage
	// forcedUpAt is when the workloads first ran under a Force order that is still in effect, or zero.
	forcedUpAt int64
}

func isDown(w contract.Workload) bool { return !w.Ready && !w.Partial }

func findWorkload(workloads []contract.Workload, key string) (contract.Workload, bool) {
	i, found := slices.BinarySearchFunc(workloads, key, func(w contract.Workload, key string) int { return strings.Compare(w.Key, key) })
	if !found {
		return contract.Workload{}, false
	}
	return workloads[i], true
}

func (g *Group) wallOf(t clock.Time) time.Time { return g.env.Wall.Add(t.Sub(g.env.Now)) }

func (g *Group) watchOutages() {
	w, own := &g.watch, g.own()
	if own.Holding.Leaving && w.down != nil {
		w.open.Message += "; the group was then handed over"
		g.endOutage()
	}
	if own.Holding.Leaving || own.Holding.Base.Since != w.tenure {
		*w = outageWatch{tenure: own.Holding.Base.Since, forcedUpAt: w.forcedUpAt}
	}
	if !g.forced() {
		w.forcedUpAt = 0
	} else if w.forcedUpAt == 0 && g.report.Seq >= g.verdict.Seq && g.up() {
		w.forcedUpAt = g.env.Wall.UnixMilli()
	}
	if !g.inherited() || own.Holding.Leaving || g.spec.Rules.Observe || g.report.Group == "" {
		return
	}
	if w.validUntil != 0 && g.env.Now >= w.validUntil && !own.pinned() && !g.forced() {
		w.lapsedAt, w.lapseSeenAt = w.validUntil, g.env.Now
	}
	w.validUntil = max(w.validUntil, own.RunUntil)
	if workloads := g.report.Workloads; !identical(w.seen, workloads) {
		// Until the workloads have been ready once, the outage is the move's.
		if i, found := slices.BinarySearchFunc(g.history, g.memory.Move, newestFirst); !found || g.history[i].Outcome.ReadyAt+g.history[i].Outcome.UpAt != 0 {
			g.noteDown(workloads)
		}
		w.seen = workloads
	}
}

// noteDown opens an outage for the workloads that were up and no longer are, and ends it when they are up again.
func (g *Group) noteDown(workloads []contract.Workload) {
	w := &g.watch
	var down []string
	cause, lapsed := "", w.lapseSeenAt != 0 && g.env.Now.Sub(w.lapseSeenAt) < reportTimeout
	for _, now := range workloads {
		if !isDown(now) {
			continue
		}
		before, _ := findWorkload(w.seen, now.Key)
		if _, known := slices.BinarySearch(w.down, now.Key); known || w.seen == nil || before.Running && !isDown(before) {
			down, cause = append(down, now.Key), cmp.Or(cause, now.Cause)
		}
	}
	switch {
	case down == nil && w.down != nil:
		g.endOutage()
	case down != nil && w.down == nil:
		w.open = Outage{Cluster: g.self, After: g.memory.Move.Number, Cause: CauseNotReady, BeganAt: g.env.Wall.UnixMilli(), BeganEarlier: w.seen == nil}
	}
	switch w.down = down; {
	case down == nil || w.open.Cause == CauseLapse:
	case lapsed:
		w.open.Cause, w.open.BeganAt = CauseLapse, min(w.open.BeganAt, g.wallOf(w.lapsedAt).UnixMilli())
		w.open.Message = g.self + " could not renew its lease, so it stopped the group until it could again"
	case w.open.Message == "" || cause != "":
		w.open.Message = clip(strings.TrimSuffix(Some(down)+" had no ready pod in "+g.self+": "+cause, ": "))
	}
}

func (g *Group) endOutage() {
	o := g.watch.open
	o.EndedAt, o.Skipped = g.env.Wall.UnixMilli(), g.skippedSince(o.BeganAt)
	if g.env.Speaking && (o.Cause == CauseLapse || o.EndedAt-o.BeganAt >= minOutage.Milliseconds()) {
		g.mergeOutages(o)
	}
}

// skippedSince names the cron slots that this cluster has given up since a time in milliseconds.
func (g *Group) skippedSince(millis int64) string {
	var skipped []string
	for _, s := range g.report.Skipped {
		if s.At.Unix() >= millis/1000 {
			skipped = append(skipped, s.Key+" "+s.Slots.String())
		}
	}
	return Some(skipped)
}
