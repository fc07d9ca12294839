package handover

import (
	"testing"
	"time"
)

func TestWhatANewHolderRecords(t *testing.T) {
	fromB := func(f *fixture) {
		f.shown[0].Holding.From, f.shown[0].Holding.FromSince, f.shown[0].FromRenewedAt = "b/1", 4, f.env.Now.Add(-time.Minute)
	}
	gaveUp := func(stopped bool) change {
		return func(f *fixture) {
			f.peers.get("b").Handover = Handover{Since: 4, To: "a", Cause: CauseOrder, Stopped: stopped}
		}
	}
	for name, c := range map[string]struct {
		given  []change
		waited time.Duration
		// cause is empty if nothing is recorded yet. unknownUntil counts from the start, and is zero if the stop was confirmed.
		cause        Cause
		unknownUntil time.Duration
	}{
		"the first decision":            {cause: CauseFirst},
		"a confirmed handover":          {given: []change{fromB, gaveUp(true)}, cause: CauseOrder},
		"the last report is on its way": {given: []change{fromB, gaveUp(false)}, waited: reportTimeout - 1},
		"it never comes":                {given: []change{fromB, gaveUp(false)}, waited: reportTimeout, cause: CauseOrder, unknownUntil: testTTL + clockSlack - time.Minute},
		"the holder was lost":           {given: []change{fromB, dead("b")}, cause: CauseLost, unknownUntil: testTTL + clockSlack - time.Minute},
	} {
		f, r := newFixture(append([]change{heldBy(0, "a")}, c.given...)...), recorder{}
		var unknownUntil int64
		if c.unknownUntil != 0 {
			unknownUntil = f.env.Wall.Add(c.unknownUntil).Unix()
		}
		r.newMove(&f.view, &f.local, &f.history, f.memory)
		f.apply(after(c.waited))
		if m, ok := r.newMove(&f.view, &f.local, &f.history, f.memory); ok != (c.cause != "") || m.Cause != c.cause || m.UnknownUntil != unknownUntil {
			t.Errorf("%s: got %t and %+v", name, ok, m)
		}
	}
}
