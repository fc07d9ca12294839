package mesh

import (
	"bytes"
	"maps"
	"net/http"
	"sync"
	"time"
)

// outbox is this replica's published state.
type outbox struct {
	mu     sync.Mutex
	values map[string][]byte // a value is replaced, never changed
	ledger ledger
	at     cursor // the session of the latest Publish, and a count of changes
}

// progress is how far one peer has been sent the outbox. It holds keys and never values, so a slow
// peer costs little and gets only the latest value of each.
type progress struct {
	version uint64          // of the latest batch that was sent; 0 if the whole state is due
	dirty   map[string]bool // keys that changed since
	sending bool
	verify  bool // the peer seems to hold something else
}

// Publish changes this member's state by one atomic batch, in which a nil value removes its key.
// It copies what it keeps, and never waits for the network. The state outlasts Forward and Speak.
// A batch that breaks a limit is logged, counted and dropped whole.
func (m *Mesh) Publish(changed map[string][]byte) {
	if err := m.TryPublish(changed, nil); err != nil {
		_ = m.metrics.refuse(m.name, badMessage(err))
	}
}

// TryPublish is Publish for a caller that handles a batch past a limit. The error wraps [ErrTooLarge].
// If urgent is not nil, the members that it lacks get the batch within onlookerDelay, with any that follow.
func (m *Mesh) TryPublish(changed map[string][]byte, urgent map[string]bool) error {
	// Held throughout, so that no peer is added and sent the state without hearing of this change.
	m.mu.RLock()
	defer m.mu.RUnlock()
	o := &m.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.ledger.apply(changed); err != nil {
		return err
	}
	if o.values == nil {
		o.values, o.at.version = map[string][]byte{}, 1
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
		o.at.version++
	}
	if m.session == nil || len(keys) == 0 && o.at.session == m.session.id {
		return nil
	}
	o.at.session = m.session.id
	for _, r := range *m.session.remotes.Load() {
		if r.sent.mark(keys); urgent == nil || urgent[r.name] {
			r.push.raise()
		} else {
			m.session.deferred.raise()
		}
	}
	return nil
}

// onlookerDelay lets the several changes of one move reach most of a large fleet as one.
const onlookerDelay = 500 * time.Millisecond

func (s *session) pushDeferred() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.deferred:
		}
		time.Sleep(onlookerDelay)
		s.deferred.lower()
		for _, r := range *s.remotes.Load() {
			r.push.raise()
		}
	}
}

func (p *progress) mark(keys []string) {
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

// compare checks what the peer says that it holds. Its word may be older than the latest batch,
// so a difference is put to the test with an empty delta.
func (r *remote) compare(holds cursor) {
	o := &r.session.mesh.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.sent.version != 0 && holds != (cursor{r.session.id, r.sent.version}) && (!r.sent.sending || holds.session == 0) {
		r.sent.verify = true
		r.push.raise()
	}
}

// pushState sends the peer one batch at a time, for as long as the session and the peer last.
func (r *remote) pushState() {
	m := r.session.mesh
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.push:
		}
		for r.isGreeted() {
			b, due := r.nextBatch()
			if !due {
				break
			}
			rep, err := m.send(r.ctx, r, r.peer, request{path: pathState, body: b.encode()})
			taken := err == nil && rep.status == http.StatusOK
			m.outbox.mu.Lock()
			if r.sent.sending = false; !taken {
				r.sent = progress{}
			}
			m.outbox.mu.Unlock()
			if !taken && (rep.status != statusSendWhole || b.base == 0) {
				r.setGreeted(false) // greet finds out when it is worth trying again
			}
		}
	}
}

func (r *remote) nextBatch() (batch, bool) {
	o := &r.session.mesh.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.at.session != r.session.id || r.ctx.Err() != nil || r.sent.version != 0 && len(r.sent.dirty) == 0 && !r.sent.verify {
		return batch{}, false
	}
	b := batch{base: r.sent.version, version: o.at.version}
	if b.base == 0 {
		b.values = maps.Clone(o.values)
	} else {
		b.values = make(map[string][]byte, len(r.sent.dirty))
		for key := range r.sent.dirty {
			b.values[key] = o.values[key]
		}
	}
	r.sent = progress{version: b.version, dirty: map[string]bool{}, sending: true}
	return b, true
}
