package status

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// History returns the moves, outages, passed drills and orders that a group's status holds. Moves that were only
// observed do not count once the group is enforced.
//
//nolint:gosec // Numbers and terms are below 2^53.
func History(g *v1alpha1.FailoverGroup) (past handover.StoredHistory) {
	if g.Status.Mode != g.Spec.Mode {
		return past
	}
	moves := make([]handover.Move, len(g.Status.History))
	for i, m := range g.Status.History {
		moves[i] = handover.Move{
			Number: uint64(m.Number), Seat: int(m.Seat), Term: uint64(m.Term), At: m.At.Unix(), From: m.From, To: m.To,
			Cause: handover.Cause(m.Cause), Message: m.Message, Settled: m.Settled, Input: m.Input, Outcome: fromOutcome(m.Outcome),
		}
		moves[i].Outcome.StopSteps, moves[i].Outcome.Steps = fromSteps(m)
		if m.UnknownUntil != nil {
			moves[i].UnknownUntil = m.UnknownUntil.Unix()
		}
	}
	past.Moves = moves
	for _, o := range g.Status.Outages {
		past.Outages = append(past.Outages, handover.Outage{
			Cluster: o.Cluster, After: uint64(o.After), Cause: handover.Cause(o.Cause), Message: o.Message,
			BeganAt: o.BeganAt.UnixMilli(), EndedAt: o.EndedAt.UnixMilli(), BeganEarlier: o.BeganEarlier, Skipped: o.Skipped,
		})
	}
	for _, d := range g.Status.Drills {
		past.Drills = append(past.Drills, handover.PassedDrill{Cluster: d.Cluster, At: d.At.Unix()})
	}
	for _, o := range g.Status.Orders {
		past.Orders = append(past.Orders, handover.AcceptedOrder{ID: o.ID, At: o.At.UnixMilli(), Action: o.Action, Cluster: o.Cluster, OrderedBy: o.OrderedBy, GivenIn: o.GivenIn})
	}
	return past
}

func toOrder(o handover.AcceptedOrder) v1alpha1.AcceptedOrder {
	return v1alpha1.AcceptedOrder{
		ID: o.ID, At: metav1.NewMicroTime(time.UnixMilli(o.At)), Action: o.Action, Cluster: o.Cluster, OrderedBy: cleanMessage(o.OrderedBy), GivenIn: o.GivenIn,
	}
}

// Moves returns moves as a status holds them.
func Moves(history []handover.Move) (moves []v1alpha1.Move) {
	for _, m := range history {
		moves = append(moves, toMove(m))
	}
	return moves
}

func toOutage(o handover.Outage) v1alpha1.Outage {
	return v1alpha1.Outage{
		Cluster: o.Cluster, After: int64(o.After), Cause: string(o.Cause), Message: cleanMessage(o.Message), //nolint:gosec // Numbers are below 2^53.
		BeganAt: metav1.NewMicroTime(time.UnixMilli(o.BeganAt)), EndedAt: metav1.NewMicroTime(time.UnixMilli(o.EndedAt)),
		BeganEarlier: o.BeganEarlier, Skipped: cleanMessage(o.Skipped),
	}
}

//nolint:gosec // Numbers and terms are below 2^53.
func toMove(m handover.Move) v1alpha1.Move {
	move := v1alpha1.Move{
		Number: int64(m.Number), Seat: toInt32(m.Seat), Term: int64(m.Term), At: metav1.Unix(m.At, 0), From: m.From, To: m.To,
		Cause: string(m.Cause), Message: cleanMessage(m.Message), Settled: m.Settled, Input: m.Input, Outcome: toOutcome(m.Outcome),
	}
	move.Outcome.Steps = append(toSteps(m.From, m.Outcome.StopSteps), toSteps(m.To, m.Outcome.Steps)...)
	if m.UnknownUntil != 0 {
		move.UnknownUntil = new(metav1.NewTime(time.Unix(m.UnknownUntil, 0)))
	}
	return move
}

func toOutcome(o handover.Outcome) v1alpha1.Outcome {
	at := func(millis int64) *metav1.MicroTime {
		if millis == 0 {
			return nil
		}
		return new(metav1.NewMicroTime(time.UnixMilli(millis)))
	}
	span := func(d time.Duration) *metav1.Duration {
		if d == 0 {
			return nil
		}
		return &metav1.Duration{Duration: d}
	}
	return v1alpha1.Outcome{
		BeganAt: at(o.BeganAt), StoppedAt: at(o.StoppedAt), StartedAt: at(o.StartedAt), ReadyAt: at(o.ReadyAt),
		DownFrom: at(o.DownFrom), DownBy: at(o.DownBy), UpAt: at(o.UpAt),
		Gap: span(o.Gap), Overlap: span(o.Overlap), Skipped: o.Skipped, DataLoss: toLoss(o.Loss), Complete: o.Complete,
	}
}

func fromOutcome(o v1alpha1.Outcome) handover.Outcome {
	at := func(t *metav1.MicroTime) int64 {
		if t == nil {
			return 0
		}
		return t.UnixMilli()
	}
	span := func(d *metav1.Duration) time.Duration { return ptr.Deref(d, metav1.Duration{}).Duration }
	return handover.Outcome{
		BeganAt: at(o.BeganAt), StoppedAt: at(o.StoppedAt), StartedAt: at(o.StartedAt), ReadyAt: at(o.ReadyAt),
		DownFrom: at(o.DownFrom), DownBy: at(o.DownBy), UpAt: at(o.UpAt),
		Gap: span(o.Gap), Overlap: span(o.Overlap), Skipped: o.Skipped, Loss: fromLoss(o.DataLoss), Complete: o.Complete,
	}
}
