package mesh

import (
	"bytes"
	"maps"
	"net/http"
	"sync"
	"time"
)

// batchDelay lets the several changes of one failover reach most of a large fleet as one batch.
const batchDelay = 500 * time.Millisecond

// outbox is the state that this replica publishes.
type outbox struct {
	mu      sync.Mutex
	values  map[string][]byte // a value is replaced, never changed
	sizes   sizeTracker
	current stateVersion // the session that last published, and a count of changes
}

// sendProgress records how much of the outbox one peer has been sent. It holds keys and never values, so a
// slow peer costs little memory and gets only the latest value of each key.
type sendProgress struct {
	version uint64          // the version of the latest batch that was sent; 0 if the full state is due
	dirty   map[string]bool // the keys that have changed since that batch
	sending bool
	verify  bool // the peer reported another version, so an empty delta is due
}

// Publish changes this member's state by one atomic batch, in which a nil value removes its key. It
// copies what it keeps and never waits for the network. This replica keeps the state while it is not the leader.
// A batch that breaks a limit is dropped whole, with an error that wraps [ErrTooLarge].
//
// The members in urgent, or all of them if it is nil, are sent the batch at once. The others get it
// within batchDelay, merged with any batches that follow.
func (m *Mesh) Publish(changed map[string][]byte, urgent map[string]bool) error {
	// m.mu is held throughout, so that a peer that is added meanwhile cannot miss this change.
	m.mu.RLock()
	defer m.mu.RUnlock()
	o := &m.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.sizes.apply(changed); err != nil {
		return err
	}
	var keys []string
	for key, value := range changed {
		switch old, had := o.values[key]; {
		case value == nil && had:
			delete(o.values, key)
		case value != nil && (!had || !bytes.Equal(old, value)):
			o.values[key] = bytes.Clone(value)
		default:
			continue
		}
		keys = append(keys, key)
	}
	if len(keys) > 0 {
		o.current.version++
	}
	if m.session == nil || len(keys) == 0 && o.current.session == m.session.id {
		return nil
	}
	o.current.session = m.session.id
	for _, r := range *m.session.peers.Load() {
		if r.sent.mark(keys); urgent == nil || urgent[r.name] {
			m.session.pushes.Add(r.name)
		} else {
			m.session.pushes.AddAfter(r.name, batchDelay)
		}
	}
	return nil
}

// runPushes serves the push queue. Each push has its own goroutine, so a slow peer delays no other.
func (s *session) runPushes() {
	for {
		member, shutdown := s.pushes.Get()
		if shutdown {
			return
		}
		go func() {
			defer s.pushes.Done(member)
			if r := s.peerSession(member); r != nil {
				r.pushState()
			}
		}()
	}
}

// mark records that keys have changed. If too many have, the full state is sent instead.
func (p *sendProgress) mark(keys []string) {
	if p.version == 0 {
		return
	}
	for _, key := range keys {
		p.dirty[key] = true
	}
	if len(p.dirty) > MaxKeys {
		p.version, p.dirty = 0, nil
	}
}

// checkPeerVersion compares the version that the peer reports with the one that it was sent. The report may
// predate the latest batch, so a difference is confirmed by sending an empty delta.
func (r *peerSession) checkPeerVersion(received stateVersion) {
	o := &r.session.mesh.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.sent.version != 0 && received != (stateVersion{r.session.id, r.sent.version}) && (!r.sent.sending || received.session == 0) {
		r.sent.verify = true
		r.session.pushes.Add(r.name)
	}
}

// pushState sends the peer one batch at a time, until it is up to date or a send fails.
func (r *peerSession) pushState() {
	m := r.session.mesh
	for r.contacted.Load() {
		b, due := r.nextBatch()
		if !due {
			return
		}
		rep, err := m.send(r.ctx, r, r.peer, request{path: pathState, body: b.encode()})
		// A peer that reports another version in this very reply would otherwise be sent empty deltas with no pause.
		accepted := err == nil && rep.status == http.StatusOK && rep.sessionInfo.received == stateVersion{r.session.id, b.version}
		m.outbox.mu.Lock()
		if r.sent.sending = false; !accepted {
			r.sent = sendProgress{}
		}
		m.outbox.mu.Unlock()
		if !accepted && (rep.status != statusNeedFullState || b.base == 0) {
			r.contacted.Store(false) // Pushing resumes once the peer answers the periodic handshake.
			r.session.reviews.Add(r.name)
		}
	}
}

// nextBatch returns what the peer lacks, if anything, and records it as sent.
func (r *peerSession) nextBatch() (batch, bool) {
	o := &r.session.mesh.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current.session != r.session.id || r.ctx.Err() != nil || r.sent.version != 0 && len(r.sent.dirty) == 0 && !r.sent.verify {
		return batch{}, false
	}
	b := batch{base: r.sent.version, version: o.current.version}
	if b.base == 0 {
		b.values = maps.Clone(o.values)
	} else {
		b.values = make(map[string][]byte, len(r.sent.dirty))
		for key := range r.sent.dirty {
			b.values[key] = o.values[key]
		}
	}
	r.sent = sendProgress{version: b.version, dirty: map[string]bool{}, sending: true}
	return b, true
}
