package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

const quotaTooSmall = "ResourceQuota n/compute has no room for the guards"

func (s *site) refuseNewPods(cause string) {
	s.cannotStart = cause
	s.reconcileSoon()
}

func TestAHolderThatCannotStopTakesTheGroupBackAndTheOrderFails(t *testing.T) {
	for action, cluster := range map[order.Action]string{order.Switch: "b", order.Drain: "a"} {
		t.Run(string(action), func(t *testing.T) {
			runScenario(t, trio().with(func(s *setup) { s.cron = 5 * second }), func(s *scenario) {
				in := s.sites[s.seed%3]
				allow := s.a.refuseDeletions()
				s.orders(in, action, cluster)
				s.fails(in, deletionDenied)
				s.await("a to run all of the group again", 2*second, func() bool { return s.a.phase() == handover.Active && s.a.cronJob.on })
				s.stays("a", 2*order.SwitchTimeout)
				allow()
				s.stays("a", 2*order.SwitchTimeout)
				s.convergesOn("a")
				s.moved("")
				move := s.b.status().History[0]
				s.must(move.From == "a" && move.To == "a" && strings.Contains(move.Message, deletionDenied), "the last move is %+v", move)

				s.orders(in, action, cluster)
				s.done(in)
				s.becomes("b", second)
			})
		})
	}
}

func TestAHolderThatCannotStopKeepsTheSeatWhileItCannotTakeItBack(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		in := s.sites[s.seed%3]
		s.dropping(isVote)
		allow := s.a.refuseDeletions()
		s.orders(in, order.Switch, "b")
		term := s.a.status().Term
		for _, wait := range []time.Duration{second, 2 * order.SwitchTimeout} {
			s.pass(wait)
			s.waits(in, deletionDenied)
			s.everywhere(func(site *site) {
				status := site.status()
				s.must(status.Blocked.Reason == handover.ReasonCannotStop && strings.Contains(status.Blocked.Message, deletionDenied),
					"%s is blocked by %+v", site.name, status.Blocked)
				s.must(status.Term == term && slices.Equal(status.Active, []string{"a"}), "%s sees %v in term %d", site.name, status.Active, status.Term)
			})
		}
		err := s.b.order(order.Request{Action: order.Switch, Cluster: "c", DryRun: true})
		s.must(err != nil && strings.Contains(err.Error(), deletionDenied), "another switch gave %v", err)

		allow()
		s.pass(s.grace + second)
		s.intercept = nil
		s.done(in)
		s.moved("b")
	})
}

func TestAHolderThatCannotStopLeavesOnlyOnceForADrainWhoseClusterIsGone(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		s.a.refuseDeletions()
		s.orders(s.c, order.Drain, "a")
		s.await("a to give the seat up", second, func() bool { return s.a.phase() == handover.Stopping })
		s.c.kill()
		s.await("a to take it back", 5*second, func() bool { return s.a.phase() == handover.Active })
		s.stays("a", time.Minute)
		s.blocked(s.a, handover.ReasonCannotStop)
	})
}

func TestAPauseDoesNotHideThatTheHolderCannotStop(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.a.refuseDeletions()
		s.a.makeUnhealthy()
		s.blocked(s.b, handover.ReasonCannotStop)
		s.orders(s.b, order.Pause, "")
		s.done(s.b)
		s.blocked(s.b, handover.ReasonCannotStop)
	})
}

func TestASwitchOutlastsAWebhookThatIsDownForAWhile(t *testing.T) {
	runScenario(t, witnessed(), func(s *scenario) {
		s.orders(s.b, order.Switch, "b")
		s.await("a to give the seat up", second, func() bool { return s.a.phase() == handover.Stopping })
		n := s.a.leaderNode()
		n.killWebhook()
		s.blocked(s.b, handover.ReasonCannotStop)
		err := s.b.order(order.Request{Action: order.Switch, Cluster: "b", DryRun: true})
		s.must(err == nil, "a restart counts as a lasting fault: %v", err)
		n.start()
		s.done(s.b)
	})
}

func TestAClusterThatCannotStartThePods(t *testing.T) {
	t.Run("is unfit everywhere, and takes over only from a dead active", func(t *testing.T) {
		runScenario(t, witnessed(), func(s *scenario) {
			s.b.refuseNewPods(quotaTooSmall)
			s.pass(second)
			for _, in := range []*site{s.a, s.b} {
				err := in.order(order.Request{Action: order.Switch, Cluster: "b"})
				s.must(err != nil && strings.Contains(err.Error(), "b is not fit: "+quotaTooSmall), "a switch in %s gave %v", in.name, err)
			}
			s.a.makeUnhealthy()
			s.stays("a", 3*time.Minute)
			s.blocked(s.a, handover.ReasonNoFitStandby)
			s.a.kill()
			s.becomes("b", hold+2*second)
		})
	})
	t.Run("takes over from an unhealthy active once it can", func(t *testing.T) {
		runScenario(t, witnessed(), func(s *scenario) {
			s.b.refuseNewPods(quotaTooSmall)
			s.pass(second)
			s.a.makeUnhealthy()
			s.stays("a", 10*second)
			s.b.refuseNewPods("")
			s.becomes("b", s.grace+3*second)
		})
	})
	t.Run("is not switched to by an order that was accepted before", func(t *testing.T) {
		runScenario(t, witnessed(), func(s *scenario) {
			n := s.a.leaderNode()
			n.killWebhook() // The handover cannot begin without it.
			s.pass(100 * ms)
			s.orders(s.b, order.Switch, "b")
			s.b.refuseNewPods(quotaTooSmall)
			s.pass(second)
			n.start()
			s.stays("a", order.SwitchTimeout)
			s.fails(s.b, "the handover did not begin")
		})
	})
	t.Run("is decided for, and stays active and healthy", func(t *testing.T) {
		runScenarioFromStart(t, witnessed(), func(s *scenario) {
			s.a.refuseNewPods(quotaTooSmall)
			s.b.refuseNewPods(quotaTooSmall)
			s.becomes("a", time.Minute)
			s.b.refuseNewPods("")
			s.stays("a", 3*time.Minute)
			for _, c := range s.b.status().Clusters {
				s.must(len(c.Unhealthy) == 0 && slices.Contains(c.Unfit, quotaTooSmall) == (c.Name == "a"), "b sees %+v", c.Cluster)
			}
		})
	})
}

func TestTheVerdictHasTheGroupsClustersAndTheParkOrder(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		enforcer := s.b.leaderNode().enforcer
		s.must(slices.Equal(enforcer.verdict.Clusters, []string{"a", "b", "c"}), "the clusters are %v", enforcer.verdict.Clusters)
		s.everywhere(func(site *site) { site.apply(func(c *config) { c.spec.Clusters = c.spec.Clusters[:2] }) })
		s.await("the verdict to drop c", second, func() bool { return slices.Equal(enforcer.verdict.Clusters, []string{"a", "b"}) })

		for range 2 { // The second order changes nothing but the time.
			at := s.a.wall()
			s.orders(s.a, order.Park, "b")
			s.await("the verdict to have the order", second, func() bool { return enforcer.verdict.ParkOrderedAt.Equal(at) })
		}
		s.must(s.c.leaderNode().enforcer.verdict.ParkOrderedAt.IsZero(), "c has b's order")
		s.orders(s.a, order.Switch, "b")
		s.done(s.a)
		s.await("the order to end", second, func() bool { return enforcer.verdict.ParkOrderedAt.IsZero() })
	})
}
