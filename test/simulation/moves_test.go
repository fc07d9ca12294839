package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestACutOffActiveStopsBeforeTheNextStartsAndRejoinsAsAStandby(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.isolate()
		s.stays("a", s.ttl-2*second)
		s.becomes("b", hold-s.ttl+4*second)
		s.stays("b", time.Minute)
		s.convergesOn("b")
		s.moved("b")
		s.must(s.a.status().History[0].Cause == handover.CauseLost, "a's history is %+v", s.a.status().History)
	})
}

func TestTheActiveStaysWhileBothClustersReachTheThird(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.b.setPolicy(pick(s.world, builtin, prefersSelf))
		for _, cut := range []func() healFunc{
			func() healFunc { return s.block(s.a.nodes, s.b.nodes, true) },
			func() healFunc { return s.block(s.a.nodes, s.b.nodes, false) },
			func() healFunc { return s.block(s.b.nodes, s.a.nodes, false) },
		} {
			end := cut()
			s.stays("a", 2*hold)
			end()
		}
	})
}

func TestAPairWithNoWitness(t *testing.T) {
	t.Run("the active stays when the standby dies", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			s.b.kill()
			s.stays("a", 3*hold)
		})
	})
	t.Run("the standby waits for force when the active dies, and says so", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			s.a.kill()
			s.stays("", 3*hold)
			blocked := s.b.status().Blocked
			s.must(blocked.Reason == handover.ReasonNoQuorum && strings.Contains(blocked.Message, "b cannot tell whether it still runs"), "b says %v", blocked)
		})
	})
	t.Run("the standby takes over from an active that is unhealthy but talks", func(t *testing.T) {
		runScenario(t, pair(), func(s *scenario) {
			s.a.makeUnhealthy()
			s.becomes("b", s.grace+second)
		})
	})
}

func TestTheActiveStaysWhenEveryClusterIsUnhealthy(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.b.makeUnhealthy()
		s.pass(second)
		s.a.makeUnhealthy()
		s.stays("a", time.Minute)
		s.blocked(s.a, handover.ReasonNoFitStandby)
	})
}

func TestAFlappingActiveCausesOneFailover(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		for range 6 {
			well := s.a.makeUnhealthy()
			s.pass(30 * second)
			well()
			s.pass(30 * second)
		}
		s.moved("b")
	})
}

// failWhenActive has each cluster's pods never become ready, which its checks notice after a while.
func (s *scenario) failWhenActive(clusters []*site, d time.Duration) {
	since := map[*site]time.Duration{}
	for end := s.now + d; s.now < end; s.pass(second) {
		for _, c := range clusters {
			if !c.app.on {
				since[c] = s.now
			}
			c.broken = true
			if sick := s.now-since[c] > 10*second; sick != c.unhealthy {
				c.unhealthy = sick
				c.healthChanged()
			}
		}
	}
}

func TestATakeoverThatNeverBecomesReady(t *testing.T) {
	fleet := trio().with(func(s *setup) { s.damping.MinInterval = 15 * second })
	t.Run("goes on to the next fit cluster, even from the first start", func(t *testing.T) {
		runScenarioFromStart(t, fleet, func(s *scenario) {
			s.failWhenActive([]*site{s.a, s.b}, time.Minute)
			s.moved("abc")
		})
	})
	t.Run("is tried a bounded number of times, until a reset", func(t *testing.T) {
		runScenarioFromStart(t, fleet, func(s *scenario) {
			s.failWhenActive(s.clusterSites(), 4*time.Minute)
			s.moved("abca")
			s.blocked(s.b, handover.ReasonBudgetSpent)
			s.orders(s.b, order.Reset, "")
			s.becomes("b", 10*second)
		})
	})
}

func TestAHandoverThatLosesItsCauseOrItsTarget(t *testing.T) {
	fleet := witnessed().with(func(s *setup) { s.grace, s.mixed, s.cron = 5*second, true, 10*second })
	midway := func(s *scenario) healFunc {
		well := s.a.makeUnhealthy()
		s.await("a to begin", 2*second, func() bool { return s.a.phase() == handover.Stopping })
		s.pass(s.between(0, 4*second))
		return well
	}
	t.Run("is finished if the old active recovers", func(t *testing.T) {
		runScenario(t, fleet, func(s *scenario) {
			midway(s)()
			s.convergesOn("b")
		})
	})
	t.Run("goes back if the new one dies", func(t *testing.T) {
		runScenario(t, fleet, func(s *scenario) {
			midway(s)
			s.b.kill()
			s.await("a to run again", 15*second, func() bool { return s.a.phase() == handover.Active && s.a.app.on && s.a.cronJob.on })
			s.must(s.a.blue.on, "a parked the copy that had no successor")
		})
	})
}

func TestAHandoverSurvivesACrashAtEachStep(t *testing.T) {
	fleet := witnessed().with(func(s *setup) { s.cron, s.grace = 2*second, 500*ms })
	for victim := range 3 {
		for first := 1; first <= 36; first += seeds {
			runScenario(t, fleet, func(s *scenario) {
				s.sites[victim].leaderNode().crashAtStep(first + s.seed)
				s.a.makeUnhealthy()
				s.becomes("b", 2*hold)
				s.pass(5 * second)
				s.convergesOn("b")
				for _, c := range s.clusterSites() {
					status := c.status()
					s.must(status.History[0].To == "b" && status.History[0].Cause == handover.CauseUnhealthy && status.AttemptsLeft == 2,
						"%s has %d attempts left, and the history %+v", c.name, status.AttemptsLeft, status.History)
				}
			})
		}
	}
}

func TestTwoUnhealthyActivesMoveOneAtATime(t *testing.T) {
	fleet := pair().with(func(s *setup) {
		s.clusters, s.witnesses, s.maxActive, s.damping.MinInterval = []string{"a", "b", "c", "d"}, []string{"w"}, 2, 0
	})
	runScenario(t, fleet, func(s *scenario) {
		s.a.makeUnhealthy()
		s.b.makeUnhealthy()
		s.await("both to move", time.Minute, func() bool {
			s.must(slices.ContainsFunc(s.clusterSites(), func(c *site) bool { return c.app.on }), "both moved at once")
			return s.active() == "cd"
		})
	})
}

func TestClustersThatDisagreeHaveOneActiveAndSaySo(t *testing.T) {
	for name, differ := range map[string]func(s *scenario){
		"each wants the seat":    func(s *scenario) { s.a.setPolicy(prefersSelf); s.b.setPolicy(builtin); s.b.reverseClusters() },
		"each offers the seat":   func(s *scenario) { s.a.setPolicy(prefersOthers); s.b.setPolicy(builtin) },
		"each prefers the other": func(s *scenario) { s.a.reverseClusters() },
		"one wants two actives":  func(s *scenario) { s.b.setMaxActive(2); s.check.limit = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			runScenarioFromStart(t, witnessed(), func(s *scenario) {
				differ(s)
				one := func() bool { return len(s.active()) == 1 }
				s.await("a first decision", 15*second, one)
				s.pass(hold)
				s.await("one active", 15*second, one)
				for _, c := range s.clusterSites() {
					s.must(len(c.status().Differences) == 1, "%s reports the differences %v", c.name, c.status().Differences)
				}
				// An empty seat whose last holder never ended its term must be filled too.
				s.site(s.active()).loseStore()
				s.becomes("", 5*second)
				s.await("one active", hold+15*second, one)
				s.pass(hold)
			})
		})
	}
}

func TestALowerMaxActiveCountsWhileItsClusterKeepsASeat(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.b.setMaxActive(2)
		s.check.limit = 1
		s.block(s.a.nodes, s.b.nodes, true)
		s.block(s.a.nodes, s.c.nodes, true)() // Whatever b makes of a's gossip, the witness still renews a.
		s.stays("a", 3*hold)
	})
}

// The second seat has had a term, so it no longer needs every voter (C4).
func TestL3_ALoweredMaxActiveCountsUntilItsClusterMustHaveStopped(t *testing.T) {
	cut := func(s *scenario) { s.block(s.a.nodes, s.b.nodes, true) }
	isolate := func(s *scenario) { s.a.isolate() }
	restart := func(s *scenario) { s.b.kill()() }
	for name, c := range map[string]struct {
		faults []func(*scenario)
		active string
	}{
		"the link is cut, and the other restarts": {[]func(*scenario){cut, restart}, "a"},
		"it is cut off":                         {[]func(*scenario){isolate}, "b"},
		"it is cut off, and the other restarts": {[]func(*scenario){isolate, restart}, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, witnessed().with(func(s *setup) { s.maxActive, s.grace = 2, 30*second }), func(s *scenario) {
				s.a.setMaxActive(1)
				s.pass(3 * time.Minute)
				s.stays("a", second)
				s.check.limit = 1
				for _, fault := range c.faults {
					fault(s)
				}
				s.pass(time.Minute)
				s.stays(c.active, time.Minute)
			})
		})
	}
}

func TestL3_ASecondSeatWaitsForTheHoldOfAClusterThatAllowedOne(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.maxActive, s.grace = 2, 30*second }), func(s *scenario) {
		s.a.setMaxActive(1)
		s.pass(3 * time.Minute)
		s.check.limit = 1
		s.a.isolate()
		s.becomes("", time.Minute)
		s.check.limit = 2
		s.becomes("bc", time.Minute)
	})
}

func TestSeveralSeatsFailOverTogether(t *testing.T) {
	fleet := pair().with(func(s *setup) { s.clusters, s.witnesses, s.maxActive = []string{"a", "b", "c", "d"}, []string{"w"}, 2 })
	runScenario(t, fleet, func(s *scenario) {
		s.a.isolate()
		s.b.isolate()
		s.becomes("cd", hold+10*second)
		s.convergesOn("cd")
	})
}

func TestLoweringMaxActiveStopsOneClusterAndNeverTheOther(t *testing.T) {
	for _, spare := range []string{"a", "b"} {
		runScenario(t, trio().with(func(s *setup) { s.maxActive = 2 }), func(s *scenario) {
			s.c.makeUnhealthy()
			s.pass(second)
			s.site(spare).makeUnhealthy()
			s.pass(second)
			for _, c := range s.clusterSites() {
				c.changeSpec("maxActive 1", func(spec *handover.Spec) { spec.MaxActive = 1 }, nil)
			}
			stays := strings.Trim("ab", spare)
			s.becomes(stays, 5*second)
			s.stays(stays, 3*hold)
			s.moved("")
			s.must(s.site(stays).leader().Node().View(s.seat(0)).Mine, "%s has not moved to the first seat", stays)
		})
	}
}

func TestFailbackWaitsForAnUnbrokenPeriodOfFitness(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.failback, s.damping = 30*second, handover.Damping{Attempts: 3, RefillAfter: second} }), func(s *scenario) {
		well := s.a.makeUnhealthy()
		s.becomes("b", 5*second)
		well()
		s.stays("b", 25*second)
		well = s.a.makeUnhealthy()
		s.stays("b", second)
		well()
		s.stays("b", 28*second)
		s.becomes("a", 8*second)
		s.stays("a", time.Minute)
	})
}

func TestTheFirstDecisionGoesToTheClusterThatRunsTheWorkloads(t *testing.T) {
	for _, seats := range []int{1, 2} {
		runScenarioFromStart(t, trio().with(func(s *setup) { s.running, s.maxActive = "c", seats }), func(s *scenario) {
			slow := s.c.followerNode().lagVerdicts(second)
			s.c.makeAPIFlaky()
			s.await("a decision", time.Minute, func() bool {
				s.must(s.c.app.on, "the running copy was parked")
				if s.now > 3*second {
					slow()
					s.heal()
				}
				return s.whyNotConverged() == converged
			})
			s.must(strings.Contains(s.active(), "c"), "the app runs in %s", s.active())
		})
	}
}

func TestTheFirstDecisionWaitsAWhileForAPreferredClusterThatIsUnfit(t *testing.T) {
	for name, c := range map[string]struct {
		unfitFor time.Duration
		first    string
	}{"briefly": {10 * second, "a"}, "for long": {30 * second, "b"}} {
		t.Run(name, func(t *testing.T) {
			runScenarioFromStart(t, witnessed(), func(s *scenario) {
				s.a.refuseNewPods(quotaTooSmall)
				s.pass(c.unfitFor)
				s.a.refuseNewPods("")
				s.convergesOn(c.first)
				s.moved(c.first)
			})
		})
	}
}

func TestAnObservedGroupChangesNothingAndEnforcingItAdoptsWhatRuns(t *testing.T) {
	runScenarioFromStart(t, witnessed().with(func(s *setup) { s.running, s.observe = "b", true }), func(s *scenario) {
		s.stays("b", 5*second)
		well := s.b.makeUnhealthy()
		s.stays("b", 5*second)
		s.must(slices.Equal(s.b.status().Active, []string{"a"}), "b reports the actives %v", s.b.status().Active)
		well()
		for _, c := range s.clusterSites() {
			c.changeSpec("the mode Enforce", func(spec *handover.Spec) { spec.Rules.Observe = false }, nil)
			s.stays("b", s.between(0, 3*second))
		}
		s.stays("b", hold)
		s.convergesOn("b")
	})
}

func TestEachStrategyThroughASwitchAndAPartition(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.mixed = true }), func(s *scenario) {
		served := func(done func() bool) func() bool {
			return func() bool {
				s.must(s.a.ready(s.a.blue) || s.b.ready(s.b.blue), "no CreateBeforeDestroy copy is ready")
				return done()
			}
		}
		s.orders(s.a, order.Switch, "b")
		s.await("a to park its copy", 5*second, served(func() bool { return !s.a.blue.on }))
		s.pass(5 * second)
		s.must(s.a.spare.on, "the CreateOnly copy was parked unasked")
		s.orders(s.b, order.Park, "a")
		s.await("a to park the CreateOnly copy", second, func() bool { return !s.a.spare.on })

		s.b.isolate()
		s.await("a to take over", hold+3*second, served(func() bool { return s.active() == "a" }))
		s.pass(5 * second)
		s.must(s.b.blue.on && s.b.spare.on, "b stopped what may run on")
		s.convergesOn("a")
		s.must(s.b.spare.on, "the CreateOnly copy was parked unasked")
	})
}

func TestACronSlotRunsExactlyOnceThroughPlannedHandovers(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.cron = 5 * second }), func(s *scenario) {
		for _, to := range []string{"b", "a", "b", "a"} {
			s.pass(s.between(6*second, 11*second))
			s.orders(s.a, order.Switch, to)
			s.becomes(to, 5*second)
		}
		s.pass(6 * second)
		for slot := epoch.Add(5 * second); slot.Before(epoch.Add(s.now - second)); slot = slot.Add(5 * second) {
			s.must(s.check.slots[slot.Unix()] != nil, "the slot at %v never ran", slot.Sub(epoch))
		}
	})
}

func TestACronSlotThatACutOffActiveMayHaveRunIsSkipped(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.cron = 20 * second }), func(s *scenario) {
		s.pass(15*second - s.now)
		s.a.isolate()
		s.becomes("b", hold+2*second)
		s.pass(15 * second)
		s.must(s.check.slots[epoch.Unix()+20] == s.a && s.check.slots[epoch.Unix()+40] == s.b, "the slots ran in %v", s.check.slots)
	})
}

func TestACronSlotDoesNotRunAgainIfTheNewActiveForgetsTheLastReport(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.cron = 20 * second }), func(s *scenario) {
		s.pass(19*second - s.now)
		for _, n := range s.b.nodes {
			n.lagVerdicts(time.Hour) // b records its move, but marks and restores nothing.
		}
		s.pass(2 * second)
		s.orders(s.a, order.Switch, "b")
		s.await("b to record the move", 5*second, func() bool { return len(s.b.status().History) == 2 })
		s.pass(100 * ms)
		s.heal()
		s.a.kill()
		s.b.kill()()
		s.await("b to resume the CronJob", 10*second, func() bool { return s.b.cronJob.on })
		s.pass(second)
		s.must(s.check.slots[epoch.Unix()+20] == s.a, "the slots ran in %v", s.check.slots)
	})
}
