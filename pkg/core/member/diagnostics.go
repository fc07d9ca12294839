package member

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

const (
	// MaxUnreached bounds a member's list of Unreached, which every cluster's status repeats for every member.
	MaxUnreached = 16
	// maxCause bounds Unreached.Cause.
	maxCause = 200

	// A member updates its diagnostics diagnosticsGap apart, or diagnosticsGapPerMember for each member if that is
	// longer, as each member tells every other of a third's death.
	diagnosticsGap          = seat.Round / 2
	diagnosticsGapPerMember = 50 * time.Millisecond
	// callWindow is how long a member may go without calling a voter, which it does each round.
	callWindow = 5 * time.Second
)

// Diagnostics is what a member gossips about itself. It is only shown to people, and no decision
// rests on it. Nothing in it changes at rest.
type Diagnostics struct {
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

// Validate checks diagnostics that were gossiped.
func (v Diagnostics) Validate() error {
	const year9999 = 253402300799
	ok := len(v.Unreached) <= MaxUnreached && len(v.MissingGroups) <= contract.MaxMissingGroups && v.Expires >= 0 && v.Expires <= year9999
	for _, u := range v.Unreached {
		ok = ok && len(u.Name) <= maxCause && len(u.Cause) <= maxCause
	}
	for _, g := range v.MissingGroups {
		ok = ok && len(g.Name)+len(g.Workload)+len(g.Nearest) <= 1024
	}
	if !ok {
		return errors.New("its vitals are past a limit")
	}
	return nil
}

// NotVoting is the cause given for a voter that answers, and casts no vote.
const NotVoting = "it does not vote; its API server may be down"

// StableCause picks the error to show for a member that is still not reached. Errors differ
// from one try to the next, so the first stands until the fault is of another kind.
func StableCause(old, fresh string) string {
	if old != "" && (old == NotVoting) == (fresh == NotVoting) {
		return old
	}
	return fresh
}

// Peer is another member, as this replica sees it.
type Peer struct {
	Name  string
	Voter bool
	// Reachable says that this replica reaches the member, and Alive that some member does.
	Reachable, Alive bool
	// Error is why the member is not reachable.
	Error string
	// Differs says that the member has another Fleet.
	Differs bool
	// Diagnostics are the member's latest, or nil.
	Diagnostics *Diagnostics
	// Uncalled says that the member's calls do not arrive here, and so neither does its gossip.
	Uncalled bool
}

// Links reports whether the mesh has a working connection to a member, and if not, why.
type Links func(name string) (ok bool, cause string)

// diagnostics is what is known of the members only so that it can be shown to people.
type diagnostics struct {
	// byMember is by member, this one included. Its values are never changed in place.
	byMember          map[string]Diagnostics
	nextDiagnosticsAt clock.Time
	// missingGroups are as the enforcers last reported them.
	missingGroups []contract.MissingGroup
	fleetDigests  map[string]string
	// calledAt is when each member last called this one.
	calledAt map[string]clock.Time
}

// HearDiagnostics takes a member's diagnostics.
func (m *Replica) HearDiagnostics(from string, v Diagnostics) {
	m.byMember[from] = v
	m.advance()
}

// HearFleetDigest takes the digest of another member's Fleet.
func (m *Replica) HearFleetDigest(from, digest string) { m.fleetDigests[from] = digest }

// Diagnostics returns a member's latest diagnostics, if it gave any.
func (m *Replica) Diagnostics(name string) (Diagnostics, bool) {
	v, ok := m.byMember[name]
	return v, ok
}

// Peers describes the Fleet's other members.
func (m *Replica) Peers(now clock.Time, links Links) []Peer {
	var peers []Peer
	// Every member calls every voter each round, so only a voter can miss a member's calls.
	expectsCalls := m.leading && slices.Contains(m.fleet.Voters, m.name)
	for _, name := range m.fleet.Members {
		if name == m.name {
			continue
		}
		p := Peer{Name: name, Voter: slices.Contains(m.fleet.Voters, name), Alive: m.alive[name]}
		p.Reachable, p.Error = links(name)
		if p.Voter && p.Reachable && !m.node.Reaches(now, name) {
			p.Reachable, p.Error = false, NotVoting
		}
		p.Uncalled = expectsCalls && now.Sub(max(m.calledAt[name], m.leadingSince)) > callWindow
		p.Differs = m.fleetDigests[name] != "" && m.fleetDigests[name] != m.fleet.Digest
		if v, ok := m.byMember[name]; ok {
			p.Diagnostics = &v
		}
		peers = append(peers, p)
	}
	return peers
}

// DiagnosticsDue reports whether the caller should call UpdateDiagnostics now.
func (m *Replica) DiagnosticsDue(now clock.Time) bool {
	return m.leading && len(m.fleet.Members) > 0 && now >= m.nextDiagnosticsAt
}

// UpdateDiagnostics returns this member's own diagnostics, and whether they have changed. expires is when its certificate does.
func (m *Replica) UpdateDiagnostics(now clock.Time, expires time.Time, links Links) (Diagnostics, bool) {
	m.nextDiagnosticsAt = now.Add(max(diagnosticsGap, diagnosticsGapPerMember*time.Duration(len(m.alive))))
	old, v := m.byMember[m.name], Diagnostics{Expires: expires.Unix(), MissingGroups: m.missingGroups}
	for _, p := range m.Peers(now, links) {
		if p.Reachable || len(v.Unreached) == MaxUnreached {
			continue
		}
		u := Unreached{Name: p.Name, Cause: strings.ToValidUTF8(p.Error[:min(len(p.Error), maxCause)], "")}
		if i := slices.IndexFunc(old.Unreached, func(o Unreached) bool { return o.Name == u.Name }); i >= 0 {
			u.Cause = StableCause(old.Unreached[i].Cause, u.Cause)
		}
		v.Unreached = append(v.Unreached, u)
	}
	changed := v.Expires != old.Expires || !slices.Equal(v.Unreached, old.Unreached) || !slices.Equal(v.MissingGroups, old.MissingGroups)
	if changed {
		m.HearDiagnostics(m.name, v)
	}
	return v, changed
}
