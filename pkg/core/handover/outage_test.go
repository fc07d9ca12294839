package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestWhichDowntimeIsAnOutage(t *testing.T) {
	up := contract.Workload{Key: "Deployment/n/web", Running: true, Ready: true}
	down, degraded := up, up
	down.Ready, degraded.Ready, degraded.Partial = false, false, true
	for name, c := range map[string]struct {
		during []change
		lasts  time.Duration
		wasUp  bool
		want   Cause
	}{
		"no ready pod":                 {[]change{reports(down)}, minOutage, true, CauseNotReady},
		"only for a moment":            {[]change{reports(down)}, minOutage / 2, true, ""},
		"some pods are ready":          {[]change{reports(degraded)}, time.Minute, true, ""},
		"it belongs to the move":       {[]change{reports(down)}, time.Minute, false, ""},
		"a lapse, however short":       {[]change{lapsed, after(testTTL), reports(down)}, 0, true, CauseLapse},
		"a lapse that stopped nothing": {[]change{lapsed, after(testTTL)}, time.Minute, true, ""},
	} {
		f, tracker := newFixture(heldBy(0, "a")), outageTracker{}
		var got Cause
		for _, changes := range [][]change{{reports(up)}, c.during, {after(c.lasts), reports(up)}} {
			f.apply(changes...)
			if o, ended := tracker.observe(&f.view, &f.local, Move{Number: 1, Term: 5}, c.wasUp); ended {
				got = o.Cause
			}
		}
		if got != c.want {
			t.Errorf("%s: the cause is %q, want %q", name, got, c.want)
		}
	}
}

func TestTheStartOfAGroupsFirstWorkloadIsNoOutage(t *testing.T) {
	starting := contract.Workload{Key: "Deployment/n/web", Running: true}
	up := starting
	up.Ready = true
	for name, c := range map[string]struct {
		before [][]change
		want   bool
	}{
		"the group was seen with no workloads":  {[][]change{{reports()}}, false},
		"it was down when Baton began to watch": {nil, true},
	} {
		f, tracker, got := newFixture(heldBy(0, "a")), outageTracker{}, false
		for _, changes := range append(c.before, []change{reports(starting)}, []change{after(time.Minute), reports(up)}) {
			f.apply(changes...)
			_, got = tracker.observe(&f.view, &f.local, Move{Number: 1, Term: 5}, true)
		}
		if got != c.want {
			t.Errorf("%s: an outage was recorded: %v", name, got)
		}
	}
}
