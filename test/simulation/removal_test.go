package simulation

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

func TestP3_RemovingBatonLeavesTheActiveRunningAndTheStandbyParked(t *testing.T) {
	for name, fleet := range map[string]setup{
		"with a witness": witnessed(), "two clusters": witnessed().with(func(s *setup) { s.witnesses = nil }),
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, fleet, func(s *scenario) {
				install := s.a.uninstall()
				s.stays("a", 3*hold)
				s.must(s.a.leader() == nil && s.a.guard.state.Disarmed, "a's guard has %+v", s.a.guard.state)
				install()
				s.stays("a", hold)
				s.must(s.a.guard.leased() && !s.b.record().Pinned, "a's guard has %+v, and b's voter %+v", s.a.guard.state, s.b.record())
			})
		})
	}
}

func TestP3_OneOtherVoterIsEnough(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.block(s.a.nodes, s.b.nodes, true)
		s.a.uninstall()
		s.stays("a", 3*hold)
	})
}

func TestP3_ARemovalThatNoQuorumHearsOfIsALapse(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.isolate()
		s.a.uninstall()
		s.becomes("b", hold+2*second)
		s.stays("b", hold)
	})
}

func TestP2_AGuardIsArmedAgainOnceThePinEnds(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		apply := s.a.deleteGroup()
		s.stays("a", 2*second)
		apply()
		s.stays("a", 5*second)
		s.a.stopAPI()
		s.a.isolate()
		s.becomes("b", hold+2*second)
	})
}

func TestP4_BatonInstalledAgainWithANewStoreStopsNothing(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		install := s.a.uninstall()
		s.stays("a", 2*hold)
		s.a.loseStore()
		s.a.history = nil
		s.check.noMoveUnder = "a second installation"
		install()
		s.stays("a", hold)
		s.check.noMoveUnder = ""
		s.convergesOn("a")
		s.must(s.a.guard.leased(), "a's guard has %+v", s.a.guard.state)
	})
}

// This is the procedure for a full voter, in docs/limits.md.
func TestP4_AnActivesStoreIsEmptiedWithNoOutage(t *testing.T) {
	for name, fleet := range map[string]setup{"with a witness": witnessed(), "three clusters": trio(), "two clusters": pair()} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, fleet.with(func(s *setup) { s.mixed, s.cron = true, 5*second }), func(s *scenario) {
				setVoters := func(voters ...string) {
					s.everywhere(func(site *site) { site.setVoters(voters...) })
					s.await("the voters to settle", 3*hold, func() bool { return s.whyNotConverged() == converged })
				}
				old := s.a.id()
				s.check.noMoveUnder = "the emptying of a store"
				if len(s.sites) == 2 {
					setVoters("b")
				}
				apply := s.a.deleteGroup()
				s.blocked(s.b, handover.ReasonPinned)
				s.pass(s.between(second, 2*s.ttl))
				serving := func(condition func() bool) func() bool {
					return func() bool {
						for _, n := range s.a.nodes {
							g := n.replica.group()
							s.must(g != nil && g.Serving(n.replica.now()), "%s would turn traffic away", n.pod)
							s.must(n.enforcer.verdict.Actions.DestroyBeforeCreate != contract.Park, "%s would park what is applied", n.pod)
						}
						return condition()
					}
				}
				s.a.loseStore()
				at := s.now + s.between(second, 2*hold)
				s.await("a new store", 3*hold, serving(func() bool { return s.a.id() != "" && s.now >= at }))
				apply()
				s.await("a to win its seat", 3*hold, serving(func() bool { return s.a.phase() == handover.Active }))
				setVoters(s.voters...)
				s.must(s.a.id() != old && s.a.guard.leased(), "a is %s, and its guard has %+v", s.a.id(), s.a.guard.state)

				s.check.noMoveUnder = ""
				if len(s.sites) > 2 {
					s.a.kill()
					s.becomes("b", hold+2*second)
				}
			})
		})
	}
}

func TestP3_TheStoreMayGoWithTheNamespaceBeforeTheSeatIsPinned(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.uninstall()
		s.a.loseStore()
		for _, n := range s.a.nodes {
			n.cutFromAPI() // A namespace that is being deleted takes no new store.
		}
		s.a.leaderNode().evict() // The follower, which goes by its watch alone, must pin the seat.
		s.stays("a", 3*hold)
	})
}
