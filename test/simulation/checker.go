package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// checker watches a run from outside, and keeps the first broken promise.
type checker struct {
	w   *world
	err error

	// limit is the highest maxActive that any cluster has been given.
	limit   int
	winners map[term]seat.MemberID
	// latest is the highest term won for each seat.
	latest [4]seat.Base
	// unbrokenSince is the first of the tenures that the first seat's holder has had in a row.
	unbrokenSince uint64
	// slots has where each cron slot ran, and reportedSlots who reported it as skipped. excusedSlots need neither,
	// nor do those up to slotsFrom, when a CronJob was last created.
	slots, reportedSlots map[int64]*site
	excusedSlots         map[int64]bool
	slotsFrom            time.Time
	// noMoveUnder, while it is set, is why the app must not stop or start anywhere.
	noMoveUnder string
	// first, unless empty, must win the first term.
	first string
	// brokenAssumption, unless empty, names the assumption that the run has broken, and the promises with it.
	brokenAssumption string
	// strict keeps every check on, even after an assumption has broken.
	strict bool
	// restored are the stores that went back in time and have not noticed.
	restored []restoration
	// forced says that a Force order was accepted.
	forced bool
	// orders are those that were accepted. storeReplaced says that a store was lost or restored, with the orders in it.
	orders        []*placedOrder
	storeReplaced bool

	// starts are the clusters that started the app from no pods, in order.
	starts []string
	moves  uint64

	// lastStarted is the cluster in which an ordered app was last restored, and longestTTL the longest that any has been given.
	lastStarted *site
	longestTTL  time.Duration
	// groupDeleted says that some cluster has lacked the group, and so has dropped what it stored about it.
	groupDeleted bool
	dataRecord
}

type term struct {
	seat   seat.Seat
	number uint64
}

// restoration is a store that was put back to an earlier write, and so lost a branch of its past.
type restoration struct {
	self   seat.MemberID
	writes uint64
	// at orders it among the replicas' leaderEpochs.
	at uint64
	// lost reports whether a mark is on that branch.
	lost func(seat.Mark) bool
}

func newChecker(w *world) checker {
	return checker{
		w: w, limit: w.maxActive, longestTTL: w.ttl, winners: map[term]seat.MemberID{},
		slots: map[int64]*site{}, reportedSlots: map[int64]*site{}, excusedSlots: map[int64]bool{}, slotsFrom: epoch,
	}
}

func (c *checker) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("at %.3fs %s", c.w.now.Seconds(), fmt.Sprintf(format, args...))
		c.w.logf("FAIL", format, args...)
	}
}

// breakAssumption ends the checks that rest on an assumption which the run has just broken.
func (c *checker) breakAssumption(why string) {
	if c.brokenAssumption == "" && !c.strict {
		c.brokenAssumption = why
		c.w.logf("check", "no promise holds from here on: %s", why)
	}
}

func (c *checker) applied(cfg config) {
	c.limit, c.longestTTL = max(c.limit, cfg.spec.MaxActive), max(c.longestTTL, cfg.spec.TTL)
	c.groupDeleted = c.groupDeleted || cfg.lacksGroup()
}

// runs reports whether a cluster has the app's pods, or a webhook that would let them start.
func (s *site) runs() bool {
	return s.hasPods(s.app) || s.nodes[0].enforcer.mayStart() || s.nodes[1].enforcer.mayStart()
}

// count checks that no more clusters run than maxActive allows.
func (c *checker) count() {
	c.observeOrders()
	runners := 0
	for _, s := range c.w.clusterSites() {
		if s.unleased && s.stoppedOrLeased() {
			s.unleased = false
		}
		if slices.ContainsFunc(s.nodes, func(n *node) bool { return n.enforcer.mayStart() && n.enforcer.runUntil == never }) && c.forced {
			s.unleased = true // The verdict of a Force order may arrive after its end.
		}
		if s.guard.state.Disarmed && s.hasPods(s.app) && slices.ContainsFunc(c.w.clusterSites(), func(o *site) bool { return o != s && c.w.now < o.guard.forcedUntil }) {
			s.unleased = true // Only a false assertion takes a pinned seat while its pods run.
		}
		if s.runs() && !s.unleased {
			runners++
		}
	}
	if runners > c.limit && c.brokenAssumption == "" {
		var names []string
		for _, s := range c.w.clusterSites() {
			if s.runs() {
				names = append(names, s.name)
			}
		}
		c.fail("overlap: %s run at once, and maxActive is %d", strings.Join(names, " and "), c.limit)
	}
}

// stoppedOrLeased says that the app has stopped, or that everything that enforces it has a lease.
func (s *site) stoppedOrLeased() bool {
	leased := 0
	if s.w.now < s.guard.forcedUntil {
		return false
	}
	for _, n := range s.nodes {
		if r := n.replica; r != nil && r.verdict.Inherited && r.verdict.Lease == nil || n.enforcer.mayStart() && n.enforcer.runUntil == never {
			return false
		}
		if n.enforcer.mayStart() {
			leased++
		}
	}
	return s.stopped() || leased == len(s.nodes) && s.guard.leased()
}

// stored checks that each term has one winner.
func (c *checker) stored(s *site, doc *member.Document) {
	for _, h := range doc.Seats.Holdings {
		if h.TTL <= 0 || !slices.ContainsFunc(doc.Groups, func(g handover.Memory) bool { return g.Key == h.Seat.Group }) {
			c.fail("%s stored what it could not read back: %v", s.name, doc.Validate())
		}
		t := term{h.Seat, h.Base.Term}
		switch winner, known := c.winners[t]; {
		case !known && len(c.winners) == 0 && c.limit == 1 && c.first != "" && c.first != s.name:
			c.fail("the first decision went to %s, though %s ran the workloads", s.name, c.first)
		case !known:
			c.winners[t] = h.Base.Holder
			if h.Base.Term > c.latest[h.Seat.Index].Term {
				if h.Seat.Index == 0 && h.Base.Holder != c.latest[0].Holder {
					c.unbrokenSince = h.Base.Since
				}
				c.latest[h.Seat.Index] = h.Base
			}
			if c.w.trace != nil {
				c.w.logf(s.name, "won term %d of seat %d, since %d, with the voters %s", t.number, t.seat.Index, h.Base.Since, h.Base.Sets)
			}
		case winner != h.Base.Holder && c.brokenAssumption == "":
			c.fail("term %d of seat %d has two winners: %s and %s", t.number, t.seat.Index, winner, h.Base.Holder)
		}
	}
}

func (c *checker) starting(s *site, l *workload) {
	if l != s.app {
		return
	}
	if !s.hasPods(l) {
		c.starts = append(c.starts, s.name)
	}
	if c.noMoveUnder != "" {
		c.fail("a needless move: %s started the app under %s", s.name, c.noMoveUnder)
	}
}

func (c *checker) parked(s *site, l *workload) {
	if c.noMoveUnder != "" {
		c.fail("a needless move: %s stopped %s under %s", s.name, l.key, c.noMoveUnder)
	}
}

func (c *checker) announced(r *replica, state *handover.State) {
	if len(state.History) > 0 && state.History[0].Number > c.moves {
		m := state.History[0]
		c.moves = m.Number
		c.w.logf(r.name, "move %d to %s: %s: %s", m.Number, m.To, m.Cause, m.Message)
	}
}

// handled checks that a restored store notices when it is shown a write that it lost (C5).
func (c *checker) handled(call *call) {
	for _, r := range c.restored {
		if seen := call.out.Request.Seen; seen.Member == r.self && r.lost(seen.Mark) && call.to.Node().Self() == r.self && call.to.readAfter(r) {
			c.fail("%s was shown write %d, which it lost in going back to %d, and kept its id", r.self, seen.Mark.Writes, r.writes)
		}
	}
}

// answered notices a restored store that takes part before anyone could tell it.
func (c *checker) answered(call *call) {
	for i, op := range call.out.Request.Ops {
		a := &call.reply.Answers[i]
		if c.w.trace != nil && !op.Probe && op.Kind != seat.Look && (op.Kind != seat.Renew || !a.Granted) {
			c.w.logf(call.to.name, "answers %t to %s's %s for term %d of seat %d", a.Granted, call.from.name, op.Kind, max(op.Term, op.Base.Term), op.Seat.Index)
		}
		if op.Kind == seat.Vote && !op.Probe && op.Base.Term == 0 && c.sharesNoVoter(op) {
			c.breakAssumption("a first term's voters have none in common with a term that was already won")
		}
		if len(c.restored) > 0 && a.Granted && !op.Probe && slices.ContainsFunc(c.restored, func(r restoration) bool {
			return call.reply.From == r.self && call.to.readAfter(r) || call.out.Request.From == r.self && call.from.readAfter(r)
		}) {
			c.breakAssumption("a restored store took part before any member that knew better could reach it")
		}
	}
}

// sharesNoVoter says that none of the voters proposed for a first term could know that the seat has been won.
func (c *checker) sharesNoVoter(op seat.Op) bool {
	sets := c.latest[op.Seat.Index].Sets
	for m := range op.Sets.Voters().Members() {
		if strings.Contains(string(sets), string(m)) {
			return false
		}
	}
	return sets != ""
}

// readAfter says that the replica's state comes from the restored store, and not from its memory.
func (r *replica) readAfter(restored restoration) bool {
	return !r.Leading() || r.leaderEpoch > restored.at
}

// step reports whether the run goes on. A replica that never rests would hide every other fault.
func (c *checker) step(r *replica) bool {
	const mostInASecond = 2000
	if c.w.now-r.busySince > second {
		r.busySince, r.steps = c.w.now, 0
	}
	if r.steps++; r.steps > mostInASecond {
		c.fail("%s spins", r.name)
	}
	return c.err == nil
}
