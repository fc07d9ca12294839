package handover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

const (
	// ownerTimeout is how long the cluster that has the primary gets to take a free seat back, before the wait is reported.
	ownerTimeout = 3 * turn
	// demotionTimeout is how long it then gets to finish a demotion that it had begun.
	demotionTimeout = time.Minute
)

// Loss says which writes a takeover loses at most. The zero Loss means none.
type Loss struct {
	// From is the cluster that had the primary, or empty if that is not known. To takes over.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// To has every write up to SyncedAt, and From's pods may have written until Until.
	// Both are in seconds since the epoch, and zero if not known.
	SyncedAt int64 `json:"syncedAt,omitempty"`
	Until    int64 `json:"until,omitempty"`
	Accepted bool  `json:"accepted,omitempty"`
}

// Describe says how much is lost, as the object of a sentence.
func (l Loss) Describe() string {
	from := cmp.Or(l.From, "the last primary")
	switch synced, until := time.Unix(l.SyncedAt, 0), time.Unix(l.Until, 0); {
	case l.SyncedAt == 0:
		return "an unknown amount of what was written in " + from
	case l.Until == 0:
		return fmt.Sprintf("what was written in %s after %s", from, clockTime(synced))
	default:
		return fmt.Sprintf("up to %s of writes (what was written in %s from %s to %s)", max(until.Sub(synced), time.Second), from, clockTime(synced), clockTime(until))
	}
}

// A gate decides whether this cluster may lead the group's data after a given tenure (D2). No policy can overrule it.
type gate struct {
	*view
	local    *local
	replicas *replicas
	memory   *Memory
	// previous won the tenure since, and last renewed it at renewedAt, unless that is zero. Its hold ends at freeAt.
	previous          string
	since             uint64
	renewedAt, freeAt clock.Time
	// final is the term that a cluster must have heard of before its word is its last.
	final uint64
}

// A ruling is the gate's answer.
type ruling struct {
	// owner has the newest writes. It is empty if that is not known.
	owner string
	// handed says that the owner has given the data up, so that nothing is lost by following it.
	handed bool
	// open says that this cluster may lead with no order. Otherwise why says what is in the way.
	open bool
	why  string
	// loss is what leading would cost, and lineage and grants are what to store for it.
	loss    Loss
	lineage Lineage
	grants  []contract.Grant
}

// stateOf returns what is known of a cluster's data.
func (g gate) stateOf(name string) (Lineage, []contract.Database, Handover) {
	if name == g.self {
		return g.memory.Lineage, g.local.report.Databases, g.memory.Handover
	}
	if p := g.peers.get(name); p != nil {
		return p.Data.Lineage, p.Databases, p.Handover
	}
	return Lineage{}, nil, Handover{}
}

// owner names the cluster that has the newest writes, or says why that is not known.
func (g gate) owner() (name, why string) {
	if lineage, _, _ := g.stateOf(g.previous); g.since != 0 && lineage.Term == g.since && !lineage.Forced {
		return cmp.Or(g.forcedSince(), g.previous), ""
	}
	var newest Lineage
	var primaries []string
	var anyDatabase bool
	for _, cluster := range appendName(appendName(slices.Clip(g.clusterNames), g.previous), g.self) {
		if !g.hasSpoken(cluster) {
			return "", cluster + " has not said whether it was promoted"
		}
		lineage, databases, _ := g.stateOf(cluster)
		if term := primaryTerm(databases); term > lineage.Term && !lineage.Rejoining { // Its store was lost or restored.
			lineage = Lineage{Term: term}
		}
		if lineage.after(newest) && !lineage.Diverged {
			name, newest = cluster, lineage
		}
		anyDatabase = anyDatabase || len(databases) > 0
		if slices.ContainsFunc(databases, isPrimary) && !lineage.Diverged && !lineage.Rejoining {
			primaries = append(primaries, cluster)
		}
	}
	switch {
	case name != "":
		return name, ""
	case !anyDatabase:
		return g.self, ""
	case len(primaries) == 0:
		return "", "no cluster has a primary"
	case len(primaries) > 1:
		return "", "there are primaries in " + ListFew(primaries)
	}
	return primaries[0], ""
}

// hasSpoken reports whether a cluster answers, and will promote nothing that it has not told of.
func (g gate) hasSpoken(cluster string) bool {
	if cluster == g.self {
		return true
	}
	p := g.peers.get(cluster)
	return p.live() && p.Reported && (p.Data.Seen >= g.final || p.Data == DataState{} && len(p.Databases) == 0)
}

// forcedSince names the last cluster that is known to have led under a Force order since the tenure, or is empty.
func (g gate) forcedSince() string {
	name, newest := g.self, g.memory.Lineage
	if p := g.peers.newest(); p != nil && (p.Data.after(newest) || newest.Diverged) {
		name, newest = p.name, p.Data.Lineage
	}
	if newest.Forced && newest.Term > g.since && !newest.Diverged {
		return name
	}
	return ""
}

// rule returns the gate's answer.
func (g gate) rule() (r ruling) {
	own := g.local.report.Databases
	r.owner, r.why = g.owner()
	lineage, databases, handover := g.stateOf(r.owner)
	planned := lineage.Term != 0 && handover.Since == lineage.Term
	r.handed = planned && (len(databases) > 0 || handover.StoppedAt != 0) && !slices.ContainsFunc(databases, isPrimary)
	if grants, whole := g.losslessGrants(r); whole && !g.memory.Lineage.Diverged {
		r.open, r.grants, r.lineage = true, grants, Lineage{Line: lineage.Line, Lost: lineage.Lost}
		return r
	}
	r.loss, r.lineage = g.loss(r.owner), Lineage{Lost: r.owner}
	for _, d := range own {
		r.grants = append(r.grants, contract.Grant{Key: d.Key})
	}
	lastRenewal := g.env.wallAt(g.renewedAt)
	switch lag := lastRenewal.Sub(g.replicas.syncedAt(r.owner, own)); {
	case g.memory.Lineage.Diverged:
		r.why = g.self + " has diverged"
	case g.memory.Lineage.Rejoining:
		r.why = g.self + " is still rejoining"
	case g.memory.Lineage.Unproven:
		r.why = g.self + " has not followed the primary since it rejoined"
	case r.owner == "":
	case lacking(own, databases) != "":
		r.why = g.self + " has no copy of " + lacking(own, databases)
	case planned:
		r.why = r.owner + " did not finish a planned move"
	case r.owner == g.self || g.canLead(r.owner):
		r.why = r.owner + " has the primary"
	case g.spec.MaxLag == 0 && g.spec.DataCheck == "":
		r.why = "the group has no spec.data.maxLag"
	case g.renewedAt == 0 || r.owner != g.previous || g.spec.MaxLag > 0 && r.loss.SyncedAt == 0:
		r.why = "the lag is not known"
	case g.spec.MaxLag > 0 && lag > g.spec.MaxLag:
		r.why = fmt.Sprintf("the lag was more than spec.data.maxLag (%s)", g.spec.MaxLag)
	case g.spec.DataCheck != "" && g.local.lastHealth().DataCheckPassedAt.Before(lastRenewal):
		r.why = fmt.Sprintf("check %s has not passed in %s since %s last renewed its lease", g.spec.DataCheck, g.self, r.owner)
	default:
		r.open = true
	}
	return r
}

// losslessGrants returns what to promote, and whether this cluster would then have every write.
func (g gate) losslessGrants(r ruling) (grants []contract.Grant, whole bool) {
	own := g.local.report.Databases
	lineage, theirs, _ := g.stateOf(r.owner)
	if r.owner == g.self {
		for _, d := range own {
			switch i := slices.IndexFunc(g.memory.Grants, func(grant contract.Grant) bool { return grant.Key == d.Key }); {
			case isDemoting(d):
				return nil, false
			case i >= 0:
				grants = append(grants, g.memory.Grants[i])
			case d.Role == contract.Standby && d.Term != 0:
				grants = append(grants, contract.Grant{Key: d.Key})
			}
		}
		return grants, true
	}
	for _, d := range theirs {
		mine, found := contract.Counterpart(d.Key, theirs, own)
		switch {
		case found && isPrimary(mine) && mine.Term == 0 && d.Term == 0: // Its primary has been here all along.
		case !found || d.Term != lineage.Term || isPrimary(mine): // A token does nothing for one that is no standby.
			return nil, false
		default:
			grants = append(grants, contract.Grant{Key: mine.Key, Token: d.Token})
		}
	}
	return grants, r.handed
}

// canLead reports whether a cluster answers, and could take a seat.
func (v *view) canLead(name string) bool {
	if name == v.self {
		return v.unready == ""
	}
	p := v.peers.get(name)
	return p.live() && p.Unready == ""
}

// loss returns what is lost by leading without the owner's last writes. A cluster that seems
// dead may only be cut off, so its pods count as having written until they had to be gone.
func (g gate) loss(owner string) Loss {
	l := Loss{From: owner, To: g.self}
	if synced := g.replicas.syncedAt(owner, g.local.report.Databases); !synced.IsZero() {
		l.SyncedAt = synced.Unix()
	}
	if p := g.peers.get(owner); p != nil && owner == g.previous && g.renewedAt != 0 {
		// The voters' hold is the longer one if the ttl or the stop time has just been lowered.
		gone := max(g.renewedAt.Add(seat.Hold(g.longestTTL(owner), p.StopTime)), g.freeAt)
		l.Until = g.env.wallAt(gone).Unix() + 1
	}
	return l
}

// block says that the gate is closed, and how to open it.
func (g gate) block(r ruling) Block {
	return blockf(ReasonDataLoss, "%s does not take over by itself, as %s. That could lose %s. To accept the loss: kubectl baton accept-loss %s --to %[1]s",
		g.self, r.why, r.loss.Describe(), g.spec.Name)
}
