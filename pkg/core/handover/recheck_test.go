package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

func TestIllHealthCountsOnceARecheckConfirmsItOrTimesOut(t *testing.T) {
	checks := []placement.Check{{Name: "nodes"}}
	for name, c := range map[string]struct {
		health placement.Health
		waited time.Duration
		want   bool
	}{
		"no result yet":       {placement.Health{Checks: checks}, recheckTimeout - 1, false},
		"the probe hangs":     {placement.Health{Checks: checks}, recheckTimeout, true},
		"it fails again":      {placement.Health{Checks: checks, Recheck: 1}, 0, true},
		"it is recovering":    {placement.Health{Checks: checks, Recheck: 1, Recovering: true}, time.Hour, false},
		"there are no checks": {placement.Health{}, 0, true},
	} {
		var r recheck
		r.beginStep(start, &placement.Health{Checks: checks})
		r.stillUnhealthy()
		r.endStep()
		if r.beginStep(start.Add(c.waited), &c.health); r.stillUnhealthy() != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestARecheckLastsOnlyWhileStepsRenewIt(t *testing.T) {
	var r recheck
	request, ignore := func() { r.done() }, func() {}
	for i, step := range []struct {
		do     func()
		number uint64
	}{{r.keep, 0}, {request, 1}, {r.keep, 1}, {request, 1}, {ignore, 0}, {request, 2}} {
		r.beginStep(start, nil)
		step.do()
		if r.endStep(); r.number != step.number {
			t.Errorf("after step %d the number is %d, want %d", i, r.number, step.number)
		}
	}
}
