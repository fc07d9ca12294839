package agent

import (
	"context"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

// Standalone is a member with one replica and no Kubernetes, which leads for as long as it runs.
type Standalone struct{ *engine }

// StandaloneConfig configures a member without Kubernetes.
type StandaloneConfig struct {
	Replica string
	Mesh    mesh.Config
	// Store must keep a second process out, as that stands in for the leader's Lease.
	Store store.Store
	// Now is the clock of leases.
	Now func() clock.Time
	// OnWork, if set, gets each step's work. It must not block or call Update.
	OnWork func(*member.Replica, member.Work)
}

// NewStandalone binds the mesh's port.
func NewStandalone(config StandaloneConfig) (Standalone, error) {
	e, err := newEngine(config.Replica, config.Mesh, config.Store)
	if err != nil {
		return Standalone{}, err
	}
	if e.now = config.Now; config.OnWork != nil {
		e.afterStep = func(_ context.Context, w member.Work) { config.OnWork(e.member, w) }
	}
	return Standalone{e}, nil
}

// SetFleet replaces the Fleet.
func (l Standalone) SetFleet(f *v1alpha1.Fleet) { l.update(func(clock.Time) { l.setFleet(f) }) }

// Update gives the Replica what a Cluster would get from Kubernetes.
func (l Standalone) Update(change func(*member.Replica)) {
	l.update(func(clock.Time) { change(l.member) })
}

// Run takes part in the fleet until ctx ends. It fails at once if it cannot claim the store.
func (l Standalone) Run(ctx context.Context) error {
	l.onElection(leader.State{Leading: true, LeaderEpoch: 1, ValidUntil: math.MaxInt64})
	if err := l.claim(ctx, 1); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(context.Context) error{l.mesh.Run, l.loop, l.jobs.run} {
		tasks.Go(func() error { return task(ctx) })
	}
	return tasks.Wait()
}
