package handover

import "testing"

func TestWhichPhasesMayHaveASeat(t *testing.T) {
	decided := []Move{{Number: 1}}
	for name, c := range map[string]struct {
		state State
		want  bool
	}{
		"a standby":                       {State{Summary: Summary{Phase: Standby}, History: decided}, false},
		"one that only asks":              {State{Summary: Summary{Phase: Waiting, Asks: true}, History: decided}, false},
		"one before the first decision":   {State{Summary: Summary{Phase: Undecided}}, false},
		"one that awaits a renewal":       {State{Summary: Summary{Phase: Waiting}, History: decided}, true},
		"one that has yet to be adopted":  {State{Summary: Summary{Phase: Undecided}, History: decided}, true},
		"one that cannot renew its lease": {State{Summary: Summary{Phase: Lapsed}, History: decided}, true},
	} {
		if got := c.state.Involves("eu", "eu"); got != c.want {
			t.Errorf("%s may have a seat: %t", name, got)
		}
	}
}
