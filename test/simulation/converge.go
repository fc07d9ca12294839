package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// notConverged names what keeps a fleet with no faults from being at rest.
type notConverged string

const (
	converged    notConverged = ""
	replicaDown  notConverged = "a replica is down, or a member has no leader"
	wrongCount   notConverged = "the wrong number of clusters is active"
	wrongPhase   notConverged = "a replica is neither Active nor Standby as its cluster's pods say"
	halfParked   notConverged = "a cluster is half parked"
	oldVoters    notConverged = "a seat's voters are not the wanted ones"
	ordersRemain notConverged = "an order is still in effect"
)

// seats is how many clusters should run.
func (w *world) seats() int {
	seats := len(w.clusters)
	for _, s := range w.clusterSites() {
		seats = min(seats, s.config.spec.MaxActive)
	}
	return seats
}

// active names the clusters in which the app has pods.
func (w *world) active() string {
	var names string
	for _, s := range w.clusterSites() {
		if s.hasPods(s.app) {
			names += s.name
		}
	}
	return names
}

func (w *world) whyNotConverged() notConverged {
	for _, s := range w.sites {
		if s.leader() == nil || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.replica == nil || !n.replica.booted }) {
			return replicaDown
		}
	}
	if len(w.active()) != w.seats() {
		return wrongCount
	}
	for _, s := range w.clusterSites() {
		active, phase := s.hasPods(s.app), handover.Standby
		if active {
			phase = handover.Active
		}
		for _, n := range s.nodes {
			if g := n.replica.group(); g == nil || g.Phase() != phase {
				return wrongPhase
			}
		}
		for _, l := range s.all {
			if l.on != active && (active || l != s.spare) {
				return halfParked
			}
		}
		if s.leader().published != nil && slices.ContainsFunc(s.leader().published.orders, lasting) {
			return ordersRemain
		}
		for i := range w.check.limit {
			if v := s.leader().Node().View(w.seat(i)); v.Mine && v.Base.Sets != seat.Sets(w.identify(s.config.voters)) {
				return oldVoters
			}
		}
	}
	if len(w.primaries) > 0 && !w.dataAtRest() {
		return wrongRole
	}
	return converged
}

func lasting(d order.Directive) bool {
	return !d.Ended && (d.Action == order.Pause || d.Action == order.Drain || d.Action == order.Force)
}

func (w *world) seat(index int) seat.Seat {
	return seat.Seat{Group: w.sites[0].config.spec.Key(), Index: index}
}

func (w *world) identify(names []string) seat.Set {
	ids := make([]seat.MemberID, len(names))
	for i, name := range names {
		ids[i] = w.site(name).store.doc.Seats.Self
	}
	return seat.NewSet(ids...)
}

// converge requires that the fleet comes to rest within the limit, and stays so
// for a while. It plays the operator, where the fleet is right to wait for one.
func (w *world) converge(limit, stay time.Duration) {
	const look = 250 * ms
	start, rested := w.now, time.Duration(0)
	for w.check.err == nil {
		why := w.whyNotConverged()
		switch {
		case why == converged && rested >= stay:
			return
		case why == converged:
			rested += look
		case w.now-start > limit:
			w.check.fail("no rest %v after the faults ended: %s\n%s", limit, why, w.describeReplicas())
		default:
			if rested = 0; why != replicaDown {
				w.operate(w.now - start)
			}
		}
		w.run(look)
	}
}

// resumeAll ends pauses and drains.
func (w *world) resumeAll() {
	for _, s := range w.clusterSites() {
		if r := s.leader(); r != nil && r.published != nil {
			for _, d := range r.published.orders {
				if lasting(d) && d.Action != order.Force {
					_ = s.order(order.Request{Action: order.Resume, Group: d.Group, Cluster: d.Cluster})
				}
			}
		}
	}
}

// operate resumes, and forces a seat that no quorum can give.
func (w *world) operate(waited time.Duration) {
	w.resumeAll()
	if waited < w.longestHold() {
		return
	}
	if w.ordered {
		w.attend()
	}
	for _, s := range w.clusterSites() {
		// Once an assumption has broken, a holder may have a term that no voter will renew or outbid.
		if w.check.brokenAssumption != "" && waited > time.Minute && waited < time.Minute+second && s.leader().group().Phase() == handover.Lapsed {
			s.loseStore()
			return
		}
	}
	for i := range w.check.limit {
		if !w.stranded(i) {
			continue
		}
		at := slices.IndexFunc(w.clusterSites(), func(s *site) bool { return s.leader().group().Phase() == handover.Forced })
		if at >= 0 && slices.ContainsFunc(w.sites[at].leader().published.orders, func(d order.Directive) bool { return lasting(d) && d.Voters != nil }) {
			return
		}
		if at < 0 {
			at = slices.IndexFunc(w.clusterSites(), func(s *site) bool { return !s.runs() })
		}
		if at < 0 { // A pinned holder runs on without its voters, and without its store.
			at = slices.IndexFunc(w.clusterSites(), func(s *site) bool { return s.leader().Node().View(w.seat(i)).Base.Holder.Name() == s.name })
		}
		if at >= 0 {
			_ = w.sites[at].force(w.sites[at].config.voters...)
		}
		return
	}
}

func (w *world) longestHold() time.Duration {
	return seat.Hold(w.ttl, w.stopTimeout)
}

// stranded says that nobody runs under a seat, and that it cannot be won: too
// many of its voters have lost their stores, or it is pinned by one that has.
func (w *world) stranded(index int) bool {
	var base seat.Base
	var sets seat.Sets
	pinned := false
	for _, s := range w.sites {
		if v := s.leader().Node().View(w.seat(index)); v.Mine && s.leader().now() < v.RunUntil {
			return false
		} else if v.Base.Term > base.Term {
			base = v.Base
		}
		for _, r := range s.store.doc.Seats.Records {
			if r.Seat == w.seat(index) {
				sets = sets.Union(r.Record.Tried)
				pinned = pinned || r.Record.Pinned && w.lost(r.Record.Holder)
			}
		}
	}
	if base.Term > 0 {
		sets = base.Sets
	}
	for set := range sets.All() {
		balance := 0
		for m := range set.Members() {
			if balance++; w.lost(m) {
				balance -= 2
			}
		}
		if balance <= 0 {
			return true
		}
	}
	return pinned
}

func (w *world) lost(m seat.MemberID) bool { return w.site(m.Name()).store.doc.Seats.Self != m }

// describeReplicas describes every replica, for a failure's message.
func (w *world) describeReplicas() string {
	var b strings.Builder
	for _, n := range w.nodes {
		r := n.replica
		if r == nil || !r.booted {
			fmt.Fprintf(&b, "  %s is down\n", n.pod)
			continue
		}
		fmt.Fprintf(&b, "  %s is %s, leading %t", r.name, r.Node().Self(), r.Leading())
		if g := r.group(); g != nil {
			fmt.Fprintf(&b, ", %s, blocked by %v", g.Phase(), g.Status().Blocked)
			if state := g.State(); n.site.app != nil && n.site.app.object != nil && r.Leading() {
				fmt.Fprintf(&b, "\n    step %q, data %+v, databases %+v", state.Progress.Describe(), state.Data, state.Databases)
			}
		}
		b.WriteString("\n")
		for _, record := range n.site.store.doc.Seats.Records {
			if r.Leading() {
				fmt.Fprintf(&b, "    seat %d: %+v\n", record.Seat.Index, record.Record)
			}
		}
	}
	return b.String()
}
