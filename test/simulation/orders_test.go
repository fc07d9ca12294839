package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestASwitchPlacedInAnyClusterMovesTheGroupOnce(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		well := s.c.makeUnhealthy()
		s.pass(second)
		in := s.sites[s.seed%3]
		err := in.order(order.Request{Action: order.Switch, Cluster: "c"})
		s.must(err != nil && strings.Contains(err.Error(), "a check fails"), "a switch to an unfit cluster gave %v", err)
		well()
		s.pass(second)
		s.orders(in, order.Switch, "c")
		s.becomes("c", s.grace+second)
		s.done(in)
		s.stays("c", 2*time.Minute)
		s.moved("c")
	})
}

func TestAPauseSurvivesRestartsAndHoldsTheGroupUntilResumed(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.orders(s.b, order.Pause, "")
		s.pass(second)
		for _, n := range s.nodes {
			n.crash()()
		}
		s.a.makeUnhealthy()
		s.stays("a", time.Minute)
		s.blocked(s.a, handover.ReasonPaused)
		s.a.kill()
		s.stays("", 2*hold)
		s.orders(s.b, order.Resume, "")
		s.becomes("b", 2*second)
	})
}

func TestAPausedActiveThatLapsedTakesItsSeatBack(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.orders(s.b, order.Pause, "")
		s.pass(second)
		back := s.a.isolate()
		s.becomes("", hold)
		s.stays("", hold)
		back()
		s.becomes("a", 3*second)
	})
}

func TestADrainedClusterGivesItsGroupsUpAndTakesNoneBack(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.failback, s.damping.MinInterval = 5*second, 0 }), func(s *scenario) {
		s.orders(s.c, order.Drain, "a")
		s.becomes("b", s.grace+second)
		s.done(s.c)
		s.stays("b", 30*second)
		s.b.makeUnhealthy()
		s.becomes("c", s.grace+second)
		s.orders(s.b, order.Resume, "a")
		s.becomes("a", 10*second)
	})
}

func TestForce(t *testing.T) {
	t.Run("is refused while the active renews, or a quorum is reachable", func(t *testing.T) {
		runScenario(t, witnessed(), func(s *scenario) {
			s.must(s.b.force() != nil, "force was accepted beside a running active")
			s.a.kill()
			s.pass(s.ttl + 2*second)
			s.must(s.b.force() != nil, "force was accepted with a quorum")
		})
	})
	t.Run("runs without a quorum, and wins the seat when one returns", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			back := s.a.kill()
			s.pass(hold)
			s.must(s.b.force() == nil, "force was refused")
			s.becomes("b", second)
			s.b.leaderNode().evict()()
			s.stays("b", time.Minute)
			back()
			s.await("b to win", 2*hold, func() bool { return s.b.phase() == handover.Active })
			s.done(s.b)
			s.convergesOn("b")
			s.must(strings.Count(strings.Join(s.check.starts, ""), "b") == 1, "b did not run without a break: %v", s.check.starts)
		})
	})
	t.Run("is forgotten by a leader that is deposed before it is stored", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			s.a.kill()
			s.pass(hold)
			old := s.b.leaderNode()
			back := old.cutFromAPI()
			s.must(s.b.force() == nil, "force was refused")
			s.pass(6 * second)
			back()
			s.pass(5 * second)
			s.must(s.b.leaderNode() != old && !s.b.runs(), "a webhook still has leave to run")
		})
	})
	t.Run("is forgotten with the store that it was in", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			s.a.kill()
			s.pass(hold)
			s.must(s.b.force() == nil, "force was refused")
			s.becomes("b", second)
			s.b.loseStore()
			s.await("b to stop", s.grace+2*second, func() bool { return !s.b.runs() })
		})
	})
	t.Run("makes an active that hears of it yield", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			back := s.a.isolate()
			s.pass(hold)
			s.must(s.b.force() == nil, "force was refused")
			s.becomes("ab", second) // The operator was wrong.
			back()
			s.becomes("b", s.grace+2*second)
			s.convergesOn("b")
		})
	})
	t.Run("can name new voters, above every term known", func(t *testing.T) {
		runScenario(t, trio(), func(s *scenario) {
			s.a.kill()
			s.c.kill()
			s.pass(hold)
			s.b.setVoters("b")
			s.must(s.b.force("b") == nil, "force was refused")
			s.done(s.b)
			s.stays("b", hold)
			s.must(s.b.phase() == handover.Active && s.b.status().Term > 1, "b has %+v", s.b.status())
			s.everywhere(func(site *site) { site.setVoters("a", "b", "c") })
			s.convergesOn("b")
		})
	})
	t.Run("fills a second seat whose voters are gone", func(t *testing.T) {
		runScenario(t, trio().with(func(s *setup) { s.maxActive = 2 }), func(s *scenario) {
			s.a.rebuild()
			s.b.rebuild()
			s.heal()
			s.converge(2*time.Minute, second)
			s.must(s.check.forced, "it came to rest with no operator")
		})
	})
}

func TestP1_DeletingTheGroupLeavesTheActiveRunningAndTheStandbyParked(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		apply := s.a.deleteGroup()
		s.stays("a", 2*second)
		s.must(s.a.leaderNode().enforcer.verdict.Name == "", "a still has a verdict")
		s.blocked(s.b, handover.ReasonPinned)
		for _, n := range s.nodes {
			n.crash()()
		}
		back := s.a.isolate()
		s.stays("a", 5*hold)
		back()

		apply() // P2
		s.stays("a", 5*second)
		s.must(!s.b.record().Pinned && s.b.record().Base.Term > 1, "b's voter has %+v", s.b.record())
		s.a.isolate()
		s.becomes("b", hold+2*second)
	})
}

func TestP2_AVoterThatMissedTheEndOfAPinBlocksNoFailover(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		apply := s.a.deleteGroup()
		s.stays("a", 2*second)
		s.block(s.a.nodes, s.b.nodes, true)
		apply()
		s.stays("a", 5*second)
		s.must(s.b.record().Pinned, "b's voter has %+v", s.b.record())
		s.a.kill()
		s.becomes("b", hold+2*second)
	})
}

func TestP1_ADeletionThatNoQuorumHearsOfIsALapse(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.isolate()
		s.a.deleteGroup()
		s.becomes("b", hold+2*second)
		s.convergesOn("b")
	})
}

func TestP1_ForceTakesAPinnedSeat(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.deleteGroup()
		s.pass(2 * second)
		s.a.kill()
		s.stays("", 2*hold)
		s.must(s.b.force() == nil, "force was refused")
		s.done(s.b)
		s.stays("b", hold)
		s.must(s.b.phase() == handover.Active, "b is %s", s.b.phase())
	})
}
