package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestWhenAHolderLeavesAndForWhom(t *testing.T) {
	switched := func(f *fixture) { f.plan.override = Handover{To: "b", Cause: CauseOrder} }
	type result struct {
		leave   bool
		to      string
		cause   Cause
		blocked Reason
	}
	for name, c := range map[string]struct {
		given  []change
		waited time.Duration
		want   result
	}{
		"it is wanted":                   {given: []change{asking("b")}},
		"the policy is pending":          {given: []change{wants("b"), asking("b"), policyPending}},
		"the wanted cluster asks":        {given: []change{wants("b"), asking("b")}, want: result{true, "b", CausePolicy, ""}},
		"it is unhealthy":                {given: []change{wants("b"), asking("b"), unhealthy("a")}, want: result{true, "b", CauseUnhealthy, ""}},
		"so is the one that asks":        {given: []change{wants("b"), asking("b"), unhealthy("a"), unhealthy("b")}},
		"the one that asks is drained":   {given: []change{wants("b"), asking("b"), ordered(order.Effect{Drained: []string{"b"}})}},
		"it waits for its first choice":  {given: []change{wants("b"), asking("c")}, waited: firstChoiceTimeout - 1},
		"and then takes another":         {given: []change{wants("b"), asking("c")}, waited: firstChoiceTimeout, want: result{true, "c", CausePolicy, ""}},
		"nobody asks":                    {given: []change{wants("b")}, waited: firstChoiceTimeout, want: result{blocked: ReasonNoSuccessor}},
		"a pause holds it":               {given: []change{wants("b"), asking("b"), paused}},
		"but not against a switch":       {given: []change{wants("b"), asking("b"), paused, switched}, want: result{true, "b", CauseOrder, ""}},
		"the policy wants nobody":        {given: []change{wants()}, want: result{true, "", CausePolicy, ""}},
		"the selector matches nothing":   {given: []change{wants(), func(f *fixture) { f.spec.Clusters = nil }}},
		"another cluster is forced":      {given: []change{ordered(order.Effect{Force: &order.Directive{Cluster: "c"}})}, want: result{true, "c", CauseForce, ""}},
		"a deleted group keeps its seat": {given: []change{wants(), func(f *fixture) { f.deleted = true }}},
	} {
		f, l := newFixture(append(c.given, heldBy(0, "a"))...), leaver{}
		l.reason(&f.view, &f.plan, &f.recheck)
		f.apply(after(c.waited))
		h, leave, blocked := l.reason(&f.view, &f.plan, &f.recheck)
		got := result{blocked: blocked.Reason}
		if leave {
			got = result{true, h.To, h.Cause, blocked.Reason}
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestDampedMovesGoOneSeatAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		other  change
		cause  Cause
		waited time.Duration
		begins bool
	}{
		"the lower seat gets time to go first": {func(*fixture) {}, CauseUnhealthy, stagger - 1, false},
		"the lower seat stays":                 {func(*fixture) {}, CauseUnhealthy, stagger, true},
		"the lower seat goes first":            {func(f *fixture) { f.peers.get("b").Yields = true }, CauseUnhealthy, stagger, false},
		"its new holder is starting":           {func(f *fixture) { f.peers.get("b").Phase = Starting }, CausePolicy, stagger, false},
		"it is vacant":                         {lostBy(0, "b"), CausePolicy, stagger, false},
		"an order does not wait":               {lostBy(0, "b"), CauseOrder, 0, true},
	} {
		f, l, h := newFixture(maxActive(2), heldBy(0, "b"), heldBy(1, "a"), wants("b", "c"), c.other), leaver{}, Handover{To: "c", Cause: c.cause}
		l.mayBegin(&f.view, &f.plan, h, true)
		f.apply(after(c.waited))
		if begins, _ := l.mayBegin(&f.view, &f.plan, h, true); begins != c.begins {
			t.Errorf("%s: begins is %t", name, begins)
		}
	}
}
