package reconcile

import (
	"context"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const leaseTick = time.Second

// leasesChanged wakes only the loops whose timers would now be late. The rest find a renewal when theirs fire.
func (s *Sweeper) leasesChanged(groups []string) {
	if !s.responsible() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range groups {
		if l := s.loops[name]; l != nil {
			g, _ := s.cfg.Verdicts.Group(name)
			if by := clock.Time(l.wakesBy.Load()); by == 0 || g.Lease == nil || g.Lease.RunUntil < by {
				l.alarm.ring()
			}
		}
	}
}

// watchLeases has each loop set its timer again shortly before it is due.
// Timers stop while the machine is suspended, and a lease's clock does not.
func (s *Sweeper) watchLeases(ctx context.Context) {
	for bell(nil).wait(ctx, leaseTick) {
		soon := clock.Now().Add(2 * leaseTick)
		s.mu.Lock()
		for _, l := range s.loops {
			if by := clock.Time(l.wakesBy.Load()); by != 0 && by < soon {
				l.alarm.ring()
			}
		}
		s.mu.Unlock()
	}
}
