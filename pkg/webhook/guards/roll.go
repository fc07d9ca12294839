package guards

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
)

const (
	// settleTime is how long a guarded pod must have been Ready before another
	// pod is evicted, so that one which fails just after its start ends the roll.
	settleTime = 5 * time.Second
	// evictionRetry is how long a pod is skipped after its eviction was refused, as by a disruption budget.
	evictionRetry = 10 * time.Second
)

// A deployment is a Deployment whose pods should have guards.
type deployment struct {
	replicas int
	pods     []rollingPod
}

type rollingPod struct {
	*cache.Pod
	// leaving means that it is terminating, or that Baton has evicted it and the cache does not show that yet.
	leaving bool
	guarded bool
	// evictable means that it has no guard, and that its replacement would have one.
	evictable bool
}

// roll evicts at most one of a group's unguarded pods, so that its replacement gets a guard.
func (p *pass) roll(deployments []deployment) {
	if p.cfg.WebhookUnreachable() {
		return // The replacement would be refused.
	}
	for _, d := range deployments {
		for i, pod := range d.pods {
			d.pods[i].leaving = pod.leaving || p.evicted.Get(pod.UID)
			if p.evictionRefused.Get(pod.UID) {
				d.pods[i].evictable = false
				p.RequeueAfter(loop.RetryDelay)
			}
		}
	}
	next, notBefore := nextEviction(deployments)
	if next == nil || p.WaitsFor(notBefore) {
		return
	}
	p.RequeueAfter(loop.MinPause)
	p.write(func(ctx context.Context) error {
		err := p.cfg.Writer.EvictPod(ctx, next)
		if err == nil {
			p.evicted.Set(next.UID, true, time.Hour)
			p.cfg.Writer.PodEvent(next, corev1.EventTypeNormal, "ReplacedForGuard", "Baton evicted this pod so that its replacement has a guard")
			return nil
		}
		p.evictionRefused.Set(next.UID, true, evictionRetry)
		if apierrors.IsTooManyRequests(err) || apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// nextEviction returns the oldest pod of a group that can be replaced with no gap in service, and from when.
// It returns nil while an earlier replacement may be missing or unready.
func nextEviction(deployments []deployment) (next *cache.Pod, notBefore time.Time) {
	for _, d := range deployments {
		if d.replicas < 2 {
			continue
		}
		if len(d.pods) != d.replicas || slices.ContainsFunc(d.pods, func(p rollingPod) bool { return p.leaving || p.guarded && !p.Ready }) {
			return nil, time.Time{}
		}
		allReady := !slices.ContainsFunc(d.pods, func(p rollingPod) bool { return !p.Ready })
		for _, p := range d.pods {
			if settled := p.ReadyAt.Add(settleTime); p.guarded && settled.After(notBefore) {
				notBefore = settled
			}
			if allReady && p.evictable && (next == nil || p.Created.Before(next.Created)) {
				next = p.Pod
			}
		}
	}
	return next, notBefore
}

// isRolling reports whether the Deployment lacks just one Ready pod, and still has Ready ones with no guard.
// It then counts as ready. Otherwise a replacement that its guard breaks would move the whole group.
func (d deployment) isRolling() bool {
	ready, unguarded := 0, false
	for _, p := range d.pods {
		if p.Ready && !p.leaving {
			ready, unguarded = ready+1, unguarded || !p.guarded
		}
	}
	return unguarded && ready == d.replicas-1
}
