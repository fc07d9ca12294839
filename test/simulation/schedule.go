package simulation

import (
	"io"
	"math/rand/v2"
	"slices"
	"time"

	core "github.com/baton-k8s/baton/pkg/workload"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// play runs the schedule that a seed stands for. One in eight has only a fault
// that must move nothing. The rest have anything, and then heal.
func play(seed uint64, trace io.Writer) *world {
	s := drawSetup(seed)
	gentle := seed%8 == 7
	if gentle {
		s.ttl, s.failback = 10*second, 0
	}
	w := newWorld(seed, s, trace)
	w.logf("SETUP", "%+v", s)
	if gentle {
		w.playGently()
	} else {
		w.playRoughly()
	}
	return w
}

func drawSetup(seed uint64) setup {
	w := &world{rand: rand.New(rand.NewPCG(seed, 2))}
	s := setup{
		clusters: []string{"a", "b"}, witnesses: []string{"w"}, maxActive: 1, ttl: 3 * second,
		grace: pick(w, 500*ms, second, second, 3*second), stopTimeout: pick(w, second, 2*second),
		damping: handover.Damping{MinInterval: pick(w, 0, 2*second), Attempts: 3, RefillAfter: 10 * second},
		mixed:   w.chance(20), gitops: w.chance(50), noLease: w.chance(2), thorough: seed%2000 == 1,
	}
	switch shape := w.rand.IntN(100); {
	case shape < 50:
	case shape < 70:
		s.witnesses = nil
	case shape < 92:
		s.clusters, s.witnesses = []string{"a", "b", "c"}, nil
	case shape < 97:
		s.clusters = []string{"a", "b", "c"}
	default:
		s.clusters, s.witnesses = []string{"a", "b", "c"}, []string{"w", "x"}
	}
	if len(s.clusters) > 2 && w.chance(40) {
		s.maxActive = 2
	}
	if len(s.clusters) > 2 && len(s.witnesses) == 1 && w.chance(50) {
		s.voters = []string{"a", "b", "w"}
	}
	if w.chance(25) {
		s.cron = pick(w, 2*second, 5*second)
	}
	if w.chance(25) {
		s.running = pick(w, s.clusters...)
	}
	if w.chance(10) {
		s.failback = 3 * second
	}
	s.jobDelay, s.stoppedJobs = pick(w, 0, second, 3*second), pick(w, core.SlotPodless, core.SlotUnstarted)
	return s
}

func (w *world) playRoughly() {
	w.check.first = w.running
	if w.cron == 0 && w.chance(10) {
		pick(w, w.sites...).skew = w.between(-time.Hour, time.Hour)
	}
	if w.chance(85) {
		w.converge(20*second, 0)
	}
	// Each schedule draws from a few kinds, so that rare mixtures come up.
	kinds := make([]trouble, 1+w.rand.IntN(4))
	for i := range kinds {
		kinds[i] = pick(w, troubles...)
	}
	for acts := pick(w, 1, 1, 1, 2); acts > 0; acts-- {
		window := w.provoke()
		for range 1 + w.rand.IntN(5) {
			w.after(w.between(0, pick(w, 200*ms, window, window)), func() {
				if end := pick(w, kinds...)(w); end != nil {
					w.after(w.between(0, pick(w, second, window, 2*window)), end)
				}
			})
		}
		w.run(window)
	}
	w.heal()
	for _, s := range w.sites {
		if !slices.Equal(s.config.voters, w.voters) {
			s.setVoters(w.voters...)
		}
	}
	w.converge(2*time.Minute, 500*ms)
	w.check.awaitOrders()
	w.check.noSlotIsLost()
}

// provoke usually sets a move going, as a fleet is easiest to break during one.
// It returns how long that needs.
func (w *world) provoke() time.Duration {
	lapse := w.longestHold() + w.between(-second, 2*second)
	how, window := w.rand.IntN(10), w.grace+w.between(second, 3*second)
	if how < 5 {
		window = lapse
	}
	w.after(w.between(0, 300*ms), func() {
		s := pick(w, w.clusterSites()...)
		for _, other := range w.clusterSites() {
			if !s.hasPods(s.app) && other.hasPods(other.app) {
				s = other
			}
		}
		switch how {
		case 0, 1, 2:
			w.after(window, s.isolate())
		case 3:
			w.after(window, s.kill())
		case 5, 6, 7:
			w.after(window, s.sicken())
		case 8, 9:
			w.steer()
			_ = s.order(order.Request{Action: order.Switch, From: s.name, Cluster: w.clusters[(s.index+1)%len(w.clusters)]})
		}
	})
	return window + 300*ms
}

// trouble begins one fault, and returns its end if it has one.
type trouble func(w *world) mend

// victim favours the sites that run the app.
func (w *world) victim(among []*site) *site {
	if s := pick(w, among...); s.hasPods(s.app) || w.chance(50) {
		return s
	}
	for _, s := range among {
		if s.hasPods(s.app) {
			return s
		}
	}
	return pick(w, among...)
}

func (w *world) anySite() *site    { return w.victim(w.sites) }
func (w *world) anyCluster() *site { return w.victim(w.clusterSites()) }

func (s *site) anyNode() *node { return pick(s.w, s.speakerNode(), s.speakerNode(), s.followerNode()) }

// someNodes returns a site's nodes, or one of them.
func (w *world) someNodes() []*node {
	if s := w.anySite(); w.chance(70) {
		return s.nodes
	}
	return []*node{w.anySite().anyNode()}
}

// steer returns a cluster for a change that may decide who is first.
func (w *world) steer() *site {
	w.check.first = ""
	return w.anyCluster()
}

var troubles = []trouble{
	func(w *world) mend { return w.anySite().isolate() },
	func(w *world) mend { return w.anySite().isolate() },
	func(w *world) mend { return w.anySite().anyNode().isolate() },
	func(w *world) mend { return w.block(w.someNodes(), pick(w, w.sites...).nodes, w.chance(50)) },
	func(w *world) mend { return w.block(pick(w, w.sites...).nodes, w.someNodes(), w.chance(50)) },
	func(w *world) mend {
		s := w.anySite()
		if w.chance(50) {
			return w.block(s.nodes, s.outside(), false)
		}
		return w.block(s.outside(), s.nodes, false)
	},
	func(w *world) mend { return w.delay(w.nodes, w.someNodes(), w.between(0, 10*second)) },
	func(w *world) mend { return w.delay(w.someNodes(), w.nodes, w.between(0, 10*second)) },
	func(w *world) mend {
		return w.storm(weather{loss: pick(w, 0, 20, 50, 80), duplication: pick(w, 0, 30), jitter: pick(w, 0, second, 8*second)})
	},

	func(w *world) mend { return w.anySite().kill() },
	func(w *world) mend { return w.anySite().anyNode().crash() },
	func(w *world) mend { return w.anyCluster().anyNode().evict() },
	func(w *world) mend { return w.anyCluster().anyNode().crashWebhook() },
	func(w *world) mend { return w.anySite().anyNode().freeze(w.chance(50)) },
	func(w *world) mend { w.anyCluster().anyNode().roll(); return nil },
	func(w *world) mend {
		pick(w, w.sites...).speakerNode().doom(1 + w.rand.IntN(8))
		return w.anyCluster().sicken()
	},

	func(w *world) mend { return w.anyCluster().stopAPI() },
	func(w *world) mend { return w.anySite().shakeAPI() },
	func(w *world) mend { return w.anyCluster().anyNode().cutFromAPI() },
	func(w *world) mend { return pick(w, w.sites...).speakerNode().lagWrites(w.between(ms, 10*second)) },
	func(w *world) mend { return w.anyCluster().followerNode().lagWatch(w.between(0, 10*second)) },
	func(w *world) mend { return w.anyCluster().anyNode().lagVerdicts(w.between(0, 5*second)) },

	func(w *world) mend { return w.anyCluster().sicken() },
	func(w *world) mend { return w.anyCluster().sicken() },
	func(w *world) mend { w.anyCluster().setGrace(w.between(500*ms, 6*second)); return nil },
	func(w *world) mend {
		return w.steer().setPolicy(pick(w, selfish, modest, fickle, fickle, idle, failing, mute))
	},
	func(w *world) mend { return w.steer().setTTL(pick(w, 3*second, 5*second, 8*second)) },
	func(w *world) mend {
		if w.failback == 0 { // With failback, each would prefer itself or the other for ever.
			w.steer().reverseClusters()
		}
		return nil
	},
	func(w *world) mend { return w.steer().deleteGroup() },
	func(w *world) mend { return w.steer().uninstall() },
	(*world).changeMaxActive,
	(*world).changeVoters,
	(*world).changeVoters,
	(*world).harmStore,
	(*world).placeOrder,
	(*world).placeOrder,
	(*world).placeOrder,
	func(w *world) mend {
		s := w.steer()
		end := s.refuseDeletions()
		move := pick(w, order.Request{Action: order.Drain, Cluster: s.name}, order.Request{Action: order.Switch, From: s.name, Cluster: pick(w, w.clusters...)})
		_ = pick(w, w.clusterSites()...).order(move)
		return end
	},
}

func (w *world) changeMaxActive() mend {
	n := 1 + w.rand.IntN(len(w.clusters))
	if w.chance(50) {
		return w.steer().setMaxActive(n)
	}
	w.steer()
	w.maxActive = n
	for _, s := range w.clusterSites() {
		s.setMaxActive(n)
	}
	return nil
}

// changeVoters applies a new Fleet to some of the members. The last goes to all at the end.
func (w *world) changeVoters() mend {
	var voters []string
	// Before the first decision, two Fleets with no voter in common are two fleets.
	for len(voters) == 0 || w.check.moves == 0 && 2*len(voters) <= len(w.sites) {
		voters = nil
		for _, s := range w.sites {
			if w.chance(70) {
				voters = append(voters, s.name)
			}
		}
	}
	w.voters = voters
	for _, s := range w.sites {
		if w.chance(70) {
			s.setVoters(voters...)
		}
	}
	return nil
}

// harmStore loses or restores a store, but never every member's.
func (w *world) harmStore() mend {
	s := w.anySite()
	w.steer()
	if !slices.Contains(w.harmed, s) {
		if len(w.harmed) == min(2, len(w.sites)-1) {
			return nil
		}
		w.harmed = append(w.harmed, s)
	}
	var end mend
	switch how := w.rand.IntN(4); {
	case how == 0:
		return s.rebuild()
	case how == 1 || len(s.backups) == 0:
		s.loseStore()
	default:
		if w.chance(70) {
			end = s.kill()
		}
		s.restoreStore(pick(w, s.backups...), w.chance(70))
	}
	return end
}

func (w *world) placeOrder() mend {
	s, req := pick(w, w.clusterSites()...), order.Request{Cluster: w.steer().name}
	switch req.Action = pick(w, order.Switch, order.Switch, order.Switch, order.Drain, order.Pause, order.Resume, order.Park, order.Reset, order.Force); req.Action {
	case order.Switch:
		req.Cluster = pick(w, w.clusters...)
	case order.Pause, order.Reset:
		req.Cluster = ""
	case order.Resume:
		req.Cluster = pick(w, "", req.Cluster)
	case order.Force:
		end := s.isolate()
		w.after(w.between(3*second, 5*second), func() { _ = s.force() })
		return end
	case order.Drain, order.Park:
	}
	w.faults++
	_ = s.order(req) // Many are refused.
	return nil
}

// playGently has one fault under which nothing may stop or start.
func (w *world) playGently() {
	w.check.first = w.running
	w.converge(20*second, 500*ms)
	var active, standby []*site
	for _, s := range w.sites {
		if s.hasPods(s.app) {
			active = append(active, s)
		} else {
			standby = append(standby, s)
		}
	}
	if w.check.err != nil {
		return
	}
	w.check.still = "a fault that promises none"
	pick(w, harmless...)(w, pick(w, active...), pick(w, standby...))
	w.run(w.between(second, w.ttl+3*second))
	w.heal()
	w.converge(time.Minute, second)
}

// harmless are the faults of the second promise. other is a standby or a witness.
var harmless = []func(w *world, active, other *site){
	func(_ *world, _, other *site) { other.kill() },
	func(w *world, _, other *site) {
		if len(w.sites) > 2 { // With two members, cutting one off cuts off both.
			other.isolate()
		}
	},
	func(_ *world, _, other *site) { other.rebuild() },
	func(_ *world, _, other *site) { other.loseStore() },
	func(w *world, active, other *site) { w.block(active.nodes, other.nodes, w.chance(50)) },
	func(w *world, active, other *site) { w.block(other.nodes, active.nodes, false) },
	func(_ *world, active, _ *site) { active.stopAPI() },
	func(_ *world, active, _ *site) { active.shakeAPI() },
	func(_ *world, active, _ *site) { active.anyNode().crash() },
	func(_ *world, active, _ *site) { active.anyNode().evict() },
	func(_ *world, active, _ *site) { active.anyNode().crashWebhook() },
	func(_ *world, active, _ *site) { active.anyNode().cutFromAPI() },
	func(_ *world, active, _ *site) { active.anyNode().isolate() },
	func(w *world, active, _ *site) { active.anyNode().freeze(w.chance(50)) },
	func(w *world, _, _ *site) { w.storm(weather{loss: 5, duplication: 30, jitter: second}) },
	func(w *world, _, _ *site) {
		for _, s := range w.clusterSites() {
			first := s.anyNode()
			w.after(w.between(0, 500*ms), first.roll)
			w.after(w.between(3*second, 4*second), first.fellow().roll)
		}
	},
	func(w *world, active, other *site) {
		for _, s := range w.sites {
			s.setVoters(pick(w, []string{active.name}, []string{other.name}, []string{active.name, other.name})...)
		}
	},
	func(w *world, _, _ *site) {
		for _, s := range w.clusterSites() {
			s.setTTL(pick(w, 3*second, 20*second))
		}
	},
}
