// Package agent runs a member.Member against the real world, and decides nothing
// itself.
//
// An engine (engine.go) owns the Member and hands out its work: to the mesh
// (peers.go, publish.go), to the store (store.go) and to the other replica (fellows.go).
// That is all that a Lone member needs, such as a Witness. A Cluster adds the speaker election, the watches
// on resources (resources.go), checks and policies (judges.go), the verdict
// server, the guards' port (guards.go), orders (orders.go), status (report.go) and
// its own removal (removal.go).
package agent

import (
	"context"
	crand "crypto/rand"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

type engine struct {
	log     *slog.Logger
	replica string
	now     func() clock.Time
	mesh    *mesh.Mesh
	store   store.Store
	refused *prometheus.CounterVec
	// beforeStep and afterStep are a Cluster's share of each step. They run with mu held.
	beforeStep func(now clock.Time)
	afterStep  func(ctx context.Context, now clock.Time, w member.Work)

	// wake prompts a step, wakeStore a claim or a save, and wakePublish a look at the outbox.
	wake, wakeStore, wakePublish signal

	// mu guards all that follows, and a Cluster's fields too. It is never held
	// across a network call, so that nothing can delay a renewal.
	mu     sync.Mutex
	member *member.Replica
	// fleet is the last one seen. It outlives its object, so that the groups can still leave.
	fleet       *v1alpha1.Fleet
	fleetError  error
	fleetDigest string
	// fleetDigests are the other members'.
	fleetDigests map[string]string
	// published has the keys that the mesh holds for this member.
	published map[string]bool
	outbox    outbox

	election leader.State
	// speaking says that the store was claimed in this reign, so that the Member speaks.
	speaking bool
	// spells counts the times that it began to, and postedIn is the last in which it posted its whole gossip.
	spells, postedIn uint64
	unsaved          *member.Document
	storeError       error
	// missingGroups are as the webhook last reported them.
	missingGroups []contract.MissingGroup
	// removed says that Baton is being removed from this cluster.
	removed bool
	// followed is the store as last watched.
	followed *snapshot
	// saved is what this replica last wrote, so that the watch need not decode it.
	saved atomic.Pointer[written]

	token   uint64
	waiting map[uint64]chan seat.Reply
	// compact has the voters that take calls in the compact format.
	compact map[string]bool
	// asking has, for each other replica with a note in flight, whether another is due.
	asking map[string]bool
	// complained is when each kind of refusal was last logged.
	complained map[string]time.Time
}

// signal wakes one goroutine. Any number of calls before it wakes count as one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newEngine(replica string, meshConfig mesh.Config, st store.Store) (*engine, error) {
	e := &engine{
		log: meshConfig.Logger, replica: replica, now: clock.Now, store: st, wake: make(signal, 1), wakeStore: make(signal, 1), wakePublish: make(signal, 1),
		fleetDigests: map[string]string{}, published: map[string]bool{}, waiting: map[uint64]chan seat.Reply{},
		asking: map[string]bool{}, compact: map[string]bool{}, complained: map[string]time.Time{},
		beforeStep: func(clock.Time) {}, afterStep: func(context.Context, clock.Time, member.Work) {},
		refused: promauto.With(meshConfig.Registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "baton_messages_refused_total", Help: "Messages from authenticated members that were refused.",
		}, []string{"reason"}),
	}
	meshConfig.OnCall, meshConfig.OnReplicaCall, meshConfig.OnState = e.onCall, e.onNote, e.onState
	meshConfig.OnLiveness = func(name string, alive bool) {
		e.update(func(clock.Time) {
			if e.speaking {
				e.member.SetAlive(name, alive)
			}
		})
	}
	var err error
	if e.mesh, err = mesh.New(meshConfig); err != nil {
		return nil, err
	}
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // It never fails.
	e.member = member.New(member.Config{
		Name: e.mesh.Name(), Replica: replica, Rand: rand.New(rand.NewChaCha8(seed)), //nolint:gosec // ChaCha8, seeded by crypto/rand.
		FirstSeq: uint64(time.Now().UnixMicro()), //nolint:gosec // It is positive.
	})
	return e, nil
}

// update changes the Member, and has a step follow.
func (e *engine) update(change func(now clock.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(e.now())
	e.wake.raise()
}

// loop steps the Member until ctx ends.
func (e *engine) loop(ctx context.Context) error {
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case <-e.wake:
		}
		timer.Reset(e.step(ctx).Sub(e.now()))
	}
}

func (e *engine) step(ctx context.Context) (next clock.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now()
	e.beforeStep(now)
	w := e.member.Step(now, time.Now())
	for _, r := range w.Replies {
		if waiter := e.waiting[r.Token]; waiter != nil {
			waiter <- r.Reply
		}
	}
	for _, out := range w.Requests {
		go e.request(ctx, out)
	}
	if w.Save != nil {
		e.unsaved = w.Save
		e.wakeStore.raise()
	}
	e.post(w)
	if w.Ask {
		e.askFellows(ctx)
	}
	e.afterStep(ctx, now, w)
	return w.Next
}
