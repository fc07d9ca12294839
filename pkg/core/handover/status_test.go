package handover

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func (f *fixture) reporter() reporter {
	r := reporter{view: &f.view, local: &f.local, history: &f.history, plan: &f.plan, state: &State{}, takeover: new(nextTakeover(&f.view, &f.plan, Takeover{}))}
	r.active = verdictInput{view: &f.view}.appendActive(nil, Active)
	return r
}

func noQuorum(f *fixture) { f.seats.missingVoters = []string{"b", "c"} }

func TestTheStatusNamesTheMostPressingBlock(t *testing.T) {
	stuck := func(f *fixture) {
		f.peers.get("b").Stuck, f.peers.get("b").Blocked = true, Block{ReasonCannotStop, "denied"}
	}
	for name, c := range map[string]struct {
		given  []change
		reason Reason
		text   string
	}{
		"nothing":                    {[]change{heldBy(0, "b")}, "", ""},
		"the first decision":         {[]change{dead("c")}, ReasonAwaiting, "waits for c (it is unreachable"},
		"a pause":                    {[]change{heldBy(0, "b"), paused}, ReasonPaused, "paused it in c"},
		"no quorum, before a pause":  {[]change{lostBy(0, "b"), paused, noQuorum}, ReasonNoQuorum, "It last ran in b"},
		"stuck pods, before a pause": {[]change{handedOver("a"), paused, stuck}, ReasonCannotStop, "denied"},
		"no fit standby":             {[]change{heldBy(0, "b"), wants("b"), unhealthy("b")}, ReasonNoFitStandby, "a check fails"},
		"a hold": {
			[]change{lostBy(0, "b"), func(f *fixture) { f.shown[0].FreeAt = f.env.Now.Add(time.Minute) }},
			ReasonHeld, "b has not answered since 07:59:00 UTC. a takes over at 08:01:00 UTC",
		},
	} {
		if got := newFixture(c.given...).reporter().status().Blocked; got.Reason != c.reason || !strings.Contains(got.Message, c.text) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhichOrdersAreRefused(t *testing.T) {
	switchTo := func(name string) order.Request { return order.Request{Action: order.Switch, Cluster: name} }
	force := order.Request{Action: order.Force, Cluster: "a", Term: 5}
	for name, c := range map[string]struct {
		given   []change
		request order.Request
		refusal string
	}{
		"a switch":                    {[]change{heldBy(0, "b")}, switchTo("c"), ""},
		"to an unlisted cluster":      {[]change{heldBy(0, "b")}, switchTo("d"), "not one of the group's clusters"},
		"to the active":               {[]change{heldBy(0, "b")}, switchTo("b"), "already active"},
		"to an unfit cluster":         {[]change{heldBy(0, "b"), unhealthy("c")}, switchTo("c"), "c is not fit: a check fails"},
		"before the first decision":   {nil, switchTo("c"), "not been decided"},
		"from one of two actives":     {[]change{maxActive(2), heldBy(0, "a"), heldBy(1, "b")}, switchTo("c"), "say which active to replace: a, b"},
		"a force":                     {[]change{lostBy(0, "b"), noQuorum}, force, ""},
		"with a quorum":               {[]change{lostBy(0, "b")}, force, "a quorum is reachable"},
		"beside a holder that renews": {[]change{heldBy(0, "b"), noQuorum}, force, "b is still renewing"},
		"for another term":            {[]change{noQuorum}, force, "the group has moved"},
		"parking the active":          {[]change{heldBy(0, "b")}, order.Request{Action: order.Park, Cluster: "b"}, "b is active"},
	} {
		orders := OrderView{reporter: newFixture(c.given...).reporter()}
		orders.state.Phase = Standby
		err := orders.Validate(c.request, &order.Directive{})
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}
