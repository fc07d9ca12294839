package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// connectPatience is the longest that a request waits for a connection, if its context allows.
const connectPatience = dialTimeout + time.Second

// ErrNoSpeaker is wrapped by the error of a call that reached a member, but not its speaker.
var ErrNoSpeaker = errors.New("no replica is speaking")

// RemoteError is the error that the other side's OnCall or OnReplicaCall returned.
type RemoteError struct{ Message string }

func (e *RemoteError) Error() string { return e.Message }

func (r reply) err() error {
	text := string(r.body[:min(len(r.body), maxError)])
	switch r.status {
	case http.StatusOK:
		return nil
	case statusFailed:
		return &RemoteError{text}
	case statusNoSpeaker:
		return fmt.Errorf("%w: %s", ErrNoSpeaker, text)
	case http.StatusRequestEntityTooLarge:
		return fmt.Errorf("refused as %w: %s", ErrTooLarge, text)
	default:
		return fmt.Errorf("refused with status %d: %s", r.status, text)
	}
}

// Call asks a member's speaker, which may be this member's own. Any replica may call.
// A call is delivered at most once; if it fails, it may or may not have been.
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
		return m.send(ctx, s.remote(member), p, req)
	})
}

// CallReplica asks the replica of this member at address, whether or not it speaks.
// It needs no members.
func (m *Mesh) CallReplica(ctx context.Context, address, kind string, body []byte) ([]byte, error) {
	return m.call(address, pathReplica, kind, body, func(req request) (reply, error) {
		if err := checkAddress(address); err != nil {
			return reply{}, err
		}
		rep, _, err := m.replica(address).quick.do(ctx, req, connectPatience)
		return rep, err
	})
}

func (m *Mesh) call(whom, path, kind string, body []byte, send func(request) (reply, error)) ([]byte, error) {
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
		return nil, fmt.Errorf("call to %s: %w", whom, err)
	}
	return rep.body, nil
}

// send makes one request of a peer, and learns from the outcome. r is nil unless this replica speaks.
func (m *Mesh) send(ctx context.Context, r *remote, p *peer, req request) (reply, error) {
	req.from = m.name
	if r != nil {
		req.note = r.note()
	}
	tried := time.Now()
	rep, c, err := p.route.Load().linkFor(req).do(ctx, req, connectPatience)
	if err != nil {
		if _, slow := errors.AsType[slowError](err); !slow && !errors.Is(err, context.Canceled) && !errors.Is(err, errClosed) {
			m.setReach(p, tried, err)
		}
		return reply{}, err
	}
	switch rep.status {
	case http.StatusOK, statusFailed, statusSendWhole, statusOvertaken:
		m.setReach(p, tried, nil)
	default:
		m.setReach(p, tried, rep.err())
	}
	if r != nil && (rep.note.session != 0 || rep.status == statusNoSpeaker) {
		if r.hear(rep.note) == overtaken {
			c.retire() // the load balancer may pick the newer speaker next time
		}
	}
	return rep, nil
}
