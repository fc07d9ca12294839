package mesh

import (
	"errors"
	"net/http"
	"sync"
)

// An inbox has the keys of one member that OnState was given. It outlasts sessions, so that a
// whole state can always say which keys have gone. The values are the caller's to keep.
type inbox struct {
	mu     sync.Mutex // held around OnState, which keeps batches in order
	ledger ledger
}

// receive applies a batch that the peer's session sent.
func (r *remote) receive(session uint64, body []byte) reply {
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
	holds, whole := r.note().holds, b.base == 0
	switch {
	case r.ctx.Err() != nil:
		return failure(statusNoSpeaker, errors.New("the replica that answered has stopped speaking"))
	case !whole && holds != cursor{session, b.base}:
		return failure(statusSendWhole, errors.New("the delta does not follow the state that is held"))
	case whole && holds.session == session && holds.version > b.version:
		// It was held up on a connection that its sender has given up.
		return failure(statusSendWhole, errors.New("a later state is held"))
	}
	if whole {
		for key := range r.inbox.ledger.sizes {
			if _, kept := b.values[key]; !kept {
				b.values[key] = nil
			}
		}
	}
	if err := r.inbox.ledger.apply(b.values); err != nil {
		return m.refuseRequest(r.name, badMessage(err))
	}
	r.mu.Lock()
	r.holds = cursor{session, b.version}
	r.mu.Unlock()
	if m.cfg.OnState != nil && (whole || len(b.values) > 0) {
		m.cfg.OnState(r.name, b.values)
	}
	return reply{status: http.StatusOK}
}
