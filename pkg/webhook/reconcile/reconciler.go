// Package reconcile makes each group's workloads match its verdict, and reports back to gossip.
//
// A work queue of group names drives it. Each pass over a group (pass.go) works from the cache and never waits
// for the API server: it starts tasks (task.go), so a slow write delays neither a lapse nor a report.
//
// Every replica reports (report.go, causes.go, stoptime.go), and only the leader writes. It parks and restores
// workloads (park.go), marks schedules (slots.go), holds and releases the pods of what cannot be parked (hold.go),
// stops what parking leaves running (stop.go), and proves that the pods are gone (proof.go).
// It runs step Jobs (steps.go), gives databases their roles (databases.go), and reports how far each wave has got (stages.go).
// It waits for Jobs and controllers only while they make progress (stall.go).
package reconcile

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/writer"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// These bound the requests in flight of each semaphore, over all groups.
	maxConcurrentWrites = 16
	maxConcurrentOthers = 4

	leaseCheckInterval = time.Second
)

// Verdicts gives the desired state of each group.
type Verdicts interface {
	Desired(group string) workload.DesiredState
	Lease(group string) *contract.Lease
	IsLeader() bool
}

// Registrar keeps the admission entries that refuse new pods while Baton is down.
type Registrar interface {
	FailsClosed(cache.GroupMember) bool
	NoteParkRefused(types.UID)
	Problems() []contract.Problem
}

// Prober knows how well the API server can call the webhook.
type Prober interface {
	Latency() time.Duration
	Unreachable() bool
	NoteTimeout(after time.Duration)
	NoteError(error)
	Problems() []contract.Problem
}

// Config is what a Reconciler needs. Its functions must not block.
type Config struct {
	Client    *kube.Client
	Cache     *cache.Cache
	Writer    *writer.Writer
	Verdicts  Verdicts
	Registrar Registrar
	Prober    Prober
	Metrics   prometheus.Registerer
	Log       *slog.Logger
	// GuardStatus returns the state of a group's guards.
	GuardStatus func(group string) guards.Status
	// Rehearsal returns what the rehearsals of a group have shown.
	Rehearsal func(group string) contract.Rehearsal
	// Report sends a report to gossip.
	Report func(contract.Report)
	// Egress limits the addresses at which databases' positions are read.
	Egress egress.Rule
}

// A Reconciler enforces the verdicts on the workloads that exist. Its Enqueue methods never block, and may be called before Run.
type Reconciler struct {
	cfg            Config
	queue          workqueue.TypedDelayingInterface[string]
	positionClient *http.Client
	// running counts the passes and tasks under way.
	running sync.WaitGroup

	// Stops have a semaphore of their own. So a lapse never waits behind another group's
	// restore, nor behind background work such as deleting pods that their guards stop anyway.
	stops, starts, proofs, background, reads semaphore
	// cooling has the keys of the tasks that must not be repeated yet.
	cooling cache.Expiring[string, bool]
	// totalLapseWrites is the sum of all groups' lapseWrites.
	totalLapseWrites atomic.Int64

	proofAttempts prometheus.Counter
	skippedSlots  *prometheus.CounterVec

	groupsMu sync.Mutex // guards groups
	groups   map[string]*group
}

// New returns a Reconciler that does nothing until Run.
func New(cfg Config) *Reconciler {
	metrics := promauto.With(cfg.Metrics)
	return &Reconciler{
		cfg: cfg, queue: workqueue.NewTypedDelayingQueue[string](), groups: map[string]*group{}, cooling: cache.NewExpiring[string, bool](),
		positionClient: newPositionClient(cfg.Egress),
		stops:          make(semaphore, maxConcurrentWrites), starts: make(semaphore, maxConcurrentWrites),
		proofs: make(semaphore, maxConcurrentOthers), background: make(semaphore, maxConcurrentOthers), reads: make(semaphore, maxConcurrentWrites),
		proofAttempts: metrics.NewCounter(prometheus.CounterOpts{
			Name: "baton_sweep_proofs_total",
			Help: "Attempts to prove, by reads from the API server, that a group's pods are gone.",
		}),
		skippedSlots: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_cron_slots_skipped_total",
			Help: "Cron slots that Baton has reported as skipped.",
		}, []string{"group"}),
	}
}

// Run reconciles until ctx ends, and then waits for its tasks. The caches must have synced.
func (r *Reconciler) Run(ctx context.Context) {
	defer r.running.Wait()
	context.AfterFunc(ctx, r.queue.ShutDown)
	go wait.Until(r.checkLeaseTimers, leaseCheckInterval, ctx.Done())
	r.Enqueue(r.cfg.Cache.Groups()...)
	for {
		name, _ := r.queue.Get()
		if ctx.Err() != nil {
			return
		}
		// There is no fixed number of workers, so that one group's stop never waits for another's pass.
		r.running.Go(func() {
			defer r.queue.Done(name)
			r.groupsMu.Lock()
			g := r.groups[name]
			r.groupsMu.Unlock()
			if g != nil {
				r.reconcile(ctx, g)
			}
		})
	}
}

// Enqueue asks for a pass over each group.
func (r *Reconciler) Enqueue(groups ...string) {
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	for _, name := range groups {
		if r.groups[name] == nil {
			r.groups[name] = newGroup(name)
		}
		r.markDirty(r.groups[name])
	}
}

// EnqueueIfStopping is Enqueue for those of the groups that wait for their pods to go.
func (r *Reconciler) EnqueueIfStopping(groups ...string) {
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	for _, name := range groups {
		if g := r.groups[name]; g != nil && g.watchesPods.Load() {
			r.markDirty(g)
		}
	}
}

// EnqueueAll asks for a pass over every group.
func (r *Reconciler) EnqueueAll() {
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	for _, g := range r.groups {
		r.markDirty(g)
	}
}

// EnqueueLeases takes the groups whose lease alone has changed, as each active one's does every second.
// It queues only those whose timer would now be late. The others find the renewal when their timer fires.
func (r *Reconciler) EnqueueLeases(groups ...string) {
	if !r.cfg.Verdicts.IsLeader() {
		return
	}
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	for _, name := range groups {
		if g := r.groups[name]; g != nil {
			if at, lease := clock.Time(g.lapseTimer.Load()), r.cfg.Verdicts.Lease(name); at == 0 || lease == nil || lease.RunUntil < at {
				r.queue.Add(name)
			}
		}
	}
}

// checkLeaseTimers has each group set its timer again shortly before its lease ends.
// Timers stop while the machine is suspended, and the clock of leases does not.
func (r *Reconciler) checkLeaseTimers() {
	soon := clock.Now().Add(2 * leaseCheckInterval)
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	for name, g := range r.groups {
		if at := clock.Time(g.lapseTimer.Load()); at != 0 && at < soon {
			r.queue.Add(name)
		}
	}
}

func (r *Reconciler) markDirty(g *group) {
	g.dirty.Store(true)
	r.queue.Add(g.name)
}

// forget drops a group's state and reports true, unless the group has been queued again.
func (r *Reconciler) forget(g *group) bool {
	r.groupsMu.Lock()
	defer r.groupsMu.Unlock()
	if g.dirty.Load() {
		return false
	}
	g.round.cancel()
	delete(r.groups, g.name)
	r.skippedSlots.DeleteLabelValues(g.name)
	return true
}
