package verdicts

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
)

const (
	leaderLease = "baton-speaker"
	// absentAfter is how long the other replica must be seen not to renew that
	// Lease before this one acts as the leader, whether or not the gossip container in its pod runs.
	// It is safe for both to do so for a moment, as each only enforces its verdict, which ends with the group's lease.
	absentAfter = 2 * time.Second
	// Once the watch has brought no renewal for pollAfter, the Lease is read at each pollInterval.
	pollAfter    = 1250 * time.Millisecond
	pollInterval = 250 * time.Millisecond
	// readLifetime is how long after it was sent a read is given up, or no longer believed.
	readLifetime = 4 * time.Second
)

// leaderMonitor finds out whether no other replica renews the leader's Lease. A quiet watch does not show that: it
// may be broken, or the API server may be down for the leader too. So time counts only between reads that succeed.
type leaderMonitor struct {
	leases      typedcoordinationv1.LeaseInterface
	self        string
	gossipLeads func() bool
	onChange    func()
	loop        loop.Loop

	mu sync.Mutex // guards the rest
	// version is the resourceVersion of the last renewal by another replica.
	version string
	// connected means that no read has failed since that renewal.
	connected bool
	// unrenewedFor adds up the pauses between reads. It leaves out the reads themselves, as one may have stalled.
	unrenewedFor time.Duration
	// pause is the planned wait before the next poll. It counts from pauseStart, which each renewal resets.
	pause      time.Duration
	pauseStart clock.Time
	// absentUntil is the time until which the last read counts as evidence that there is no other leader.
	absentUntil clock.Time
}

func newLeaderMonitor(client *kube.Client, self string, gossipLeads func() bool, onChange func()) *leaderMonitor {
	m := &leaderMonitor{leases: client.CoordinationV1().Leases(client.Namespace), self: self, gossipLeads: gossipLeads, onChange: onChange, loop: loop.New()}
	kube.WatchOne(client, "leases", m.leases, leaderLease, kube.Strip[*coordinationv1.Lease], func(l *coordinationv1.Lease) {
		if l != nil {
			m.noteLease(l, clock.Now())
			onChange()
		}
	})
	return m
}

func (m *leaderMonitor) isAbsent(now clock.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return now < m.absentUntil
}

// poll reads the Lease if a renewal is late. While this replica's gossip leads, no other does, so there is no need.
func (m *leaderMonitor) poll(ctx context.Context, timer *loop.Timer) error {
	if sent := clock.Now(); m.endPause(sent) && !m.gossipLeads() {
		ctx, cancel := context.WithTimeout(ctx, readLifetime)
		defer cancel()
		l, err := m.leases.Get(ctx, leaderLease, metav1.GetOptions{})
		if err == nil {
			m.noteLease(l, clock.Now())
		}
		m.noteRead(sent, err == nil || apierrors.IsNotFound(err))
		m.onChange()
	}
	timer.RequeueAfter(time.Since(timer.Now) + m.startPause(clock.Now()))
	return nil
}

// noteLease records a version of the Lease that the watch or a read has returned.
func (m *leaderMonitor) noteLease(l *coordinationv1.Lease, now clock.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if holder := ptr.Deref(l.Spec.HolderIdentity, ""); holder != "" && holder != m.self && l.ResourceVersion != m.version {
		m.version, m.pauseStart, m.connected = l.ResourceVersion, now, true
		m.unrenewedFor, m.absentUntil = 0, 0
	}
}

// noteRead records whether a read succeeded. Call it after noteLease.
func (m *leaderMonitor) noteRead(sent clock.Time, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !ok {
		m.connected, m.unrenewedFor = false, 0
	} else if m.unrenewedFor >= absentAfter {
		m.absentUntil = sent.Add(readLifetime)
	}
}

// startPause returns how long to wait before the next poll.
func (m *leaderMonitor) startPause(now clock.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pause, m.pauseStart = pollInterval, now
	if left := absentAfter - m.unrenewedFor; left > 0 {
		m.pause = min(m.pause, left)
	}
	return m.pause
}

// endPause adds the wait to unrenewedFor, but for no more than was planned, and reports whether a read is due.
func (m *leaderMonitor) endPause(now clock.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unrenewedFor += min(m.pause, now.Sub(m.pauseStart))
	return !m.connected || m.unrenewedFor >= pollAfter
}
