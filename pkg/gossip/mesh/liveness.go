package mesh

import (
	"context"
	"net/http"
	"time"
)

const (
	// heardTimeout is how long a message from a member counts as evidence that it is alive.
	heardTimeout = 3 * time.Second
	// confirmTimeout is how long a member that memberlist declares dead has to answer directly. A replica
	// that returns from a partition spreads outdated reports of dead members.
	confirmTimeout = 750 * time.Millisecond
	// leaderlessTimeout is how long a member counts as alive while only a replica that is not its leader
	// answers. It covers the wait for the Lease of a leader that crashed.
	leaderlessTimeout = 10 * time.Second
	// firstContactTimeout is how long a new session, or a new peer, may be silent before it is reported dead.
	firstContactTimeout = 4 * time.Second

	reviewInterval = 250 * time.Millisecond
	// Attempts to contact one peer are contactInterval apart, or contactIntervalPerPeer times the number of
	// peers if that is longer.
	contactInterval        = 500 * time.Millisecond
	contactIntervalPerPeer = 10 * time.Millisecond
)

// livenessEvidence is everything that shows whether one member is alive.
type livenessEvidence struct {
	listed                         bool      // memberlist has the member as alive or suspect
	unlistedAt                     time.Time // when memberlist last declared it dead
	addedAt                        time.Time
	leaderHeardAt, followerHeardAt time.Time
	reported, wasAlive             bool
}

// decide reports whether a member is alive, unless it is too early to know. slowdown lengthens every timeout,
// since an overloaded replica may be the cause of the silence itself.
func (e livenessEvidence) decide(now time.Time, slowdown int) (alive, known bool) {
	within := func(t time.Time, d time.Duration) bool { return now.Sub(t) < time.Duration(slowdown)*d }
	switch {
	case e.listed, within(e.leaderHeardAt, heardTimeout):
		return true, true
	case e.reported && !e.wasAlive:
		return false, true
	case within(e.unlistedAt, confirmTimeout),
		within(e.followerHeardAt, heardTimeout) &&
			(within(e.leaderHeardAt, leaderlessTimeout) || within(e.unlistedAt, leaderlessTimeout) || within(e.addedAt, leaderlessTimeout)):
		return true, true
	}
	return false, e.reported || !within(e.addedAt, firstContactTimeout)
}

// runReviews serves the review queue, and reports each change in a peer's liveness.
func (s *session) runReviews() {
	lastReport := map[string]bool{}
	for {
		member, shutdown := s.reviews.Get()
		if shutdown {
			return
		}
		wasAlive, reported := lastReport[member]
		if r := s.peerSession(member); r == nil {
			if delete(lastReport, member); wasAlive {
				s.reportLiveness(member, false)
			}
		} else if alive, known := r.review(reported, wasAlive); known && (!reported || alive != wasAlive) {
			lastReport[member] = alive
			s.reportLiveness(member, alive)
		}
		s.reviews.Done(member)
	}
}

// review decides whether the peer is alive. While the session is out of touch with the peer, it also
// tries to contact it and schedules the next review. Otherwise only an event can change the answer.
func (r *peerSession) review(reported, wasAlive bool) (alive, known bool) {
	s, slowdown, now := r.session, r.session.mesh.slowdown(), time.Now()
	e := livenessEvidence{addedAt: r.addedAt, reported: reported, wasAlive: wasAlive}
	e.listed, e.unlistedAt = s.membership.status(r.name)
	r.mu.Lock()
	e.leaderHeardAt, e.followerHeardAt = r.leaderHeardAt, r.followerHeardAt
	r.mu.Unlock()
	if !e.listed || !r.contacted.Load() {
		if now.After(r.nextContactAt) && !r.contacting.Swap(true) {
			gap := max(time.Duration(slowdown)*contactInterval, contactIntervalPerPeer*time.Duration(len(*s.peers.Load())))
			r.nextContactAt = now.Add(gap)
			go r.contact()
		}
		s.reviews.AddAfter(r.name, reviewInterval)
	}
	return e.decide(now, slowdown)
}

func (s *session) reportLiveness(member string, alive bool) {
	m := s.mesh
	m.reporting.Lock()
	defer m.reporting.Unlock()
	if s.ctx.Err() == nil {
		m.cfg.OnLiveness(member, alive)
	}
}

// contact pings the peer's leader, which starts state flowing both ways, and joins the peer if memberlist
// does not list it. After a long partition, memberlist never rejoins by itself.
func (r *peerSession) contact() {
	ctx, cancel := context.WithTimeout(r.ctx, time.Duration(r.session.mesh.slowdown())*heardTimeout)
	defer cancel()
	rep, err := r.session.mesh.send(ctx, r, r.peer, request{path: pathPing})
	if err == nil && rep.status == http.StatusOK {
		r.contacted.Store(true)
		r.session.pushes.Add(r.name)
		r.session.membership.join(r.name)
	}
	r.contacting.Store(false)
}
