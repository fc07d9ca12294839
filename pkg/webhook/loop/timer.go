package loop

import (
	"cmp"
	"time"
)

// A Timer holds the time at which a pass began, and gathers its requests for another pass.
type Timer struct {
	Now          time.Time
	requeueAfter time.Duration
}

// NewTimer starts a pass. Unless it asks for less, the next is due in an hour.
func NewTimer() *Timer { return &Timer{Now: time.Now(), requeueAfter: time.Hour} }

// RequeueAfter asks for another pass no later than d after this one began.
func (t *Timer) RequeueAfter(d time.Duration) { t.requeueAfter = min(t.requeueAfter, d) }

// WaitsFor reports whether at is still to come. If so, it asks for a pass at that time.
func (t *Timer) WaitsFor(at time.Time) bool {
	if !t.Now.Before(at) {
		return false
	}
	t.RequeueAfter(at.Sub(t.Now))
	return true
}

// Pause returns how long to rest after a pass over the whole cluster, so that such passes take little of a core.
func (t *Timer) Pause() time.Duration {
	const factor = 50
	return min(max(MinPause, factor*time.Since(t.Now)), RetryDelay)
}

// Next returns when the next pass is due.
func (t *Timer) Next() time.Time { return t.Now.Add(t.requeueAfter) }

// A Stopwatch times conditions. One that a pass does not see starts again from zero.
type Stopwatch[K comparable] struct{ previous, current map[K]time.Time }

// StartPass forgets the conditions that the last pass did not see.
func (s *Stopwatch[K]) StartPass() { s.previous, s.current = s.current, map[K]time.Time{} }

// Lasted notes that the pass sees a condition, and reports whether it has lasted for d. If not, it asks for a pass when it will have.
func (s *Stopwatch[K]) Lasted(t *Timer, condition K, d time.Duration) bool {
	s.current[condition] = cmp.Or(s.previous[condition], t.Now)
	return !t.WaitsFor(s.current[condition].Add(d))
}
