package health

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/policy"
)

// The results of a check.
const (
	Pass    = "Pass"
	Fail    = "Fail"
	Unknown = "Unknown"
)

// maxResponse is the most bytes of an answer that a policy is handed.
const maxResponse = 256 << 10

// sample is the outcome of one run of a probe.
type sample struct {
	result  string
	message string
	measured
}

// measured is what a sample hands to the policy.
type measured struct {
	value   *float64
	values  []float64
	body    json.RawMessage
	objects []json.RawMessage
}

func outcome(result, format string, args ...any) sample {
	return sample{result: result, message: policy.Clip(fmt.Sprintf(format, args...))}
}

func (s sample) with(m measured) sample {
	s.measured = m
	return s
}

// probe takes one sample. Its calls never overlap, so it may keep state.
type probe func(context.Context) sample

func (m *Monitor) newProbe(spec v1alpha1.Probe) (kind string, p probe) {
	switch {
	case spec.APIServer != nil:
		return "apiserver", m.probeAPIServer
	case spec.Nodes != nil:
		return "nodes", func(ctx context.Context) sample { return m.probeNodes(ctx, spec.Nodes) }
	case spec.Pods != nil && *spec.Pods == v1alpha1.PodsCheck{}:
		return "pods", m.anyPodProbe()
	case spec.Pods != nil:
		return "pods", func(ctx context.Context) sample { return m.probePods(ctx, spec.Pods) }
	case spec.HTTP != nil:
		return "http", func(ctx context.Context) sample { return m.probeHTTP(ctx, spec.HTTP) }
	case spec.Prometheus != nil:
		return "prometheus", func(ctx context.Context) sample { return m.probePrometheus(ctx, spec.Prometheus) }
	case spec.Resource != nil:
		return "resource", func(ctx context.Context) sample { return m.probeResource(ctx, spec.Resource) }
	}
	return "unknown", func(context.Context) sample { return outcome(Unknown, "this release does not know the check's type") }
}

// runner runs one probe for all the checks that are the same.
type runner struct {
	key    string
	stop   context.CancelFunc
	checks map[*check]*group
	// hurry starts the next run at once.
	hurry chan struct{}
	// latest was taken from startedAt to ranAt, which are zero before the first run ends.
	latest           sample
	startedAt, ranAt time.Time
}

// check is one group's use of a runner.
type check struct {
	spec   v1alpha1.Check
	runner *runner
	tally  tally
	// since is when the check began. A run that started earlier does not count.
	since time.Time
}

// subscribe makes the wanted checks the group's, and starts and stops runners
// to match. The caller holds mu.
func (m *Monitor) subscribe(g *group, wanted map[string]v1alpha1.Check) {
	var left []*runner
	for name, c := range g.checks {
		if !reflect.DeepEqual(c.spec, wanted[name]) {
			delete(g.checks, name)
			delete(c.runner.checks, c)
			left = append(left, c.runner)
		}
	}
	for name, spec := range wanted {
		if g.checks[name] != nil {
			continue
		}
		c := &check{spec: spec, runner: m.runnerFor(spec), tally: tally{failAfter: spec.FailureThreshold, passAfter: spec.SuccessThreshold}}
		g.checks[name], c.runner.checks[c] = c, g
		if spec.When == v1alpha1.CheckActive {
			c.since = time.Now()
		} else if !c.runner.ranAt.IsZero() {
			c.tally.add(c.runner.latest)
		}
	}
	for _, r := range left {
		if len(r.checks) == 0 {
			r.stop()
			delete(m.runners, r.key)
		}
	}
}

func (m *Monitor) runnerFor(spec v1alpha1.Check) *runner {
	key, _ := json.Marshal(v1alpha1.Check{Probe: spec.Probe, Interval: spec.Interval, Timeout: spec.Timeout}) // It was read from JSON, so this cannot fail.
	r := m.runners[string(key)]
	if r == nil {
		r = &runner{key: string(key), checks: map[*check]*group{}, hurry: make(chan struct{}, 1)}
		r.stop = m.spawn(func(ctx context.Context) { m.run(ctx, r, spec) })
		m.runners[r.key] = r
	}
	return r
}

func (m *Monitor) run(ctx context.Context, r *runner, spec v1alpha1.Check) {
	kind, probe := m.newProbe(spec.Probe)
	ticker := time.NewTicker(spec.Interval.Duration)
	defer ticker.Stop()
	for {
		// Under mu, so that the check that started this runner is older than its first run.
		m.mu.Lock()
		start := time.Now()
		m.mu.Unlock()
		bounded, cancel := context.WithTimeout(ctx, spec.Timeout.Duration)
		s := probe(bounded)
		cancel()
		if ctx.Err() != nil {
			return
		}
		m.runs.WithLabelValues(kind, s.result).Inc()
		m.duration.WithLabelValues(kind).Observe(time.Since(start).Seconds())
		m.record(r, s, start)
		select {
		case <-ticker.C:
		case <-r.hurry:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) record(r *runner, s sample, start time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	news := !reflect.DeepEqual(r.latest.measured, s.measured)
	r.latest, r.startedAt, r.ranAt = s, start, time.Now()
	for c, g := range r.checks {
		if !start.Before(c.since) && (c.tally.add(s) || news || g.look != 0) {
			g.poke()
		}
	}
}
