package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// healFunc ends a fault. Calling it again does nothing.
type healFunc func()

// fault notes a fault that has begun, and returns its end.
func (w *world) fault(what string, end func()) healFunc {
	w.faults++
	w.logf("FAULT", "%s", what)
	m := func() {
		if end != nil {
			w.logf("HEAL", "%s", what)
			end()
			end = nil
		}
	}
	w.undo = append(w.undo, m)
	return m
}

// heal ends every fault.
func (w *world) heal() {
	for _, m := range slices.Backward(w.undo) {
		m()
	}
	w.undo, w.intercept = nil, nil
	for _, n := range w.nodes {
		if n.replica != nil {
			n.replica.crashAfter = 0
		}
	}
}

func names(nodes []*node) (all string) {
	for _, n := range nodes {
		all += " " + n.pod
	}
	return all
}

// block drops what goes from some nodes to others, and if both is set, what comes back.
func (w *world) block(from, to []*node, both bool) healFunc {
	add := func(count int8) {
		for _, a := range from {
			for _, b := range to {
				if a == b {
					continue
				}
				if w.cut[a.index][b.index] += count; both {
					w.cut[b.index][a.index] += count
				}
			}
		}
		w.meshChanged()
	}
	add(1)
	what := "nothing passes from" + names(from) + " to" + names(to)
	if both {
		what += ", or back"
	}
	return w.fault(what, func() { add(-1) })
}

func (s *site) outside() []*node {
	return slices.DeleteFunc(slices.Clone(s.w.nodes), func(n *node) bool { return n.site == s })
}

func (s *site) isolate() healFunc { return s.w.block(s.nodes, s.outside(), true) }

// isolate leaves a node only its API server.
func (n *node) isolate() healFunc { return n.site.w.block([]*node{n}, n.site.w.nodes, true) }

func (w *world) delay(from, to []*node, d time.Duration) healFunc {
	add := func(d time.Duration) {
		for _, a := range from {
			for _, b := range to {
				w.lag[a.index][b.index] += d
			}
		}
	}
	add(d)
	return w.fault(d.String()+" of delay from"+names(from)+" to"+names(to), func() { add(-d) })
}

func (w *world) degradeLinks(bad linkFaults) healFunc {
	w.linkFaults = bad
	w.meshChanged()
	return w.fault(fmt.Sprintf("link faults: %+v", bad), func() { w.linkFaults = linkFaults{} })
}

// crash ends the gossip process alone.
func (n *node) crash() healFunc {
	n.down++
	n.killGossip()
	return n.site.w.fault(n.pod+"'s gossip crashes", n.revive)
}

// evict ends the whole pod without warning.
func (n *node) evict() healFunc {
	what := n.pod + " is killed"
	n.down++
	n.replacePod()
	return n.site.w.fault(what, n.revive)
}

func (n *node) revive() {
	n.down--
	n.start()
}

// roll replaces the pod in an orderly way.
func (n *node) roll() {
	if r := n.replica; r != nil && r.booted && r.elector != nil {
		n.site.w.fault(n.pod+" is rolled", nil)
		var stop func()
		stop = func() {
			if r.busy {
				r.after(10*ms, stop)
				return
			}
			r.elector.Stop()
			r.elect()
		}
		r.do(stop)
	}
}

func (n *node) crashWebhook() healFunc {
	n.webhookDown++
	n.killWebhook()
	return n.site.w.fault(n.pod+"'s webhook crashes", func() {
		n.webhookDown--
		n.start()
	})
}

// crashAtStep has the gossip process crash at the given count of writes and sends, from its next write on.
func (n *node) crashAtStep(count int) {
	if n.replica != nil {
		n.site.w.fault(n.pod+" will crash at step "+strconv.Itoa(count)+" from its next write", nil)
		n.replica.crashAfter = -count
	}
}

// freeze stops gossip, and perhaps the webhook too, while their clocks go on.
func (n *node) freeze(webhookToo bool) healFunc {
	w := n.site.w
	var frozen []*process
	if n.replica != nil {
		frozen = append(frozen, &n.replica.process)
	}
	if n.enforcer != nil && webhookToo {
		frozen = append(frozen, &n.enforcer.process)
	}
	for _, p := range frozen {
		p.frozen++
	}
	w.meshChanged()
	n.site.reconcileSoon()
	return w.fault(n.pod+" freezes, with its webhook: "+strconv.FormatBool(webhookToo), func() {
		for _, p := range frozen {
			p.thaw(w)
		}
		w.meshChanged()
		n.site.reconcileSoon()
	})
}

// suspend freezes a node and hides that from its clock.
func (n *node) suspend() healFunc {
	w, since := n.site.w, n.site.w.now
	thaw := n.freeze(true)
	return w.fault(n.pod+"'s clock stops", func() {
		n.clock.offset -= clock.Time(float64(w.now-since) * n.clock.rate)
		thaw()
	})
}

// kill stops the whole site, pods and all.
func (s *site) kill() healFunc {
	s.apiDown++
	for _, n := range s.nodes {
		n.down++
		n.killGossip()
		n.killWebhook()
	}
	for _, l := range s.all {
		l.goneAt = 0
	}
	s.guard.reboot()
	return s.w.fault(s.name+" is killed", func() {
		s.apiDown--
		for _, l := range s.all {
			if l.on && l != s.app {
				s.restore(l)
			}
		}
		s.guard.down = false
		for _, n := range s.nodes {
			n.revive()
		}
		s.apiChanged()
	})
}

func (s *site) stopAPI() healFunc {
	s.apiDown++
	s.apiChanged()
	return s.w.fault(s.name+"'s API server is down", func() {
		s.apiDown--
		s.apiChanged()
	})
}

func (n *node) cutFromAPI() healFunc {
	n.apiCut++
	n.site.apiChanged()
	return n.site.w.fault(n.pod+" cannot reach its API server", func() {
		n.apiCut--
		n.site.apiChanged()
	})
}

func (s *site) apiChanged() {
	s.notify(nil)
	s.healthChanged()
	s.reconcile()
}

func (s *site) makeAPIFlaky() healFunc {
	s.apiFlaky++
	return s.w.fault(s.name+"'s API server is slow, and loses requests and answers", func() { s.apiFlaky-- })
}

func (n *node) lagWatch(d time.Duration) healFunc {
	n.watchLag += d
	return n.site.w.fault(n.pod+"'s watch lags by "+d.String(), func() {
		n.watchLag -= d
		n.site.notify(nil)
	})
}

func (n *node) lagWrites(d time.Duration) healFunc {
	n.writeLag += d
	return n.site.w.fault(n.pod+"'s writes to the store fail, and land "+d.String()+" later", func() { n.writeLag -= d })
}

func (n *node) lagVerdicts(d time.Duration) healFunc {
	n.verdictLag += d
	return n.site.w.fault(n.pod+"'s verdicts and reports lag by up to "+d.String(), func() { n.verdictLag -= d })
}

func (s *site) makeUnhealthy() healFunc {
	s.unhealthy = true
	s.healthChanged()
	return s.w.fault(s.name+" is unhealthy", func() {
		s.unhealthy = false
		s.healthChanged()
	})
}

const deletionDenied = "a policy denies the deletion of pod n/app"

// refuseDeletions leaves only their guards to stop the app's pods.
func (s *site) refuseDeletions() healFunc {
	s.undeletable = deletionDenied
	s.reconcileSoon()
	return s.w.fault(s.name+" refuses to delete pods", func() {
		s.undeletable = ""
		s.reconcileSoon()
	})
}

func (s *site) setGrace(d time.Duration) {
	s.w.fault(s.name+"'s pods now take "+d.String()+" to exit", nil)
	s.grace = d
	s.reconcileSoon()
}

// changeSpec changes the group in one cluster, and undoes just that change.
func (s *site) changeSpec(what string, change, undo func(*handover.Spec)) healFunc {
	apply := func(f func(*handover.Spec)) {
		s.apply(func(c *config) {
			f(&c.spec)
			c.spec.Digest = fmt.Sprint(c.spec.Clusters, c.spec.MaxActive, c.spec.TTL)
			if base := s.w.spec(); c.spec.Digest == fmt.Sprint(base.Clusters, base.MaxActive, base.TTL) {
				c.spec.Digest = ""
			}
		})
	}
	apply(change)
	if undo == nil {
		return s.w.fault(s.name+" has "+what, nil)
	}
	return s.w.fault(s.name+" has "+what, func() { apply(undo) })
}

func (s *site) setPolicy(t policyKind) healFunc {
	set := func(t policyKind) func(*handover.Spec) {
		return func(spec *handover.Spec) { spec.PolicyDigest, spec.PolicyReadsTime = string(t), t == random }
	}
	return s.changeSpec("a "+string(t)+" policy", set(t), set(builtin))
}

func (s *site) setMaxActive(n int) healFunc {
	set := func(n int) func(*handover.Spec) { return func(spec *handover.Spec) { spec.MaxActive = n } }
	return s.changeSpec("maxActive "+strconv.Itoa(n), set(n), set(s.w.maxActive))
}

func (s *site) setTTL(d time.Duration) healFunc {
	set := func(d time.Duration) func(*handover.Spec) { return func(spec *handover.Spec) { spec.TTL = d } }
	return s.changeSpec("a ttl of "+d.String(), set(d), set(s.w.ttl))
}

// reverseClusters stays in force, as the fleet must come to rest in spite of it.
func (s *site) reverseClusters() {
	s.changeSpec("the clusters in the other order", func(spec *handover.Spec) {
		spec.Clusters = slices.Clone(spec.Clusters)
		slices.Reverse(spec.Clusters)
	}, nil)
}

func (s *site) deleteGroup() healFunc {
	s.history = nil
	s.apply(func(c *config) { c.deleted = true })
	return s.w.fault(s.name+"'s group is deleted", func() { s.apply(func(c *config) { c.deleted = false }) })
}

// uninstall deletes Baton's objects with no warning. Its permissions usually go before its pods.
func (s *site) uninstall() healFunc {
	w, over := s.w, false
	var ends []healFunc
	later := func(d time.Duration, fault func(*node) healFunc) {
		w.after(d, func() {
			for _, n := range s.nodes {
				if !over {
					ends = append(ends, fault(n))
				}
			}
		})
	}
	s.apply(func(c *config) { c.removed = true })
	if w.chance(70) {
		later(w.between(50*ms, 300*ms), (*node).cutFromAPI)
	}
	later(w.between(3*second, 8*second), (*node).evict)
	return w.fault("Baton is removed from "+s.name, func() {
		over = true
		s.apply(func(c *config) { c.removed = false })
		for _, end := range ends {
			end()
		}
	})
}

func (s *site) setVoters(voters ...string) {
	s.w.fault(fmt.Sprint(s.name, "'s Fleet wants the voters ", voters), nil)
	s.apply(func(c *config) { c.voters = voters })
}

// loseStore deletes the store. A witness's file is only ever replaced while it is down.
func (s *site) loseStore() {
	s.w.fault(s.name+" loses its store", nil)
	s.replaceStore(stored{doc: &member.Document{}})
}

func (s *site) replaceStore(next stored) {
	if s.witness {
		s.nodes[0].killGossip()
		s.w.after(100*ms, s.nodes[0].start)
	}
	s.backups, s.store = append(s.backups, s.store), &next
	s.w.check.storeReplaced = true
	s.notify(nil)
}

// restoreStore puts an earlier version back: into a new object as Velero does, or in place as an etcd snapshot does.
func (s *site) restoreStore(backup *stored, inPlace bool) {
	w, old, next := s.w, backup.doc.Seats, *backup
	w.fault(fmt.Sprintf("%s's store goes back to write %d of %s, in place: %t", s.name, old.Writes, old.Self, inPlace), nil)
	for i, earlier := range w.check.restored {
		if earlier.self == old.Self {
			w.check.restored[i].lost = func(seat.Mark) bool { return false }
		}
	}
	if !inPlace {
		next.uid = fmt.Sprint("uid", w.unique())
	} else if next.doc != s.store.doc && old.Self != "" {
		var lost []seat.Mark
		for _, b := range append(s.backups, s.store) {
			if later := b.doc.Seats; later.Self == old.Self && later.Writes > old.Writes {
				lost = append(lost, seat.Mark{Run: later.Runs[len(later.Runs)-1].Run, Writes: later.Writes})
			}
		}
		w.check.restored = append(w.check.restored, restoration{
			self: old.Self, writes: old.Writes, at: w.unique(), lost: func(m seat.Mark) bool { return slices.Contains(lost, m) },
		})
	}
	s.replaceStore(next)
}

// rebuild replaces a cluster with a new one of the same name, which has only what users apply.
func (s *site) rebuild() healFunc {
	revive := s.kill()
	s.loseStore()
	s.history = nil
	for _, l := range s.all {
		l.on = false
		if l == s.cronJob {
			l.mark(s.wall().Truncate(second)) // It has no slots before its creation.
			s.jobs = nil
			if c := &s.w.check; s.wall().After(c.slotsFrom) { // Its clock may be behind that of an earlier creation.
				c.slotsFrom = s.wall()
			}
		}
	}
	return revive
}

// order places an operator's order in this cluster.
func (s *site) order(req order.Request) error {
	r := s.leader()
	if r == nil || r.frozen > 0 || !r.HandlesOrders(r.now()) {
		return errors.New("the cluster has no leader that takes orders")
	}
	if req.ID = strconv.FormatUint(s.w.unique(), 10); req.Action != order.Drain && (req.Action != order.Resume || req.Cluster == "") {
		req.Group = groupName
	}
	err := r.Order(s.wall(), req)
	if s.w.trace != nil {
		s.w.logf("ORDER", "in %s: %s %s %v; refusal: %v", s.name, req.Action, req.Cluster, req.Voters, err)
	}
	s.w.check.forced = s.w.check.forced || err == nil && req.Action == order.Force
	if err == nil {
		s.lastOrder = s.w.check.track(r, req)
	}
	r.step()
	return err
}

func (s *site) force(voters ...string) error {
	req := order.Request{Action: order.Force, Cluster: s.name, Voters: voters}
	if r := s.leader(); r != nil && r.group() != nil {
		req.Term = r.group().Status().Term
	}
	return s.order(req)
}
