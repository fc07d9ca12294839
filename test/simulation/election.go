package simulation

import (
	"strconv"

	"github.com/baton-k8s/baton/pkg/core/member"

	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

// election drives a replica's Elector, as package leader does.
type election struct {
	// elector is nil in a witness, which always leads.
	elector *leader.Elector
	// busy says that a step is under way, so that news must wait.
	busy        bool
	wait        timer
	lastLease   *leader.Lease
	lastOthers  *[]leader.Registration
	registering bool
}

func (r *replica) elect() {
	if r.busy || r.elector == nil {
		return
	}
	e, now := r.elector, r.now()
	if r.lastOthers != r.seen.replicas {
		r.lastOthers = r.seen.replicas
		e.Listed(now, *r.lastOthers)
	}
	if r.lastLease != r.seen.lease {
		r.lastLease = r.seen.lease
		e.Notified(now, *r.lastLease)
	}
	e.SetFitness(leader.Fitness{ReachableVoters: r.Node().Reach(now), Enforcing: r.node.enforcer != nil})
	step := e.Next(now)
	r.applyElection(e.State())
	switch step.Action {
	case leader.Wait:
		r.wait.set(r.node.clock.when(step.Until))
	case leader.Deregister:
		if r.node.reachesAPI() {
			r.site.unregister(r.name)
		}
		r.node.replacePod()
		r.w.after(r.w.between(100*ms, second), r.node.start)
	default:
		r.busy, r.wait.due = true, 0
		r.runElectionStep(step.Action, step.Lease, step.Transfer)
	}
}

func (r *replica) runElectionStep(action leader.Action, write leader.Lease, bid leader.TransferRequest) {
	s := r.site
	var result *leader.Lease // nil if another write came first
	record, uid, version := write.Record, write.UID, write.Version
	r.request(func() {
		switch {
		case action == leader.Register:
			if r.node.pod == r.name { // A deleted pod's registration is collected.
				s.register(leader.Registration{Replica: leader.Replica{Name: r.name, Address: r.name}, Transfer: bid})
			}
		case action == leader.Create && s.lease.UID == "":
			s.setLease(r, &leader.Lease{UID: "lease" + strconv.FormatUint(s.w.unique(), 10)})
		case action == leader.Write && s.lease.UID == uid && s.lease.Version == version:
			s.setLease(r, &leader.Lease{UID: uid, Record: record})
		case action != leader.Read:
			return
		}
		result = s.lease
	}, func(ok bool) {
		switch now := r.now(); {
		case !ok:
			r.elector.Failed(now)
		case result == nil:
			r.elector.Conflicted(now)
		case action == leader.Register:
			r.elector.Registered(now)
		case action == leader.Write:
			r.elector.Written(now, *result)
		default:
			r.elector.Observed(now, *result)
		}
		r.busy = false
		r.elect()
	})
}

func (s *site) setLease(by *replica, lease *leader.Lease) {
	if s.leaseStale() || lease.Record.Holder != s.lease.Record.Holder {
		s.reconcileSoon()
	}
	lease.Version = strconv.FormatUint(s.version, 10)
	s.lease, s.leaseAt = lease, s.w.now
	s.staleness.set(s.w.now + staleLease)
	s.notify(by)
}

// applyElection acts on what the Elector knows.
func (r *replica) applyElection(state leader.State) {
	r.others = state.Others
	if state.Registered && !r.registering {
		r.registering = true
		r.read()
	}
	r.setElection(state)
}

func (r *replica) setElection(state leader.State) {
	wasLeading := r.Leading()
	r.SetElection(r.now(), member.Election{Elected: state.Leading, Epoch: state.LeaderEpoch, ValidUntil: state.ValidUntil})
	if wasLeading && !r.Leading() {
		r.steppedDown()
	}
	r.claim()
}

// read is a registered replica's first look at the store, which no cache answers.
func (r *replica) read() {
	var found objects
	r.request(func() { found = r.site.objects }, func(ok bool) {
		if !ok {
			r.after(300*ms, r.read)
			return
		}
		if r.following = true; found.version < r.seen.version {
			found = r.seen
		}
		r.seen.store = nil
		r.see(found)
	})
}

func (r *replica) becameLeader(found stored) {
	r.leaderEpoch, r.storeUID, r.claimed, r.landed = r.w.unique(), found.uid, found.claim, found.write
	r.w.logf(r.name, "leads as %s", r.Node().Self())
	r.session = session{peers: make([]remote, len(r.w.sites))}
	r.w.meshChanged()
	r.site.reconcileSoon()
}

func (r *replica) steppedDown() {
	r.w.logf(r.name, "steps down")
	r.calls = r.calls[:0]
	r.seen.store = nil
	r.watch()
	r.w.meshChanged()
}
