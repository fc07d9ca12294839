package handover

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

func TestAnAnswerCountsOnlyWhileItsFactsHold(t *testing.T) {
	for name, c := range map[string]struct {
		then         change
		asks, counts bool
	}{
		"only time passes":          {after(time.Hour), false, true},
		"the policy reads the time": {func(f *fixture) { f.spec.PolicyReadsTime = true; after(askAgainAfter)(f) }, true, true},
		"failback comes due":        {after(2 * time.Hour), true, false},
		"a cluster dies":            {dead("b"), true, false},
		"the group moves":           {func(f *fixture) { f.history.addMove(Move{Number: 1}) }, true, false},
	} {
		f, p := newFixture(func(f *fixture) { f.spec.FailbackAfter = 2 * time.Hour }), planner{}
		p.ask(&f.view, &f.local, &State{}, &f.history, true)
		p.setAnswer(1, placement.Result{Active: []string{"a"}}, nil)
		f.apply(c.then)
		if p.ask(&f.view, &f.local, &State{}, &f.history, true); (p.question.Number == 2) != c.asks || p.valid != c.counts {
			t.Errorf("%s: it is at question %d, and valid is %t", name, p.question.Number, p.valid)
		}
	}
}

func TestOrdersAndDNSAmendThePolicysAnswer(t *testing.T) {
	drain := ordered(order.Effect{Drained: []string{"a"}, Drain: &order.Directive{ID: "1"}})
	switchToC := func(f *fixture) {
		f.env.Orders.Switch = &order.Directive{ID: "1", From: "a", Cluster: "c", After: 1, At: f.env.Wall}
	}
	broken := func(f *fixture) { f.plan.wanted, f.plan.valid, f.plan.policyErr = nil, false, errors.New("it fails") }
	tookBack := func(f *fixture) { f.memory.Handover = Handover{Order: "1", CannotStop: "denied"} }
	for name, c := range map[string]struct {
		given  []change
		wanted string
		cause  Cause
	}{
		"no order":                        {nil, "a", ""},
		"a drain":                         {[]change{drain}, "b", CauseOrder},
		"a drain skips an unfit cluster":  {[]change{drain, unhealthy("b")}, "c", CauseOrder},
		"a drain with a broken policy":    {[]change{drain, broken}, "b", CauseOrder},
		"a drain that could not stop":     {[]change{drain, tookBack}, "a", ""},
		"a switch":                        {[]change{switchToC}, "c", CauseOrder},
		"a switch with a broken policy":   {[]change{switchToC, broken}, "c", CauseOrder},
		"a switch that could not stop":    {[]change{switchToC, tookBack}, "a", ""},
		"a switch that has expired":       {[]change{switchToC, after(switchExpiry + 1)}, "a", ""},
		"a switch that a move has passed": {[]change{switchToC, func(f *fixture) { f.env.Orders.Switch.After = 0 }}, "a", ""},
		"DNS":                             {[]change{func(f *fixture) { f.spec.FollowDNS = true }}, "b", CauseDNS},
	} {
		f := newFixture(append([]change{heldBy(0, "a")}, c.given...)...)
		f.plan.applyOrders(&f.view, "b", 1, f.memory.Handover)
		if p := f.plan; !p.valid || strings.Join(p.wanted, "") != c.wanted || p.override.Cause != c.cause {
			t.Errorf("%s: it wants %v for the cause %q, and valid is %t", name, p.wanted, p.override.Cause, p.valid)
		}
	}
}
