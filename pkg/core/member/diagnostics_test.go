package member

import (
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

func TestDiagnosticsChangeOnlyWithTheKindOfFault(t *testing.T) {
	r := newLeader(t) // The voter us never answers it, and ap is no voter.
	for _, step := range []struct {
		linkError string
		want      []Unreached
		changed   bool
	}{
		{"timeout", []Unreached{{"ap", "timeout"}, {"us", "timeout"}}, true},
		{"connection refused", []Unreached{{"ap", "timeout"}, {"us", "timeout"}}, false},
		{"", []Unreached{{"us", NotVoting}}, true},
	} {
		got, changed := r.UpdateDiagnostics(r.now, wall, func(string) (bool, string) { return step.linkError == "", step.linkError })
		if !slices.Equal(got.Unreached, step.want) || changed != step.changed {
			t.Errorf("with the error %q it got %+v, and changed is %t", step.linkError, got.Unreached, changed)
		}
	}
}

func TestAVoterNoticesAMemberThatStopsCallingOrHasAnotherFleet(t *testing.T) {
	r := newLeader(t)
	r.pass(callWindow)
	r.HearFleetDigest("ap", "theirs")
	r.HearFleetDigest("us", "ours")
	if err := r.Handle(r.now, "us", seat.Request{From: "us/1"}, 99); err != nil {
		t.Fatal(err)
	}
	for _, p := range r.Peers(r.now, func(string) (bool, string) { return true, "" }) {
		if want := p.Name == "ap"; p.Uncalled != want || p.Differs != want {
			t.Errorf("got %+v", p)
		}
	}
}
