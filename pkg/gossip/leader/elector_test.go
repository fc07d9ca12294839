package leader_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

const (
	second  = time.Second
	atOnce  = 100 * time.Millisecond
	aMinute = time.Minute
)

// settled returns a world in which a is the leader and b follows.
func settled(t *testing.T) (w *world, a, b *replica) {
	t.Helper()
	w = newWorld(t, 1)
	a = w.add("a")
	w.await(a, 4*second, 4*second+atOnce)
	b = w.add("b")
	w.run(2*second + atOnce)
	return w, a, b
}

func wantEpochs(t *testing.T, w *world, want ...string) {
	t.Helper()
	if !slices.Equal(w.epochs, want) {
		t.Errorf("the leaders were %v, want %v (name/process/epoch)", w.epochs, want)
	}
}

func TestAtRestTheOnlyRequestIsTheLeadersRenewal(t *testing.T) {
	w, a, b := settled(t)
	clear(w.writes)
	w.run(aMinute)
	if want := (map[leader.Action]int{leader.Write: 60}); !maps.Equal(w.writes, want) {
		t.Errorf("requests in a minute: %v, want %v", w.writes, want)
	}
	for _, r := range []*replica{a, b} {
		if s := r.elector.State(); !s.Registered || s.LeaderAddress != "a:7946" || len(s.Others) != 1 || s.Others[0].Name == r.name {
			t.Errorf("%s has %+v", r.name, s)
		}
	}
}

func TestNothingComesBeforeRegistration(t *testing.T) {
	e := leader.NewElector(leader.Identity{Name: "a", Process: "1"})
	e.Notified(1, leader.Lease{UID: "u", Version: "1", Record: leader.Record{UID: "u"}})
	for now := clock.Time(1); now < clock.Time(aMinute); now = now.Add(second) {
		if step := e.Next(now); step.Action != leader.Register {
			t.Fatalf("an unregistered replica's step is %+v", step)
		}
		e.Failed(now)
	}
}

func TestValidityCountsFromBeforeTheWriteWasSentLessDrift(t *testing.T) {
	e := leader.NewElector(leader.Identity{Name: "a", Process: "1"})
	e.Next(0)
	e.Registered(0)
	e.Notified(0, leader.Lease{UID: "u", Version: "1", Record: leader.Record{UID: "u"}})
	step := e.Next(clock.Time(10 * second))
	e.Written(clock.Time(13*second), step.Lease)
	if got := e.State().ValidUntil.Sub(0); got != 13920*time.Millisecond {
		t.Errorf("a write sent at 10s is valid until %s, want 13.92s", got)
	}
}

func TestACleanShutdownHandsOverAtOnce(t *testing.T) {
	w, a, b := settled(t)
	a.elector.Stop()
	if s := a.elector.State(); s.Leading || s.Registered {
		t.Errorf("before its first step a stopping replica has %+v", s)
	}
	w.await(b, 0, atOnce)
	if others := b.elector.State().Others; len(others) != 0 {
		t.Errorf("b still sees %v", others)
	}
}

func TestAShutdownGivesUpALeaseThatWasTakenUnknowingly(t *testing.T) {
	w, a, b := settled(t)
	a.elector.Stop()
	for w.lease.Record.Holder.Name != "b" {
		b.frozen = b.waiting != nil && b.waiting.step.Action == leader.Write
		w.tick()
	}
	b.elector.Failed(w.clock(b))
	b.waiting, b.frozen, b.events = nil, false, nil
	b.elector.Stop()
	w.await(w.add("c"), 0, second)
}

func TestARestartedLeaderTakesItsLeaseAtOnce(t *testing.T) {
	w, a, _ := settled(t)
	w.start(a)
	w.await(a, 0, atOnce)
	wantEpochs(t, w, "a/1/1", "a/3/1")
}

func TestAnotherPodOfTheSameNameMustWait(t *testing.T) {
	e := leader.NewElector(leader.Identity{Name: "a", PodUID: "new", Process: "2"})
	e.Next(0)
	e.Registered(0)
	e.Observed(0, leader.Lease{UID: "u", Version: "1", Record: leader.Record{UID: "u", Holder: leader.Identity{Name: "a", PodUID: "old", Process: "1"}}})
	if step := e.Next(0); step.Action != leader.Wait {
		t.Errorf("its step is %+v", step)
	}
}

func TestAFrozenLeaderIsReplacedAndStepsDownWhenItWakes(t *testing.T) {
	w, a, b := settled(t)
	a.frozen = true
	w.await(b, 3*second, 4*second+atOnce)
	a.frozen = false
	w.run(atOnce)
	if s := a.elector.State(); s.Leading || s.LeaderAddress != "b:7946" {
		t.Errorf("after waking a has %+v", s)
	}
	b.elector.Stop()
	w.await(a, 0, atOnce)
	wantEpochs(t, w, "a/1/1", "b/2/1", "a/1/2")
}

func TestAnOutageChangesNeitherLeaderNorEpoch(t *testing.T) {
	w, a, _ := settled(t)
	w.down = true
	w.run(aMinute)
	if s := a.elector.State(); !s.Leading || w.valid(a) {
		t.Errorf("during the outage a has %+v, want it leading and not valid", s)
	}
	// The leader reaches the API server later than the other replica does.
	w.down, a.frozen = false, true
	w.run(3 * second)
	a.frozen = false
	w.await(a, 0, atOnce)
	wantEpochs(t, w, "a/1/1")
}

func flap(w *world) {
	for range 20 {
		w.down = true
		w.run(5 * second)
		w.down = false
		w.run(1500 * time.Millisecond)
	}
}

func TestAFlappingAPIServerStartsNoNewEpoch(t *testing.T) {
	w, _, _ := settled(t)
	flap(w)
	wantEpochs(t, w, "a/1/1")
}

func TestAFlappingAPIServerDoesNotProtectADeadLeader(t *testing.T) {
	w, a, _ := settled(t)
	a.elector = nil
	flap(w)
	wantEpochs(t, w, "a/1/1", "b/2/1")
}

var leaseEdits = map[string]func(*world){
	"deleted": (*world).deleteLease,
	"blanked": func(w *world) { w.edit(leader.Record{}) },
	"restored from when it was given up": func(w *world) {
		w.recreate(leader.Record{UID: w.lease.UID})
	},
}

func TestAValidLeaderKeepsALeaseThatWasEditedByHand(t *testing.T) {
	for name, editLease := range leaseEdits {
		t.Run(name, func(t *testing.T) {
			w, a, _ := settled(t)
			editLease(w)
			for range aMinute / tick {
				w.await(a, 0, 0)
				w.tick()
			}
			wantEpochs(t, w, "a/1/1")
		})
	}
}

func TestALeaseThatWasEditedByHandIsNotTakenFromAFrozenLeaderEarly(t *testing.T) {
	for name, editLease := range leaseEdits {
		t.Run(name, func(t *testing.T) {
			w, a, b := settled(t)
			a.frozen = true
			editLease(w)
			w.await(b, 4*second, 4*second+atOnce)
		})
	}
}

func TestALeaderThatWakesToAnEditedLeaseDoesNotAssumeItIsItsOwn(t *testing.T) {
	for name, editLease := range leaseEdits {
		t.Run(name, func(t *testing.T) {
			w, a, b := settled(t)
			a.frozen = true
			w.await(b, 0, 5*second)
			a.frozen, b.frozen = false, true
			editLease(w)
			w.await(a, 4*second, 4*second+atOnce)
			wantEpochs(t, w, "a/1/1", "b/2/1", "a/1/2")
		})
	}
}

func TestTheBetterPlacedReplicaGetsTheLeaseAndKeepsIt(t *testing.T) {
	for name, c := range map[string]struct {
		a, b  leader.Fitness
		after time.Duration
	}{
		"the leader is cut off":           {leader.Fitness{ReachableVoters: 0, Enforcing: true}, leader.Fitness{ReachableVoters: 2}, 0},
		"both are, and it alone can park": {leader.Fitness{}, leader.Fitness{Enforcing: true}, 0},
		"more voters":                     {leader.Fitness{ReachableVoters: 1, Enforcing: true}, leader.Fitness{ReachableVoters: 2}, 3 * second},
		"as many, with its webhook":       {leader.Fitness{ReachableVoters: 2}, leader.Fitness{ReachableVoters: 2, Enforcing: true}, 3 * second},
	} {
		t.Run(name, func(t *testing.T) {
			w, a, b := settled(t)
			a.fitness = c.a
			w.run(2 * second)
			b.fitness = c.b
			w.await(b, c.after, c.after+2*second)
			a.fitness = c.b
			w.run(5 * second)
			clear(w.writes)
			w.run(aMinute)
			wantEpochs(t, w, "a/1/1", "b/2/1")
			if n := w.writes[leader.Register]; n != 0 {
				t.Errorf("%d transfer requests between equals", n)
			}
		})
	}
}

func TestReplicasThatLoseAVoterTogetherDoNotHandOver(t *testing.T) {
	w, a, b := settled(t)
	a.fitness.ReachableVoters = 1
	w.run(2 * second)
	for range 10 {
		b.fitness.ReachableVoters = 2 // b notices each change at a different time from the leader.
		w.run(2 * second)
		a.fitness.ReachableVoters = 2
		w.run(5 * second)
		a.fitness.ReachableVoters = 1
		w.run(2 * second)
		b.fitness.ReachableVoters = 1
		w.run(5 * second)
	}
	wantEpochs(t, w, "a/1/1")
}

func TestADeadReplicasTransferRequestIsIgnored(t *testing.T) {
	w, a, b := settled(t)
	b.fitness.ReachableVoters = 2
	for w.registrations["b"].Transfer.Counter == 0 {
		w.tick()
	}
	b.elector = nil
	w.run(aMinute)
	w.start(a)
	w.run(aMinute)
	wantEpochs(t, w, "a/1/1", "a/3/1")
}

func TestTheLeaderReturnsOnlyIfItsSuccessorNeverComes(t *testing.T) {
	w, a, b := settled(t)
	b.fitness.ReachableVoters = 2
	for end := w.now + aMinute; w.valid(a) && w.now < end; {
		w.tick()
	}
	b.elector = nil
	w.await(a, 4*second, 4*second+atOnce)
	w.run(aMinute)
	wantEpochs(t, w, "a/1/1", "a/1/2")
}

func TestADeletedRegistrationComesBack(t *testing.T) {
	w, _, _ := settled(t)
	clear(w.registrations)
	w.announce()
	w.run(atOnce)
	if len(w.registrations) != 2 {
		t.Errorf("the registrations are %v", w.registrations)
	}
}
