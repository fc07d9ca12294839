package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

func TestC1_TheVotersChangeOnALiveFleetAndNothingMoves(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.witnesses, s.voters = []string{"w"}, []string{"a", "b", "c"} }), func(s *scenario) {
		for _, voters := range [][]string{{"a", "b"}, {"c", "w"}, {"a", "b", "w"}} {
			s.everywhere(func(site *site) {
				site.setVoters(voters...)
				s.stays("a", s.between(0, 3*second))
			})
			s.stays("a", hold+4*second)
			sets := s.a.leader().Node().View(s.seat(0)).Base.Sets
			s.must(sets == seat.Sets(s.identify(voters)), "the voters are %v, not %v", sets, voters)
		}
		s.a.kill()
		s.c.kill()
		s.becomes("b", hold+2*second)
	})
}

func TestC2_TheOldVotersCountUntilTheLongestLeaseTheyGaveIsOver(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.ttl, s.voters = time.Minute, []string{"a"} }), func(s *scenario) {
		s.a.setTTL(3 * second)
		s.b.setTTL(3 * second)
		s.everywhere(func(site *site) { site.setVoters("a", "b", "w") })
		s.stays("a", 5*second)
		s.a.isolate()
		s.pass(2 * time.Minute)
		s.convergesOn("a", "b")
	})
}

func TestC3_TheActiveOfAPairTakesARebuiltStandbyInAsAVoter(t *testing.T) {
	runScenario(t, pair(), func(s *scenario) {
		back := s.b.rebuild()
		s.stays("a", 5*second)
		back()
		s.stays("a", hold+5*second)
		s.convergesOn("a")
		s.a.makeUnhealthy()
		s.becomes("b", 5*second)
	})
}

func TestC4_TheFirstTermWaitsForEveryVoterAndSaysForWhich(t *testing.T) {
	runScenarioFromStart(t, witnessed(), func(s *scenario) {
		s.c.kill()
		s.stays("", time.Minute)
		blocked := s.a.status().Blocked
		s.must(blocked.Reason == handover.ReasonNoQuorum && strings.HasSuffix(blocked.Message, "waits for w"), "a says %v", blocked)
		s.convergesOn("a")
	})
}

func TestC4_ClustersWhoseFleetsDifferCannotBothWinTheFirstTerm(t *testing.T) {
	runScenarioFromStart(t, witnessed(), func(s *scenario) {
		s.a.setVoters("a", "w")
		s.b.setVoters("b", "w")
		s.a.setPolicy(prefersSelf)
		s.b.setPolicy(prefersSelf)
		s.delay(s.a.nodes, s.b.nodes, 2*second)
		s.delay(s.b.nodes, s.a.nodes, 2*second)
		s.await("a winner", 20*second, func() bool { return s.active() != "" })
		s.block(s.a.nodes, s.b.nodes, true)
		s.stays(s.active(), 3*hold)
	})
}

func TestC5_ARestoredWitnessBecomesANewVoterBeforeItVotes(t *testing.T) {
	for _, inPlace := range []bool{true, false} {
		runScenario(t, witnessed(), func(s *scenario) {
			id := s.c.id()
			beforeAnyVote := s.c.backups[slices.IndexFunc(s.c.backups, func(b *stored) bool { return b.doc.Seats.Self == id })]
			s.block(s.a.nodes, s.b.nodes, true)
			s.stays("a", hold+second) // b's own voter is free by now.
			s.block(s.a.nodes, s.c.nodes, true)
			s.pass(s.between(0, 8*second))
			s.c.restoreStore(beforeAnyVote, inPlace)
			s.pass(2 * hold)
			s.must(s.c.id() != id, "the witness kept its id")
			s.moved("")
			s.convergesOn("a", "b")
		})
	}
}

func TestARebuiltOrRestoredActiveRejoinsAsAStandby(t *testing.T) {
	for name, harm := range map[string]func(a *site, backup *stored){
		"rebuilt":                func(a *site, _ *stored) { a.rebuild()() },
		"restored from a backup": func(a *site, backup *stored) { a.restoreStore(backup, false) },
		"from an etcd snapshot":  func(a *site, backup *stored) { a.restoreStore(backup, true) },
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, witnessed(), func(s *scenario) {
				id, backup := s.a.id(), s.a.store
				well := s.a.makeUnhealthy()
				s.becomes("b", 5*second)
				well()
				s.pass(3 * second)
				back := s.a.kill()
				harm(s.a, backup)
				s.stays("b", 5*second)
				back()
				s.stays("b", 2*hold)
				s.must(s.a.id() != id, "a kept its id")
				s.convergesOn("b")
				s.b.kill() // The new a is a full voter by now.
				s.becomes("a", hold+2*second)
			})
		})
	}
}

func TestC5_ALeaderNoticesThatItsStoreIsGoneThoughItHasNothingToWrite(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		id := s.b.id()
		s.b.loseStore()
		s.stays("a", 2*second)
		s.must(s.b.id() != "" && s.b.id() != id, "b's store is %q, and was %q", s.b.id(), id)
	})
}

func TestC5_ALeaderNoticesARestoreThatItsWatchTakesForLag(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		id, backup, leader := s.b.id(), s.b.store, s.b.leader()
		caughtUp := leader.node.lagWatch(time.Hour)
		leader.do(func() { leader.Node().RequestWrite() })
		s.stays("a", 100*ms)
		s.must(s.b.store != backup, "b wrote nothing")
		s.b.restoreStore(backup, true)
		caughtUp()
		s.stays("a", 12*second)
		s.must(s.b.id() != id, "b kept its id")
	})
}

func TestC5_AHolderNoticesThatItHasLostATermOfItsOwn(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.voters = []string{"w"} }), func(s *scenario) {
		id, backup := s.a.id(), s.a.store
		// No voter hears a reply from a after the backup, so none remembers a later write.
		s.block(s.b.nodes, s.a.nodes, true)
		s.intercept = func(c *call) time.Duration {
			if c.out.To == "a" && c.from.site != s.a {
				return never
			}
			return 0
		}
		s.a.setVoters("a", "w")
		s.await("a higher term", 5*second, func() bool { return s.c.record().Base.Term > 1 })
		back := s.a.kill()
		s.a.restoreStore(backup, true)
		s.check.strict = false
		back()
		s.await("a to take a new id", 10*second, func() bool { return s.a.id() != id })
	})
}

func TestC4_AFirstTermThatWasTriedWithOtherVotersStillComes(t *testing.T) {
	runScenarioFromStart(t, witnessed().with(func(s *setup) { s.voters = []string{"a", "b"} }), func(s *scenario) {
		s.dropping(func(c *call, op seat.Op) bool { return c.out.To == "b" && op.Kind == seat.Vote && !op.Probe })
		s.await("a to try", 10*second, func() bool { return s.a.record().Tried != "" })
		apart := s.block(s.a.nodes, s.b.nodes, true)
		for _, site := range s.sites {
			site.setVoters("a", "w")
		}
		s.pass(10 * second)
		apart()
		s.heal()
		s.convergesOn("a")
	})
}
