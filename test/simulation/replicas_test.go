package simulation

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestS3_TheActiveRunsOnWithoutItsAPIServerAndItsLeader(t *testing.T) {
	for _, fleet := range []setup{pair(), witnessed()} {
		runScenario(t, fleet, func(s *scenario) {
			s.a.stopAPI()
			s.stays("a", s.between(0, hold))
			s.a.leaderNode().evict()
			s.stays("a", 3*hold)
			s.heal()
			s.stays("a", hold)
		})
	}
}

func TestS3_AReplicaThatMissesAHandoverDoesNotBlockItForLong(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		stray := s.a.followerNode()
		stray.cutFromAPI()
		s.block([]*node{stray}, s.a.nodes, true)
		s.a.makeUnhealthy()
		s.becomes("b", s.grace+hold+6*second)
		s.convergesOn("b", "a")
	})
}

func TestS4_AReplicaThatReachesNoVoterGetsItsLeaseFromTheOther(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		follower := s.a.followerNode()
		s.block([]*node{follower}, s.a.outside(), true)
		s.stays("a", 3*hold)
		s.must(follower.enforcer.mayStart(), "its webhook has no validity")
	})
}

func TestS5_ALeaderThatReachesNoPeerHandsOverAndNothingMoves(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		old := s.a.leaderNode()
		process := old.replica
		old.isolate()
		s.stays("a", 3*hold)
		s.must(s.a.leaderNode() != old && old.replica == process, "the leader did not change, or restarted")
	})
}

func TestH5_TheSeatWaitsForAReplicaThatHearsLate(t *testing.T) {
	for _, lag := range []func(*node, time.Duration) healFunc{(*node).lagWatch, (*node).lagVerdicts} {
		runScenario(t, witnessed().with(func(s *setup) { s.grace = second }), func(s *scenario) {
			lag(s.a.followerNode(), 1500*ms+time.Duration(s.seed)*100*ms)
			s.pass(second)
			s.orders(s.a, order.Switch, "b")
			s.becomes("b", hold+10*second)
			s.convergesOn("b")
		})
	}
}

func TestH5_APlannedHandoverGivesPodsTheirWholeGrace(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.grace, s.stopTimeout = time.Minute, 5*second }), func(s *scenario) {
		s.orders(s.a, order.Switch, "b")
		took := s.becomes("b", time.Minute+second)
		s.must(took >= time.Minute, "the pods had only %v", took)
	})
}

func TestAVoterWhoseClockStopsOnlyWaitsLonger(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		wake := s.c.nodes[0].suspend()
		s.stays("a", time.Minute)
		s.a.isolate()
		wake()
		s.becomes("b", hold+3*second)
	})
}

func TestAFrozenActiveWakesWithNoValidity(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		for _, n := range s.a.nodes {
			n.freeze(true)
		}
		s.becomes("b", hold+2*second)
		s.convergesOn("b")
		s.moved("b")
	})
}

// No lease can survive this. What is left to show is that the harm is brief.
func TestAnActiveWhosePauseIsHiddenFromItsClockStopsOnHearingOfItsSuccessor(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.check.strict = false
		s.check.breakAssumption("a clock stops")
		for _, n := range s.a.nodes {
			n.suspend()
		}
		s.becomes("b", hold+2*second)
		s.pass(second)
		s.heal()
		s.await("a to stand by", 2*second, func() bool { return s.a.phase() == handover.Standby && !s.a.app.on })
		s.convergesOn("b")
	})
}

func TestChangingTheTTLMovesNothingAndShortensNoLease(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		for _, ttl := range []time.Duration{3 * second, time.Minute, 3 * second} {
			s.a.setTTL(ttl)
			s.b.setTTL(ttl)
			s.stays("a", s.between(2*second, 5*second))
		}
		for _, n := range s.a.outside() {
			n.crash()() // A voter that restarts knows only the hold that it stored.
		}
		s.a.isolate()
		s.becomes("b", 70*second)
	})
}
