package member

import (
	"cmp"
	"maps"
	"slices"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// pageSize bounds the gossip in one SyncMessage, counted in groups and workloads.
const pageSize = 5000

// SyncMessage passes between a cluster's replicas. When Work.Sync is set, send the result of
// SyncRequest to each other replica, which passes it to HandleSync, and give the reply to SyncReplied.
// Messages may be lost or late.
type SyncMessage struct {
	Replica string `json:"replica"`
	// Dropped are the tenures that this replica will never run under again (H5).
	Dropped []handover.Tenure `json:"dropped,omitempty"`
	// Unrenewed names seats whose renewals do not get through, and Leases answers with the time left on
	// their leases. That is never sent unasked (S4).
	Unrenewed []seat.Seat           `json:"short,omitempty"`
	Leases    []seat.LeaseRemaining `json:"loans,omitempty"`

	// Only the leader hears gossip. It passes it on, so that the other replica gives
	// the same verdicts, and knows a dead cluster's last state if it takes over.
	// Have is how far the asker has got, and Latest how far the leader has.
	Have   Cursor `json:"have,omitzero"`
	Latest Cursor `json:"latest,omitzero"`
	// Heard brings the asker up to UpTo.
	UpTo        Cursor                 `json:"upTo,omitzero"`
	Heard       []Heard                `json:"heard,omitempty"`
	Alive       map[string]bool        `json:"alive,omitempty"`
	Diagnostics map[string]Diagnostics `json:"vitals,omitempty"`
}

// Cursor is a position in one leader's stream of gossip.
type Cursor struct {
	Run uint64 `json:"run"`
	N   uint64 `json:"n"`
}

// replicaSync is what this replica knows of its cluster's other replicas.
type replicaSync struct {
	// due says that a message should go out now.
	due bool
	// have is how much of the leader's gossip this replica has received.
	have Cursor
	// dropped is what each replica last confirmed.
	dropped map[string][]handover.Tenure
	// others were read from the API server after write listed was stored. A replica
	// that is not among them starts from a store at least that new.
	others []string
	listed uint64
	// needed is the latest write for which a confirmation is lacking, and asked the
	// one for which a list was last requested.
	needed, asked uint64
}

func (s *replicaSync) forgetReplicas() { s.others, s.listed, s.needed, s.asked = nil, 0, 0, 0 }

func (s *replicaSync) confirmed(t handover.Tenure, write uint64) bool {
	ok := s.listed >= write && !slices.ContainsFunc(s.others, func(name string) bool { return !slices.Contains(s.dropped[name], t) })
	if !ok {
		s.needed = max(s.needed, write)
	}
	return ok
}

// SetReplicas takes the names of the other replicas, read after Work.ListReplicas asked for them.
func (m *Replica) SetReplicas(write uint64, others []string) {
	if m.leading && write >= m.listed && write <= m.node.Stored() {
		m.others, m.listed = others, write
		maps.DeleteFunc(m.dropped, func(name string, _ []handover.Tenure) bool { return !slices.Contains(others, name) })
		m.markStopping()
	}
}

func (m *Replica) markStopping() {
	for _, g := range m.sorted {
		if g.Phase() == handover.Stopping {
			m.markDirty(g)
		}
	}
}

// planSync adds to the work what is needed of the other replicas: a list of them, or an exchange of messages.
func (m *Replica) planSync(now clock.Time, resync bool, w *Work) {
	if m.needed > m.asked || m.needed > 0 && resync {
		m.asked = m.node.Stored()
		w.ListReplicas, m.due = m.asked, true
	}
	m.needed = 0
	w.Sync = m.due || resync && !m.leading || (resync || !m.synced && len(w.Requests) > 0) && len(m.node.Unrenewed(now)) > 0
	m.due = false
}

// SyncRequest returns the message to send now.
func (m *Replica) SyncRequest(now clock.Time) SyncMessage {
	n := m.syncMessage()
	n.Unrenewed, n.Have = m.node.Unrenewed(now), m.have
	return n
}

func (m *Replica) syncMessage() SyncMessage {
	n := SyncMessage{Replica: m.replica}
	for _, g := range m.sorted {
		if g.dropped.Since != 0 {
			n.Dropped = append(n.Dropped, g.dropped)
		}
	}
	if m.leading {
		n.Latest = m.position
	}
	return n
}

// HandleSync takes another replica's message, and returns the one to send back.
func (m *Replica) HandleSync(now clock.Time, request SyncMessage) SyncMessage {
	m.readSync(request)
	n := m.syncMessage()
	n.Leases = m.node.RemainingLeases(now, request.Unrenewed)
	if m.leading && request.Latest.Run == 0 && request.Have != m.position {
		m.relay(request.Have, &n)
	}
	return n
}

// SyncReplied takes the reply to a message that SyncRequest returned at the given time.
func (m *Replica) SyncReplied(sentAt clock.Time, request, reply SyncMessage) {
	m.node.ExtendLeases(sentAt, reply.Leases)
	if !m.leading && reply.UpTo.Run != 0 && request.Have == m.have {
		m.have = reply.UpTo
		clear(m.byMember)
		maps.Copy(m.byMember, reply.Diagnostics)
		for _, name := range slices.Sorted(maps.Keys(reply.Alive)) {
			m.setAlive(name, reply.Alive[name])
		}
		for _, h := range reply.Heard {
			m.Hear(h)
		}
	}
	m.readSync(reply)
}

// readSync takes the fields that a request and a reply have in common.
func (m *Replica) readSync(n SyncMessage) {
	if !slices.Equal(m.dropped[n.Replica], n.Dropped) {
		m.dropped[n.Replica] = n.Dropped
		m.markStopping()
	}
	if !m.leading && n.Latest.Run != 0 && (n.Latest.Run != m.have.Run || n.Latest.N > m.have.N) {
		m.due = true
	}
}

// relay adds the next page of gossip to a message.
func (m *Replica) relay(have Cursor, n *SyncMessage) {
	if have.Run != m.position.Run {
		have.N = 0
	}
	for _, byMember := range m.heard {
		for _, h := range byMember {
			if h.at > have.N {
				n.Heard = append(n.Heard, *h)
			}
		}
	}
	slices.SortFunc(n.Heard, func(a, b Heard) int { return cmp.Compare(a.at, b.at) })
	n.UpTo, n.Alive, n.Diagnostics = m.position, maps.Clone(m.alive), maps.Clone(m.byMember)
	size := 0
	for i, h := range n.Heard {
		if h.State != nil {
			size += len(h.State.Workloads) + 10*len(h.State.History)
		}
		if size += 5; size > pageSize && i > 0 {
			n.Heard, n.UpTo.N = n.Heard[:i], n.Heard[i-1].at
			return
		}
	}
}
