package mesh

import (
	"errors"
	"net/http"
	"sync"
)

// An inbox records which keys of one member have been passed to OnState, but not their values. It outlives
// sessions, so that a full state can always be turned into the removals that it implies.
type inbox struct {
	mu    sync.Mutex // held around OnState, which keeps batches in order
	sizes sizeTracker
}

// receive applies a batch that the peer's session sent.
func (r *peerSession) receive(session uint64, body []byte) reply {
	m := r.session.mesh
	b, err := decodeBatch(body)
	if err == nil && session == 0 {
		err = errors.New("state came from a replica that does not speak")
	}
	if err != nil {
		return m.refuseRequest(r.name, badMessage(err))
	}

	r.inbox.mu.Lock()
	defer r.inbox.mu.Unlock()
	received, full := r.sessionInfo().received, b.base == 0
	switch {
	case r.ctx.Err() != nil:
		return failure(statusNoLeader, errors.New("the replica that answered has stopped speaking"))
	case !full && received != stateVersion{session, b.base}:
		return failure(statusNeedFullState, errors.New("the delta does not follow the state that is held"))
	case full && received.session == session && received.version > b.version:
		// The batch was delayed on a connection that its sender has since abandoned.
		return failure(statusNeedFullState, errors.New("a later state is held"))
	}
	if full {
		for key := range r.inbox.sizes.byKey {
			if _, kept := b.values[key]; !kept {
				b.values[key] = nil
			}
		}
	}
	if err := r.inbox.sizes.apply(b.values); err != nil {
		return m.refuseRequest(r.name, badMessage(err))
	}
	r.mu.Lock()
	r.received = stateVersion{session, b.version}
	r.mu.Unlock()
	if full || len(b.values) > 0 {
		m.cfg.OnState(r.name, b.values)
	}
	return reply{status: http.StatusOK}
}
