package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/baton-k8s/baton/pkg/core/placement"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/gossip/dns"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/health"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
)

// Config is what one replica in a cluster needs.
type Config struct {
	// REST must not be rate-limited, or a burst of status writes could delay a vote.
	REST                       *rest.Config
	Namespace, Replica, PodUID string
	// Address is where the cluster's other replica reaches this one's mesh port.
	Address                        string
	IdentityDir, Listen, MeshProxy string
	// GuardDir holds the first key that signs the answers at GuardListen.
	GuardDir, GuardListen string
	// Egress limits the addresses that checks and followDNS connect to.
	Egress egress.Rule
	// Resolver may be nil, for the system's.
	Resolver   *net.Resolver
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Cluster is one replica of a member that runs workloads.
type Cluster struct {
	*engine
	namespace   string
	kube        kubernetes.Interface
	metadata    metadata.Interface
	configMap   *store.Kubernetes
	elector     *leader.Runner
	cache       cache.Cache
	writer      status.Writer
	workers     *policy.Workers
	policies    *policy.Registry
	monitor     *health.Monitor
	dnsFollower *dns.Follower
	verdicts    *verdictrpc.Server
	guards      *guardServer
	// renewalGaps and lapses show how near this replica's leases come to lapsing.
	renewalGaps prometheus.Histogram
	lapses      prometheus.Counter
	// quota is used by applyResources alone.
	quota fleet.Quota
	// accepted is used by syncOrders alone.
	accepted map[types.UID]acceptance

	// registered is closed, by markRegistered, once the other replicas can find this one.
	registered     chan struct{}
	markRegistered func()

	// The engine's mu guards what follows.
	groups map[string]*group
	// questions has, by policy and then by group, the latest question that waits for an answer.
	questions map[string]map[string]member.Question
	// synced says that the webhook has been given its first verdicts.
	synced bool
	// removed says that Baton is being removed from this cluster.
	removed bool
}

// NewCluster binds the mesh's port. It makes no request to the API server before Run.
func NewCluster(config Config) (*Cluster, error) {
	kube, err := kubernetes.NewForConfig(config.REST)
	if err != nil {
		return nil, err
	}
	workers := policy.NewWorkers(workerNice)
	c := &Cluster{
		namespace: config.Namespace, kube: kube, configMap: store.NewKubernetes(kube, config.Namespace),
		workers: workers, policies: policy.NewRegistry(workers), registered: make(chan struct{}),
		groups: map[string]*group{}, questions: map[string]map[string]member.Question{}, accepted: map[types.UID]acceptance{},
	}
	c.renewalGaps = promauto.With(config.Registerer).NewHistogram(prometheus.HistogramOpts{
		Name: "baton_renewal_gap_seconds", Help: "From when a held seat's last granted renewal was sent until the next was granted.",
		Buckets: []float64{1.1, 1.25, 1.5, 2, 3, 5, 10, 30},
	})
	c.lapses = promauto.With(config.Registerer).NewCounter(prometheus.CounterOpts{
		Name: "baton_lease_lapses_total", Help: "Leases that ran out while this cluster held their seat.",
	})
	c.markRegistered = sync.OnceFunc(func() { close(c.registered) })
	c.engine, err = newEngine(config.Replica, mesh.Config{
		IdentityDir: config.IdentityDir, Listen: config.Listen, Proxy: config.MeshProxy, Resolver: config.Resolver,
		Logger: config.Logger, Registerer: config.Registerer,
	}, c.configMap)
	if err != nil {
		return nil, err
	}
	if c.guards, err = newGuardServer(c.mesh.Name(), config); err != nil {
		return nil, err
	}
	c.beforeStep, c.afterStep = c.prepare, c.dispatch
	c.jobs.handlers[resourcesJob] = c.syncResources
	c.jobs.handlers[compileJob], c.jobs.handlers[policyJob] = c.compilePolicy, c.answerQuestions
	c.jobs.handlers[ordersJob] = c.writeJob("cannot carry out an order", c.syncOrders)
	c.jobs.handlers[drillsJob] = c.writeJob("cannot carry out a drill", c.syncDrills)
	c.jobs.handlers[statusJob] = c.writeJob("cannot write status", c.syncStatus)
	c.verdicts = verdictrpc.NewServer(c.onReports)
	c.verdicts.ValidatePolicy = workers.Validate
	c.dnsFollower = dns.NewFollower(dns.Config{Resolver: config.Resolver, Egress: config.Egress, Logger: c.log, OnChange: c.onDNS})
	c.elector = leader.New(leader.Config{
		Client: kube, Namespace: config.Namespace, Replica: config.Replica, PodUID: config.PodUID, Address: config.Address, Logger: c.log,
		OnChange: func(s leader.State) {
			c.guards.setReplicas(s)
			if c.onElection(s); s.Registered {
				c.markRegistered()
			}
		},
	})
	c.monitor, err = health.NewMonitor(health.Config{
		Cluster: c.mesh.Name(), Namespace: config.Namespace, REST: config.REST, Policies: c.policies, Egress: config.Egress,
		Logger: c.log, Registerer: config.Registerer, OnChange: c.onHealth,
	})
	if err != nil {
		return nil, err
	}
	if err := c.connect(config.REST); err != nil {
		return nil, err
	}
	return c, config.Registerer.Register(status.Collector(c.collect))
}

// Run takes part in the fleet until ctx ends. It then hands the leader's Lease
// over before it stops anything else.
func (c *Cluster) Run(ctx context.Context) error {
	defer c.workers.Close()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	tasks, life := errgroup.WithContext(life)
	run := func(task func(context.Context) error) { tasks.Go(func() error { return task(life) }) }
	run(c.mesh.Run)
	run(c.cache.Start)
	run(c.monitor.Run)
	run(c.dnsFollower.Run)
	run(c.watchRemoval)
	run(func(life context.Context) error { return c.guards.Serve(life, c.guards.conn) })
	run(func(life context.Context) error {
		defer end()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		// The Replica must know the groups before the store, or it would take them for deleted.
		if err := c.watchResources(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		c.loadGuardKey(ctx)
		c.jobs.add(statusJob)
		c.jobs.add(ordersJob)
		c.jobs.add(drillsJob)
		for _, task := range []func(context.Context) error{c.loop, c.jobs.run, c.followStore, c.keepGuardKey} {
			run(task)
		}
		electing, resign := context.WithCancel(life)
		defer resign()
		defer context.AfterFunc(ctx, func() { c.waitForPins(life); resign() })()
		return c.elector.Run(electing)
	})
	return tasks.Wait()
}

// followStore reads the store only once this replica is registered, so that a
// leader that does not list it knows that it starts from a newer store (H5).
func (c *Cluster) followStore(ctx context.Context) error {
	select {
	case <-c.registered:
		c.configMap.Watch(ctx, c.onStore)
	case <-ctx.Done():
	}
	return nil
}

// Name is the member's name.
func (c *Cluster) Name() string { return c.mesh.Name() }

// Verdicts serves this replica's webhook process.
func (c *Cluster) Verdicts() http.Handler { return c.verdicts }

// Ready reports whether this replica has verdicts to give. It never depends on peers.
func (c *Cluster) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.synced {
		return errors.New("the groups and the store have not been read yet")
	}
	return nil
}

// Serving reports whether traffic for a group should come to this cluster.
func (c *Cluster) Serving(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.coreGroup(name)
	return g != nil && g.Serving(clock.Now())
}

// prepare exchanges, before each step, the facts that the Replica, the election and the webhook need of each other.
func (c *Cluster) prepare(now clock.Time) {
	enforcing := c.verdicts.Connected()
	c.member.SetEnforcing(enforcing)
	c.elector.SetEnforcing(enforcing)
	c.elector.SetReachableVoters(c.member.Node().Reach(now))
	c.verdicts.SetReplica(verdictrpc.Replica{Cluster: c.mesh.Name(), Leader: c.member.Elected(now), GuardKey: c.guards.key})
}

// dispatch does the part of a step's work that a witness does not have.
func (c *Cluster) dispatch(ctx context.Context, w member.Work) {
	for _, gap := range w.RenewalGaps {
		c.renewalGaps.Observe(gap.Seconds())
	}
	c.lapses.Add(float64(w.Lapses))
	for _, name := range w.Withdrawn {
		c.verdicts.Remove(name)
	}
	for _, v := range w.Verdicts {
		c.verdicts.Set(v)
		c.monitor.SetActive(v.Name, v.Actions.DestroyBeforeCreate == contract.Run)
	}
	if len(w.Permits) > 0 || w.Synced && !c.synced {
		c.guards.Set(w.Permits)
	}
	if w.Synced && !c.synced {
		c.synced = true
		c.verdicts.MarkSynced()
	}
	for _, q := range w.Questions {
		c.askPolicy(q)
	}
	for _, look := range w.Rechecks {
		c.monitor.SetRecheck(look.Group, look.Number)
	}
	if w.ListReplicas != 0 {
		go c.listReplicas(ctx, w.ListReplicas)
	}
	if w.StatusChanged {
		c.jobs.add(statusJob)
		c.jobs.add(ordersJob)
	}
}

// listReplicas needs no retry: the Replica asks again each second.
func (c *Cluster) listReplicas(ctx context.Context, write uint64) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	replicas, err := c.elector.Replicas(ctx)
	if err != nil {
		return
	}
	names := make([]string, len(replicas))
	for i, r := range replicas {
		names[i] = r.Name
	}
	c.update(func(clock.Time) { c.member.SetReplicas(write, names) })
}

func (c *Cluster) onReports(reports []contract.Report) {
	c.update(func(clock.Time) {
		for _, r := range reports {
			c.member.SetReport(r)
		}
	})
	for _, r := range reports {
		c.monitor.SetWorkloads(r.Group, r.Workloads)
	}
	c.jobs.add(statusJob)
}

func (c *Cluster) onHealth(name string, h placement.Health) {
	c.update(func(clock.Time) { c.member.SetHealth(name, h) })
}

func (c *Cluster) onDNS(name string, a dns.Answer) {
	c.update(func(clock.Time) {
		if g := c.groups[name]; g != nil {
			g.dnsError = a.Err
			c.member.SetDNS(name, a.ID)
		}
	})
	c.jobs.add(statusJob)
}
