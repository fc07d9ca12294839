package mesh

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// A session is one period in which this replica is the leader.
type session struct {
	mesh *Mesh
	// id is the time at which the session started. It only breaks the tie while two replicas both act as
	// leader, so a wrong clock delays a new leader's state by at most heardTimeout.
	id         uint64
	ctx        context.Context
	stop       context.CancelFunc
	membership *membership
	peers      atomic.Pointer[map[string]*peerSession] // replaced whole, under Mesh.mu
	// reviews holds the names of the peers whose liveness may have changed.
	reviews workqueue.TypedDelayingInterface[string]
	// pushes holds the names of the peers that may lack some of this member's state.
	pushes workqueue.TypedDelayingInterface[string]
}

// A peerSession is what one session knows about one peer.
type peerSession struct {
	*peer
	session *session
	inbox   *inbox
	ctx     context.Context
	stop    context.CancelFunc
	addedAt time.Time
	sent    sendProgress // guarded by outbox.mu

	contacted     atomic.Bool // the peer's leader has answered since the last failed push
	contacting    atomic.Bool
	nextContactAt time.Time // used by review alone

	mu              sync.Mutex
	received        stateVersion // the version of the peer's state that this session has
	leaderSession   uint64       // the id of the peer's session
	leaderHeardAt   time.Time    // when that session was last heard
	followerHeardAt time.Time    // when a replica that is not the peer's leader was last heard
}

// newSession starts a session. The caller holds m.mu.
func (m *Mesh) newSession() *session {
	s := &session{mesh: m, id: uint64(time.Now().UnixNano())}
	s.reviews, s.pushes = workqueue.NewTypedDelayingQueue[string](), workqueue.NewTypedDelayingQueue[string]()
	s.ctx, s.stop = context.WithCancel(m.ctx)
	context.AfterFunc(s.ctx, s.reviews.ShutDown)
	context.AfterFunc(s.ctx, s.pushes.ShutDown)
	s.peers.Store(&map[string]*peerSession{})
	s.membership = startMembership(s)
	s.setPeers(m.peers, m.inboxes)
	go s.runReviews()
	go s.runPushes()
	return s
}

func (s *session) setPeers(peers map[string]*peer, inboxes map[string]*inbox) {
	old, current := *s.peers.Load(), make(map[string]*peerSession, len(peers))
	for name, p := range peers {
		r := old[name]
		if r == nil {
			r = &peerSession{peer: p, session: s, inbox: inboxes[name], addedAt: time.Now()}
			r.ctx, r.stop = context.WithCancel(s.ctx)
		}
		current[name] = r
	}
	s.peers.Store(&current)
	for name, r := range old {
		if current[name] == nil {
			r.stop()
			s.reviews.Add(name)
		}
	}
	for name := range current {
		s.reviews.Add(name)
	}
}

// peerSession returns nil if there is no such peer, or if s is nil.
func (s *session) peerSession(member string) *peerSession {
	if s == nil {
		return nil
	}
	return (*s.peers.Load())[member]
}

// answer handles a request as the leader.
func (s *session) answer(ctx context.Context, req request) reply {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	r := s.peerSession(req.from)
	if r == nil {
		if req.from == s.mesh.name && req.path == pathCall {
			return handlerReply(s.mesh.cfg.OnCall(ctx, req.from, req.kind, req.body[0]))
		}
		return s.mesh.refuseRequest(req.from, &refusal{reasonUnknownMember, errors.New("the sender is not a peer")})
	}
	order := r.observe(req.sessionInfo)
	if order == newerSession {
		// The connections to that member may lead to a former leader that froze or was cut off.
		route := r.route.Load()
		route.primary.suspect()
		route.bulk.drainCurrent()
	}
	rep := reply{status: http.StatusOK}
	switch req.path {
	case pathCall:
		rep = handlerReply(s.mesh.cfg.OnCall(ctx, req.from, req.kind, req.body[0]))
	case pathPacket:
		s.membership.receivePacket(req.from, req.body[0])
	case pathJoin:
		rep = handlerReply(s.membership.receiveJoin(ctx, req.from, req.body[0]))
	case pathState:
		if order == staleSession {
			rep = failure(statusStaleSession, errors.New("a later speaker of this member is being heard"))
		} else {
			rep = r.receive(req.sessionInfo.session, req.body[0])
		}
	}
	rep.sessionInfo = r.sessionInfo()
	return rep
}

// sessionInfo returns what this replica adds to its messages to the peer.
func (r *peerSession) sessionInfo() sessionInfo {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sessionInfo{session: r.session.id, received: r.received}
}

// A sessionOrder says how the session of a message relates to the latest known session of its sender.
type sessionOrder int

const (
	sameSession  sessionOrder = iota
	newerSession              // a new leader has taken over
	staleSession              // a later session is still active
)

// observe records the session headers of a request or a reply from the peer.
func (r *peerSession) observe(n sessionInfo) sessionOrder {
	now, order := time.Now(), sameSession
	r.mu.Lock()
	quiet := now.Sub(r.leaderHeardAt) > heardTimeout
	switch {
	case n.session == 0:
		r.followerHeardAt = now
	case n.session < r.leaderSession && !quiet:
		order = staleSession
	default:
		if r.leaderSession != 0 && r.leaderSession != n.session {
			order = newerSession
		}
		r.leaderSession, r.leaderHeardAt = n.session, now
	}
	r.mu.Unlock()

	if n.session != 0 && order != staleSession {
		r.checkPeerVersion(n.received)
		if listed, _ := r.session.membership.status(r.name); quiet && !listed {
			r.session.reviews.Add(r.name)
		}
	}
	return order
}
