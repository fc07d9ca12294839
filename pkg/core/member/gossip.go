package member

import (
	"maps"
	"slices"

	"github.com/baton-k8s/baton/pkg/core/handover"
)

// gossip is the last that was heard from each other member, dead ones included.
type gossip struct {
	// heard is by group key, then by member.
	heard map[string]map[string]*Heard
	alive map[string]bool
	// position counts the changes, so that the other replica can ask for the new ones.
	position Cursor
}

// Heard is one member's gossip about one group. A nil State says that it lacks the group.
type Heard struct {
	From  string          `json:"from"`
	Key   string          `json:"key"`
	State *handover.State `json:"state,omitempty"`
	// at is the position at which it arrived.
	at uint64
}

// Hear takes gossip that the connection proved to be from its sender.
func (m *Replica) Hear(h Heard) {
	if h.From == m.name {
		return
	}
	if m.heard[h.Key] == nil {
		m.heard[h.Key] = map[string]*Heard{}
	}
	if h.State != nil {
		h.State = m.share(h.Key, *h.State)
	}
	m.advance()
	h.at = m.position.N
	m.heard[h.Key][h.From] = &h
	if g := m.groups[h.Key]; g != nil {
		g.SetPeer(h.From, h.State, m.alive[h.From])
		m.markDirty(g)
	}
}

// share saves memory by comparing a state with a few that were heard before.
func (m *Replica) share(key string, s handover.State) *handover.State {
	tries := 4
	for _, other := range m.heard[key] {
		if other.State != nil {
			s = s.ShareLists(other.State)
		}
		if tries--; tries == 0 {
			break
		}
	}
	return &s
}

// SetAlive takes whether the mesh finds another member alive. A follower ignores it, and goes by what the leader relays.
func (m *Replica) SetAlive(name string, alive bool) {
	if m.leading {
		m.setAlive(name, alive)
	}
}

func (m *Replica) setAlive(name string, alive bool) {
	if m.alive[name] == alive {
		return
	}
	m.alive[name] = alive
	m.advance()
	for _, g := range m.sorted {
		if g.SetAlive(name, alive) {
			m.markDirty(g)
		}
	}
}

// Alive reports whether another member is alive.
func (m *Replica) Alive(name string) bool { return m.alive[name] }

// advance notes a change that the other replica must be told of.
func (m *Replica) advance() {
	m.position.N++
	m.statusChanged = true
	m.due = m.due || m.leading
}

// StatusesFromGossip describes each group from the clusters' gossip alone, for a witness.
func (m *Replica) StatusesFromGossip() []handover.Status {
	var all []handover.Status
	for _, key := range slices.Sorted(maps.Keys(m.heard)) {
		states := map[string]handover.State{}
		for from, h := range m.heard[key] {
			if h.State != nil {
				states[from] = *h.State
			}
		}
		if len(states) > 0 {
			all = append(all, handover.StatusFromGossip(key, states, m.alive))
		}
	}
	return all
}

// replay tells a new group what was heard before it came.
func (m *Replica) replay(g *group) {
	for _, from := range slices.Sorted(maps.Keys(m.heard[g.key])) {
		g.SetPeer(from, m.heard[g.key][from].State, m.alive[from])
	}
}
