package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Each of these breaks a simpler version of the protocol.

func TestValidityThatArrivesLateGivesNoExtraTime(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		leader, follower := s.a.leaderNode(), s.a.followerNode()
		s.block([]*node{follower}, s.a.outside(), true)
		s.pass(3 * second)
		s.delay([]*node{leader}, []*node{follower}, 20*second)
		s.pass(3 * second)
		s.a.isolate()
		s.becomes("b", hold+2*second)
		s.stays("b", 20*second)
	})
}

func TestAnOldLeadersLateWriteDoesNotLand(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		// b's leader grants a vote for a higher term, and freezes with the write on its way.
		old := s.b.leaderNode()
		old.lagWrites(40 * second)
		s.a.setVoters("a", "b")
		s.pass(2 * second)
		thaw := old.freeze(true)
		s.await("a new leader", 6*second, func() bool { return s.b.leaderNode() != old })
		s.a.setVoters("a", "b", "c")
		s.a.makeUnhealthy()
		s.becomes("b", 10*second)
		s.stays("b", 40*second)
		thaw()
		s.stays("b", 5*second)
		s.must(s.b.record().Holder == s.b.id(), "b's voter has forgotten its own win: %+v", s.b.record())
	})
}

func TestAFailedCandidateReleasesNothing(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.b.setPolicy(prefersSelf)
		s.dropping(func(c *call, op seat.Op) bool { return c.answered && op.Kind == seat.Vote && !op.Probe })
		s.a.setVoters("a", "b")
		s.stays("a", 20*second)
		s.must(s.c.record().Term > 2, "a did not try again and again: %+v", s.c.record())
		s.must(s.c.record().Floor == 1, "a's first term was ended: %+v", s.c.record())
	})
}

func TestGraceThatGrowsBeforeTheVotersKnowDoesNotCount(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.delay(s.a.outside(), s.a.nodes, 6*second)
		s.pass(3 * second)
		s.block(s.a.nodes, s.a.outside(), false)
		s.a.setGrace(25 * second)
		s.becomes("b", hold+2*second)
	})
}

func TestDriftDoesNotOutrunALongStopTime(t *testing.T) {
	fleet := witnessed().with(func(s *setup) { s.ttl, s.grace, s.stopTimeout = 300*second, 300*second, 300*second })
	runScenarioFromStart(t, fleet, func(s *scenario) {
		for _, n := range s.nodes {
			if n.clock.rate = 1.01; n.site == s.a {
				n.clock.rate = 0.99
			}
		}
		s.a.guard.clock.rate = 0.99
		s.convergesOn("a")
		s.a.stopAPI()
		s.a.isolate()
		// A guard keeps asking, so its last answer comes as the lease ends on a's slow clock.
		for range 31 {
			r := s.a.leaderNode().replica
			permit, _ := r.group().Permit()
			s.a.guard.hear(r, permit)
			s.pass(10 * second)
		}
		s.becomes("b", 330*second)
	})
}

func TestShrinkingTheVotersOrRevertingHalfWayRevivesNoOldTerm(t *testing.T) {
	for _, voters := range [][]string{{"a", "b"}, {"a"}} {
		runScenario(t, witnessed(), func(s *scenario) {
			s.block(s.a.nodes, s.b.nodes, true) // b hears of a's terms only from the witness.
			s.a.setVoters(voters...)
			s.pass(time.Duration(s.seed/2) * 4 * second)
			if s.seed%2 == 1 {
				s.a.setVoters("a", "b", "w")
				s.pass(s.between(0, 2*second))
			}
			s.a.isolate()
			s.pass(3 * hold)
			s.a.setVoters("a", "b", "w")
			s.convergesOn("a", "b")
		})
	}
}

func TestAStaleHolderCannotRenewThroughAWipedVoter(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.block(s.a.nodes, s.b.nodes, true)
		reconnect := s.block(s.a.nodes, s.c.nodes, true)
		s.becomes("b", hold+2*second)
		s.pass(2 * second)
		s.block(s.b.nodes, s.c.nodes, true)
		s.c.loseStore()
		reconnect()
		s.pass(2 * hold)
		s.must(!slices.Contains(s.check.starts, "a"), "a ran again")
	})
}

func TestAHolderThatSendsButCannotHearLosesTheSeat(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.block(s.a.outside(), s.a.nodes, false)
		s.becomes("b", s.ttl+hold+3*second)
	})
}

func TestAVoterThatBackedTheLoserStillRenewsTheWinner(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		// Both standbys go for the seat. Only c itself hears c's request for votes.
		s.c.setPolicy(prefersSelf)
		s.dropping(func(c *call, op seat.Op) bool {
			return op.Kind == seat.Vote && (c.from.site == s.c && !op.Probe || c.from.site == s.b && s.c.record().Holder != s.c.id())
		})
		s.a.makeUnhealthy()
		s.becomes("b", 20*second)
		s.pass(5 * second)
		s.must(s.c.record().Holder == s.b.id(), "c still refuses the winner: %+v", s.c.record())
		s.a.kill()
		s.stays("b", 2*hold)
	})
}

func TestWinningAHigherTermKeepsTheOldOneRenewable(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		// Every voter grants the higher term, but a never hears, and goes on with the first.
		s.dropping(func(c *call, op seat.Op) bool { return c.answered && op.Kind == seat.Vote && !op.Probe })
		s.a.setVoters("a", "w")
		s.stays("a", 2*hold)
		s.must(s.c.record().Term > 1 && s.c.record().Base.Term == 1, "the witness has %+v", s.c.record())
	})
}

func TestAFlappingAPIServerDoesNotPutAFailoverOff(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		s.a.kill()
		for start := s.now; s.active() == ""; {
			s.must(s.now-start < 2*hold, "no failover came")
			up := s.c.stopAPI()
			s.pass(5 * second)
			up()
			s.pass(5 * second)
		}
	})
}

func TestADeposedLeaderDoesNotTakeItsSuccessorsWritesForARestore(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		old, id := s.a.leaderNode(), s.a.id()
		old.cutFromAPI()
		s.stays("a", hold)
		s.must(s.a.leaderNode() != old, "the other replica did not take over")
		s.must(old.replica.Node().Self() == id && old.replica.group().Phase() == handover.Active, "the old leader disowned its store")
	})
}
