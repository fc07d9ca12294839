package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

// site is a member: a cluster with two replicas, or a witness with one.
type site struct {
	w       *world
	name    string
	index   int
	witness bool
	nodes   []*node
	// skew is how far its wall clock is ahead.
	skew time.Duration
	apiServer
	workloads
	steps
	// db is nil unless the setup has databases.
	db       *database
	sequence sequenceRecord
	// dataCheckFails is about the check that spec.data names.
	unhealthy, dataCheckFails bool
	// toldToPull says that one of its enforcers has had a verdict to pull the images.
	toldToPull bool
	// lastOrder is the latest that it accepted.
	lastOrder *placedOrder
}

// config is what users have applied to a site. It is replaced, never changed.
type config struct {
	voters []string
	spec   handover.Spec
	// deleted says that the group is deleted, and removed that Baton is being removed.
	deleted, removed bool
}

// node is a machine, and the Baton pod on it.
type node struct {
	site  *site
	index int
	clock driftingClock
	pod   string
	// Each is nil while that process is down.
	replica  *replica
	enforcer *enforcer
	// Each of these counts the faults in force.
	down, webhookDown, apiCut int
	// verdictLag and watchLag delay what the pod hears from its gossip and its API server.
	verdictLag, watchLag time.Duration
	// writeLag holds its writes to the store up on their way.
	writeLag time.Duration
}

func (w *world) addSite(name string, witness bool) {
	s := &site{w: w, name: name, index: len(w.sites), witness: witness, skew: w.between(-300*ms, 300*ms)}
	w.sites = append(w.sites, s)
	for len(s.nodes) == 0 || len(s.nodes) == 1 && !witness {
		n := &node{site: s, index: len(w.nodes), clock: w.newClock()}
		s.nodes, w.nodes = append(s.nodes, n), append(w.nodes, n)
	}
}

func (s *site) install() {
	w := s.w
	s.config = &config{voters: w.voters, spec: w.spec(), deleted: s.witness}
	s.store = &stored{doc: &member.Document{}}
	if !w.noLease {
		s.lease = &leader.Lease{UID: "lease", Record: leader.Record{UID: "lease"}}
	} else {
		s.lease = &leader.Lease{}
	}
	s.deploy(s.name == w.running)
	if len(w.primaries) > 0 && !s.witness {
		primary := w.primaries[0]
		if slices.Contains(w.primaries, s.name) {
			primary = s.name
		}
		if s.db = s.newDatabase(primary); !w.unlabelled {
			s.db.label()
		}
	}
	for _, n := range s.nodes {
		n.newPod()
		w.after(w.between(0, 500*ms), n.start)
	}
}

func (s *site) wall() time.Time { return epoch.Add(s.w.now + s.skew) }

// apply changes what users have applied.
func (s *site) apply(change func(*config)) {
	c := *s.config
	change(&c)
	s.config = &c
	s.w.check.applied(c)
	s.notify(nil)
}

func (s *site) health() placement.Health {
	var h placement.Health
	if s.unhealthy {
		h.Unhealthy = []string{"a check fails"}
	}
	if name := s.w.dataCheck; name != "" {
		h.Checks = []placement.Check{{Name: name, Result: "Pass"}}
		h.DataCheckPassedAt = s.wall().Add(24 * time.Hour) // A check that passes is taken to run all the time.
		if s.dataCheckFails {
			h.Checks[0].Result, h.DataCheckPassedAt = "Fail", time.Time{}
		}
	}
	if s.apiDown > 0 {
		h.Unfit = []string{"its API server is down"}
	}
	return h
}

func (s *site) healthChanged() {
	for _, n := range s.nodes {
		if r := n.replica; r != nil {
			r.after(s.w.between(ms, 300*ms), r.reportHealth)
		}
	}
}

// leader returns a replica that believes that it leads, or nil.
func (s *site) leader() *replica {
	var found *replica
	for _, n := range s.nodes {
		if r := n.replica; r != nil && r.Leading() && (found == nil || r.leaderEpoch > found.leaderEpoch) {
			found = r
		}
	}
	return found
}

// leaderNode returns the node that leads, or else the first.
func (s *site) leaderNode() *node {
	if r := s.leader(); r != nil {
		return r.node
	}
	return s.nodes[0]
}

func (s *site) followerNode() *node { return s.leaderNode().otherNode() }

func (n *node) otherNode() *node {
	if nodes := n.site.nodes; nodes[0] == n {
		return nodes[len(nodes)-1]
	}
	return n.site.nodes[0]
}

func (n *node) newPod() { n.pod = fmt.Sprint(n.site.name, n.site.w.unique()) }

// start starts whichever of the pod's processes are down and may run.
func (n *node) start() {
	if n.down > 0 {
		return
	}
	if n.replica == nil {
		n.replica = newReplica(n)
	}
	if n.enforcer == nil && n.webhookDown == 0 && !n.site.witness {
		n.enforcer = newEnforcer(n)
	}
	n.connect()
}

func (n *node) killGossip() {
	if r := n.replica; r != nil {
		n.site.w.logf(n.pod, "gossip ends")
		r.dead, n.replica = true, nil
		n.site.w.meshChanged()
		n.site.reconcileSoon()
	}
}

func (n *node) killWebhook() {
	if n.enforcer != nil {
		n.site.w.logf(n.pod, "the webhook ends")
		n.enforcer.dead, n.enforcer = true, nil
		n.connect()
		n.site.reconcileSoon()
	}
}

// replacePod ends the pod. The next has another name, and the old one's registration soon goes.
func (n *node) replacePod() {
	n.killGossip()
	n.killWebhook()
	s, old := n.site, n.pod
	n.newPod()
	s.w.after(s.w.between(0, 2*second), func() { s.unregister(old) })
}

// connect tells the two processes of a pod about each other.
func (n *node) connect() {
	if r := n.replica; r != nil && !n.site.witness {
		r.after(ms, func() {
			r.SetEnforcing(n.enforcer != nil)
			if n.enforcer != nil {
				n.enforcer.poll(r)
			}
		})
	}
}

// process is something that can be frozen or killed between two events.
type process struct {
	dead    bool
	frozen  int
	backlog []handler
}

// ready reports whether the process can take an event now. A frozen one takes it later.
func (p *process) ready(h handler) bool {
	if p.frozen > 0 && !p.dead {
		p.backlog = append(p.backlog, h)
	}
	return p.frozen == 0 && !p.dead
}

// thaw resumes a process, which meets what it missed in any order.
func (p *process) thaw(w *world) {
	if p.frozen--; p.frozen == 0 {
		for _, h := range p.backlog {
			w.queue.push(w.now+w.between(0, 2*ms), h)
		}
		p.backlog = nil
	}
}
