package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// NotRun is the reason that a cluster is unfit until each of its checks has a first result.
const NotRun = "checks have not run yet"

// groupSnapshot is a group's state at one moment, copied so that the policy can run outside the lock.
type groupSnapshot struct {
	plan   *plan
	input  policy.HealthInput
	checks []placement.Check
	// pending is true if a check has no result yet. Checks with "when: Active" do not count.
	pending           bool
	planChanged       bool
	recheck           recheckResult
	dataCheckPassedAt time.Time
}

func (m *Monitor) snapshot(g *group, now time.Time) (s groupSnapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.plan, s.planChanged, g.planChanged = g.plan, g.planChanged, false
	s.recheck = g.recheckResult()
	s.input = policy.HealthInput{
		Version:   policy.HealthVersion,
		Now:       now.UnixNano(),
		Cluster:   policy.Cluster{Name: m.config.Cluster, Labels: m.labels, Active: g.active},
		Group:     policy.Group{Name: g.name, ReadyTimeout: int(g.plan.readyTimeout.Seconds())},
		Checks:    map[string]policy.Check{},
		Workloads: slices.Clone(g.workloads),
	}
	for i, w := range g.workloads {
		if since, unready := g.unreadySince[w.Key]; unready {
			// The time is rounded up, so that it exceeds the timeout as soon as the timeout has passed.
			s.input.Workloads[i].UnreadyFor = int((now.Sub(since) + time.Second - 1) / time.Second)
		}
	}
	if c := g.checks[g.plan.dataCheck]; c != nil {
		s.dataCheckPassedAt = c.passedAt.Round(0)
	}
	apiFailing := false
	for _, c := range g.checks {
		apiFailing = apiFailing || c.spec.APIServer != nil && c.debouncer.failed
	}
	for _, name := range slices.Sorted(maps.Keys(g.checks)) {
		c := g.checks[name]
		latest := sample{result: c.debouncer.result, message: c.debouncer.message, measurement: c.runner.latest.measurement}
		if latest.result == "" {
			s.pending = s.pending || c.spec.When != v1alpha1.CheckActive
			s.checks = append(s.checks, placement.Check{Name: name, Result: Unknown, Message: "has not run yet"})
			continue
		}
		if apiFailing && (c.spec.Nodes != nil || c.spec.Pods != nil) {
			latest = newSample(Unknown, "the API server is not ready")
		}
		s.checks = append(s.checks, placement.Check{Name: name, Result: latest.result, Message: latest.message})
		s.input.Checks[name] = policy.Check{
			Result: latest.result, Message: latest.message, OnFailure: string(c.spec.OnFailure), Age: int(now.Sub(c.runner.ranAt).Seconds()),
			Value: latest.value, Values: latest.values, Body: latest.body, Objects: latest.objects,
		}
	}
	return s
}

// evaluate returns the group's health, and whether the passing of time alone may change it. p is nil if policyErr is not.
func evaluate(ctx context.Context, s groupSnapshot, p *policy.Policy, policyErr error) (h placement.Health, timeDependent bool) {
	h.Checks, h.Pending, h.Recheck, h.Recovering = s.checks, s.pending, s.recheck.id, s.recheck.recovering
	h.DataCheckPassedAt = s.dataCheckPassedAt
	failed := func(err error) placement.Health {
		h.Error = policy.Clip(err.Error())
		h.Unfit = []string{policy.Clip("the policy cannot judge health: " + h.Error)}
		return h
	}
	if policyErr != nil {
		return failed(policyErr), false
	}
	for _, name := range p.ChecksRead() {
		if !s.plan.declared[name] {
			return failed(fmt.Errorf("FailoverPolicy %q reads the check %q, which the group does not have", s.plan.policy, name)), false
		}
	}
	result, err := p.EvaluateHealth(ctx, s.input)
	if err != nil {
		return failed(err), true
	}
	h.Unhealthy, h.Unfit = result.Unhealthy, slices.Concat(result.Unfit, s.recheck.unfit)
	if s.pending {
		h.Unfit = append(h.Unfit, NotRun)
	}
	unready := slices.ContainsFunc(s.input.Workloads, func(w policy.Workload) bool { return !w.Ready })
	return h, p.HealthReadsTime() || s.input.Cluster.Active && unready
}

// reconcile evaluates a group's health and reports any change. While the passing of time alone may change
// the health, it also schedules the next evaluation.
func (m *Monitor) reconcile(g *group) {
	if g.ctx.Err() != nil {
		return
	}
	s := m.snapshot(g, time.Now())
	p, err := m.config.Policies.Get(s.plan.policy)
	if errors.Is(err, policy.ErrCompiling) {
		return // The last report stands until ReevaluatePolicy is called.
	}
	start := time.Now()
	h, timeDependent := evaluate(g.ctx, s, p, err)
	if timeDependent {
		// A costly policy may use at most a tenth of a core for these repeats.
		m.dueGroups.AddAfter(g, max(time.Second, 10*time.Since(start)))
	}
	if last := g.reported; last == nil || !reflect.DeepEqual(*last, h) && (s.planChanged || !sameExceptNumbers(*last, h)) {
		m.report(g, h)
	}
}

// sameExceptNumbers reports whether a and b differ only in the numbers that a policy put in its messages.
func sameExceptNumbers(a, b placement.Health) bool {
	same := func(a, b string) bool { return maskNumbers(a) == maskNumbers(b) }
	return a.DataCheckPassedAt.Equal(b.DataCheckPassedAt) && a.Pending == b.Pending && a.Recheck == b.Recheck && a.Recovering == b.Recovering && slices.Equal(a.Checks, b.Checks) && same(a.Error, b.Error) &&
		slices.EqualFunc(a.Unhealthy, b.Unhealthy, same) && slices.EqualFunc(a.Unfit, b.Unfit, same)
}

func (m *Monitor) report(g *group, h placement.Health) {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	if g.ctx.Err() != nil {
		return
	}
	if last := g.reported; last != nil && (!slices.Equal(last.Unhealthy, h.Unhealthy) || !slices.Equal(last.Unfit, h.Unfit)) {
		m.config.Logger.Info("health changed", "group", g.name, "unhealthy", h.Unhealthy, "unfit", h.Unfit)
	}
	g.reported = &h
	m.config.OnChange(g.name, h)
}
