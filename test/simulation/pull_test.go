package simulation

import (
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func (s *site) pulls() bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool { return n.enforcer.leads() && n.enforcer.verdict.Pull })
}

// onlyPulled requires that just the named clusters have ever been told to pull, and that none is now.
func (s *scenario) onlyPulled(want string) {
	s.t.Helper()
	got := ""
	for _, c := range s.clusterSites() {
		if s.must(!c.pulls(), "%s still pulls", c.name); c.toldToPull {
			got += c.name
		}
	}
	s.must(got == want, "%q pulled, not %q", got, want)
}

func TestOnlyTheNextInLinePullsTheImages(t *testing.T) {
	fleet := trio().with(func(s *setup) { s.grace = 10 * second })
	t.Run("from the end of a dead active's ttl until it takes over", func(t *testing.T) {
		runScenario(t, fleet, func(s *scenario) {
			s.a.kill()
			s.pass(s.ttl - 2*second)
			s.onlyPulled("")
			s.await("b to pull", 5*second, s.b.pulls)
			for range 8 {
				s.pass(second)
				s.must(s.b.pulls() && s.active() == "", "b no longer waits and pulls")
			}
			s.becomes("b", 10*second)
			s.onlyPulled("b")
		})
	})
	t.Run("while the active stops for a switch", func(t *testing.T) {
		runScenario(t, fleet, func(s *scenario) {
			s.orders(s.b, order.Switch, "c")
			s.await("c to pull", second, s.c.pulls)
			s.becomes("c", s.grace+3*second)
			s.onlyPulled("c")
		})
	})
	t.Run("while an unhealthy active stops", func(t *testing.T) {
		runScenario(t, fleet, func(s *scenario) {
			s.a.makeUnhealthy()
			s.await("b to pull", 2*second, s.b.pulls)
			s.becomes("b", s.grace+3*second)
			s.onlyPulled("b")
		})
	})
}

func TestAFaultThatMovesNothingPullsNothing(t *testing.T) {
	runScenario(t, trio(), func(s *scenario) {
		for _, c := range s.clusterSites() {
			end := c.isolate()
			s.stays("a", s.ttl-3*second)
			end()
			s.stays("a", s.ttl)
		}
		end := s.block(s.a.nodes, s.b.nodes, true)
		s.stays("a", 2*hold)
		end()
		s.b.isolate()
		s.stays("a", 2*hold)
		s.onlyPulled("")
	})
}
