package handover

import (
	"testing"
	"time"
)

func TestASeatIsFilledOnlyWhileItsHolderRenewsAndMeansToStay(t *testing.T) {
	votersSaw := func(idle time.Duration) change {
		return func(f *fixture) {
			f.shown[0].RenewedAt, f.shown[0].LookedAt = f.env.Now.Add(-time.Minute), f.env.Now.Add(idle-time.Minute)
		}
	}
	for name, c := range map[string]struct {
		given  []change
		filled bool
	}{
		"nobody has won it": {nil, false},
		"the voters renew a holder that is dead to gossip": {[]change{heldBy(0, "b"), dead("b")}, true},
		"gossip claims it, and no voter was asked lately":  {[]change{heldBy(0, "b"), votersSaw(0)}, true},
		"gossip claims it, and the voters disagree":        {[]change{heldBy(0, "b"), votersSaw(testTTL)}, false},
		"the holder is lost":                               {[]change{lostBy(0, "b")}, false},
		"a lost holder pinned it":                          {[]change{lostBy(0, "b"), func(f *fixture) { f.shown[0].Pinned = true }}, true},
		"the holder gave it up":                            {[]change{handedOver("a")}, false},
	} {
		if got := newFixture(c.given...).seats.all[0].filled(); got != c.filled {
			t.Errorf("%s: filled is %t", name, got)
		}
	}
}

func TestOfTwoHeldSeatsTheOneWithALeaseCounts(t *testing.T) {
	for name, c := range map[string]struct {
		given change
		mine  int
	}{
		"both have one":          {func(*fixture) {}, 0},
		"the lower has lapsed":   {lapsed, 1},
		"the lower was given up": {leaving, 1},
	} {
		if s := newFixture(maxActive(2), heldBy(0, "a"), heldBy(1, "a"), c.given).seats; s.mine != c.mine || !s.running || s.countFilled() != 1 {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}
