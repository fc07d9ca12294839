package health

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// NotRun is why a cluster is unfit until each of its checks has a first result.
const NotRun = "checks have not run yet"

// group is what the Monitor knows of one group. Monitor.mu guards it.
type group struct {
	name string
	wake chan struct{}
	stop context.CancelFunc

	// plan is nil until SetGroup.
	plan   *plan
	checks map[string]*check
	// reword lets the next health out even if only its figures differ.
	reword bool

	// look is the second look in hand, or zero, and lookAt when it was asked for.
	look   uint64
	lookAt time.Time

	active bool
	// serving says that every workload has been ready since activation.
	serving   bool
	workloads []policy.Workload
	// unreadySince holds the unready workloads by key, while active.
	unreadySince map[string]time.Time
}

func (g *group) poke() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *group) setActive(active bool, now time.Time) (changed bool) {
	if g.active == active {
		return false
	}
	g.active = active
	g.timeWorkloads(now)
	return true
}

func (g *group) setWorkloads(reported []contract.Workload, now time.Time) (changed bool) {
	workloads := make([]policy.Workload, len(reported))
	for i, w := range reported {
		workloads[i] = policy.Workload{Key: w.Key, Running: w.Running, Ready: w.Ready}
	}
	if slices.Equal(g.workloads, workloads) {
		return false
	}
	// A first report that comes after activation may show that it is only starting.
	g.serving = g.serving && len(g.workloads) > 0
	g.workloads = workloads
	g.timeWorkloads(now)
	return true
}

func (g *group) timeWorkloads(now time.Time) {
	before := g.unreadySince
	g.unreadySince = map[string]time.Time{}
	for _, w := range g.workloads {
		if since, ok := before[w.Key]; g.active && !w.Ready {
			if !ok {
				since = now
			}
			g.unreadySince[w.Key] = since
		}
	}
	g.serving = g.active && (g.serving || len(g.unreadySince) == 0)
}

// due returns the checks that should run now. Those of an active wait until it
// serves, or they would evict an application for taking time to start.
func (g *group) due() map[string]v1alpha1.Check {
	if g.plan == nil {
		return nil
	}
	due := maps.Clone(g.plan.checks)
	maps.DeleteFunc(due, func(_ string, c v1alpha1.Check) bool { return c.When == v1alpha1.CheckActive && !g.serving })
	return due
}

// evidence is a group's state at one moment, to be judged outside the lock.
type evidence struct {
	plan   *plan
	input  policy.HealthInput
	checks []placement.Check
	// pending says that some check has no result yet, other than an active's own.
	pending bool
	reword  bool
	look    look
}

func (m *Monitor) gather(g *group, now time.Time) (e evidence, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g.plan == nil {
		return e, false
	}
	e.plan, e.reword, g.reword = g.plan, g.reword, false
	e.look = g.takeLook()
	e.input = policy.HealthInput{
		Version:   policy.HealthVersion,
		Now:       now.UnixNano(),
		Cluster:   policy.Cluster{Name: m.config.Cluster, Labels: m.labels, Active: g.active},
		Group:     policy.Group{Name: g.name, ReadyTimeout: int(g.plan.readyTimeout.Seconds())},
		Checks:    map[string]policy.Check{},
		Workloads: slices.Clone(g.workloads),
	}
	for i, w := range g.workloads {
		if since, unready := g.unreadySince[w.Key]; unready {
			// Rounded up, so that it exceeds the timeout as soon as that has passed.
			e.input.Workloads[i].UnreadyFor = int((now.Sub(since) + time.Second - 1) / time.Second)
		}
	}
	apiFailing := false
	for _, c := range g.checks {
		apiFailing = apiFailing || c.spec.APIServer != nil && c.tally.failed
	}
	for _, name := range slices.Sorted(maps.Keys(g.checks)) {
		c := g.checks[name]
		s := sample{result: c.tally.result, message: c.tally.message, measured: c.runner.latest.measured}
		if s.result == "" {
			e.pending = e.pending || c.spec.When != v1alpha1.CheckActive
			e.checks = append(e.checks, placement.Check{Name: name, Result: Unknown, Message: "has not run yet"})
			continue
		}
		if apiFailing && (c.spec.Nodes != nil || c.spec.Pods != nil) {
			s = outcome(Unknown, "the API server is not ready")
		}
		e.checks = append(e.checks, placement.Check{Name: name, Result: s.result, Message: s.message})
		e.input.Checks[name] = policy.Check{
			Result: s.result, Message: s.message, OnFailure: string(c.spec.OnFailure), Age: int(now.Sub(c.runner.ranAt).Seconds()),
			Value: s.value, Values: s.values, Body: s.body, Objects: s.objects,
		}
	}
	return e, true
}

// judge returns the health, and whether time alone may change it.
func (m *Monitor) judge(ctx context.Context, e evidence) (h placement.Health, timed bool) {
	h.Checks, h.Pending, h.Look, h.Recovering = e.checks, e.pending, e.look.number, e.look.recovering
	cannot := func(err error) placement.Health {
		h.Error = policy.Clip(err.Error())
		h.Unfit = []string{policy.Clip("the policy cannot judge health: " + h.Error)}
		return h
	}
	p, err := m.config.Policies.Get(e.plan.policy)
	if err != nil {
		return cannot(err), false
	}
	for _, name := range p.ChecksRead() {
		if !e.plan.declared[name] {
			return cannot(fmt.Errorf("FailoverPolicy %q reads the check %q, which the group does not have", e.plan.policy, name)), false
		}
	}
	judgement, err := p.Judge(ctx, e.input)
	if err != nil {
		return cannot(err), true
	}
	h.Unhealthy, h.Unfit = judgement.Unhealthy, slices.Concat(judgement.Unfit, e.look.doubts)
	if e.pending {
		h.Unfit = append(h.Unfit, NotRun)
	}
	unready := slices.ContainsFunc(e.input.Workloads, func(w policy.Workload) bool { return !w.Ready })
	return h, p.HealthReadsNow() || e.input.Cluster.Active && unready
}

// watch judges a group whenever it is poked, and each second while time matters.
func (m *Monitor) watch(ctx context.Context, g *group) {
	var last *placement.Health
	var again <-chan time.Time
	for {
		select {
		case <-g.wake:
		case <-again:
		case <-ctx.Done():
			return
		}
		e, ok := m.gather(g, time.Now())
		if !ok {
			continue
		}
		start := time.Now()
		h, timed := m.judge(ctx, e)
		if again = nil; timed {
			// A costly policy gets at most a tenth of a core for the passing of time.
			again = time.After(max(time.Second, 10*time.Since(start)))
		}
		if last != nil && (reflect.DeepEqual(*last, h) || !e.reword && sameGist(*last, h)) {
			continue
		}
		m.announce(ctx, g.name, last, h)
		last = &h
	}
}

// sameGist says whether two healths differ only in the figures that a policy
// put in its messages.
func sameGist(a, b placement.Health) bool {
	same := func(a, b string) bool { return gist(a) == gist(b) }
	return a.Pending == b.Pending && a.Look == b.Look && a.Recovering == b.Recovering && slices.Equal(a.Checks, b.Checks) && same(a.Error, b.Error) &&
		slices.EqualFunc(a.Unhealthy, b.Unhealthy, same) && slices.EqualFunc(a.Unfit, b.Unfit, same)
}

func (m *Monitor) announce(ctx context.Context, name string, last *placement.Health, h placement.Health) {
	m.announcing.Lock()
	defer m.announcing.Unlock()
	if ctx.Err() != nil {
		return
	}
	if last != nil && (!slices.Equal(last.Unhealthy, h.Unhealthy) || !slices.Equal(last.Unfit, h.Unfit)) {
		m.config.Logger.Info("health changed", "group", name, "unhealthy", h.Unhealthy, "unfit", h.Unfit)
	}
	m.config.OnChange(name, h)
}
