// Package health runs a cluster's checks, and has each group's policy evaluate their results.
//
// A Monitor is given the groups, and calls back when the health of one changes. plan.go turns a group's
// spec into the checks for this cluster. Identical checks share one runner (runner.go), even across
// groups. A runner's probe (probe.go) takes samples: see cluster.go, http.go, prometheus.go and
// resource.go, and endpoint.go for credentials. Each check passes its samples through its own thresholds
// (debounce.go), and the group's policy then evaluates the results (evaluate.go).
package health

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/policy"
)

// Config is what a Monitor needs. Registerer may be nil.
type Config struct {
	// Cluster is this cluster's name.
	Cluster string
	// Namespace is Baton's own namespace.
	Namespace  string
	REST       *rest.Config
	Policies   *policy.Registry
	Logger     *slog.Logger
	Registerer prometheus.Registerer
	// Egress limits the addresses that http and prometheus checks connect to.
	Egress egress.Rule
	// OnChange gets a group's first health and each change, one call at a time. It may call the Monitor. A
	// call that is already running may end after RemoveGroup returns.
	OnChange func(group string, h placement.Health)
}

// Monitor evaluates this cluster's health for each group. Only Run blocks, and the other methods may be
// called before it.
type Monitor struct {
	config   Config
	core     corev1.CoreV1Interface
	runs     *prometheus.CounterVec
	duration *prometheus.HistogramVec

	ctx    context.Context // ends when Run does
	cancel context.CancelFunc
	// dueRunners holds the runners whose probe should run, and dueGroups the groups to evaluate.
	dueRunners workqueue.TypedDelayingInterface[*runner]
	dueGroups  workqueue.TypedDelayingInterface[*group]

	// reporting keeps calls of OnChange from overlapping.
	reporting sync.Mutex

	// mu guards the fields below, and every group and runner.
	mu      sync.Mutex
	labels  map[string]string
	groups  map[string]*group
	runners map[string]*runner
}

// NewMonitor returns a Monitor that does nothing until Run.
func NewMonitor(config Config) (*Monitor, error) {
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
		dueRunners: workqueue.NewTypedDelayingQueue[*runner](),
		dueGroups:  workqueue.NewTypedDelayingQueue[*group](),
		groups:     map[string]*group{},
		runners:    map[string]*runner{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

// Run runs checks and evaluates groups until ctx ends, and then returns nil. Call it once.
func (m *Monitor) Run(ctx context.Context) error {
	var tasks sync.WaitGroup
	tasks.Go(func() { serveQueue(m.dueRunners, m.runProbe) })
	tasks.Go(func() { serveQueue(m.dueGroups, m.reconcile) })
	<-ctx.Done()
	m.cancel()
	m.dueRunners.ShutDown()
	m.dueGroups.ShutDown()
	tasks.Wait()
	return nil
}

// serveQueue processes items until the queue shuts down. Each item gets its own goroutine, so that a slow
// one delays no other. The queue never hands out an item that is still being processed.
func serveQueue[T *runner | *group](queue workqueue.TypedInterface[T], process func(T)) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for {
		item, shutdown := queue.Get()
		if shutdown {
			return
		}
		tasks.Go(func() {
			defer queue.Done(item)
			process(item)
		})
	}
}

// SetGroup adds or updates a group. Checks that are unchanged keep their results.
func (m *Monitor) SetGroup(fg *v1alpha1.FailoverGroup) {
	p := newPlan(fg.Spec.DeepCopy(), m.config.Cluster)
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.groups[fg.Name]
	if g == nil {
		g = &group{name: fg.Name, checks: map[string]*check{}}
		g.ctx, g.stop = context.WithCancel(m.ctx)
		m.groups[g.name] = g
	}
	if !reflect.DeepEqual(g.plan, p) {
		g.plan, g.planChanged = p, true
		m.setChecks(g, g.wantedChecks())
		m.dueGroups.Add(g)
	}
}

// SetActive says whether this cluster runs the group, or is starting to.
// Like SetWorkloads, it ignores a group that has not been set, or has been removed.
func (m *Monitor) SetActive(name string, active bool) {
	m.edit(name, func(g *group) bool {
		if g.active == active {
			return false
		}
		g.active = active
		g.updateReadiness()
		return true
	})
}

// SetWorkloads records the group's workloads in this cluster.
func (m *Monitor) SetWorkloads(name string, workloads []contract.Workload) {
	m.edit(name, func(g *group) bool { return g.setWorkloads(workloads) })
}

// edit applies change to a group, if it exists, and acts on the result if change reports a difference.
func (m *Monitor) edit(name string, change func(*group) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[name]; g != nil && change(g) {
		m.setChecks(g, g.wantedChecks())
		m.dueGroups.Add(g)
	}
}

// RemoveGroup forgets a group, and stops the checks that only it used.
func (m *Monitor) RemoveGroup(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[name]; g != nil {
		g.stop()
		m.setChecks(g, nil)
		delete(m.groups, name)
	}
}

// SetLabels records this cluster's labels in the Fleet.
func (m *Monitor) SetLabels(labels map[string]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if maps.Equal(m.labels, labels) {
		return
	}
	m.labels = maps.Clone(labels)
	for _, g := range m.groups {
		m.dueGroups.Add(g)
	}
}

// ReevaluatePolicy evaluates the groups that use a policy again, as is needed after it changes.
func (m *Monitor) ReevaluatePolicy(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups {
		if g.plan.policy == name {
			m.dueGroups.Add(g)
		}
	}
}
