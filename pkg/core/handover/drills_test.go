package handover

import (
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestFailbackWaitsForADrillsStay(t *testing.T) {
	moved := func(number uint64, to string) change {
		return func(f *fixture) { f.history.addMove(Move{Number: number, To: to, At: f.env.Wall.Unix()}) }
	}
	for name, c := range map[string]struct {
		given []change
		waits bool
	}{
		"the standby has won its seat":   {[]change{heldBy(0, "b")}, true},
		"the stay goes on":               {[]change{moved(2, "b"), after(time.Hour)}, true},
		"the drill never moved it":       {[]change{heldBy(0, "a")}, false},
		"the drill is long overdue":      {[]change{moved(2, "b"), after(time.Hour + staySlack)}, false},
		"it went to another cluster":     {[]change{moved(2, "c")}, false},
		"it has moved since":             {[]change{moved(3, "b")}, false},
		"the switch was not for a drill": {[]change{moved(2, "b"), func(f *fixture) { f.env.Orders.LatestSwitch.Drill = order.Drill{} }}, false},
	} {
		f, p := newFixture(moved(1, "a")), planner{}
		f.spec.FailbackAfter, f.env.Orders.LatestSwitch = time.Minute, order.Directive{Cluster: "b", After: 1, Ended: true, Drill: order.Drill{Stay: time.Hour}}
		f.apply(c.given...)
		if p.ask(&f.view, &f.local, &State{}, &f.history, true); (p.question.Input.Group.FailbackAfter == 0) != c.waits {
			t.Errorf("%s: the policy is asked with %+v", name, p.question.Input.Group)
		}
	}
}

func TestTheLatestPassedDrillWinsInAnyOrder(t *testing.T) {
	heard, want := []PassedDrill{{"b", 10}, {"c", 20}, {"b", 30}, {"c", 5}}, []PassedDrill{{"b", 30}, {"c", 20}}
	for range 2 {
		var h history
		if h.merge(StoredHistory{Drills: heard}); !slices.Equal(h.drills, want) {
			t.Errorf("%v gives %v", heard, h.drills)
		}
		slices.Reverse(heard)
	}
}
