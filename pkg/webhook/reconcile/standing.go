package reconcile

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// A process whose pulse stops for frozenFor was frozen, and its gossip's word that
	// it speaks is stale. It takes wakeTime to hear whether that is still so.
	pulse     = 250 * time.Millisecond
	frozenFor = 2 * time.Second
	wakeTime  = time.Second
)

type speakerWatch struct {
	silence silence
	// announced is the workload.Standing that the loops were last woken for.
	announced atomic.Int64
	// pulseAt and wakingUntil are clock.Times.
	pulseAt, wakingUntil atomic.Int64
}

// waking says that this process has only just come out of a freeze.
func (w *speakerWatch) waking(now clock.Time) bool {
	last := clock.Time(w.pulseAt.Load())
	return last != 0 && now.Sub(last) > frozenFor || now < clock.Time(w.wakingUntil.Load())
}

func (s *Sweeper) takePulse(ctx context.Context) {
	for tick := time.Tick(pulse); ctx.Err() == nil; <-tick {
		now := clock.Now()
		if last := clock.Time(s.speaker.pulseAt.Load()); last != 0 && now.Sub(last) > frozenFor {
			s.speaker.wakingUntil.Store(int64(now.Add(wakeTime)))
		}
		s.speaker.pulseAt.Store(int64(now))
		s.standingChanged()
	}
}

func (s *Sweeper) standing() workload.ReplicaRole {
	switch now := clock.Now(); {
	case s.speaker.waking(now):
		return workload.Stale
	case s.cfg.Verdicts.Replica().Speaker || s.speaker.silence.holds(now):
		return workload.Leader
	case s.cfg.Verdicts.Current():
		return workload.Follower
	}
	return workload.Stale
}

func (s *Sweeper) responsible() bool { return s.standing() == workload.Leader }

func (s *Sweeper) standingChanged() {
	if now := int64(s.standing()); s.speaker.announced.Swap(now) != now {
		s.wakeAll()
		s.hooks.changed.ring()
		s.reach.doubt.ring()
	}
}
