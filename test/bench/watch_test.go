package bench

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/sandbox"
)

// A change is what a watch waits for.
type change struct {
	resource schema.GroupVersionResource
	// fields is a field selector.
	fields string
	is     func(watch.EventType, metav1.Object) bool
}

var (
	parked = change{appsv1.SchemeGroupVersion.WithResource("deployments"), "", func(_ watch.EventType, o metav1.Object) bool {
		return o.GetAnnotations()[workload.AnnotationParked] != ""
	}}
	restored = change{parked.resource, "", func(t watch.EventType, o metav1.Object) bool { return !parked.is(t, o) }}
	podGone  = change{corev1.SchemeGroupVersion.WithResource("pods"), "", func(t watch.EventType, o metav1.Object) bool {
		return t == watch.Deleted && o.GetLabels()[workload.LabelRehearsal] == ""
	}}
	setCreated = change{appsv1.SchemeGroupVersion.WithResource("replicasets"), "", isAdded}
	podRuns    = change{podGone.resource, "status.phase=Running", isAdded}
)

func isAdded(t watch.EventType, _ metav1.Object) bool { return t == watch.Added }

// An observation is the moment at which a watch first showed a change to one object.
type observation struct {
	namespace string
	at        time.Time
}

// expect starts a watch. Its result waits until n objects have had the change, and gives them in order.
func (s fleet) expect(c *sandbox.Cluster, namespace string, what change, n int) func() []observation {
	s.b.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, longWait)
	client, err := metadata.NewForConfig(c.Config)
	s.must(err)
	objects := client.Resource(what.resource).Namespace(namespace)
	now, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	s.must(err)
	events, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = what.fields
			return objects.Watch(ctx, options)
		},
	})
	s.must(err)

	done := make(chan []observation, 1)
	go func() {
		defer cancel()
		var observations []observation
		seen := map[types.UID]bool{}
		for e := range events.ResultChan() {
			if o, ok := e.Object.(metav1.Object); ok && !seen[o.GetUID()] && what.is(e.Type, o) {
				seen[o.GetUID()] = true
				if observations = append(observations, observation{o.GetNamespace(), time.Now()}); len(observations) == n {
					break
				}
			}
		}
		done <- observations
	}()
	return func() []observation {
		s.b.Helper()
		observations := <-done
		if len(observations) < n {
			s.b.Fatalf("the watch in %s ended after %d of %d %s", c.Name, len(observations), n, what.resource.Resource)
		}
		return observations
	}
}

func last(observations []observation) time.Time { return observations[len(observations)-1].at }

func span(observations []observation) time.Duration {
	return last(observations).Sub(observations[0].at)
}
