package handover

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Lineage is what a cluster stores and gossips about its turn as the primary. A cluster stores a new
// Term before it promotes or unfences anything (D1), so the highest Term in the fleet has the newest writes.
type Lineage struct {
	// Term is the tenure in which the gate last let it lead. It is zero once another cluster has followed it with no loss.
	Term uint64 `json:"term,omitempty"`
	// Line is the Term of the latest takeover that may have lost writes, or of the first.
	// Lost names the primary that it replaced, or is empty if that was not known.
	Line uint64 `json:"line,omitempty"`
	Lost string `json:"lost,omitempty"`
	// Forced says that Term was taken under a Force order, and has never been won.
	Forced bool `json:"forced,omitempty"`
	// Pending says that some database has yet to be promoted.
	Pending bool `json:"pending,omitempty"`
	// Diverged says that the cluster may have writes that the primary lacks (D4). Rejoining says that an order has ended that,
	// and that its databases are not all standbys yet.
	Diverged  bool `json:"diverged,omitempty"`
	Rejoining bool `json:"rejoining,omitempty"`
	// Unproven says that it has rejoined, and has not been seen to follow the primary since.
	Unproven bool `json:"unproven,omitempty"`
}

// after reports whether l led later than another. A term that was won comes after the same one that was forced.
func (l Lineage) after(other Lineage) bool {
	return l.Term > other.Term || l.Term == other.Term && other.Forced && !l.Forced
}

// DataState is what a cluster gossips about the group's data. It is zero in a group that has none.
type DataState struct {
	Lineage

	// Seen is the highest term that the cluster has heard of. It will promote nothing under a lower tenure.
	Seen uint64 `json:"seen,omitempty"`
	// Replication is set in a standby, and Message says why it is not InSync.
	Replication Replication `json:"replication,omitempty"`
	Message     string      `json:"message,omitempty"`
	// Loss is set while the gate keeps the cluster from taking over.
	Loss Loss `json:"loss,omitzero"`
}

// mayFollow reports whether a planned move to the cluster could finish.
func (d DataState) mayFollow() bool { return !d.Diverged && !d.Rejoining && d.Replication != Behind }

// whyCannotFollow says why a peer could not take this cluster's primary over, though it may not know that itself, or is empty. p may be nil.
func (v *view) whyCannotFollow(p *peer) string {
	switch {
	case !v.leadsDatabases || !p.live() || !p.Reported || !p.Data.mayFollow():
	case len(p.Databases) == 0 && p.Data == DataState{}:
		return "it reports none of the group's databases; label them there, and see that its Baton is upgraded"
	case slices.ContainsFunc(p.Databases, func(d contract.Database) bool { return isPrimary(d) && d.Term != 0 }):
		return "its database is still an earlier primary, and may have diverged"
	}
	return ""
}

// hasData reports whether the gate applies: the group asks for it, or has databases here or where it was last the primary.
func hasData(v *view, l *local) bool {
	if v.spec.Rules.Observe || v.spec.Rules.Shared {
		return false
	}
	newest := v.peers.newest()
	return v.spec.DataCheck != "" || len(l.report.Databases) > 0 || newest != nil && len(newest.Databases) > 0
}

// newest returns the peer with the highest Lineage.Term, or nil if none has one. One that has diverged does not count.
func (ps peers) newest() (newest *peer) {
	for _, p := range ps {
		if p.Data.Term != 0 && !p.Data.Diverged && (newest == nil || p.Data.after(newest.Data.Lineage)) {
			newest = p
		}
	}
	return newest
}

func isPrimary(d contract.Database) bool { return d.Role != contract.Standby }

func isStandby(d contract.Database) bool { return d.Role == contract.Standby }

func isDemoting(d contract.Database) bool { return d.Role == contract.Demoting }

// primaryTerm returns the highest Term of the databases that are not standbys. It outlasts a store that is lost or restored.
func primaryTerm(databases []contract.Database) (term uint64) {
	for _, d := range databases {
		if isPrimary(d) {
			term = max(term, d.Term)
		}
	}
	return term
}

// leadingPeer returns the other cluster that holds the seat and leads the data under it, or nil.
func (v *view) leadingPeer() *peer {
	s := v.seats.all[0]
	if p := v.peers.get(s.holder); s.filled() && p.live() && p.claims(s.Base) && p.Data.Term == s.Base.Since && !p.Data.Diverged {
		return p
	}
	return nil
}

// updated returns the lineage as what is now known of the other clusters leaves it.
func (l Lineage) updated(v *view, databases []contract.Database) Lineage {
	shown, newest, leader := primaryTerm(databases), v.peers.newest(), v.leadingPeer()
	// A store that was restored from a backup may have a mark from before the cluster last led.
	if l.Diverged && shown > l.Term || l.Rejoining && leader == nil && newest != nil && shown > newest.Data.Term {
		l = Lineage{}
	}
	if l.Rejoining {
		l.Rejoining = slices.ContainsFunc(databases, func(d contract.Database) bool { return isPrimary(d) || d.Term != 0 })
		return l
	}
	term, undemoted := max(l.Term, shown), shown != 0
	switch {
	case l.Diverged:
	case leader != nil && shown >= leader.Data.Term && !l.Forced: // Its store no longer says that it was forced, or the terms began anew.
		l.Term, l.Diverged = term, true
	case newest == nil || !newest.Data.after(Lineage{Term: term, Forced: l.Forced}):
		if term != l.Term {
			l.Term, l.Line = term, term
		}
	case term != 0 && len(databases) > 0 && (l.Forced && undemoted || newest.Data.replaced(v.self, term, undemoted)):
		l.Term, l.Diverged = term, true
	case rivals(databases, newest):
		l.Diverged = true
	case !newest.Data.Pending:
		l = Lineage{Unproven: l.Unproven}
	}
	return l
}

// replaced reports whether l goes back to a promotion without the token of a cluster that led in the given term.
func (l Lineage) replaced(cluster string, term uint64, undemoted bool) bool {
	return l.Line > term && (undemoted || l.Lost == cluster || l.Lost == "")
}

// rivals reports whether one of the databases was a primary of its own before Baton had a part in it, though the leader's copy is that.
func rivals(databases []contract.Database, leader *peer) bool {
	return slices.ContainsFunc(databases, func(d contract.Database) bool {
		other, found := contract.Counterpart(d.Key, databases, leader.Databases)
		return d.Term == 0 && isPrimary(d) && found && (isPrimary(other) || leader.Data.Pending)
	})
}

// updateLineage stores what the other clusters' gossip means for this one's data.
func (g *Group) updateLineage() {
	// Only a cluster that was forced can have led since a holder did. The holder keeps its seat if that force has ended.
	newest := g.peers.newest()
	afterForce := newest != nil && newest.Data.Forced && !g.forced()
	leads := g.cleared() && (g.seats.running || g.forced())
	if leads && !afterForce || !g.local.reported() {
		return
	}
	lineage := g.memory.Lineage.updated(&g.view, g.local.report.Databases)
	if state, _ := g.replicas.state(&g.view, &g.local, lineage); state == InSync || len(g.local.report.Positions) == 0 && len(g.local.report.Databases) > 0 {
		lineage.Unproven = false
	}
	if lineage == g.memory.Lineage {
		return
	}
	g.memory.Lineage = lineage
	if lineage.Diverged || lineage.Term == 0 {
		g.memory.Grants = nil
	}
	g.node.RequestWrite()
}

// cleared reports whether the gate has let this cluster lead under its present seat or Force order.
func (g *Group) cleared() bool { return g.memory.Run.starts(&g.view) && g.memory.Run.Cleared }

// overtaken returns the handover of a holder that has led, and has since learned that a forced cluster was promoted without its writes.
func (g *Group) overtaken() (Handover, bool) {
	newest := g.peers.newest()
	if !g.cleared() || !g.memory.Lineage.Diverged || newest == nil {
		return Handover{}, false
	}
	return Handover{To: newest.name, Cause: CauseForce, Message: newest.name + " was promoted while it was forced"}, true
}
