package reconcile

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	speakerLease = "baton-speaker"
	// speakerSilence is how long the other replica must be seen not to renew that
	// Lease before this one sweeps, whether or not its own gossip runs.
	speakerSilence = 2 * time.Second
	// Once the watch has brought no renewal for renewalLate, the Lease is read each readEvery.
	renewalLate = 1250 * time.Millisecond
	readEvery   = 250 * time.Millisecond
	// readLife is how long after it was sent a read is given up, or no longer believed.
	readLife = 4 * time.Second
)

// silence knows whether no other replica renews the speaker's Lease. A quiet
// watch does not show that: it may be blind, or the API server may be away for
// the speaker too. So silence counts only between reads that succeed.
type silence struct {
	// doubt rings when gossip may have stopped speaking.
	doubt bell

	mu sync.Mutex // guards the rest
	// version is that of the last renewal by another replica, seen at renewed.
	version string
	renewed clock.Time
	// sighted says that no read has failed since then.
	sighted bool
	// length leaves out the time that reads took, as one may have stalled.
	length time.Duration
	until  clock.Time
}

func (q *silence) holds(now clock.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return now < q.until
}

// see takes the Lease from the watch or from a read.
func (q *silence) see(l *coordinationv1.Lease, self string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if holder := ptr.Deref(l.Spec.HolderIdentity, ""); holder != "" && holder != self && l.ResourceVersion != q.version {
		q.version, q.renewed, q.sighted, q.length, q.until = l.ResourceVersion, clock.Now(), true, 0, 0
	}
}

// pause waits between reads, and says whether one is due.
func (q *silence) pause(ctx context.Context) (due bool) {
	q.mu.Lock()
	pause := readEvery
	if left := speakerSilence - q.length; left > 0 {
		pause = min(pause, left)
	}
	q.mu.Unlock()
	began := clock.Now()
	q.doubt.wait(ctx, pause)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.length += min(pause, clock.Now().Sub(max(began, q.renewed)))
	return !q.sighted || q.length >= renewalLate
}

// read takes the end of a read, after see.
func (q *silence) read(sent clock.Time, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !ok {
		q.sighted, q.length = false, 0
	} else if q.length >= speakerSilence {
		q.until = sent.Add(readLife)
	}
}

func (s *Sweeper) watchSpeaker(ctx context.Context) *feed {
	q, leases := &s.speaker.silence, s.typed.CoordinationV1().Leases(s.cfg.Namespace)
	go s.takePulse(ctx)
	s.running.Go(func() {
		for ctx.Err() == nil {
			// While this replica's gossip speaks, no other does.
			if !q.pause(ctx) || s.cfg.Verdicts.Replica().Speaker {
				continue
			}
			sent := clock.Now()
			brief, cancel := context.WithTimeout(ctx, readLife)
			l, err := leases.Get(brief, speakerLease, metav1.GetOptions{})
			if cancel(); err == nil {
				q.see(l, s.cfg.Replica)
			}
			q.read(sent, err == nil || apierrors.IsNotFound(err))
			s.standingChanged()
		}
	})
	return follow(ctx, s, "leases", leases, sink[*coordinationv1.Lease, *coordinationv1.Lease]{
		fields: named(speakerLease),
		strip:  whole[*coordinationv1.Lease],
		set:    func(l *coordinationv1.Lease) { q.see(l, s.cfg.Replica); s.standingChanged() },
		remove: func(*coordinationv1.Lease) {},
	})
}
