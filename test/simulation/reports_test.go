package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	core "github.com/baton-k8s/baton/pkg/workload"
)

// finishedMove waits until a cluster's latest move is to the given one and complete, and returns its outcome.
func (s *scenario) finishedMove(in *site, to string) handover.Outcome {
	s.t.Helper()
	s.await("the move to "+to+" to be complete", 2*hold, func() bool {
		history := in.status().History
		return len(history) > 1 && history[0].To == to && history[0].Outcome.Complete
	})
	return in.status().History[0].Outcome
}

func (s *scenario) millis() int64 { return epoch.Add(s.now).UnixMilli() }

func TestASlotWhoseJobHasNotStartedRunsOnTheNewActiveOrIsReported(t *testing.T) {
	for state, skipped := range map[core.SlotState]string{core.SlotPodless: "", core.SlotUnstarted: "CronJob/n/cron at 2027-01-15T08:00:30Z"} {
		runScenario(t, witnessed().with(func(s *setup) { s.cron, s.jobDelay, s.stoppedJobs = 30*second, 5*second, state }), func(s *scenario) {
			s.pass(31*second - s.now)
			s.orders(s.a, order.Switch, "b")
			outcome := s.finishedMove(s.a, "b")
			s.pass(10 * second)
			ran := s.check.slots[epoch.Unix()+30] == s.b
			s.must(outcome.Skipped == skipped && ran == (skipped == ""), "it ran in b: %t; the move skipped %q", ran, outcome.Skipped)
		})
	}
}

func TestEverySlotOfALongOutageIsReportedButTheOneThatRuns(t *testing.T) {
	killed, slowSwitch := func(s *scenario) { s.a.kill() }, func(s *scenario) { s.orders(s.a, order.Switch, "b") }
	for _, outage := range []func(*scenario){killed, slowSwitch} {
		runScenario(t, witnessed().with(func(s *setup) { s.grace, s.cron = 8*second, 2*second }), func(s *scenario) {
			outage(s)
			outcome := s.finishedMove(s.b, "b")
			s.pass(10 * second)
			s.must(strings.HasPrefix(outcome.Skipped, "CronJob/n/cron from "), "the move skipped %q", outcome.Skipped)
			s.check.noSlotIsLost()
		})
	}
}

func TestAPlannedMovesOutageBeginsWhenThePodsAreToldToStop(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.grace = 20 * second }), func(s *scenario) {
		s.orders(s.a, order.Switch, "b")
		s.await("a to park", 5*second, func() bool { return !s.a.app.on })
		down := s.millis()
		s.await("b to be ready", time.Minute, func() bool { return s.b.ready(s.b.app) })
		up := s.millis()
		o := s.finishedMove(s.a, "b")
		s.must(o.DownFrom == o.DownBy && near(o.DownBy, down) && near(o.UpAt, up), "it was down from %d to %d, and the move says %+v", down, up, o)
	})
}

func near(a, b int64) bool { return max(a-b, b-a) < 700 } // Wall clocks differ by up to 600 ms.

func TestTheOutageOfASilentActiveLiesWithinItsBounds(t *testing.T) {
	for _, fault := range []func(*site) healFunc{(*site).kill, (*site).isolate} {
		runScenario(t, witnessed(), func(s *scenario) {
			fault(s.a)
			s.await("a to stop", hold, func() bool { return !s.a.ready(s.a.app) })
			down := s.millis()
			o := s.finishedMove(s.b, "b")
			s.must(o.DownFrom < down+700 && down-700 < o.DownBy && near(o.DownBy-o.DownFrom, s.ttl.Milliseconds()), "it was down from %d, and the move says %+v", down, o)
		})
	}
}

func TestALapseThatEndsWithTheSameActiveIsInEveryClustersHistory(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.grace, s.cron = 30*second, 2*second }), func(s *scenario) {
		heal := s.a.isolate()
		s.await("a to park", hold, func() bool { return !s.a.app.on })
		down := s.millis()
		s.pass(7 * second)
		heal()
		s.await("a to be ready", 10*second, func() bool { return s.a.ready(s.a.app) })
		up := s.millis()
		s.await("b to hear of the outage", 10*second, func() bool { return len(s.b.status().Outages) == 1 })
		o := s.b.status().Outages[0]
		s.must(o.Cause == handover.CauseLapse && o.Cluster == "a" && near(o.BeganAt, down) && near(o.EndedAt, up) && o.Skipped != "" && len(s.b.status().History) == 1,
			"it was down from %d to %d, and the history has %+v", down, up, o)
	})
}

func TestAWorkloadThatLosesItsReadyPodsIsAnOutageAndAFaultThatStopsNothingIsNot(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		thaw := s.a.leaderNode().freeze(true)
		s.stays("a", 2*hold)
		thaw()
		s.stays("a", 5*second)
		for _, broken := range []bool{true, false} {
			s.a.broken = broken
			s.a.reconcileSoon()
			s.pass(3 * second)
		}
		outages := s.b.status().Outages
		s.must(len(outages) == 1 && outages[0].Cause == handover.CauseNotReady && near(outages[0].EndedAt-outages[0].BeganAt, 3000), "the history has %+v", outages)
	})
}

func TestAFailoverIsAnnouncedWithItsTime(t *testing.T) {
	runScenario(t, witnessed().with(func(s *setup) { s.grace = 30 * second }), func(s *scenario) {
		s.a.kill()
		s.await("the announcement", 8*second, func() bool { return s.b.status().Takeover.From == "a" })
		announced := s.b.status().Takeover
		s.await("b to win", time.Minute, func() bool {
			now := s.b.status().Takeover
			s.must(now.From == "" || now.At.Equal(announced.At) && now.To == "b", "the takeover was %+v, and is %+v", announced, now)
			return s.b.app.on
		})
		s.must(s.b.wall().Sub(announced.At).Abs() < 2*second, "it came at %v, and was announced for %v", s.b.wall(), announced.At)
	})
}

func TestNoFailoverIsAnnouncedForAnActiveThatOnlyTheVotersReach(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.block(s.a.nodes, s.b.nodes, true)
		for range 300 {
			s.pass(100 * ms)
			s.must(s.b.status().Takeover.From == "", "b announces %+v", s.b.status().Takeover)
		}
	})
}

func TestWithNoQuorumEachSideIsToldWhatItCanKnow(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.isolate()
		s.b.isolate()
		s.pass(2 * hold)
		for in, parts := range map[*site][]string{
			s.a: {"a ran it last, and stops the pods", "a cannot tell whether another cluster has taken over", "run the group here again: kubectl baton force g --to a"},
			s.b: {"It last ran in a", "b cannot tell whether it still runs there", "Do not force it yet"},
		} {
			err := in.order(order.Request{Action: order.Switch, Cluster: in.name})
			for _, part := range parts {
				s.must(err != nil && strings.Contains(err.Error(), part), "%s answers a switch with %v", in.name, err)
			}
		}
	})
}
