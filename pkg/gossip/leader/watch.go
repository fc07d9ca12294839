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

// view is the namespace's Leases, as the watch has them.
type view struct {
	speaker       *coordinationv1.Lease // nil if absent
	registrations []Registration
}

// watch keeps the latest view in s.views until ctx ends. An informer would do,
// but after an outage it backs off for many times the Lease's duration.
func (s *Speaker) watch(ctx context.Context) {
	trouble := trouble{log: s.log, what: "watch the replicas' Leases"}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.follow(ctx); ctx.Err() == nil {
			trouble.note(err)
		}
	}, rewatchDelay)
}

// follow publishes views for the life of one watch.
func (s *Speaker) follow(ctx context.Context) error {
	list, err := s.list(ctx)
	if err != nil {
		return err
	}
	leases := map[string]*coordinationv1.Lease{}
	for i := range list.Items {
		leases[list.Items[i].Name] = &list.Items[i]
	}
	s.offer(leases)

	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()
	events, err := s.leases.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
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
		s.offer(leases)
	}
	return nil
}

func (s *Speaker) list(ctx context.Context) (*coordinationv1.LeaseList, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := s.leases.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Leases: %w", err)
	}
	return list, nil
}

// offer replaces any view that has not been taken yet.
func (s *Speaker) offer(leases map[string]*coordinationv1.Lease) {
	v := view{speaker: leases[LeaseName]}
	for _, object := range leases {
		if r, ok := parseRegistration(object); ok {
			v.registrations = append(v.registrations, r)
		}
	}
	select {
	case <-s.views:
	default:
	}
	s.views <- v
}
