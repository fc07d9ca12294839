package reconcile

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	never = time.Duration(1<<63 - 1)
	// retryDelay is the wait after a failure off the handover's path.
	retryDelay = 2 * time.Second
)

// A bell wakes one goroutine. Rings that come while it is busy count as one.
// A nil bell never rings.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// wait returns after a ring or after d. It returns false once ctx has ended.
func (b bell) wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-b:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// A timer is one moment, and how soon after it to look again even if nothing changes.
type timer struct {
	now   time.Time
	again time.Duration
}

func newTimer() timer { return timer{now: time.Now(), again: time.Hour} }

func (t *timer) recheck(d time.Duration) { t.again = min(t.again, d) }

// until says that at is still to come, and if so asks for a look then.
func (t *timer) until(at time.Time) bool {
	if !t.now.Before(at) {
		return false
	}
	t.recheck(at.Sub(t.now))
	return true
}

// await polls, which only start-up may do. It returns false if ctx ends first.
func await(ctx context.Context, done func() bool) bool {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}
