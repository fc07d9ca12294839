// Package loop runs a reconcile function from a client-go work queue, and keeps time across its passes.
package loop

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// RetryDelay is the longest wait after a failure that no handover depends on.
const RetryDelay = 2 * time.Second

// MinPause is the least result of Timer.Pause.
const MinPause = 200 * time.Millisecond

// Loop is a work queue with a single key, for a controller that looks at the whole cluster in each pass.
type Loop struct {
	queue workqueue.TypedRateLimitingInterface[struct{}]
}

// New returns a Loop that can be triggered before it runs.
func New() Loop {
	return Loop{workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](RetryDelay/4, RetryDelay))}
}

// Trigger asks for a pass. It never blocks, and all triggers during one pass cause one more.
func (l Loop) Trigger() { l.queue.Add(struct{}{}) }

// Run calls reconcile at once, after each trigger, when its Timer asks, and with back-off after an error, until ctx ends.
func (l Loop) Run(ctx context.Context, reconcile func(context.Context, *Timer) error) {
	context.AfterFunc(ctx, l.queue.ShutDown)
	l.Trigger()
	for {
		key, _ := l.queue.Get()
		if ctx.Err() != nil {
			return
		}
		timer := NewTimer()
		if err := reconcile(ctx, timer); err != nil {
			l.queue.AddRateLimited(key)
		} else {
			l.queue.Forget(key)
		}
		l.queue.AddAfter(key, time.Until(timer.Next()))
		l.queue.Done(key)
	}
}

// Sleep returns after d, or when ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
