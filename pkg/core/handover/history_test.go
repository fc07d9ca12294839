package handover

import (
	"slices"
	"strings"
	"testing"
)

func TestHistoriesAgreeWhateverTheOrderOfArrival(t *testing.T) {
	var many []Move
	for i := range uint64(keptMoves + 2) {
		many = append(many, Move{Number: keptMoves + 2 - i})
	}
	large := strings.Repeat("x", maxInputBytes)
	for name, c := range map[string]struct{ heard, want []Move }{
		"the newest comes first": {[]Move{{Number: 1}, {Number: 2}, {Number: 1}}, []Move{{Number: 2}, {Number: 1}}},
		"the oldest are dropped": {many, many[:keptMoves]},
		"copies add up": {
			[]Move{{Number: 1, Settled: true, Outcome: Outcome{StartedAt: 1}}, {Number: 1, Input: "{}", Outcome: Outcome{ReadyAt: 2}}},
			[]Move{{Number: 1, Settled: true, Input: "{}", Outcome: Outcome{StartedAt: 1, ReadyAt: 2}}},
		},
		"the newest input is kept": {[]Move{{Number: 1, Input: "{}"}, {Number: 2, Input: large}}, []Move{{Number: 2, Input: large}, {Number: 1}}},
	} {
		var forwards, backwards history
		forwards.merge(StoredHistory{Moves: c.heard})
		for _, m := range slices.Backward(c.heard) {
			backwards.addMove(m)
		}
		if !slices.Equal(forwards.moves, c.want) || !slices.Equal(backwards.moves, c.want) {
			t.Errorf("%s: got %.300v and %.300v", name, forwards.moves, backwards.moves)
		}
	}
}

func TestSettlingRestoresTheAttemptsAndLeavesTheGossipedSliceAlone(t *testing.T) {
	var h history
	h.merge(StoredHistory{Moves: []Move{{Number: 1, From: "a", Cause: CauseUnhealthy}, {Number: 2, From: "b", Cause: CauseUnhealthy}, {Number: 3, From: "a", Cause: CauseLost}}})
	if h.attemptsUsed() != 2 || h.failuresOf("a") != 1 {
		t.Errorf("%d attempts are used, %d of them by a", h.attemptsUsed(), h.failuresOf("a"))
	}
	gossiped := h.moves
	if !h.settle() || h.settle() || h.attemptsUsed() != 0 || gossiped[1].Settled {
		t.Errorf("the history is %+v, and was %+v", h.moves, gossiped)
	}
}
