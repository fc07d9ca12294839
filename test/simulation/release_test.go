package simulation

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/core/order"
)

// The messages and writes of a handover take a fraction of a round here.
func TestASuccessorThatIsNoVoterDoesNotWaitForItsNextRound(t *testing.T) {
	runScenario(t, trio().with(func(s *setup) { s.witnesses, s.voters = []string{"w"}, []string{"a", "c", "w"} }), func(s *scenario) {
		s.orders(s.a, order.Switch, "b")
		s.await("the release", 5*second, func() bool { r := s.a.record(); return r.Floor > r.Base.Term })
		s.await("the vote", 300*ms, func() bool { return s.a.record().Holder.Name() == "b" })
		s.convergesOn("b")
	})
}
