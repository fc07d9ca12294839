package leader

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	rewatchDelay = 500 * time.Millisecond
	// watchLifetime bounds how long a connection that died silently goes unnoticed.
	watchLifetime = time.Minute
)

// leaseSnapshot is the namespace's Leases, as the watch last showed them.
type leaseSnapshot struct {
	leader        *coordinationv1.Lease // nil if absent
	registrations []Registration
}

// watch keeps the latest snapshot in the snapshots channel until ctx ends. It does not use an informer,
// because after an outage an informer backs off for many times the Lease's duration.
func (r *Runner) watch(ctx context.Context) {
	failures := failureLog{log: r.config.Logger, what: "watch the replicas' Leases"}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := r.listAndWatch(ctx); ctx.Err() == nil {
			failures.record(err)
		}
	}, rewatchDelay)
}

// listAndWatch sends snapshots until one watch ends.
func (r *Runner) listAndWatch(ctx context.Context) error {
	list, err := r.list(ctx)
	if err != nil {
		return err
	}
	leases := map[string]*coordinationv1.Lease{}
	for i := range list.Items {
		leases[list.Items[i].Name] = &list.Items[i]
	}
	r.sendSnapshot(leases)

	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()
	events, err := r.leases.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(*coordinationv1.Lease)
		if !ok {
			break // The watch has expired.
		}
		leases[object.Name] = object
		if event.Type == watch.Deleted {
			delete(leases, object.Name)
		}
		r.sendSnapshot(leases)
	}
	return nil
}

func (r *Runner) list(ctx context.Context) (*coordinationv1.LeaseList, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := r.leases.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Leases: %w", err)
	}
	return list, nil
}

// sendSnapshot replaces any snapshot that has not been received yet.
func (r *Runner) sendSnapshot(leases map[string]*coordinationv1.Lease) {
	snapshot := leaseSnapshot{leader: leases[LeaseName]}
	for _, object := range leases {
		if registration, ok := parseRegistration(object); ok {
			snapshot.registrations = append(snapshot.registrations, registration)
		}
	}
	select {
	case <-r.snapshots:
	default:
	}
	r.snapshots <- snapshot
}
