package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

func TestWhenDampingAllowsAMove(t *testing.T) {
	for name, c := range map[string]struct {
		// past has the causes of the moves, the oldest first. The last was ago.
		past  []Cause
		ago   time.Duration
		cause Cause
		want  Reason
	}{
		"the first decision starts no interval": {[]Cause{CauseFirst}, 0, CauseUnhealthy, ""},
		"within the interval":                   {[]Cause{CauseOrder}, time.Minute - time.Second, CausePolicy, ReasonDamped},
		"after it":                              {[]Cause{CauseUnhealthy}, time.Minute, CauseUnhealthy, ""},
		"a second attempt doubles it":           {[]Cause{CauseUnhealthy, CauseUnhealthy}, time.Minute, CausePolicy, ReasonDamped},
		"the attempts are used":                 {[]Cause{CauseUnhealthy, CauseUnhealthy}, time.Hour, CauseUnhealthy, ReasonBudgetSpent},
		"the policy needs no attempt":           {[]Cause{CauseUnhealthy, CauseUnhealthy}, 2 * time.Minute, CausePolicy, ""},
	} {
		f := newFixture(heldBy(0, "a"))
		for _, cause := range c.past {
			f.history.addMove(Move{Number: f.history.latest().Number + 1, Cause: cause, At: f.env.Wall.Add(-c.ago).Unix()})
		}
		if ok, blocked := new(damper).allows(&f.view, &f.history, c.cause, true, false); ok != (c.want == "") || blocked.Reason != c.want {
			t.Errorf("%s: got %t and %+v", name, ok, blocked)
		}
	}
}

func TestAMoveTimedByAClockThatIsAheadHoldsTheNextForOneInterval(t *testing.T) {
	f, d := newFixture(heldBy(0, "a")), damper{}
	f.history.addMove(Move{Number: 1, Cause: CauseLost, At: f.env.Wall.Add(time.Hour).Unix()})
	for _, want := range []bool{false, true} {
		if ok, blocked := d.allows(&f.view, &f.history, CausePolicy, true, false); ok != want {
			t.Errorf("at %v it got %t and %+v", f.env.Wall, ok, blocked)
		}
		f.apply(after(time.Minute))
	}
}

func TestTheAttemptsRefillAfterEveryActiveWasWellWithoutABreak(t *testing.T) {
	f, d := newFixture(maxActive(2), heldBy(0, "a"), heldBy(1, "b")), damper{}
	for i, step := range []struct {
		waited time.Duration
		other  Phase
		due    bool
	}{{0, Active, false}, {time.Hour, Starting, false}, {time.Hour, Active, false}, {time.Hour - 1, Active, false}, {1, Active, true}} {
		f.apply(after(step.waited))
		f.peers.get("b").Phase = step.other
		if due := d.refillDue(&f.view, Active, &placement.Health{}); due != step.due {
			t.Errorf("at step %d, due is %t", i, due)
		}
	}
}
