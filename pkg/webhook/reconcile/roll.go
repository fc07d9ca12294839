package reconcile

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/webhook/guards"
)

// evictionRetry is how long a pod is passed over after its eviction was refused, as by a disruption budget.
const evictionRetry = 10 * time.Second

// The keys under which Sweeper.recent notes an eviction, and the refusal of one.
type (
	evicted         types.UID
	evictionRefused types.UID
)

// roll evicts at most one of a group's pods that have no guard.
func (r *patrol) roll(deployments []guards.Deployment) {
	s := r.s
	if s.reach.cause.Load() != nil {
		return // The replacement would be refused.
	}
	for _, d := range deployments {
		for i := range d.Pods {
			p := &d.Pods[i]
			if _, sent := s.recent.Get(evicted(p.UID)); sent {
				p.Terminating = true
			}
			if _, refused := s.recent.Get(evictionRefused(p.UID)); refused {
				p.Replaceable = false
				r.recheck(retryDelay)
			}
		}
	}
	next, notBefore := guards.NextEviction(deployments, r.now)
	if r.until(notBefore); next == nil {
		return
	}
	r.recheck(patrolGap)
	r.do(func(ctx context.Context) error {
		s.writes.WithLabelValues("eviction").Inc()
		// Without retries, as client-go would wait out each refusal by a disruption budget.
		err := s.typed.CoreV1().RESTClient().Post().Namespace(next.Namespace).Resource("pods").Name(next.Name).SubResource("eviction").MaxRetries(0).
			Body(&policyv1.Eviction{
				ObjectMeta:    metav1.ObjectMeta{Namespace: next.Namespace, Name: next.Name},
				DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(next.UID))},
			}).Do(ctx).Error()
		switch {
		case err == nil:
			s.recent.Set(evicted(next.UID), nil, time.Hour)
			s.events.Event(podReference(next.Namespace, next.Name, next.UID), corev1.EventTypeNormal, "ReplacedForGuard", "Baton evicted this pod so that its replacement has a guard")
		case apierrors.IsTooManyRequests(err):
			s.recent.Set(evictionRefused(next.UID), nil, evictionRetry)
		default:
			s.recent.Set(evictionRefused(next.UID), nil, evictionRetry)
			return ignoreGone(err)
		}
		return nil
	})
}
