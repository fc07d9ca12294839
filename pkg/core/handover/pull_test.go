package handover

import "testing"

func TestAStandbyPullsWhileAnOrderThatWouldChooseItAwaitsARehearsal(t *testing.T) {
	requests := func(of string) change {
		return func(f *fixture) { f.peers.get("c").Rehearsal = Rehearsal{Request: "order", RequestOf: of} }
	}
	for name, c := range map[string]struct {
		changes []change
		pulls   bool
	}{
		"no order":                        {nil, false},
		"a switch to it":                  {[]change{requests("a")}, true},
		"a switch to another":             {[]change{requests("c")}, false},
		"a drain":                         {[]change{requests("")}, true},
		"a drain that would pass it over": {[]change{requests(""), unhealthy("a")}, false},
	} {
		f, r := newFixture(append(c.changes, heldBy(0, "b"), wants("b"))...), rehearsals{}
		if r.collect(&f.view, &f.local.report); expectsSeat(&f.view, &f.plan, &r) != c.pulls {
			t.Errorf("%s: it pulls: %t", name, !c.pulls)
		}
	}
}
