package simulation

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestS3_TheActiveRunsOnWithoutItsAPIServerAndItsSpeaker(t *testing.T) {
	for _, fleet := range []setup{pair(), witnessed()} {
		rehearse(t, fleet, func(s *scene) {
			s.a.stopAPI()
			s.stays("a", s.between(0, hold))
			s.a.speakerNode().evict()
			s.stays("a", 3*hold)
			s.heal()
			s.stays("a", hold)
		})
	}
}

func TestS3_AReplicaThatMissesAHandoverDoesNotBlockItForLong(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		stray := s.a.followerNode()
		stray.cutFromAPI()
		s.block([]*node{stray}, s.a.nodes, true)
		s.a.sicken()
		s.becomes("b", s.grace+hold+6*second)
		s.rests("b", "a")
	})
}

func TestS4_AReplicaThatReachesNoVoterBorrowsFromTheOther(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		follower := s.a.followerNode()
		s.block([]*node{follower}, s.a.outside(), true)
		s.stays("a", 3*hold)
		s.must(follower.enforcer.mayStart(), "its webhook has no validity")
	})
}

func TestS5_ASpeakerThatReachesNoPeerHandsOverAndNothingMoves(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		old := s.a.speakerNode()
		process := old.replica
		old.isolate()
		s.stays("a", 3*hold)
		s.must(s.a.speakerNode() != old && old.replica == process, "the speaker did not change, or restarted")
	})
}

func TestH5_TheSeatWaitsForAReplicaThatHearsLate(t *testing.T) {
	for _, lag := range []func(*node, time.Duration) mend{(*node).lagWatch, (*node).lagVerdicts} {
		rehearse(t, witnessed().with(func(s *setup) { s.grace = second }), func(s *scene) {
			lag(s.a.followerNode(), 1500*ms+time.Duration(s.take)*100*ms)
			s.pass(second)
			s.orders(s.a, order.Switch, "b")
			s.becomes("b", hold+10*second)
			s.rests("b")
		})
	}
}

func TestH5_APlannedHandoverGivesPodsTheirWholeGrace(t *testing.T) {
	rehearse(t, witnessed().with(func(s *setup) { s.grace, s.stopTimeout = time.Minute, 5*second }), func(s *scene) {
		s.orders(s.a, order.Switch, "b")
		took := s.becomes("b", time.Minute+second)
		s.must(took >= time.Minute, "the pods had only %v", took)
	})
}

func TestAVoterWhoseClockStopsOnlyWaitsLonger(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		wake := s.c.nodes[0].suspend()
		s.stays("a", time.Minute)
		s.a.isolate()
		wake()
		s.becomes("b", hold+3*second)
	})
}

func TestAFrozenActiveWakesWithNoValidity(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		for _, n := range s.a.nodes {
			n.freeze(true)
		}
		s.becomes("b", hold+2*second)
		s.rests("b")
		s.moved("b")
	})
}

// No lease can survive this. What is left to show is that the harm is brief.
func TestAnActiveWhosePauseIsHiddenFromItsClockStopsOnHearingOfItsSuccessor(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
		s.check.strict = false
		s.check.excuse("a clock stops")
		for _, n := range s.a.nodes {
			n.suspend()
		}
		s.becomes("b", hold+2*second)
		s.pass(second)
		s.heal()
		s.await("a to stand by", 2*second, func() bool { return s.a.phase() == handover.Standby && !s.a.app.on })
		s.rests("b")
	})
}

func TestChangingTheTTLMovesNothingAndShortensNoLease(t *testing.T) {
	rehearse(t, witnessed(), func(s *scene) {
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
