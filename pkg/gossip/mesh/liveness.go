package mesh

import (
	"context"
	"net/http"
	"time"
)

const (
	// contactTime is how long a direct contact is evidence of life.
	contactTime = 3 * time.Second
	// confirmTime is how long a member that memberlist calls dead has to answer directly.
	// A replica that comes back from a partition spreads stale word of deaths.
	confirmTime = 750 * time.Millisecond
	// handoverTime is how long a member stays alive on a replica that does not speak. It covers
	// the wait for the Lease of a speaker that crashed.
	handoverTime = 10 * time.Second
	// firstContactTime is how long a new session, or a new member, goes unreported if unheard.
	firstContactTime = 4 * time.Second

	reviewTick = 250 * time.Millisecond
	// Greetings to one peer are greetGap apart, or greetGapEach for each peer if that is longer.
	greetGap     = 500 * time.Millisecond
	greetGapEach = 10 * time.Millisecond
)

// evidence is all that is known of whether one member lives.
type evidence struct {
	listed                     bool      // memberlist has it alive or suspect
	unlisted                   time.Time // when memberlist last gave it up
	added                      time.Time
	speakerHeard, replicaHeard time.Time
	reported, wasAlive         bool
}

// judge says whether a member is alive, unless it is too early to know. A replica under strain
// gives every kind of evidence longer, since the silence may be its own.
func (e evidence) judge(now time.Time, strain int) (alive, known bool) {
	within := func(t time.Time, d time.Duration) bool { return now.Sub(t) < time.Duration(strain)*d }
	switch {
	case e.listed, within(e.speakerHeard, contactTime):
		return true, true
	case e.reported && !e.wasAlive:
		return false, true
	case within(e.unlisted, confirmTime),
		within(e.replicaHeard, contactTime) &&
			(within(e.speakerHeard, handoverTime) || within(e.unlisted, handoverTime) || within(e.added, handoverTime)):
		return true, true
	}
	return false, e.reported || !within(e.added, firstContactTime)
}

// watchLiveness reports changes in liveness, and greets the peers that the session is out of touch with.
func (s *session) watchLiveness() {
	reported := map[string]bool{}
	for tick := time.NewTimer(reviewTick); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-s.review:
		case <-tick.C:
		}
		remotes, strain, now := *s.remotes.Load(), s.mesh.strain(), time.Now()
		settled := true // While memberlist lists every peer, time changes nothing.
		gap := max(time.Duration(strain)*greetGap, greetGapEach*time.Duration(len(remotes)))
		for name, r := range remotes {
			e := evidence{added: r.added}
			e.wasAlive, e.reported = reported[name]
			e.listed, e.unlisted = s.gossip.listing(name)
			r.mu.Lock()
			e.speakerHeard, e.replicaHeard = r.speakerHeard, r.replicaHeard
			if (!e.listed || !r.greeted) && !r.greeting && now.After(r.greetAfter) {
				r.greeting, r.greetAfter = true, now.Add(gap)
				go r.greet()
			}
			r.listed, settled = e.listed, settled && e.listed && r.greeted
			r.mu.Unlock()
			if alive, known := e.judge(now, strain); known && (!e.reported || alive != e.wasAlive) {
				reported[name] = alive
				s.reportLiveness(name, alive)
			}
		}
		if !settled {
			tick.Reset(reviewTick)
		}
		for name, alive := range reported {
			if remotes[name] == nil {
				if delete(reported, name); alive {
					s.reportLiveness(name, false)
				}
			}
		}
	}
}

func (s *session) reportLiveness(member string, alive bool) {
	m := s.mesh
	m.reporting.Lock()
	defer m.reporting.Unlock()
	if s.ctx.Err() == nil && m.cfg.OnLiveness != nil {
		m.cfg.OnLiveness(member, alive)
	}
}

// greet trades notes with the peer's speaker, which starts state flowing both ways, and joins it
// if memberlist does not list it. memberlist never does that again by itself after a long partition.
func (r *remote) greet() {
	ctx, cancel := context.WithTimeout(r.ctx, time.Duration(r.session.mesh.strain())*contactTime)
	defer cancel()
	rep, err := r.session.mesh.send(ctx, r, r.peer, request{path: pathPing})
	if err == nil && rep.status == http.StatusOK {
		r.setGreeted(true)
		r.push.raise()
		r.session.gossip.join(r.name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.greeting = false
}

func (r *remote) setGreeted(greeted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.greeted = greeted; !greeted {
		r.session.review.raise()
	}
}

func (r *remote) isGreeted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.greeted
}
