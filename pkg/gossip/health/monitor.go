// Package health runs a cluster's checks, and has each group's policy judge them.
//
// A Monitor is told the groups, and calls back when the health of one changes.
// Each distinct check has a runner (runner.go) that all groups share, so a slow
// one holds up no other. A runner's probe takes samples: cluster.go, http.go,
// prometheus.go and resource.go, with credentials from endpoint.go. Each group
// (group.go) passes samples through its thresholds (tally.go), and is judged in
// a goroutine of its own. plan.go turns a group's spec into this cluster's checks.
package health

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// Config is what a Monitor needs. Logger and Registerer may be nil.
type Config struct {
	// Cluster is this cluster's name.
	Cluster string
	// Namespace is Baton's own.
	Namespace  string
	REST       *rest.Config
	Policies   *policy.Registry
	Logger     *slog.Logger
	Registerer prometheus.Registerer
	// OnChange gets a group's first health and each change, one call at a time.
	// It may call the Monitor. A call under way may outlast RemoveGroup.
	OnChange func(group string, h placement.Health)
}

// Monitor judges this cluster's health for each group. Only Run blocks, and the
// other methods may be called before it.
type Monitor struct {
	config   Config
	core     corev1.CoreV1Interface
	runs     *prometheus.CounterVec
	duration *prometheus.HistogramVec

	// started is closed by Run, and life ends with it.
	started chan struct{}
	life    context.Context
	end     context.CancelFunc
	tasks   sync.WaitGroup

	// announcing keeps calls of OnChange apart.
	announcing sync.Mutex

	// mu guards what follows, and every group and runner.
	mu      sync.Mutex
	labels  map[string]string
	groups  map[string]*group
	runners map[string]*runner
}

// NewMonitor returns a Monitor that does nothing until Run.
func NewMonitor(config Config) (*Monitor, error) {
	if config.REST == nil || config.Policies == nil || config.OnChange == nil {
		return nil, errors.New("health: REST, Policies and OnChange are required")
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	// Intervals already bound the rate, and a shared limiter would let one check delay another.
	api := rest.CopyConfig(config.REST)
	api.QPS, api.RateLimiter, api.Timeout, api.WarningHandler = -1, nil, 0, rest.NoWarnings{}
	core, err := corev1.NewForConfig(api)
	if err != nil {
		return nil, fmt.Errorf("health: %w", err)
	}
	metrics := promauto.With(config.Registerer)
	m := &Monitor{
		config: config,
		core:   core,
		runs: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_check_runs_total", Help: "Runs of health checks, by their result before thresholds.",
		}, []string{"type", "result"}),
		duration: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "baton_check_duration_seconds", Help: "How long a run of a health check took.",
		}, []string{"type"}),
		started: make(chan struct{}),
		groups:  map[string]*group{},
		runners: map[string]*runner{},
	}
	m.life, m.end = context.WithCancel(context.Background())
	return m, nil
}

// Run checks and judges until ctx ends, and then returns nil. Call it once.
func (m *Monitor) Run(ctx context.Context) error {
	close(m.started)
	<-ctx.Done()
	m.mu.Lock()
	m.end()
	m.mu.Unlock()
	m.tasks.Wait()
	return nil
}

// spawn runs task once Run has begun, until it is stopped. The caller holds mu.
func (m *Monitor) spawn(task func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(m.life)
	if ctx.Err() == nil {
		m.tasks.Go(func() {
			select {
			case <-m.started:
				task(ctx)
			case <-ctx.Done():
			}
		})
	}
	return stop
}

// SetGroup adds or updates a group. Checks that are unchanged keep their results.
func (m *Monitor) SetGroup(fg *v1alpha1.FailoverGroup) {
	p := newPlan(fg.Spec.DeepCopy(), m.config.Cluster)
	m.add(fg.Name)
	m.edit(fg.Name, func(g *group) bool {
		if reflect.DeepEqual(g.plan, p) {
			return false
		}
		g.plan, g.reword = p, true
		return true
	})
}

// SetActive says whether this cluster runs the group, or is starting to.
// Like SetWorkloads, it ignores a group that has not been set, or has been removed.
func (m *Monitor) SetActive(name string, active bool) {
	m.edit(name, func(g *group) bool { return g.setActive(active, time.Now()) })
}

// SetWorkloads gives the group's workloads in this cluster.
func (m *Monitor) SetWorkloads(name string, workloads []contract.Workload) {
	m.edit(name, func(g *group) bool { return g.setWorkloads(workloads, time.Now()) })
}

func (m *Monitor) add(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.groups[name] == nil {
		g := &group{name: name, wake: make(chan struct{}, 1), checks: map[string]*check{}}
		g.stop = m.spawn(func(ctx context.Context) { m.watch(ctx, g) })
		m.groups[name] = g
	}
}

func (m *Monitor) edit(name string, change func(*group) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[name]; g != nil && change(g) {
		m.subscribe(g, g.due())
		g.poke()
	}
}

// RemoveGroup forgets a group, and stops the checks that only it used.
func (m *Monitor) RemoveGroup(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[name]; g != nil {
		g.stop()
		m.subscribe(g, nil)
		delete(m.groups, name)
	}
}

// SetLabels gives this cluster's labels in the Fleet.
func (m *Monitor) SetLabels(labels map[string]string) {
	m.mu.Lock()
	same := maps.Equal(m.labels, labels)
	m.labels = maps.Clone(labels)
	m.mu.Unlock()
	if !same {
		m.Rejudge()
	}
}

// Rejudge has every group judged again, as after a change of policy.
func (m *Monitor) Rejudge() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups {
		g.poke()
	}
}
