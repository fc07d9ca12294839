package handover

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func rehearsed(name string, outcome contract.Outcome) change {
	return func(f *fixture) {
		p := f.peers.get(name)
		if p.Rehearsal.Outcome = outcome; outcome == contract.Failed {
			p.Findings = []contract.Finding{{Workload: "Deployment/shop/web", Outcome: outcome, Reason: "ErrImagePull", Message: "not found"}}
		}
	}
}

func TestOnlyAFailureMakesAStandbyUnfitAndOnlyAnOrderOverrulesIt(t *testing.T) {
	broken := rehearsed("b", contract.Failed)
	takeoverFailed := func(f *fixture) { f.peers.get("b").Rehearsal.TakeoverFailed = true }
	for name, c := range map[string]struct {
		changes []change
		fit     bool
	}{
		"a member of an earlier release":  {nil, true},
		"Unknown":                         {[]change{rehearsed("b", contract.Unknown)}, true},
		"Failed":                          {[]change{broken}, false},
		"Passed, after a failed takeover": {[]change{rehearsed("b", contract.Passed), takeoverFailed}, false},
		"a switch":                        {[]change{broken, ordered(order.Effect{Switch: &order.Directive{Cluster: "b"}})}, false},
		"a switch that skips it":          {[]change{broken, ordered(order.Effect{Switch: &order.Directive{Cluster: "b", SkipRehearsal: true}})}, true},
		"such a switch to another":        {[]change{broken, ordered(order.Effect{Switch: &order.Directive{Cluster: "c", SkipRehearsal: true}})}, false},
		"such a drain of the active":      {[]change{broken, ordered(order.Effect{DrainedUnrehearsed: []string{"a"}})}, true},
		"such a drain of another":         {[]change{broken, ordered(order.Effect{DrainedUnrehearsed: []string{"c"}})}, false},
	} {
		f := newFixture(append(c.changes, heldBy(0, "a"))...)
		if got := describeCluster(&f.view, &f.local, &State{}, &f.history, Cluster{Name: "b"}); fit(got) != c.fit {
			t.Errorf("%s: the policy sees %+v", name, got)
		}
	}
}

func TestARequestIsAnsweredOnlyByARehearsalThatBeganAfterIt(t *testing.T) {
	f, r := newFixture(), rehearsals{}
	step := func(changes ...change) string {
		f.apply(append(changes, after(time.Second))...)
		r.collect(&f.view, &f.local.report)
		return r.answered
	}
	request := func(from, id, of string) change {
		return func(f *fixture) { f.peers.get(from).Rehearsal = Rehearsal{Request: id, RequestOf: of} }
	}
	finish := func(f *fixture) { f.local.report.Rehearsal.After = r.after }
	if step(request("b", "1", "c")); !r.after.IsZero() {
		t.Fatal("it rehearses for a request to another cluster")
	}
	if step(request("b", "2", "a")) != "" || step() != "" || step(finish) != "2" {
		t.Fatalf("the first request leaves %+v", r)
	}
	if step(request("c", "3", "")) != "2" || step() != "2" || step(finish) != "2 3" {
		t.Fatalf("the second request leaves %+v", r)
	}
}

func TestWhatEndsTheMarkOfAFailedTakeover(t *testing.T) {
	for name, c := range map[string]struct {
		outcomes  string
		templates uint64
		mended    bool
	}{
		"nothing":                  {"Unknown Passed Passed", 7, false},
		"a finding that stays":     {"Unknown Failed Failed", 7, false},
		"a finding that is mended": {"Failed Unknown Passed", 7, true},
		"a new template":           {"Passed", 8, true},
	} {
		f, r, mended := newFixture(heldBy(0, "b")), rehearsals{}, false
		for outcome := range strings.FieldsSeq(c.outcomes) {
			f.local.report.Rehearsal.Outcome, f.local.report.Templates = contract.Outcome(outcome), c.templates
			mended = r.mended(&f.view, &f.local, Handover{FailedTemplates: 7})
		}
		if mended != c.mended {
			t.Errorf("%s: mended is %t", name, mended)
		}
	}
}

func TestOnlyATakeoverThatStaysStuckFailsEarly(t *testing.T) {
	stuck := contract.Workload{Key: "web", Cause: "ErrImagePull: not found", Stuck: true}
	for name, c := range map[string]struct {
		move     Move
		workload contract.Workload
		lasts    time.Duration
		fails    bool
	}{
		"a wrong image":            {Move{From: "b"}, stuck, stuckTimeout, true},
		"not for long":             {Move{From: "b"}, stuck, stuckTimeout - time.Second, false},
		"a slow start":             {Move{From: "b"}, contract.Workload{Key: "web"}, time.Minute, false},
		"after it was ready":       {Move{From: "b", Outcome: Outcome{ReadyAt: 1}}, stuck, time.Minute, false},
		"the group's first active": {Move{}, stuck, time.Minute, false},
	} {
		f, w := newFixture(heldBy(0, "a")), startupWatch{}
		c.move.To, c.move.Term = "a", 5
		f.history.addMove(c.move)
		var why string
		for _, d := range []time.Duration{0, c.lasts} {
			f.apply(after(d))
			why = w.failure(&f.view, []contract.Workload{c.workload}, takingOver(&f.view, &f.history, c.move))
		}
		if why != "" != c.fails {
			t.Errorf("%s: the failure is %q", name, why)
		}
	}
}

func TestImagesAreComparedWithTheActives(t *testing.T) {
	has := func(name, images string) ClusterStatus {
		c := ClusterStatus{Workloads: []contract.Workload{{Key: "web", Images: images}}}
		c.Name = name
		return c
	}
	got := otherImages([]ClusterStatus{has("stale", "web:1"), has("eu", "web:2"), has("same", "web:2"), has("earlier-release", "")}, []string{"eu"})
	if len(got) != 1 || got[0] != "web has web:1 in stale, and web:2 in eu" {
		t.Errorf("the differences are %q", got)
	}
}
