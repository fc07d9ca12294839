package simulation

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// The mesh is a model of package mesh. State goes straight from leader to
// leader, whole and in order. Liveness may also pass through a third member,
// so a member can look alive while its state is stale.

const (
	// deathTime is how long a silent member stays alive, and handoverTime how long
	// one does whose other replica answers.
	deathTime    = 3 * second
	handoverTime = 10 * second
)

// mesh looks at every pair of members, for as long as something is unsettled.
type mesh struct{ review timer }

// published is one version of a leader's gossip.
type published struct {
	session, version uint64
	groups           []member.Announcement
	orders           []order.Directive
}

// session is the gossip of one replica, from when it becomes the leader until it steps down.
type session struct {
	published *published
	peers     []remote
}

// remote is what a session knows of one member.
type remote struct {
	has *published
	// lostAt is when it fell silent, or zero.
	lostAt time.Duration
}

func (w *world) meshChanged() { w.mesh.review.soon(w.now + w.between(20*ms, 400*ms)) }

func (r *replica) publish(work *member.Work) {
	p := &published{session: r.leaderEpoch, version: r.w.unique(), orders: work.Orders}
	if r.published != nil && !work.Republish {
		p.groups = slices.Clone(r.published.groups)
		if p.orders == nil {
			p.orders = r.published.orders
		}
	}
	for _, a := range work.Publish {
		p.groups = slices.DeleteFunc(p.groups, func(old member.Announcement) bool { return old.Key == a.Key })
		if a.State == nil {
			continue
		}
		if r.w.encodeAll {
			a.State = new(roundTrip(r.w, *a.State))
		}
		p.groups = append(p.groups, a)
		r.w.check.announced(r, a.State)
		if r.node.reachesAPI() && !r.site.config.deleted {
			r.site.history, r.site.historyKey = a.State.History, a.Key
		}
	}
	p.orders, r.published = roundTrip(r.w, member.Orders(p.orders)), p
	for _, s := range r.w.sites {
		// A witness has no use for groups, and the next review brings it up to date.
		if to := s.leader(); to != nil && s != r.site && (!s.witness || work.Orders != nil) {
			r.push(to)
		}
	}
}

func (r *replica) push(to *replica) {
	d := r.w.transit(r.node, to.node)
	if d == never {
		r.w.meshChanged()
		return
	}
	p := r.published
	to.after(d, func() {
		if to.Leading() {
			to.receive(r.site, p)
		}
	})
}

func (r *replica) receive(from *site, p *published) {
	old := r.peers[from.index].has
	if old != nil && (old.session == p.session && old.version >= p.version || old.session > p.session && from.leadsIn(old.session)) {
		return
	}
	if old != nil && old.session != p.session {
		r.w.meshChanged()
	}
	r.peers[from.index].has = p
	for _, observe := range [...]bool{false, true} {
		spec := handover.Spec{Name: groupName}
		if spec.Rules.Observe = observe; observe && !r.w.observe {
			break
		}
		if state := p.state(spec.Key()); old == nil || state != old.state(spec.Key()) {
			r.Hear(member.Heard{From: from.name, Key: spec.Key(), State: state})
		}
	}
	r.HearOrders(from.name, p.orders)
}

func (s *site) leadsIn(session uint64) bool {
	r := s.leader()
	return r != nil && r.leaderEpoch == session
}

func (p *published) state(key string) *handover.State {
	for _, a := range p.groups {
		if a.Key == key {
			return a.State
		}
	}
	return nil
}

func (w *world) reviewMesh() {
	settled := true
	for _, s := range w.sites {
		r := s.leader()
		if r == nil || r.frozen > 0 {
			continue
		}
		changed := false
		for _, other := range w.sites {
			if other == s {
				continue
			}
			alive, sure := r.checkLiveness(other)
			if alive != r.Alive(other.name) {
				r.SetAlive(other.name, alive)
				changed = true
			}
			from := other.leader()
			behind := from != nil && from.frozen == 0 && from.published != r.peers[other.index].has && w.open(from.node, r.node)
			if behind && from.published != nil {
				from.push(r)
			}
			settled = settled && sure && !behind
		}
		if changed {
			r.step()
		}
	}
	if !settled || w.loss > 0 {
		w.mesh.review.soon(w.now + w.between(300*ms, second))
	}
}

// checkLiveness reports whether another member looks alive, and whether that will last.
func (r *replica) checkLiveness(other *site) (alive, sure bool) {
	w, p := r.w, &r.peers[other.index]
	if to := other.leader(); to != nil && !w.chance(w.loss) {
		heard := w.talk(r, to)
		for _, third := range w.sites {
			if via := third.leader(); !heard && via != nil && via != r && via != to {
				heard = w.talk(r, via) && w.talk(via, to)
			}
		}
		if heard {
			p.lostAt = 0
			return true, true
		}
	}
	if p.lostAt == 0 {
		p.lostAt = w.now
	}
	patience := deathTime
	if slices.ContainsFunc(other.nodes, func(n *node) bool { return n.replica != nil && w.talk(r, n.replica) }) {
		patience = handoverTime
	}
	alive = r.Alive(other.name) && w.now-p.lostAt < patience
	return alive, !alive
}

func (w *world) talk(a, b *replica) bool {
	return a.frozen == 0 && b.frozen == 0 && w.open(a.node, b.node) && w.open(b.node, a.node)
}
