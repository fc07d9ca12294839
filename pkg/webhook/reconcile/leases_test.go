package reconcile

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

func TestALoopIsWokenWhenItsLeaseEndsThoughItsTimerHasNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, now := &Sweeper{loops: map[string]*loop{}}, clock.Now()
		for name, by := range map[string]clock.Time{"ended": now - 1, "far off": now.Add(time.Hour), "none": 0} {
			s.loops[name] = newLoop(s, name)
			s.loops[name].wakesBy.Store(int64(by))
		}
		go s.watchLeases(t.Context())
		time.Sleep(leaseTick)
		synctest.Wait()
		for name, l := range s.loops {
			if rung := len(l.alarm) > 0; rung != (name == "ended") {
				t.Errorf("the lease %q: woken is %t", name, rung)
			}
		}
	})
}
