package member

import (
	"errors"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

const (
	// MaxUnreached bounds Vitals.Unreached, which every cluster's status repeats for every member.
	MaxUnreached = 16
	// MaxCause bounds Unreached.Cause.
	MaxCause = 200

	// Vitals are taken vitalsGap apart, or vitalsGapEach for each member if that is
	// longer, as each member tells every other of a third's death.
	vitalsGap     = seat.Round / 2
	vitalsGapEach = 50 * time.Millisecond
	// callWindow is how long a member may go without calling a voter, which it does each round.
	callWindow = 5 * time.Second
)

// Vitals is what a member gossips about itself. It is for people: no decision rests
// on it. Nothing in it changes at rest.
type Vitals struct {
	// Unreached has the first of the members that it cannot reach.
	Unreached []Unreached `json:"unreached,omitempty"`
	// Expires is when its certificate does, in seconds since the epoch.
	Expires int64 `json:"expires"`
	// MissingGroups are those that its workloads are labelled for, and that it lacks.
	MissingGroups []contract.MissingGroup `json:"missingGroups,omitempty"`
}

// Unreached is a member that another cannot reach.
type Unreached struct {
	Name  string `json:"name"`
	Cause string `json:"cause,omitempty"`
}

// Validate checks vitals that were gossiped.
func (v Vitals) Validate() error {
	const year9999 = 253402300799
	ok := len(v.Unreached) <= MaxUnreached && len(v.MissingGroups) <= contract.MaxMissingGroups && v.Expires >= 0 && v.Expires <= year9999
	for _, u := range v.Unreached {
		ok = ok && len(u.Name) <= MaxCause && len(u.Cause) <= MaxCause
	}
	for _, g := range v.MissingGroups {
		ok = ok && len(g.Name)+len(g.Workload)+len(g.Nearest) <= 1024
	}
	if !ok {
		return errors.New("its vitals are past a limit")
	}
	return nil
}

// onlooker keeps what is known of the members for people's sake.
type onlooker struct {
	// vitals has this member's own too. Its values are never changed in place.
	vitals   map[string]Vitals
	vitalsAt clock.Time
	// calledAt is when each member last called this one, since listeningSince.
	calledAt       map[string]clock.Time
	listeningSince clock.Time
}

// HearVitals takes in a member's vitals, or this one's own.
func (m *Replica) HearVitals(from string, v Vitals) {
	if m.vitals == nil {
		m.vitals = map[string]Vitals{}
	}
	m.vitals[from] = v
	m.advance()
}

// Vitals returns a member's last vitals, if it gave any.
func (m *Replica) Vitals(name string) (Vitals, bool) {
	v, ok := m.vitals[name]
	return v, ok
}

// VitalsDue says whether the speaker should take its own vitals now. anew says that it has just begun to speak.
func (m *Replica) VitalsDue(now clock.Time, anew bool) bool {
	if anew {
		m.calledAt, m.listeningSince = map[string]clock.Time{}, now
	}
	if !m.speaking || !anew && now.Sub(m.vitalsAt) < max(vitalsGap, vitalsGapEach*time.Duration(len(m.alive))) {
		return false
	}
	m.vitalsAt = now
	return true
}

// Called notes that a member's request arrived.
func (m *Replica) Called(now clock.Time, from string) {
	if m.calledAt != nil {
		m.calledAt[from] = now
	}
}

// Uncalled says that a member has stopped calling this one, which must be a voter.
// Its gossip comes the same way, so it cannot say so itself.
func (m *Replica) Uncalled(now clock.Time, name string) bool {
	return m.speaking && m.calledAt != nil && now.Sub(max(m.calledAt[name], m.listeningSince)) > callWindow
}
