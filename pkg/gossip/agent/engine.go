// Package agent runs a [member.Replica] against the real world. The Replica decides, and this
// package does the I/O: it passes events in, and carries out the work that each step returns.
//
// An engine (engine.go) owns the Replica. It calls voters (calls.go), gossips (gossip.go), keeps the
// store (store.go) and talks to the cluster's other replica (sync.go). Whatever may block or fail runs
// as a job on one work queue (jobs.go). That is all that a member without Kubernetes needs, such as a [Witness].
//
// A [Cluster] adds leader election, informers (resources.go), policies (policies.go), orders (orders.go),
// drills (drills.go), status (status.go), the guards' port (guards.go) and its own removal (removal.go).
package agent

import (
	"context"
	crand "crypto/rand"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/gossip/fleet"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

// engine runs a Replica with a mesh and a store.
type engine struct {
	log     *slog.Logger
	replica string
	now     func() clock.Time
	mesh    *mesh.Mesh
	store   store.Store
	jobs    *jobQueue
	refused *prometheus.CounterVec
	// beforeStep and afterStep are a Cluster's share of each step. They run with mu held.
	beforeStep func(now clock.Time)
	afterStep  func(ctx context.Context, w member.Work)
	// wake prompts a step. Steps have a goroutine of their own, so that no job can delay a renewal.
	wake chan struct{}

	// mu guards all that follows, and a Cluster's fields too. It is never held
	// across a network call, so that nothing can delay a renewal.
	mu     sync.Mutex
	member *member.Replica
	// fleet is the last one seen. It outlives its object, so that the groups can still leave.
	fleet      *v1alpha1.Fleet
	fleetError error
	// published has the keys that the mesh holds for this member.
	published map[string]bool
	outbox    outbox

	election leader.State
	// claims counts the times that this replica became the leader.
	claims uint64
	// unsaved is the document that waits to be stored, or nil.
	unsaved    *member.Document
	storeError error

	// waiting has the calls that wait for this voter's reply, by token. token is the last that was used.
	waiting map[uint64]chan seat.Reply
	token   uint64
	// loggedAt is when each kind of refusal was last logged.
	loggedAt map[string]time.Time
}

func newEngine(replica string, meshConfig mesh.Config, st store.Store) (*engine, error) {
	e := &engine{
		log: meshConfig.Logger, replica: replica, now: clock.Now, store: st, wake: make(chan struct{}, 1),
		published: map[string]bool{}, waiting: map[uint64]chan seat.Reply{}, loggedAt: map[string]time.Time{},
		beforeStep: func(clock.Time) {}, afterStep: func(context.Context, member.Work) {},
		refused: promauto.With(meshConfig.Registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "baton_messages_refused_total", Help: "Messages from authenticated members that were refused.",
		}, []string{"reason"}),
	}
	meshConfig.OnCall, meshConfig.OnReplicaCall, meshConfig.OnState = e.onCall, e.onSync, e.onState
	meshConfig.OnLiveness = func(name string, alive bool) {
		e.update(func(clock.Time) { e.member.SetAlive(name, alive) })
	}
	var err error
	if e.mesh, err = mesh.New(meshConfig); err != nil {
		return nil, err
	}
	e.jobs = newJobQueue(map[jobKind]jobHandler{storeJob: e.syncStore, gossipJob: e.flushOutbox, replicaJob: e.syncReplica})
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // It never fails.
	e.member = member.New(member.Config{
		Name: e.mesh.Name(), Replica: replica, Rand: rand.New(rand.NewChaCha8(seed)), //nolint:gosec // ChaCha8, seeded by crypto/rand.
		FirstSeq: uint64(time.Now().UnixMicro()), //nolint:gosec // It is positive.
	})
	return e, nil
}

// setFleet must be called with mu held.
func (e *engine) setFleet(f *v1alpha1.Fleet) {
	core := member.Fleet{Voters: fleet.Voters(f), Digest: fleet.Digest(f)}
	var peers []mesh.Peer
	for _, m := range f.Spec.Members {
		core.Members = append(core.Members, string(m.Name))
		peers = append(peers, mesh.Peer{Name: string(m.Name), Address: m.Address, CABundle: m.CABundle})
	}
	e.fleet, e.fleetError = f, e.mesh.SetMembers(peers)
	if e.fleetError != nil {
		e.log.Error("part of the Fleet cannot be used", "error", e.fleetError)
	}
	e.member.SetFleet(core)
}

// update runs change with mu held, and has a step follow.
func (e *engine) update(change func(now clock.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(e.now())
	e.requestStep()
}

func (e *engine) requestStep() {
	select {
	case e.wake <- struct{}{}:
	default: // A step is due already.
	}
}

// loop steps the Replica until ctx ends.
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
		e.jobs.add(storeJob)
	}
	e.fillOutbox(now, w)
	if w.Sync {
		for _, other := range e.election.Others {
			e.jobs.addKey(replicaJob, other.Address)
		}
	}
	e.afterStep(ctx, w)
	return w.Next
}
