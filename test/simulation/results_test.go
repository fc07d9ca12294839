package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// These scenarios bring about the cases in which an order's result is hardest to tell. The checker judges each result.

func TestASwitchThatTakesOverAMinuteIsDone(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.grace, s.stopTimeout = 66*second, 2*time.Minute }), func(s *scenario) {
		in := s.sites[s.seed%3]
		s.orders(in, order.Switch, "b")
		s.pass(s.grace - second)
		s.waits(in, "b")
		s.done(in)
		s.moved("b")
	})
}

func TestASwitchWhoseTargetNeverBecomesReadyFails(t *testing.T) {
	for name, paused := range map[string]bool{"and the group moves on": false, "and a pause keeps the group there": true} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, trio(), func(s *scenario) {
				in := s.sites[s.seed%3]
				if s.b.broken = true; paused {
					s.orders(in, order.Pause, "")
				}
				s.orders(in, order.Switch, "b")
				s.pass(2 * time.Minute)
				s.waits(in, "Deployment/n/app")
				s.b.makeUnhealthy() // The checks do this after readyTimeout.
				s.fails(in, "a check fails")
			})
		})
	}
}

func TestASwitchFailsOnlyOnceTheHolderHasDroppedIt(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		first, other := s.a.nodes[0].crashWebhook(), s.a.nodes[1].crashWebhook() // The handover cannot begin without them.
		s.pass(100 * ms)
		s.orders(s.c, order.Switch, "b")
		s.pass(second)
		back := s.c.isolate()
		s.pass(order.SwitchTimeout + 5*second)
		s.waits(s.c, "without confirmation from a")
		first()
		other()
		s.becomes("b", s.grace+2*second)
		back()
		s.done(s.c)
	})
}

func TestASwitchThatALaterOneReplacesFailsAndMovesNothing(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		s.orders(s.b, order.Switch, "b")
		s.await("a to give the seat up", second, func() bool { return s.a.phase() == handover.Stopping })
		s.pass(500 * ms)
		s.orders(s.c, order.Switch, "c")
		s.done(s.c)
		s.fails(s.b, "the Switch order that was placed in c")
		s.moved("c")
	})
}

func TestADrainWaitsForAHandoverToItsCluster(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.grace = 10 * second }), func(s *scenario) {
		s.orders(s.b, order.Switch, "c")
		s.await("a to give the seat up", second, func() bool { return s.a.phase() == handover.Stopping })
		s.orders(s.a, order.Drain, "c")
		s.pass(5 * second)
		s.waits(s.a, "being handed over to c")
		s.done(s.a)
		s.fails(s.b, "the group went to a instead")
		s.pass(time.Minute)
		s.moved("a")
	})
}

func TestADrainInAClusterThatIsCutOffIsNotDone(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		back := s.c.isolate()
		s.orders(s.c, order.Drain, "a")
		s.stays("a", 3*hold)
		s.waits(s.c, "a")
		back()
		s.done(s.c)
	})
}

func TestADrainInALapsedClusterIsNotDone(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		back := s.a.isolate()
		s.becomes("b", 2*hold)
		s.a.setVoters("a", "b") // It is then half of the voters that must confirm the order.
		s.orders(s.a, order.Drain, "b")
		s.stays("b", hold)
		s.waits(s.a, "a has no lease")
		s.a.setVoters(s.voters...)
		back()
		s.becomes("a", 2*hold)
		s.done(s.a)
	})
}

func TestADrainIsNotDoneWhileItsClusterMayTakeOverFromADeadOne(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.orders(s.b, order.Pause, "")
		s.done(s.b)
		s.a.kill()
		s.pass(2 * hold)
		s.orders(s.b, order.Drain, "b")
		s.pass(10 * second)
		s.waits(s.b, "it may, as a does not answer")
	})
}

func TestAResetIsNotDoneInAClusterThatMissedTheMove(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.grace = 100 * ms }), func(s *scenario) {
		back := s.c.isolate()
		s.a.makeUnhealthy()
		s.becomes("b", 3*second)
		s.pass(200 * ms)
		s.orders(s.c, order.Reset, "")
		s.pass(2 * hold)
		s.waits(s.c, "")
		back()
		s.done(s.c)
	})
}

func TestADeadClusterCanBeDrained(t *testing.T) {
	for _, fleet := range []setup{pair(), trio()} {
		runScenario(t, fleet, func(s *scenario) {
			s.b.kill()
			s.orders(s.a, order.Drain, "b")
			s.done(s.a)
		})
	}
}

func TestAPauseIsDoneOnlyOnceItHasSpread(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		back := s.c.isolate()
		s.orders(s.c, order.Pause, "")
		s.pass(time.Minute)
		s.waits(s.c, "a, b")
		back()
		s.done(s.c)

		s.b.stopAPI()
		s.orders(s.a, order.Resume, "")
		s.done(s.a)
		s.must(strings.Contains(s.a.lastOrder.Message, "b has not confirmed"), "the order is %+v", s.a.lastOrder.Result)
	})
}

func TestAResumeThatLosesFails(t *testing.T) {
	for action, cluster := range map[order.Action]string{order.Pause: "", order.Drain: "c"} {
		t.Run(string(action), func(t *testing.T) {
			runScenario(t, trio(), func(s *scenario) {
				s.b.skew += time.Minute
				s.orders(s.b, action, cluster)
				s.orders(s.a, order.Resume, cluster)
				s.fails(s.a, "placed in b")
				s.orders(s.a, order.Resume, cluster)
				s.done(s.a)
			})
		})
	}
}

func TestAResumeEndsAForceThatItHadNotHeardOf(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		s.c.kill()
		back := s.b.isolate()
		s.dropping(isVote) // Or b would win the seat as soon as it is back.
		s.pass(hold)
		s.must(s.b.force() == nil, "force was refused")
		s.pass(2 * second)
		s.orders(s.a, order.Resume, "")
		s.pass(second)
		back()
		s.fails(s.b, "Resume")
		s.done(s.a)
		s.await("b to stop", s.grace+second, func() bool { return !s.b.runs() })
	})
}

func TestAParkIsDoneOnceTheClusterHasParked(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.mixed = true }), func(s *scenario) {
		s.orders(s.b, order.Switch, "b")
		s.done(s.b)
		back := s.a.isolate()
		s.orders(s.b, order.Park, "a")
		s.pass(time.Minute)
		s.waits(s.b, "a does not answer")
		back()
		s.done(s.b)
	})
}

func TestAResetIsDoneOnceTheActiveHasItsAttempts(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		well := s.a.makeUnhealthy()
		s.becomes("b", s.grace+3*second)
		well()
		s.pass(second)
		back := s.c.isolate()
		s.orders(s.c, order.Reset, "")
		s.pass(5 * second)
		s.waits(s.c, "b")
		back()
		s.done(s.c)
		s.must(s.b.status().AttemptsLeft == s.damping.Attempts, "b has %d attempts", s.b.status().AttemptsLeft)
	})
}

func TestAnOrderThatWasNeverStoredFailsAndDoesNothing(t *testing.T) {
	for action, cluster := range map[order.Action]string{order.Switch: "c", order.Drain: "a", order.Pause: ""} {
		t.Run(string(action), func(t *testing.T) {
			runScenario(t, trio(), func(s *scenario) {
				old := s.b.leaderNode()
				back := old.cutFromAPI()
				s.orders(s.b, action, cluster)
				s.fails(s.b, "before it had stored")
				back()
				s.pass(second)
				old.otherNode().evict()
				s.await("the old leader to lead again", 10*second, func() bool { return s.b.leader() == old.replica })
				s.convergesOn("a")
				s.moved("")
			})
		})
	}
}
