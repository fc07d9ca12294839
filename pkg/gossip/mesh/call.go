package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// connectTimeout is the longest that a request waits for a connection, if its context allows.
const connectTimeout = dialTimeout + time.Second

// errNoLeader is wrapped by the error of a call that reached a member, but not its leader.
var errNoLeader = errors.New("no replica is speaking")

func (r reply) err() error {
	text := string(r.body[:min(len(r.body), maxError)])
	switch r.status {
	case http.StatusOK:
		return nil
	case statusFailed:
		return errors.New(text)
	case statusNoLeader:
		return fmt.Errorf("%w: %s", errNoLeader, text)
	case http.StatusRequestEntityTooLarge:
		return fmt.Errorf("refused as %w: %s", ErrTooLarge, text)
	default:
		return fmt.Errorf("refused with status %d: %s", r.status, text)
	}
}

// Call sends a request to a member's leader and returns the reply. Any replica may call any member, including
// its own. A call is delivered at most once; after an error, it may or may not have been delivered.
func (m *Mesh) Call(ctx context.Context, member, kind string, body []byte) ([]byte, error) {
	member = canonical(member)
	return m.call(member, pathCall, kind, body, func(req request) (reply, error) {
		if member == m.name {
			return m.deliver(ctx, req, true), nil
		}
		p := m.currentPeers()[member]
		if p == nil {
			return reply{}, errors.New("it is not in the fleet")
		}
		s, _ := m.role()
		return m.send(ctx, s.peerSession(member), p, req)
	})
}

// CallReplica calls the replica of this member at address, whether or not that replica is the leader. It
// works before SetMembers has been called.
func (m *Mesh) CallReplica(ctx context.Context, address, kind string, body []byte) ([]byte, error) {
	return m.call(address, pathReplica, kind, body, func(req request) (reply, error) {
		if err := checkAddress(address); err != nil {
			return reply{}, err
		}
		rep, _, err := m.replica(address).primary.do(ctx, req, connectTimeout)
		return rep, err
	})
}

func (m *Mesh) call(target, path, kind string, body []byte, send func(request) (reply, error)) ([]byte, error) {
	var rep reply
	err := checkCall(kind, body)
	if err == nil {
		// net/http may still be reading the body after a call was given up, so it gets a copy.
		rep, err = send(request{path: path, kind: kind, from: m.name, body: [][]byte{bytes.Clone(body)}})
	}
	if err == nil {
		err = rep.err()
	}
	if err != nil {
		return nil, fmt.Errorf("call to %s: %w", target, err)
	}
	return rep.body, nil
}

// send makes one request to a peer, and records what the outcome shows about that peer. r is nil unless this
// replica is the leader.
func (m *Mesh) send(ctx context.Context, r *peerSession, p *peer, req request) (reply, error) {
	req.from = m.name
	if r != nil {
		req.sessionInfo = r.sessionInfo()
	}
	tried := time.Now()
	rep, c, err := p.route.Load().linkFor(req).do(ctx, req, connectTimeout)
	if err != nil {
		if _, slow := errors.AsType[slowError](err); !slow && !errors.Is(err, context.Canceled) && !errors.Is(err, errClosed) {
			m.recordReachability(p, tried, err)
		}
		return reply{}, err
	}
	switch rep.status {
	case http.StatusOK, statusFailed, statusNeedFullState, statusStaleSession:
		m.recordReachability(p, tried, nil)
	default:
		m.recordReachability(p, tried, rep.err())
	}
	if r != nil && (rep.sessionInfo.session != 0 || rep.status == statusNoLeader) {
		if r.observe(rep.sessionInfo) == staleSession {
			c.drain() // The load balancer may pick the newer leader next time.
		}
	}
	return rep, nil
}
