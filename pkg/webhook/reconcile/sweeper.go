package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

// How many requests of each sort may be in flight. Stops have their own
// allowance, so that a lapse never queues behind another group's restore, nor
// behind the deletion of pods that their guards stop anyway.
const (
	writesAtOnce = 16
	proofsAtOnce = 4
)

// Config is what a Sweeper needs.
type Config struct {
	Cluster *rest.Config
	// Namespace is Baton's own. Nothing in it is ever parked.
	Namespace string
	// Replica is this replica's name in the speaker's Lease.
	Replica  string
	Verdicts *verdictrpc.Client
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// Sweeper enforces the verdicts on what exists. Admission reads from it.
type Sweeper struct {
	cfg     Config
	typed   kubernetes.Interface
	rest    rest.Interface
	dynamic dynamic.Interface
	meta    metadata.Interface
	events  record.EventRecorder

	inventory *inventory
	catalog   *catalog
	hooks     *hooks
	reach     *reach
	speaker   speakerWatch
	warden    *warden
	supplies  *supplies
	canaries  *canaries

	// unmanaged holds the controllers of pods, by UID, that a read has shown to be in no group.
	unmanaged *lru.Cache
	// presences holds a workload.Presence by key, which outlasts the time between a member's pod and its replacement.
	presences *lru.Cache
	// memberPods holds, by podIdentity, the group of each pod whose controller Baton does not know.
	memberPods *lru.Cache
	// recent holds what was done or seen a moment ago, so that it is not repeated while the watches catch up.
	recent  *utilcache.Expiring
	remote  cache.RemoteWorkloads
	quotas  cache.Quotas
	upgrade *upgrade

	stops, starts, proofs, extras chan struct{}
	writes, skipped               *prometheus.CounterVec
	readings                      prometheus.Counter

	// lapseWrites is the sum of the loops'.
	lapseWrites atomic.Int64

	// indexed says that remote has had a full set of verdicts.
	ready, indexed atomic.Bool
	running        sync.WaitGroup

	mu    sync.Mutex      // guards ctx and loops
	ctx   context.Context // nil until ready, and no loop runs before that
	loops map[string]*loop
}

// New returns a Sweeper that does nothing until Run.
func New(cfg Config) (*Sweeper, error) {
	cluster := rest.CopyConfig(cfg.Cluster)
	cluster.QPS = -1 // The allowances above limit the load, and a lapse cannot wait for a token.
	cluster.WarningHandler = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(cluster)
	if err != nil {
		return nil, err
	}
	metrics := promauto.With(cfg.Metrics)
	s := &Sweeper{
		cfg:       cfg,
		stops:     make(chan struct{}, writesAtOnce),
		starts:    make(chan struct{}, writesAtOnce),
		proofs:    make(chan struct{}, proofsAtOnce),
		extras:    make(chan struct{}, proofsAtOnce),
		unmanaged: lru.New(maxControllers), presences: lru.New(workload.MaxWorkloads), memberPods: lru.New(workload.MaxWorkloads),
		recent: utilcache.NewExpiring(),
		loops:  map[string]*loop{},
		writes: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_sweep_writes_total",
			Help: "Writes by the sweeper: an empty patch for the webhook, a direct one, a schedule's mark, the stop of a job or a pod, a canary, a pod's labels, the removal of its gate, its guard's release or its eviction.",
		}, []string{"write"}),
		readings: metrics.NewCounter(prometheus.CounterOpts{
			Name: "baton_sweep_proofs_total",
			Help: "Attempts to prove, by reads from the API server, that a group's pods are gone.",
		}),
		skipped: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_cron_slots_skipped_total",
			Help: "Cron slots that Baton has reported as skipped.",
		}, []string{"group"}),
	}
	s.speaker.silence.doubt = newBell()
	s.inventory, s.catalog, s.hooks, s.reach = newInventory(s), newCatalog(s), newHooks(s), newReach(s)
	s.warden, s.supplies, s.canaries, s.upgrade = newWarden(s), &supplies{s: s}, newCanaries(s), &upgrade{s: s}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "baton_webhook_unreachable",
		Help: "1 while this replica finds that the API server cannot call the webhook.",
	}, s.reach.gauge)

	protobuf := rest.CopyConfig(cluster)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	var errs [3]error
	s.typed, errs[0] = kubernetes.NewForConfigAndClient(protobuf, httpClient)
	s.rest, errs[1] = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(cluster), httpClient)
	s.dynamic = dynamic.New(s.rest)
	s.meta, errs[2] = metadata.NewForConfigAndClient(cluster, httpClient)
	return s, errors.Join(errs[:]...)
}

// Run polls gossip, watches the cluster and sweeps, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	defer s.running.Wait()
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: s.typed.CoreV1().Events("")})
	s.events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "baton", Host: s.cfg.Replica})

	s.inventory.ctx = ctx
	s.running.Go(func() { s.cfg.Verdicts.Run(ctx, s.verdictsChanged) })
	s.running.Go(func() { s.catalog.run(ctx) })
	feeds := slices.Concat(s.supplies.watch(ctx), s.canaries.watch(ctx), s.inventory.watchLabelledPods(ctx), s.watchQuotas(ctx),
		[]*feed{s.watchSpeaker(ctx), s.upgrade.watch(ctx)})
	if !await(ctx, func() bool {
		return s.indexed.Load() && allSynced(feeds) && s.catalog.synced() && s.inventory.synced()
	}) || !s.upgrade.begin(ctx) {
		return
	}

	s.mu.Lock()
	s.ctx = ctx
	s.mu.Unlock()
	s.ready.Store(true)
	s.running.Go(func() { s.hooks.run(ctx) })
	s.running.Go(func() { s.warden.run(ctx) })
	s.running.Go(func() { s.reach.run(ctx) })
	s.running.Go(func() { s.watchLeases(ctx) })
	s.running.Go(func() { s.inventory.forgetStrangers(ctx) })
	s.wake(append(s.cfg.Verdicts.Names(), s.inventory.groups()...)...)
	<-ctx.Done()
}

// Ready returns nil once the caches and the verdicts have been complete.
func (s *Sweeper) Ready() error {
	switch {
	case s.ready.Load():
		return nil
	case !s.cfg.Verdicts.Synced():
		return errors.New("Baton is still starting; try again")
	}
	return errors.New("the workloads have not been read from the API server yet")
}

// Stance returns how this replica must treat a group now.
func (s *Sweeper) Stance(group string) workload.DesiredState {
	g, known := s.cfg.Verdicts.Group(group)
	if !known {
		return workload.DesiredState{Allowances: s.upgrade.allowances()}
	}
	return s.stanceOn(g, s.standing())
}

// LapsedStance returns the stance of the replica that sweeps, and says whether its lease has run out.
func (s *Sweeper) LapsedStance(group string) (workload.DesiredState, bool) {
	g, _ := s.cfg.Verdicts.Group(group)
	stance := s.stanceOn(g, workload.Leader)
	return stance, stance.Lapsed
}

func (s *Sweeper) stanceOn(g contract.Verdict, standing workload.ReplicaRole) workload.DesiredState {
	stance := workload.NewDesiredState(g, standing, clock.Now())
	stance.Now, stance.RemoteCopies, stance.Allowances = time.Now(), &s.remote, s.upgrade.allowances()
	return stance
}

// Groups names the groups that exist.
func (s *Sweeper) Groups() []string { return s.cfg.Verdicts.Names() }

func (s *Sweeper) verdictsChanged(c verdictrpc.Change) {
	for _, name := range c.Groups {
		g, _ := s.cfg.Verdicts.Group(name)
		s.remote.Set(name, g)
	}
	s.indexed.Store(s.cfg.Verdicts.Synced())
	if c.Replica {
		s.speaker.silence.doubt.ring()
		s.standingChanged()
	}
	if s.wake(c.Groups...); len(c.Groups) > 0 {
		s.warden.alarm.ring()
	}
	s.leasesChanged(c.Leases)
}

// wake asks for a pass over each group, and starts its loop if need be.
func (s *Sweeper) wake(groups ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx == nil || s.ctx.Err() != nil {
		return
	}
	for _, name := range groups {
		l := s.loops[name]
		if l == nil {
			l = newLoop(s, name)
			s.loops[name] = l
			ctx := s.ctx
			s.running.Go(func() { l.run(ctx) })
		}
		l.touch()
	}
}

// wakeForPods is wake for those of the groups that wait on pods.
func (s *Sweeper) wakeForPods(groups ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range groups {
		if l := s.loops[name]; l != nil && l.watchingPods.Load() {
			l.touch()
		}
	}
}

func (s *Sweeper) wakeAll() {
	s.warden.alarm.ring()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.loops {
		l.touch()
	}
}

// retire forgets a loop, unless it has been woken again.
func (s *Sweeper) retire(l *loop) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.dirty.Load() {
		return false
	}
	delete(s.loops, l.name)
	s.skipped.DeleteLabelValues(l.name)
	return true
}
