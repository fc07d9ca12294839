package guard

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	ms     = time.Millisecond
	second = time.Second
	grace  = 30 * second
)

func at(d time.Duration) clock.Time { return clock.Time(time.Hour + d) }

func claim(term uint64) contract.Claim { return contract.Claim{Holder: "eu/1", Term: term} }

// lease is borrowed as 9.8 s to run, and 29.4 s to have stopped.
func lease(term uint64) wire.Answer {
	return wire.Answer{Run: 10 * second, Stop: 30 * second, Claim: claim(term)}
}

// terminateAt is a third of the way from the one to the other.
const terminateAt = 9800*ms + 19600*ms/3

func pin(term uint64) wire.Answer { return wire.Answer{Pinned: true, Claim: claim(term)} }

func running(t *testing.T) *State {
	t.Helper()
	s := &State{}
	s.ApplyAnswer(at(0), lease(1))
	wantOrders(t, s, 0, Actions{Open: true, Next: at(9800 * ms)})
	return s
}

func wantOrders(t *testing.T, s *State, now time.Duration, want Actions) {
	t.Helper()
	if got := s.Step(at(now), grace); got != want {
		t.Fatalf("at %v the orders are %+v, want %+v", now, got, want)
	}
}

func TestANewPodIsHeldAndNothingIsSignalled(t *testing.T) {
	s := &State{}
	wantOrders(t, s, 0, Actions{})
	s.ApplyAnswer(at(0), wire.Answer{Reason: "a standby"})
	wantOrders(t, s, time.Hour, Actions{})
	s.ApplyAnswer(at(time.Hour), lease(1))
	wantOrders(t, s, time.Hour+10*second, Actions{}) // The answer took longer than the lease.
}

func TestALapseShutsTheGateThenTerminatesThenKills(t *testing.T) {
	s := running(t)
	wantOrders(t, s, 9800*ms, Actions{Next: at(terminateAt)})
	wantOrders(t, s, terminateAt, Actions{Terminate: true, Next: at(29400 * ms)})
	s.ApplyAnswer(at(25*second), lease(1))
	wantOrders(t, s, 25*second, Actions{Next: at(29400 * ms)})
	wantOrders(t, s, 29400*ms, Actions{Kill: true})
	if !s.Gone(at(30 * second)) {
		t.Fatal("the stop did not end")
	}
	wantOrders(t, s, 30*second, Actions{Open: true, Next: at(34800 * ms)})
}

func TestAfterAStopWhateverStartsLateIsKilled(t *testing.T) {
	s := running(t)
	s.Step(at(time.Minute), grace)
	s.Step(at(2*time.Minute), grace)
	s.Gone(at(2 * time.Minute))
	wantOrders(t, s, time.Hour, Actions{KillLateStarters: true})
}

func TestAShortGraceIsNotStretched(t *testing.T) {
	s := running(t)
	s.Step(at(9800*ms), second)
	if o := s.Step(at(terminateAt), second); !o.Terminate || o.Next != at(terminateAt+second) {
		t.Errorf("the orders are %+v", o)
	}
}

func TestAGuardThatWasAwayAsksOnceMore(t *testing.T) {
	s := running(t)
	wantOrders(t, s, time.Minute, Actions{Next: at(time.Minute + finalQuestionTime)})
	unheard := *s
	wantOrders(t, &unheard, time.Minute+finalQuestionTime, Actions{Terminate: true, Kill: true})
	if unheard.Gone(at(time.Minute + second)) {
		t.Error("the stop ended while a container could still be starting")
	}
	s.ApplyAnswer(at(time.Minute), lease(1))
	wantOrders(t, s, time.Minute+finalQuestionTime, Actions{Open: true, Next: at(time.Minute + 9800*ms)})
}

func TestPins(t *testing.T) {
	elsewhere := lease(2)
	elsewhere.Claim.Holder = "eu/2"
	for name, c := range map[string]struct {
		answers  []wire.Answer
		disarmed bool
	}{
		"a pin disarms": {[]wire.Answer{lease(2), pin(2)}, true},
		"a replica that lacks the pin does not undo it": {[]wire.Answer{pin(2), lease(2), lease(1), {}}, true},
		"a higher term ends it":                         {[]wire.Answer{pin(2), lease(3)}, false},
		"so does the same term of a new store":          {[]wire.Answer{pin(2), elsewhere}, false},
		"a replica that lacks its end does not undo it": {[]wire.Answer{pin(2), lease(3), lease(2), pin(2)}, false},
	} {
		s := &State{}
		for _, a := range c.answers {
			s.ApplyAnswer(at(0), a)
		}
		if got := s.Allows(at(time.Hour)); got != c.disarmed {
			t.Errorf("%s: an hour later the pod may run: %t", name, got)
		}
	}
}

func TestWhateverItHearsThePodIsKilledInTimeForTheLongestLease(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
		s, alive, stopBy := &State{}, false, clock.Time(0)
		for now := at(0); now < at(3*time.Minute); {
			if r.IntN(12) == 0 {
				asked, run := now.Add(-upTo(5*second)), upTo(12*second)-2*second
				a := wire.Answer{Run: run, Stop: run + upTo(5*second)}
				if s.ApplyAnswer(asked, a); run > 0 {
					stopBy = max(stopBy, asked.Add(a.Stop))
				}
			}
			o := s.Step(now, upTo(10*second))
			if o.Open && (now >= stopBy || s.Stopping()) {
				t.Fatalf("seed %d: the gate is open with no lease", seed)
			}
			if alive = (alive || o.Open) && !o.Kill; !alive {
				s.Gone(now)
			} else if now > stopBy.Add(finalQuestionTime) {
				t.Fatalf("seed %d: the pod runs %v past its stop time", seed, now.Sub(stopBy))
			}
			if now = now.Add(1 + upTo(second)); o.Next != 0 {
				now = min(now, o.Next)
			}
		}
	}
}
