package handover

import (
	"cmp"
	"slices"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// seatState is one seat, as the voters and gossip show it.
type seatState struct {
	seat.View
	// holder is the cluster that last won the seat and has not ended its term. It may be dead.
	holder string
	// renewing says that the holder is renewing the seat, or has pinned it.
	renewing bool
	// handover is set once the holder has given the seat up.
	handover *Handover
	// vacantSince is when the seat was first seen not to be filled.
	vacantSince clock.Time
}

// filled reports whether the holder renews the seat and means to keep it.
func (s seatState) filled() bool { return s.renewing && s.handover == nil }

// winner is the cluster that last won the seat, even if it has since ended its term.
func (s seatState) winner() string { return s.Base.Holder.Name() }

// pinnedHere reports whether this cluster's seat cannot lapse, so that its pods need no lease
// (P1, P3). The holder ends a pin only while it has a valid lease (P2).
func (s seatState) pinnedHere() bool {
	return (s.Holding.Pin == seat.PinGranted || s.Abandoned) && !s.Holding.Leaving
}

// seatTable says who holds which of a group's seats.
type seatTable struct {
	// all is indexed by seat number, and known counts the seats that have been heard of.
	all   []seatState
	known int
	// limit is how many seats may be filled: the least maxActive among the clusters that are live or fill one.
	limit int
	// held has the numbers of this cluster's seats. There are two only while it moves to a lower seat.
	held []int
	// mine is the held seat that counts, or -1. running says that it has a valid lease and is not being given up.
	mine    int
	running bool
	// winning says that a win is being stored, and won that some seat has been won at least once.
	winning, won bool
	// missingVoters names the voters that this cluster lacks for a win, or is nil.
	missingVoters []string
}

// readSeats rebuilds the seat table. lookup returns what the voters have shown of a seat, and
// last is this cluster's latest handover.
func (v *view) readSeats(lookup func(index int) seat.View, last *Handover) {
	t, now := &v.seats, v.env.Now
	t.limit = v.spec.MaxActive
	for _, p := range v.peers {
		if p.live() || p.present && t.filledBy(p.name) >= 0 {
			t.limit = min(t.limit, p.MaxActive)
		}
	}
	for len(t.all) < max(v.spec.MaxActive, t.known) {
		t.all = append(t.all, seatState{})
	}
	t.held, t.mine, t.running, t.winning, t.won = t.held[:0], -1, false, false, false
	for i := range t.all {
		s := v.readSeat(i, lookup(i), last)
		if !s.filled() {
			s.vacantSince = cmp.Or(t.all[i].vacantSince, now)
		}
		t.all[i] = s
		t.winning = t.winning || s.Winning
		t.won = t.won || s.Base.Term > 0
		if !s.Mine {
			continue
		}
		// A seat with a valid lease counts before a lapsed one, and that before one that is given up.
		t.held = append(t.held, i)
		running := !s.Holding.Leaving && now < s.RunUntil
		if t.mine < 0 || running && !t.running || t.own().Holding.Leaving && !s.Holding.Leaving {
			t.mine, t.running = i, running
		}
	}
}

func (v *view) readSeat(index int, shown seat.View, last *Handover) seatState {
	s := seatState{View: shown}
	name := s.winner()
	if !s.Ended {
		s.holder = name
	}
	other := v.peers.get(name)
	if other != nil {
		last = &other.Handover
	}
	if last.Since != 0 && last.Since == s.Base.Since && last.Seat == index && (other != nil || name == v.self) {
		s.handover = last
	}
	switch {
	case s.Mine || s.Winning:
		s.holder, s.renewing = v.self, true
		if !s.Holding.Leaving {
			s.handover = nil
		}
	case s.holder == "":
	case s.Pinned:
		s.renewing = true
	case name != v.self:
		// The holder's gossip counts only while the voters do not contradict it.
		ttl := v.longestTTL(name)
		renewed := s.RenewedAt != 0 && v.env.Now.Sub(s.RenewedAt) < ttl
		s.renewing = renewed || other.live() && other.claims(s.Base) && s.UnrenewedFor() < ttl
	}
	return s
}

// reclaimableSeat returns a seat that this cluster pinned and no longer holds, as after Baton
// was removed and installed again, or -1 (P4).
func (v *view) reclaimableSeat() int {
	return slices.IndexFunc(v.seats.all, func(s seatState) bool {
		return s.Pinned && s.winner() == v.self && v.env.Now.Sub(s.LookedAt) < v.spec.TTL
	})
}

// own returns this cluster's seat, or the zero seatState.
func (t *seatTable) own() seatState {
	if t.mine < 0 {
		return seatState{}
	}
	return t.all[t.mine]
}

// tenure names this cluster's hold on its seat.
func (t *seatTable) tenure() Tenure {
	h := t.own().Holding
	return Tenure{Seat: h.Seat, Holder: h.Base.Holder, Since: h.Base.Since}
}

// takenBy reports whether m is the move by which this cluster came by its present seat.
func (t *seatTable) takenBy(m Move) bool {
	return t.mine >= 0 && m.Seat == t.mine && m.Term == t.own().Holding.Base.Since
}

// allowed returns the seats that may be filled.
func (t *seatTable) allowed() []seatState { return t.all[:t.limit] }

// openHandover returns a seat's handover if it names a cluster, and the seat may still be filled.
func (t *seatTable) openHandover(i int) *Handover {
	if h := t.all[i].handover; h != nil && h.To != "" && i < t.limit {
		return h
	}
	return nil
}

// filledBy returns the seat that a cluster fills, or -1.
func (t *seatTable) filledBy(cluster string) int {
	return slices.IndexFunc(t.all, func(s seatState) bool { return s.holder == cluster && s.filled() })
}

// fills reports whether a cluster fills any seat.
func (t *seatTable) fills(cluster string) bool { return t.filledBy(cluster) >= 0 }

// countFilled counts the clusters that fill a seat.
func (t *seatTable) countFilled() int {
	n := 0
	for i, s := range t.all {
		if s.filled() && t.filledBy(s.holder) == i {
			n++
		}
	}
	return n
}

// firstVacant returns the lowest allowed seat that is not filled, or -1.
func (t *seatTable) firstVacant() int {
	return slices.IndexFunc(t.allowed(), func(s seatState) bool { return !s.filled() })
}

// next returns the seat whose voters this cluster needs: its own, or else the first vacant one.
func (t *seatTable) next() int {
	if t.mine >= 0 {
		return t.mine
	}
	return max(0, t.firstVacant())
}

// lastWinner names the cluster that last won the seat which this one would need.
func (t *seatTable) lastWinner() string { return t.all[t.next()].winner() }

// term returns the highest term won for any of the seats.
func (t *seatTable) term() uint64 {
	var term uint64
	for _, s := range t.all {
		term = max(term, s.Base.Term)
	}
	return term
}
