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

// Note passes between a cluster's replicas. When Work.Sync is set, send the result of
// SyncRequest to each other replica, which passes it to HandleSync, and give the reply to SyncReplied.
// Messages may be lost or late.
type Note struct {
	Replica string `json:"replica"`
	// Dropped are the tenures that this replica will never run under again (H5).
	Dropped []handover.Tenure `json:"dropped,omitempty"`
	// Short names seats whose renewals do not get through, and Loans answers with the time left on
	// their leases. That is never sent unasked (S4).
	Short []seat.Seat           `json:"short,omitempty"`
	Loans []seat.LeaseRemaining `json:"loans,omitempty"`

	// Only the speaker hears gossip. It passes it on, so that the other replica gives
	// the same verdicts, and knows a dead cluster's last state if it takes over.
	// Have is how far the asker has got, and Latest how far the speaker has.
	Have   Cursor `json:"have,omitzero"`
	Latest Cursor `json:"latest,omitzero"`
	// Heard brings the asker up to UpTo.
	UpTo   Cursor            `json:"upTo,omitzero"`
	Heard  []Heard           `json:"heard,omitempty"`
	Alive  map[string]bool   `json:"alive,omitempty"`
	Vitals map[string]Vitals `json:"vitals,omitempty"`
}

// Cursor is a position in one speaker's stream of gossip.
type Cursor struct {
	Run uint64 `json:"run"`
	N   uint64 `json:"n"`
}

// fellows is what this replica knows of its cluster's other replicas.
type fellows struct {
	// due says that a message should go out now.
	ask bool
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

func (f *fellows) forgetReplicas() { f.others, f.listed, f.needed, f.asked = nil, 0, 0, 0 }

// Confirmed implements handover.Replicas.
func (f *fellows) Confirmed(t handover.Tenure, write uint64) bool {
	ok := f.listed >= write && !slices.ContainsFunc(f.others, func(name string) bool { return !slices.Contains(f.dropped[name], t) })
	if !ok {
		f.needed = max(f.needed, write)
	}
	return ok
}

// Listed takes in the names of the other replicas, read after Work.List asked for them.
func (m *Replica) Listed(write uint64, others []string) {
	if m.leading && write >= m.listed && write <= m.node.Stored() {
		m.others, m.listed = others, write
		maps.DeleteFunc(m.dropped, func(name string, _ []handover.Tenure) bool { return !slices.Contains(others, name) })
		m.markStopping()
	}
}

func (m *Replica) markStopping() {
	for _, g := range m.sorted {
		if g.Phase() == handover.Stopping {
			m.mark(g)
		}
	}
}

// consultFellows adds to the work what is needed of the other replicas: a list of them, or an exchange of messages.
func (m *Replica) consultFellows(now clock.Time, resync bool, w *Work) {
	if m.needed > m.asked || m.needed > 0 && resync {
		m.asked = m.node.Stored()
		w.List, m.ask = m.asked, true
	}
	m.needed = 0
	w.Ask = m.ask || resync && !m.leading || (resync || !m.synced && len(w.Requests) > 0) && len(m.node.Short(now)) > 0
	m.ask = false
}

// Ask returns the message to send now.
func (m *Replica) Ask(now clock.Time) Note {
	n := m.note()
	n.Short, n.Have = m.node.Short(now), m.have
	return n
}

func (m *Replica) note() Note {
	n := Note{Replica: m.replica}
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

// Answer takes in another replica's message, and returns the one to send back.
func (m *Replica) Answer(now clock.Time, ask Note) Note {
	m.read(ask)
	n := m.note()
	n.Loans = m.node.Lend(now, ask.Short)
	if m.leading && ask.Latest.Run == 0 && ask.Have != m.position {
		m.relay(ask.Have, &n)
	}
	return n
}

// Answered takes in the reply to a message that SyncRequest returned at the given time.
func (m *Replica) Answered(asked clock.Time, ask, answer Note) {
	m.node.Borrow(asked, answer.Loans)
	if !m.leading && answer.UpTo.Run != 0 && ask.Have == m.have {
		m.have = answer.UpTo
		clear(m.vitals)
		maps.Copy(m.vitals, answer.Vitals)
		for _, name := range slices.Sorted(maps.Keys(answer.Alive)) {
			m.setAlive(name, answer.Alive[name])
		}
		for _, h := range answer.Heard {
			m.Hear(h)
		}
	}
	m.read(answer)
}

// read takes the fields that a request and a reply have in common.
func (m *Replica) read(n Note) {
	if !slices.Equal(m.dropped[n.Replica], n.Dropped) {
		m.dropped[n.Replica] = n.Dropped
		m.markStopping()
	}
	if !m.leading && n.Latest.Run != 0 && (n.Latest.Run != m.have.Run || n.Latest.N > m.have.N) {
		m.ask = true
	}
}

// relay adds the next page of gossip to a message.
func (m *Replica) relay(have Cursor, n *Note) {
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
	n.UpTo, n.Alive, n.Vitals = m.position, maps.Clone(m.alive), maps.Clone(m.vitals)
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
