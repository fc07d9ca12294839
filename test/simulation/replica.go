package simulation

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

// replica is one run of the gossip process: a Replica, and the shell around it.
type replica struct {
	*member.Replica
	process
	election
	session
	w    *world
	site *site
	node *node
	name string

	booted, following, claiming bool
	seen                        objects
	others                      []leader.Replica
	// leaderEpoch orders, across the fleet, the times at which replicas became leaders.
	leaderEpoch, claimed, landed uint64
	storeUID                     string
	next                         timer
	// calls wait for their replies.
	calls []*call

	// verdict is what the enforcer would be told now. It has no name while there is none.
	verdict contract.Verdict
	synced  bool
	// lastReport keeps a report from overtaking a later one.
	lastReport uint64
	phase      handover.Phase
	// crashAfter, if positive, is how many more writes and sends the process lives to make.
	// A negative count turns positive at the next write.
	crashAfter int
	// steps counts those since busySince.
	steps     int
	busySince time.Duration
}

func newReplica(n *node) *replica {
	w, id := n.site.w, n.site.w.unique()
	r := &replica{w: w, site: n.site, node: n, name: n.pod}
	r.Replica = member.New(member.Config{Name: n.site.name, Replica: n.pod, Rand: rand.New(rand.NewPCG(w.rand.Uint64(), id)), FirstSeq: id << 20})
	r.next = timer{w: w, fire: func() { r.do(func() {}) }}
	elect := r.elect
	r.wait = timer{w: w, fire: func() { r.do(elect) }}
	if !n.site.witness {
		r.elector = leader.NewElector(leader.Identity{Name: n.pod, Address: n.pod, PodUID: n.pod, Process: strconv.FormatUint(id, 10)})
	}
	w.logf(r.name, "gossip starts")
	r.boot()
	return r
}

// boot reads the Fleet and the group, without which nothing starts.
func (r *replica) boot() {
	r.request(func() {}, func(ok bool) {
		if !ok {
			r.after(300*ms, r.boot)
			return
		}
		r.booted = true
		r.see(r.site.objects)
		if r.site.witness {
			r.setElection(leader.State{Leading: true, ValidUntil: clock.Time(never)})
		}
	})
}

func (r *replica) now() clock.Time { return r.node.clock.at(r.w.now) }

// do runs f in the process, and then a step.
func (r *replica) do(f func()) {
	switch {
	case r.dead:
	case r.frozen > 0:
		r.backlog = append(r.backlog, action(func() { r.do(f) }))
	default:
		f()
		r.step()
	}
}

func (r *replica) after(d time.Duration, f func()) { r.w.after(d, func() { r.do(f) }) }

// see takes a watch event.
func (r *replica) see(o objects) {
	old := r.seen
	r.seen = o
	if c := o.config; c != old.config {
		r.SetFleet(member.Fleet{Members: slices.Concat(r.w.clusters, r.w.witnesses), Voters: c.voters})
		if r.SetRemoved(c.removed); c.deleted || c.removed {
			r.DeleteGroup(groupName)
		} else {
			r.SetGroup(c.spec, handover.StoredHistory{Moves: r.site.historyOf(c.spec)})
			r.after(r.w.between(10*ms, 200*ms), r.reportHealth)
		}
	}
	if o.store != old.store && r.following {
		r.Follow(r.now(), o.store.uid, *o.store.doc)
	}
	wasLeading := r.Leading()
	r.elect()
	if o.config != old.config || o.store != old.store || wasLeading != r.Leading() {
		r.step()
	}
}

func (r *replica) reportHealth() { r.SetHealth(groupName, r.site.health()) }

// step does the Replica's work. Requests to its own voter need no network.
func (r *replica) step() {
	for again := true; again && !r.dead; {
		if !r.w.check.step(r) {
			return
		}
		work := r.Step(r.now(), r.site.wall())
		r.next.set(r.node.clock.when(work.Next))
		again = false
		if work.Save != nil {
			if r.crashAfter < 0 {
				r.crashAfter = -r.crashAfter
			}
			r.save(work.Save)
			r.countDownToCrash()
		}
		for i := range work.Replies {
			again = !r.dead && r.reply(&work.Replies[i]) || again
		}
		for i := range work.Requests {
			again = !r.dead && r.call(&work.Requests[i]) || again
		}
		if !r.dead && (work.Republish || work.Publish != nil || work.Orders != nil) {
			r.publish(&work)
			r.countDownToCrash()
		}
		if !r.dead && (work.Synced != r.synced || len(work.Verdicts)+len(work.Withdrawn) > 0) {
			r.sendVerdicts(&work)
		}
		if r.dead {
			return
		}
		for _, p := range work.Permits {
			r.site.guard.hear(r, p)
		}
		for _, q := range work.Questions {
			r.askPolicy(q)
		}
		if work.ListReplicas != 0 {
			r.list(work.ListReplicas)
		}
		if work.Sync {
			r.syncReplicas()
		}
	}
}

// countDownToCrash counts one write or send, and ends the process if it was its last.
func (r *replica) countDownToCrash() {
	if r.crashAfter <= 0 || r.dead {
		return
	}
	if r.crashAfter--; r.crashAfter == 0 {
		r.node.killGossip()
		r.w.after(r.w.between(10*ms, 2*second), r.node.start)
	}
}

func (r *replica) group() *handover.Group { return r.Group(r.seen.config.spec.Key()) }

func (r *replica) sendVerdicts(work *member.Work) {
	r.synced = work.Synced
	if len(work.Withdrawn) > 0 {
		r.w.logf(r.name, "withdraws its verdict")
		r.verdict = contract.Verdict{}
	}
	for i := range work.Verdicts {
		r.verdict = work.Verdicts[i]
	}
	if r.w.trace != nil {
		if g := r.group(); g != nil && g.Phase() != r.phase {
			r.phase = g.Phase()
			r.w.logf(r.name, "is %s: %s, term %d, active %v", r.phase, r.verdict.Actions.DestroyBeforeCreate, r.verdict.Term, r.verdict.Active)
		}
	}
	v := &r.verdict
	r.site.unleased = r.site.unleased || v.Actions.DestroyBeforeCreate == contract.Run && v.Lease == nil && r.w.check.forced
	if e := r.node.enforcer; e != nil && e.source == r {
		e.fetch()
	}
}
