package reconcile

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload"
)

func TestOnlyWhatGuardsStopNeedsNoParkingTime(t *testing.T) {
	const grace, parking = 3 * time.Second, 20 * time.Second
	guarded := func() member {
		pod := livePod("web")
		pod.Guard.Group = "shop"
		return with(web("1", pod), func(m *member) { m.Grace, m.Template = grace, &quota.Template{} })
	}
	for name, c := range map[string]struct {
		// change applies to the last of 1,000 guarded workloads.
		change func(*pass, *member)
		status guards.Status
		want   time.Duration
	}{
		"every pod has a guard":    {want: grace},
		"a workload opts out":      {change: func(_ *pass, m *member) { m.Settings.NoGuard = true }, want: parking + grace + kubeletDelay},
		"a pod predates its guard": {status: guards.Status{Guards: contract.Guards{Unguarded: 1}, UnguardedGrace: grace}, want: parking + grace + kubeletDelay},
		"such a pod has no grace":  {status: guards.Status{Guards: contract.Guards{Unguarded: 1}}, want: parking},
		"a pod has opted out":      {change: func(_ *pass, m *member) { m.LivePods[0].Guard.OptedOut = true }, want: parking},
		"a workload has no pods":   {change: func(_ *pass, m *member) { m.Template = nil }, want: parking},
		"a Job must be suspended":  {change: func(_ *pass, m *member) { m.Kind = jobKind }, want: parking},
		"an upgrade left a workload unguarded": {change: func(p *pass, m *member) {
			m.UID, p.desired.Allowances = "old", map[types.UID]workload.Allowance{"old": {Unguarded: true}}
		}, want: parking + grace + kubeletDelay},
		"a database must be fenced": {change: func(p *pass, m *member) {
			p.databases, p.desired.Verdict.Rules.StopTimeout = []member{*m}, grace
		}, want: parking},
	} {
		v := verdict(contract.Run, false)
		v.Rules.Guard = true
		p := newTestPass(t, v, append(slices.Repeat([]member{guarded()}, 999), guarded())...)
		if c.change != nil {
			c.change(p, &p.members[999])
		}
		if got := p.stopTime(c.status); got != c.want {
			t.Errorf("if %s, the stop time is %v, want %v", name, got, c.want)
		}
	}
}
