package simulation

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	core "github.com/baton-k8s/baton/pkg/workload"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

const (
	ms        = time.Millisecond
	second    = time.Second
	never     = time.Duration(1 << 62)
	groupName = "g"
	maxNodes  = 16
)

var epoch = time.Unix(1_800_000_000, 0)

// setup is a fleet as it starts.
type setup struct {
	clusters, witnesses []string
	// voters defaults to every member.
	voters    []string
	maxActive int
	ttl       time.Duration
	// grace is what a pod takes to exit, if it is not cut short.
	grace, stopTimeout time.Duration
	failback           time.Duration
	damping            handover.Damping
	observe            bool
	// running names the cluster that ran the workloads before Baton came.
	running string
	// mixed adds a CreateBeforeDestroy and a CreateOnly workload, and cron a CronJob with that period.
	mixed bool
	cron  time.Duration
	// jobDelay is how long its Jobs take to start, and stoppedJobs the state of those that are stopped before.
	jobDelay    time.Duration
	stoppedJobs core.SlotState
	// gitops has a tool undo each parking through any webhook that lets it.
	gitops bool
	// noLease starts without the leaders' Leases, which costs four seconds.
	noLease bool
	// encodeAll sends every message through its encoding, and every question to the policy itself.
	encodeAll bool
	application
}

// world is one fleet, and all that happens to it. Its time is the true time.
type world struct {
	setup
	now   time.Duration
	rand  *rand.Rand
	queue queue
	sites []*site
	nodes []*node
	network
	mesh  mesh
	check checker
	// trace is nil unless the run is to be told.
	trace  io.Writer
	serial uint64
	// undo ends the faults that are still in force.
	undo   []func()
	faults int
	// damaged are the members that lost a store, or had one restored.
	damaged []*site
	// tokens has the log that each demotion token stands for. attendedAt is when the operator last looked at the application.
	tokens     map[string]*write
	attendedAt time.Duration
}

func newWorld(seed uint64, s setup, trace io.Writer) *world {
	w := &world{setup: s, rand: rand.New(rand.NewPCG(seed, 1)), trace: trace, queue: queue{events: make([]event, 0, 64)}}
	w.stoppedJobs = cmp.Or(w.stoppedJobs, core.SlotPodless)
	w.check, w.tokens = newChecker(w), map[string]*write{}
	w.mesh.review = timer{w: w, fire: w.reviewMesh}
	for _, name := range s.clusters {
		w.addSite(name, false)
	}
	for _, name := range s.witnesses {
		w.addSite(name, true)
	}
	if w.voters == nil {
		for _, s := range w.sites {
			w.voters = append(w.voters, s.name)
		}
	}
	for _, s := range w.sites {
		s.install()
	}
	return w
}

// spec is the group as every cluster first has it.
func (s setup) spec() handover.Spec {
	spec := handover.Spec{
		Name: groupName, MaxActive: s.maxActive, TTL: s.ttl, DrainTimeout: time.Minute, FailbackAfter: s.failback, Damping: s.damping,
		Rules:        contract.Rules{Namespaces: []string{"*"}, Strategy: contract.DestroyBeforeCreate, StopTimeout: s.stopTimeout, Observe: s.observe},
		PolicyDigest: string(builtin), Rehearse: true, MaxLag: s.maxLag, DataCheck: s.dataCheck, TrafficDrain: s.drain,
	}
	for _, name := range s.clusters {
		spec.Clusters = append(spec.Clusters, handover.Cluster{Name: name})
	}
	return spec
}

func (w *world) site(name string) *site {
	for _, s := range w.sites {
		if s.name == name {
			return s
		}
	}
	panic("no member is called " + name)
}

func (w *world) clusterSites() []*site { return w.sites[:len(w.clusters)] }

// run lets time pass, and stops early at a violation.
func (w *world) run(d time.Duration) {
	until := w.now + d
	for w.check.err == nil && len(w.queue.events) > 0 && w.queue.events[0].at <= until {
		e := w.queue.pop()
		w.now = e.at
		e.do.handle()
	}
	if w.check.err == nil {
		w.now = until
	}
}

func (w *world) after(d time.Duration, do func()) { w.queue.push(w.now+d, action(do)) }

func (w *world) between(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(w.rand.Int64N(int64(hi-lo)+1))
}

func (w *world) chance(percent int) bool { return percent > 0 && w.rand.IntN(100) < percent }

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

func (w *world) unique() uint64 {
	w.serial++
	return w.serial
}

// logf adds a line to the trace. On a busy path, test w.trace first.
func (w *world) logf(who, format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%8.3f  %-6s %s\n", w.now.Seconds(), who, fmt.Sprintf(format, args...))
	}
}

// driftingClock is a monotonic clock that runs up to 1% fast or slow.
type driftingClock struct {
	offset clock.Time
	rate   float64
}

func (w *world) newClock() driftingClock {
	return driftingClock{offset: clock.Time(w.between(time.Hour, 100*time.Hour)), rate: pick(w, 0.99, 1.01, 0.99+w.rand.Float64()/50)}
}

func (c driftingClock) at(t time.Duration) clock.Time {
	return c.offset + clock.Time(float64(t)*c.rate)
}

// when returns the true time at which the clock has reached t.
func (c driftingClock) when(t clock.Time) time.Duration {
	return time.Duration(float64(t-c.offset)/c.rate) + 2
}
