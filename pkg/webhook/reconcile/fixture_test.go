package reconcile

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/workload"
)

var jobKind = workload.Kinds[slices.IndexFunc(workload.Kinds, func(k *workload.Kind) bool { return k.RunsToCompletion })]

// verdict gives every strategy one action. It has a lease that ended a minute ago if lapsed is set.
func verdict(action contract.Action, lapsed bool) contract.Verdict {
	v := contract.Verdict{
		Name: "shop", Seq: 1, Actions: contract.Actions{DestroyBeforeCreate: action, CreateBeforeDestroy: action, CreateOnly: action},
		Rules: contract.Rules{Namespaces: []string{"shop"}, StopTimeout: 30 * time.Second},
	}
	if lapsed {
		v.Lease = &contract.Lease{RunUntil: clock.Now().Add(-time.Minute), StopBy: clock.Now().Add(10 * time.Second)}
	}
	return v
}

// newTestPass returns a leader's pass that can be asked which tasks it starts. They never run, as its semaphores have no room.
func newTestPass(t *testing.T, v contract.Verdict, members ...member) *pass {
	r := New(Config{Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)})
	r.stops, r.starts, r.proofs, r.background = make(semaphore), make(semaphore), make(semaphore), make(semaphore)
	p := &pass{Reconciler: r, group: newGroup(v.Name), Timer: loop.NewTimer(), desired: workload.NewDesiredState(v, workload.Leader, clock.Now()), members: members}
	ctx, cancel := context.WithCancel(t.Context())
	p.mu.Lock()
	p.updateRound(ctx, p.desired, true)
	t.Cleanup(func() {
		p.mu.Unlock()
		cancel()
		r.running.Wait()
		r.queue.ShutDown()
	})
	return p
}

func (p *pass) taskKeys() []string { return slices.Sorted(maps.Keys(p.tasks)) }

// web returns a Deployment whose controller has acted on its replica count.
func web(replicas workload.Value, pods ...*cache.Pod) member {
	ref := workload.RefTo("apps/v1", "Deployment", "shop", "web")
	o := &workload.Object{Kind: workload.Kinds[0], Ref: ref, Key: ref.String(), UID: "web", Group: "shop", Source: workload.OwnLabel, Value: replicas, Observed: true}
	return member{GroupMember: cache.GroupMember{Object: o, Synced: true, LivePods: pods}}
}

func livePod(name string) *cache.Pod {
	return &cache.Pod{Namespace: "shop", Name: name, UID: types.UID(name), Ready: true, Grace: 10 * time.Minute}
}

// deletedPod returns a pod that was deleted with a grace, which ended some time ago.
func deletedPod(name string, grace, ago time.Duration) *cache.Pod {
	p := livePod(name)
	p.Grace, p.Deadline = grace, time.Now().Add(-ago)
	return p
}

func with(m member, change func(*member)) member {
	change(&m)
	return m
}
