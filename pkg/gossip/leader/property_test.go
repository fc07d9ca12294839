package leader_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

// faults are what can happen to a world, or to one of its replicas.
var faults = map[string]func(*rapid.T, *world, *replica){
	"freeze or thaw":   func(_ *rapid.T, _ *world, r *replica) { r.frozen = !r.frozen },
	"cut or reconnect": func(_ *rapid.T, _ *world, r *replica) { r.cut = !r.cut },
	"crash":            func(_ *rapid.T, _ *world, r *replica) { r.elector = nil },
	"restart":          func(_ *rapid.T, w *world, r *replica) { w.start(r) },
	"shut down": func(_ *rapid.T, _ *world, r *replica) {
		if r.elector != nil && r.waiting == nil {
			r.elector.Stop()
		}
	},
	"change fitness": func(t *rapid.T, _ *world, r *replica) {
		r.fitness = leader.Fitness{ReachableVoters: rapid.IntRange(0, 2).Draw(t, "reach"), Enforcing: rapid.Bool().Draw(t, "enforcing")}
	},
	"outage": func(t *rapid.T, w *world, _ *replica) {
		w.down = true
		w.run(drawTime(t))
		w.down = false
	},
	"change latency": func(t *rapid.T, w *world, _ *replica) {
		w.latency = rapid.SampledFrom([]time.Duration{0, atOnce, second, 5 * second}).Draw(t, "latency")
	},
	"delete the Lease": func(_ *rapid.T, w *world, _ *replica) { w.deleteLease() },
	"blank the Lease":  func(_ *rapid.T, w *world, _ *replica) { w.edit(leader.Record{}) },
	"label the Lease":  func(_ *rapid.T, w *world, _ *replica) { w.edit(w.lease.Record) },
	"restore an old Lease": func(_ *rapid.T, w *world, r *replica) {
		w.recreate(leader.Record{UID: "old", Holder: leader.Identity{Name: r.name, Address: r.name + ":7946", Process: r.process}})
	},
	"delete a registration": func(_ *rapid.T, w *world, r *replica) {
		delete(w.registrations, r.name)
		w.announce()
	},
}

func drawTime(t *rapid.T) time.Duration {
	return time.Duration(rapid.IntRange(0, 800).Draw(t, "ticks")) * tick
}

func TestNeverTwoValidLeadersAndTheBestOneOnceFaultsHeal(t *testing.T) {
	names := slices.Sorted(maps.Keys(faults))
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		for _, name := range []string{"a", "b", "c"}[:rapid.IntRange(2, 3).Draw(t, "replicas")] {
			w.add(name).rate = rapid.SampledFrom([]float64{0.99, 1.01, 1}).Draw(t, "rate")
		}
		for range 80 {
			w.run(drawTime(t))
			faults[rapid.SampledFrom(names).Draw(t, "fault")](t, w, rapid.SampledFrom(w.replicas).Draw(t, "replica"))
		}

		w.latency = atOnce
		for _, r := range w.replicas {
			r.frozen, r.cut = false, false
		}
		w.run(10 * second)
		for _, r := range w.replicas {
			if r.elector == nil {
				w.start(r)
			}
		}
		w.run(20 * second)
		epochs := len(w.epochs)
		w.run(20 * second)
		i := slices.IndexFunc(w.replicas, w.valid)
		if i < 0 || len(w.epochs) != epochs {
			t.Fatalf("no lasting leader after the faults healed: %v", w.epochs)
		}
		for _, r := range w.replicas {
			mine, best := r.fitness, w.replicas[i].fitness
			if mine.ReachableVoters > best.ReachableVoters || mine.ReachableVoters == best.ReachableVoters && mine.Enforcing && !best.Enforcing {
				t.Fatalf("%s leads with %+v, and %s has %+v", w.replicas[i].name, best, r.name, mine)
			}
			if s := r.elector.State(); !s.Registered || len(s.Others) != len(w.replicas)-1 || s.LeaderAddress != w.replicas[i].name+":7946" {
				t.Fatalf("%s has %+v", r.name, s)
			}
		}
	})
}
