package handover

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	keptMoves   = 10
	keptOutages = 10
	// maxInputBytes bounds the policy inputs of all of a group's moves together, and the newest are kept first.
	// It keeps gossip small, and status far below the size limit of an object.
	maxInputBytes = 32 << 10
	// maxClustersSharingInputs is the most clusters that repeat each other's inputs. In a larger group each gossips only its own.
	maxClustersSharingInputs = 8
)

// Cause is why a group moved.
type Cause string

// The causes of a move.
const (
	CauseFirst     Cause = "First"
	CauseLost      Cause = "Lost"
	CauseUnhealthy Cause = "Unhealthy"
	CausePolicy    Cause = "Policy"
	CauseDNS       Cause = "DNS"
	CauseOrder     Cause = "Order"
	CauseForce     Cause = "Force"
)

// Move records that a cluster took a seat. The winner writes it, and every
// cluster gossips and stores all that it has heard of.
type Move struct {
	// Number counts the group's moves, and orders them whatever the clocks say.
	Number uint64 `json:"number"`
	Seat   int    `json:"seat,omitempty"`
	Term   uint64 `json:"term"`
	// At and UnknownUntil are in seconds since the epoch.
	At      int64  `json:"at"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// Settled says that the move no longer counts against the attempts.
	Settled bool `json:"settled,omitempty"`
	// UnknownUntil is the last moment at which From may have started work. It is set only if From never confirmed that it stopped.
	UnknownUntil int64 `json:"unknownUntil,omitempty"`
	// Input is the policy's input, as JSON.
	Input string `json:"input,omitempty"`

	Outcome Outcome `json:"outcome,omitzero"`
}

func (m Move) forPolicy() placement.Move {
	return placement.Move{At: m.At * int64(time.Second), From: m.From, To: m.To, Cause: string(m.Cause)}
}

// usesAttempt reports whether the move counts against Damping.Attempts.
func (m Move) usesAttempt() bool { return m.Cause == CauseUnhealthy && !m.Settled }

func newestFirst(a, b Move) int {
	return cmp.Or(cmp.Compare(b.Number, a.Number), cmp.Compare(b.Seat, a.Seat), cmp.Compare(b.Term, a.Term), cmp.Compare(b.To, a.To))
}

// StoredHistory is a group's history as its status or its gossip holds it.
type StoredHistory struct {
	Moves   []Move
	Outages []Outage
	Drills  []PassedDrill
	Orders  []AcceptedOrder
}

func (s State) storedHistory() StoredHistory {
	return StoredHistory{s.History, s.Outages, s.Drills, s.Orders}
}

// history holds a group's latest moves, outages, passed drills and orders, the newest first. Clusters merge each other's,
// and but for which inputs fit, the result does not depend on the order. The slices are shared
// with gossip and status, so they are replaced and never changed in place.
type history struct {
	moves   []Move
	outages []Outage
	drills  []PassedDrill
	orders  []AcceptedOrder
}

func (h *history) merge(past StoredHistory) {
	for _, m := range past.Moves {
		h.addMove(m)
	}
	for _, o := range past.Outages {
		h.addOutage(o)
	}
	for _, d := range past.Drills {
		h.addDrill(d)
	}
	for _, o := range past.Orders {
		h.addOrder(o)
	}
}

// addMove inserts a move, or adds what it knows to the copy that the history has.
func (h *history) addMove(m Move) {
	i, found := slices.BinarySearchFunc(h.moves, m, newestFirst)
	switch {
	case found:
		old := h.moves[i]
		old.Settled, old.Input, old.Outcome = old.Settled || m.Settled, cmp.Or(old.Input, m.Input), old.Outcome.merge(m.Outcome)
		if old != h.moves[i] {
			h.moves = reuse(h.moves, trim(slices.Replace(slices.Clone(h.moves), i, i+1, old)))
		}
	case i < keptMoves:
		h.moves = trim(slices.Insert(slices.Clone(h.moves), i, m))
	}
}

// trim drops, in place, the moves and the inputs that are past their limits.
func trim(moves []Move) []Move {
	moves, room := moves[:min(len(moves), keptMoves)], maxInputBytes
	for i := range moves {
		if m := &moves[i]; len(m.Input) > room {
			m.Input = ""
		} else {
			room -= len(m.Input)
		}
	}
	return moves
}

func (h *history) addOutage(o Outage) {
	h.outages = insertOnce(h.outages, o, keptOutages, func(a, b Outage) int {
		return cmp.Or(cmp.Compare(b.After, a.After), cmp.Compare(b.BeganAt, a.BeganAt), cmp.Compare(a.Cluster, b.Cluster))
	})
}

// insertOnce returns the first limit entries of a sorted list with one more in it. It returns the list itself if that is no change.
func insertOnce[T any](list []T, entry T, limit int, compare func(a, b T) int) []T {
	i, found := slices.BinarySearchFunc(list, entry, compare)
	if found || i >= limit {
		return list
	}
	all := slices.Insert(slices.Clone(list), i, entry)
	return all[:min(len(all), limit)]
}

// latest returns the newest move, or the zero Move.
func (h *history) latest() Move {
	if len(h.moves) == 0 {
		return Move{}
	}
	return h.moves[0]
}

// find returns the history's copy of a move.
func (h *history) find(m Move) (Move, bool) {
	i, found := slices.BinarySearchFunc(h.moves, m, newestFirst)
	if !found {
		return Move{}, false
	}
	return h.moves[i], true
}

// wasUpAfter reports whether the workloads have been up since a move. It assumes so of one that is too old to be kept.
func (h *history) wasUpAfter(m Move) bool {
	m, found := h.find(m)
	return !found || m.Outcome.ReadyAt != 0 || m.Outcome.UpAt != 0
}

// wasReadyIn reports whether the workloads are known to have been ready in a tenure.
func (h *history) wasReadyIn(since uint64) bool {
	return slices.ContainsFunc(h.moves, func(m Move) bool { return m.Term == since && m.Outcome.ReadyAt != 0 })
}

// forGossip returns the moves as the cluster self gossips them, in a group of so many clusters.
func (h *history) forGossip(self string, clusters int) []Move {
	if clusters <= maxClustersSharingInputs {
		return h.moves
	}
	moves := slices.Clone(h.moves)
	for i := range moves {
		if moves[i].To != self {
			moves[i].Input = ""
		}
	}
	return moves
}

// attemptsUsed counts the moves that ill health has caused since the attempts were last restored.
func (h *history) attemptsUsed() int { return count(h.moves, Move.usesAttempt) }

// failuresOf counts those of them that left the given cluster.
func (h *history) failuresOf(cluster string) int {
	return count(h.moves, func(m Move) bool { return m.usesAttempt() && m.From == cluster })
}

// settle restores the attempts, and reports whether any was used. The other clusters learn of it with the history.
func (h *history) settle() (changed bool) {
	for _, m := range h.moves {
		if m.usesAttempt() {
			m.Settled, changed = true, true
			h.addMove(m)
		}
	}
	return changed
}
