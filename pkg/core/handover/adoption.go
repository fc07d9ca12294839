package handover

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// voterQueryTime is long enough to ask the voters about a seat.
const voterQueryTime = 2*seat.Round + seat.Round/2

// adoption tracks the times in which this cluster may have running workloads and no lease for
// them yet: around the first decision, and after it has lost the store under which it pinned a
// seat (P4). The workloads are then left alone, as parking them would be a needless outage.
type adoption struct {
	// until is when the wait for the first renewal ends.
	until clock.Time
	// pinnedSeat is the seat that this cluster pinned when the group was deleted, or nil. It outlasts the loss of the store.
	pinnedSeat *int
	// asking runs from when the history first showed that this cluster was the last active, though its store does not.
	asking stopwatch
}

// underWay reports whether the first decision is unfinished: of several seats, one is won before the others.
func (a *adoption) underWay(v *view) bool {
	return v.env.Now < a.until && slices.ContainsFunc(v.seats.allowed(), func(s seatState) bool { return s.Base.Term == 0 })
}

// trackPin remembers a granted pin until the seat is renewed again, is forced or goes to another cluster.
func (a *adoption) trackPin(v *view, awaitsRenewal bool) {
	switch own := v.seats.own(); {
	case v.deleted && own.Holding.Pin == seat.PinGranted && !own.Holding.Leaving:
		a.pinnedSeat = new(v.seats.mine)
	case a.pinnedSeat == nil:
	case own.Mine && (!awaitsRenewal || v.env.Now >= a.until), v.env.Orders.Force != nil,
		v.seats.all[*a.pinnedSeat].Ended, v.seats.all[*a.pinnedSeat].winner() != v.self:
		a.pinnedSeat = nil
	}
}

// lostPin reports whether this cluster has lost the store under which it pinned a seat.
func (a *adoption) lostPin(seats *seatTable) bool { return a.pinnedSeat != nil && seats.mine < 0 }

// mayReclaim reports whether this cluster has a pinned seat to win back, or has yet to ask the voters
// whether it does. untouched says that this process has neither run nor parked the workloads, and
// forgotten that the history calls this cluster the last active, though its store does not.
func (a *adoption) mayReclaim(v *view, untouched, forgotten bool) bool {
	if a.lostPin(&v.seats) {
		return true
	}
	if v.seats.mine >= 0 || v.deleted || !untouched {
		return false
	}
	return v.reclaimableSeat() >= 0 || forgotten && a.asking.elapsed(v.env.Now, true) < voterQueryTime
}
