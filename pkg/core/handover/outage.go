package handover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

// minOutage is how long a workload must be without a ready pod, while the lease holds, for that to be recorded.
const minOutage = time.Second

// The causes of an outage that is no part of a move.
const (
	CauseLapse    Cause = "Lapse"
	CauseNotReady Cause = "NotReady"
)

// Outage is a time in which workloads of an active were down, and that no move accounts for.
// It is only shown to people, and no decision rests on it. It is recorded when it ends, and never changes.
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

// outageTracker watches an active's workloads. It goes by what the enforcers report, because a
// lease that lapses in one replica alone stops nothing.
type outageTracker struct {
	// tenure is the first term of the tenure that is watched, and seen are the workloads at the last step.
	tenure uint64
	seen   []contract.Workload
	// hasSeen says that there was such a step. The group may have had no workloads then.
	hasSeen bool
	// validUntil is the end of the latest lease. lapsedAt is the end of the last one that ran out,
	// and lapseSeenAt the last step at which it had.
	validUntil, lapsedAt, lapseSeenAt clock.Time
	// down has the sorted keys of the workloads that the open outage waits for, and is nil if none is open.
	down []string
	open Outage
}

// observe returns an outage if one that is worth recording has just ended. move is this cluster's
// latest. Until the workloads were up once after it, their downtime belongs to that move.
func (t *outageTracker) observe(v *view, l *local, move Move, wasUp bool) (o Outage, ended bool) {
	own := v.seats.own()
	if own.Holding.Leaving && t.down != nil {
		t.open.Message += "; the group was then handed over"
		o, ended = t.close(v.env.Wall, l)
	}
	if own.Holding.Leaving || own.Holding.Base.Since != t.tenure {
		*t = outageTracker{tenure: own.Holding.Base.Since}
	}
	if !v.seats.takenBy(move) || own.Holding.Leaving || v.spec.Rules.Observe || !l.reported() {
		return o, ended
	}
	if t.validUntil != 0 && v.env.Now >= t.validUntil && !own.pinnedHere() && !v.forced() {
		t.lapsedAt, t.lapseSeenAt = t.validUntil, v.env.Now
	}
	t.validUntil = max(t.validUntil, own.RunUntil)
	if wasUp && !identical(t.seen, l.report.Workloads) && t.update(v, l.report.Workloads, move.Number) {
		o, ended = t.close(v.env.Wall, l)
	}
	t.seen, t.hasSeen = l.report.Workloads, true
	return o, ended
}

// update opens an outage for the workloads that were up and no longer are, and reports whether all of them are up again.
func (t *outageTracker) update(v *view, workloads []contract.Workload, move uint64) (recovered bool) {
	var down []string
	var cause string
	for _, w := range workloads {
		if !isDown(w) {
			continue
		}
		before, _ := findWorkload(t.seen, w.Key)
		if _, known := slices.BinarySearch(t.down, w.Key); known || !t.hasSeen || before.Running && !isDown(before) {
			down, cause = append(down, w.Key), cmp.Or(cause, w.Cause)
		}
	}
	wasOpen := t.down != nil
	if t.down = down; down == nil {
		return wasOpen
	}
	if !wasOpen {
		t.open = Outage{Cluster: v.self, After: move, Cause: CauseNotReady, BeganAt: v.env.Wall.UnixMilli(), BeganEarlier: !t.hasSeen}
	}
	switch {
	case t.open.Cause == CauseLapse:
	case t.lapseSeenAt != 0 && v.env.Now.Sub(t.lapseSeenAt) < reportTimeout:
		t.open.Cause, t.open.BeganAt = CauseLapse, min(t.open.BeganAt, v.env.wallAt(t.lapsedAt).UnixMilli())
		t.open.Message = v.self + " could not renew its lease, so it stopped the group until it could again"
	case t.open.Message == "" || cause != "":
		t.open.Message = truncate(strings.TrimSuffix(ListFew(down)+" had no ready pod in "+v.self+": "+cause, ": "))
	}
	return false
}

// close completes the open outage, and reports whether it is worth recording.
func (t *outageTracker) close(now time.Time, l *local) (Outage, bool) {
	o := t.open
	o.EndedAt, o.Skipped = now.UnixMilli(), l.skippedSince(o.BeganAt)
	return o, o.Cause == CauseLapse || o.EndedAt-o.BeganAt >= minOutage.Milliseconds()
}
