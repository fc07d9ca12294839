package mesh

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A session is one spell of speaking, from a Speak to the next Speak or Forward.
type session struct {
	mesh *Mesh
	// id is the time at which it started. It only breaks the tie while two replicas both speak,
	// so a wrong clock delays a new speaker's state by at most contactTime.
	id       uint64
	ctx      context.Context
	stop     context.CancelFunc
	gossip   *gossip
	remotes  atomic.Pointer[map[string]*remote] // replaced whole, under Mesh.mu
	review   signal                             // liveness may have changed
	deferred signal                             // some peers have yet to be sent a change
}

// A remote is what a session knows of one peer.
type remote struct {
	*peer
	session *session
	inbox   *inbox
	ctx     context.Context
	stop    context.CancelFunc
	added   time.Time
	push    signal
	sent    progress // guarded by outbox.mu

	mu           sync.Mutex
	holds        cursor    // of the peer's state
	speaker      uint64    // the peer's session
	speakerHeard time.Time // when that session was last heard
	replicaHeard time.Time // when a replica that does not speak was last heard
	greeted      bool      // its speaker has answered since the last break
	greeting     bool
	listed       bool // by memberlist, as of the last review
	greetAfter   time.Time
}

// A signal wakes one goroutine, and never blocks the sender.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) lower() {
	select {
	case <-s:
	default:
	}
}

// newSession needs m.mu.
func (m *Mesh) newSession() *session {
	s := &session{mesh: m, id: uint64(time.Now().UnixNano()), review: make(signal, 1), deferred: make(signal, 1)}
	s.ctx, s.stop = context.WithCancel(m.ctx)
	s.remotes.Store(&map[string]*remote{})
	s.gossip = startGossip(s)
	s.setPeers(m.peers, m.inboxes)
	go s.watchLiveness()
	go s.pushDeferred()
	return s
}

func (s *session) setPeers(peers map[string]*peer, inboxes map[string]*inbox) {
	old, remotes := *s.remotes.Load(), make(map[string]*remote, len(peers))
	for name, p := range peers {
		r := old[name]
		if r == nil {
			r = &remote{peer: p, session: s, inbox: inboxes[name], added: time.Now(), push: make(signal, 1)}
			r.ctx, r.stop = context.WithCancel(s.ctx)
			go r.pushState()
		}
		remotes[name] = r
	}
	for name, r := range old {
		if remotes[name] == nil {
			r.stop()
		}
	}
	s.remotes.Store(&remotes)
	s.review.raise()
}

// remote returns nil if there is no such peer, or no session.
func (s *session) remote(member string) *remote {
	if s == nil {
		return nil
	}
	return (*s.remotes.Load())[member]
}

func (s *session) answer(ctx context.Context, req request) reply {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	r := s.remote(req.from)
	if r == nil {
		if req.from == s.mesh.name && req.path == pathCall {
			return s.answerCall(ctx, req)
		}
		return s.mesh.refuseRequest(req.from, &refusal{reasonUnknownMember, errors.New("the sender is not a peer")})
	}
	heard := r.hear(req.note)
	if heard == successor {
		// The connections to that member may lead to a speaker that froze or was cut off.
		route := r.route.Load()
		route.quick.doubt()
		route.bulk.hangUp()
	}
	rep := reply{status: http.StatusOK}
	switch req.path {
	case pathCall:
		rep = s.answerCall(ctx, req)
	case pathPacket:
		s.gossip.receivePacket(req.from, req.body[0])
	case pathJoin:
		rep = answered(s.gossip.receiveJoin(ctx, req.from, req.body[0]))
	case pathState:
		if heard == overtaken {
			rep = failure(statusOvertaken, errors.New("a later speaker of this member is being heard"))
		} else {
			rep = r.receive(req.note.session, req.body[0])
		}
	}
	rep.note = r.note()
	return rep
}

func (s *session) answerCall(ctx context.Context, req request) reply {
	if s.mesh.cfg.OnCall == nil {
		return failure(statusFailed, errors.New("this member takes no calls"))
	}
	return answered(s.mesh.cfg.OnCall(ctx, req.from, req.kind, req.body[0]))
}

func (r *remote) note() note {
	r.mu.Lock()
	defer r.mu.Unlock()
	return note{session: r.session.id, holds: r.holds}
}

// A voice is how a message's session stands to the one that was speaking for its member.
type voice int

const (
	usual     voice = iota
	successor       // it takes over
	overtaken       // a later one is still being heard
)

// hear takes in the note on a request or a reply from the peer.
func (r *remote) hear(n note) voice {
	now, v := time.Now(), usual
	r.mu.Lock()
	quiet, listed := now.Sub(r.speakerHeard) > contactTime, r.listed
	switch {
	case n.session == 0:
		r.replicaHeard = now
	case n.session < r.speaker && !quiet:
		v = overtaken
	default:
		if r.speaker != 0 && r.speaker != n.session {
			v = successor
		}
		r.speaker, r.speakerHeard = n.session, now
	}
	r.mu.Unlock()

	if n.session != 0 && v != overtaken {
		r.compare(n.holds)
		if quiet && !listed {
			r.session.review.raise()
		}
	}
	return v
}
