package loop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoopRunsAfterErrorsTimersAndTriggers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		l, start := New(), time.Now()
		time.AfterFunc(30*time.Second, l.Trigger)
		var passes []float64
		l.Run(ctx, func(_ context.Context, timer *Timer) error {
			passes = append(passes, timer.Now.Sub(start).Seconds())
			if len(passes) <= 4 {
				return errors.New("not yet")
			}
			timer.WaitsFor(start.Add(20 * time.Second))
			return nil
		})
		if want := []float64{0, 0.5, 1.5, 3.5, 5.5, 20, 30}; !slices.Equal(passes, want) {
			t.Errorf("passes came after %v seconds, want %v", passes, want)
		}
	})
}

func TestAStopwatchStartsAgainWhenAPassDoesNotSeeItsCondition(t *testing.T) {
	var s Stopwatch[string]
	for i, step := range []struct{ seen, want bool }{{true, false}, {true, false}, {true, true}, {false, false}, {true, false}} {
		s.StartPass()
		if got := step.seen && s.Lasted(&Timer{Now: time.Unix(int64(i), 0)}, "stuck", 2*time.Second); got != step.want {
			t.Errorf("after %d s, Lasted is %t", i, got)
		}
	}
}
