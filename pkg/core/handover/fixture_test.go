package handover

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

const (
	testTTL = 10 * time.Second
	start   = clock.Time(time.Hour)
)

// fixture is the input of a part, as cluster a sees it. It begins with the live clusters a, b and c,
// one seat that nobody has won, and a policy that ranks the clusters in that order and wants a.
type fixture struct {
	view
	local   local
	history history
	memory  Memory
	plan    plan
	recheck recheck
	// shown is what the voters show of each seat.
	shown [3]seat.View
}

// change edits a fixture for one case of a table.
type change func(*fixture)

func newFixture(changes ...change) *fixture {
	f := &fixture{view: view{self: "a", id: "a/1", env: Env{Now: start, Wall: time.Unix(1_800_000_000, 0), Leader: true, Enforcing: true}}}
	f.spec = Spec{Name: "g", MaxActive: 1, TTL: testTTL, Damping: Damping{MinInterval: time.Minute, Attempts: 2, RefillAfter: time.Hour}}
	f.local.report.Group = "g"
	f.plan.wanted, f.plan.valid = []string{"a"}, true
	for _, name := range []string{"a", "b", "c"} {
		f.spec.Clusters = append(f.spec.Clusters, Cluster{Name: name})
		f.plan.clusters = append(f.plan.clusters, placement.Cluster{Name: name, Live: true})
		f.plan.result.Ranking = append(f.plan.result.Ranking, placement.Rank{Cluster: name, Eligible: true, Reason: "it is next"})
		if name != f.self {
			f.peers = append(f.peers, &peer{name: name, present: true, alive: true, State: State{Summary: Summary{Phase: Standby, MaxActive: 1}}})
		}
	}
	f.apply(changes...)
	return f
}

func (f *fixture) apply(changes ...change) {
	for _, c := range changes {
		c(f)
	}
	f.readSeats(func(i int) seat.View { return f.shown[i] }, &f.memory.Handover)
	f.recheck.beginStep(f.env.Now, f.local.health)
}

// after lets time pass, during which the holders renew.
func after(d time.Duration) change {
	return func(f *fixture) {
		for i := range f.shown {
			if s := &f.shown[i]; s.Mine && s.RunUntil > f.env.Now {
				s.RunUntil = s.RunUntil.Add(d)
			} else if s.RenewedAt == f.env.Now {
				s.RenewedAt = s.RenewedAt.Add(d)
			}
		}
		f.env.Now, f.env.Wall = f.env.Now.Add(d), f.env.Wall.Add(d)
	}
}

// heldBy has a cluster renew a seat in term 5.
func heldBy(index int, name string) change {
	return func(f *fixture) {
		base := seat.Base{Term: 5, Since: 5, Holder: seat.MemberID(name + "/1")}
		f.shown[index] = seat.View{Base: base, RenewedAt: f.env.Now}
		if p := f.peers.get(name); p != nil {
			p.Phase, p.Seat, p.Base = Active, index, base
			return
		}
		s := &f.shown[index]
		s.Mine, s.Holding, s.RunUntil = true, seat.Holding{Base: base, TTL: testTTL}, f.env.Now.Add(testTTL)
	}
}

// lostBy has a cluster die, and its hold on a seat run out.
func lostBy(index int, name string) change {
	return func(f *fixture) {
		heldBy(index, name)(f)
		f.shown[index].RenewedAt = f.env.Now.Add(-time.Minute)
		f.peers.get(name).alive = false
	}
}

// handedOver has b give its first seat up for another cluster.
func handedOver(to string) change {
	return func(f *fixture) {
		heldBy(0, "b")(f)
		f.peers.get("b").Handover = Handover{Since: 5, To: to, Cause: CauseOrder, Message: "an operator switched it to " + to}
	}
}

func maxActive(n int) change {
	return func(f *fixture) {
		f.spec.MaxActive = n
		for _, p := range f.peers {
			p.MaxActive = n
		}
	}
}

func wants(names ...string) change { return func(f *fixture) { f.plan.wanted = names } }

func asking(name string) change { return func(f *fixture) { f.peers.get(name).Asks = true } }

func dead(name string) change { return func(f *fixture) { f.peers.get(name).alive = false } }

func unhealthy(name string) change {
	return func(f *fixture) { f.plan.clusters[name[0]-'a'].Unhealthy = []string{"a check fails"} }
}

func ordered(e order.Effect) change { return func(f *fixture) { f.env.Orders = e } }

func reports(workloads ...contract.Workload) change {
	return func(f *fixture) { f.local.report.Workloads = workloads }
}

func paused(f *fixture) { f.env.Orders.Pause = &order.Directive{By: "c"} }

func policyPending(f *fixture) { f.plan.valid = false }

func lapsed(f *fixture) { f.shown[0].RunUntil = f.env.Now }

func leaving(f *fixture) { f.shown[0].Holding.Leaving = true }

func withChecks(f *fixture) {
	f.local.health = &placement.Health{Checks: []placement.Check{{Name: "nodes"}}}
}
