package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// fleet builds an input from clusters written as "name trait trait...".
func fleet(clusters ...string) placement.Input {
	in := placement.Input{Version: placement.Version, Group: placement.Group{Name: "g", MaxActive: 1, Decided: true}}
	for _, text := range clusters {
		words := strings.Fields(text)
		has := func(trait string) bool { return slices.Contains(words[1:], trait) }
		c := placement.Cluster{Name: words[0], Live: !has("dead"), Active: has("active")}
		if has("unhealthy") {
			c.Unhealthy = []string{"no nodes"}
		}
		if has("unfit") {
			c.Unfit = []string{"no API server"}
		}
		if has("failed") {
			c.Failures = 1
		}
		if has("running") {
			c.Running = 1
		}
		if has("stable") {
			c.FitFor = 60
		}
		in.Clusters = append(in.Clusters, c)
	}
	return in
}

func compile(t testing.TB, rules string) *policy.Policy {
	t.Helper()
	p, err := workers.Compile(t.Context(), "package baton\n"+rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPlacement(t *testing.T) {
	undecided := func(in *placement.Input) { in.Group.Decided = false }
	failback := func(in *placement.Input) { in.Group.FailbackAfter = 60 }
	twoSeats := func(in *placement.Input) { in.Group.MaxActive = 2 }
	usHeldLast := func(in *placement.Input) { in.History = []placement.Move{{From: "eu", To: "us"}, {To: "eu"}} }
	const manual = `manual contains "ask the DBA"`
	for _, tc := range []struct {
		name, rules    string
		in             placement.Input
		edit           func(*placement.Input)
		active, reason string
	}{
		{"the most preferred is first", "", fleet("eu", "us"), undecided, "eu", "fit, and number 1 in order of preference"},
		{"adoption ignores health", "", fleet("eu", "us running unhealthy"), undecided, "us", "already runs the group's workloads"},
		{"no failback unless asked", "", fleet("eu stable", "us active"), nil, "us", "active and healthy"},
		{"an unfit active stays", "", fleet("eu active unfit", "us"), nil, "eu", "active and healthy"},
		{"an unhealthy active leaves", "", fleet("eu active unhealthy", "us unfit", "ap"), nil, "ap", "fit, and number 3 in order of preference"},
		{"with nobody fit it stays", "", fleet("eu unhealthy", "us active unhealthy", "ap unfit", "sa dead"), nil, "us", "stays active only while no other cluster is fit: no nodes"},
		{"a dead active leaves for the unfit", "", fleet("eu active dead", "us unhealthy", "ap unfit"), nil, "ap", "a last resort, as it is unfit: no API server"},
		{"or for the unhealthy", "", fleet("eu active dead", "us unhealthy"), nil, "us", "a last resort, as it is unhealthy: no nodes"},
		{"failures rank before preference", "", fleet("eu failed", "us active unhealthy", "ap"), nil, "ap", "fit, and number 3 in order of preference"},
		{"a failed cluster is chosen if no other is fit", "", fleet("eu failed", "us active unhealthy"), nil, "eu", "fit, but lost the group to ill health not long ago"},
		{"failback", "", fleet("eu stable", "us active"), failback, "eu", "preferred, and fit for the failback period of 60s"},
		{"failback waits", "", fleet("eu", "us active", "ap stable"), failback, "us", "active and healthy"},
		{"failback waits for the attempts to refill", "", fleet("eu stable failed", "us active"), failback, "us", "active and healthy"},
		{"one fit standby replaces one of two", "", fleet("eu active unhealthy", "us active unhealthy", "ap"), twoSeats, "ap eu", "fit, and number 3 in order of preference"},
		{"stop", `stop contains "night"`, fleet("eu active", "us"), nil, "", "stopped by policy: night"},
		{"excluded", `excluded.eu contains "upgrade"`, fleet("eu active", "us"), nil, "us", "fit, and number 2 in order of preference"},
		{"manual keeps an unhealthy active", manual, fleet("eu active unhealthy", "us"), nil, "eu", "stays active only while no other cluster is fit: no nodes"},
		{"manual replaces no dead active", manual, fleet("eu", "us active dead"), usHeldLast, "", "takes over only by order: ask the DBA"},
		{"manual lets the last holder return", manual, fleet("eu", "us"), usHeldLast, "us", "fit, and number 2 in order of preference"},
		{"manual still decides at first", manual, fleet("eu", "us"), undecided, "eu", "fit, and number 1 in order of preference"},
		{"placement replaces", `placement := ["us", "eu"]`, fleet("eu active", "us", "ap"), nil, "us", "number 1 in the policy's placement"},
		{"placement may be empty", `placement := []`, fleet("eu active"), nil, "", "not in the policy's placement"},
		{"placement may build on the ranking", `placement := array.reverse(data.builtin.eligible)`, fleet("eu", "us", "ap dead"), nil, "us", "number 1 in the policy's placement"},
		{"a health rule has no say", `unhealthy contains "x" if not input.cluster.active`, fleet("eu active", "us"), nil, "eu", "active and healthy"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.edit != nil {
				tc.edit(&tc.in)
			}
			got, err := compile(t, tc.rules).Place(t.Context(), tc.in)
			if err != nil {
				t.Fatal(err)
			}
			if strings.Join(got.Active, " ") != tc.active || got.Ranking[0].Reason != tc.reason || len(got.Ranking) != len(tc.in.Clusters) {
				t.Errorf("got %+v, want %q because %q", got, tc.active, tc.reason)
			}
		})
	}
}

func TestTheDefaultMovesOnlyForCause(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		traits := rapid.SliceOfN(rapid.SampledFrom([]string{"dead", "active", "active", "unhealthy", "unfit", "failed", "running", "stable"}), 0, 3)
		var clusters []string
		for i, drawn := range rapid.SliceOfN(traits, 1, 6).Draw(t, "clusters") {
			clusters = append(clusters, fmt.Sprint("c", i, " ", strings.Join(drawn, " ")))
		}
		in := fleet(clusters...)
		var live, incumbents int
		for _, c := range in.Clusters {
			if c.Live {
				live++
			}
			if c.Active {
				incumbents++
			}
		}
		in.Group.MaxActive = max(1, incumbents) + rapid.IntRange(0, 1).Draw(t, "spare seats")
		got, err := policy.Default().Place(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		if len(got.Active) != min(live, in.Group.MaxActive) {
			t.Fatalf("seats are left empty or overfilled: %+v", got)
		}
		var evicted, unwellNewcomer bool
		for _, c := range in.Clusters {
			chosen := slices.Contains(got.Active, c.Name)
			if chosen && !c.Live || c.Live && c.Active && c.Unhealthy == nil && !chosen {
				t.Fatalf("%s is misplaced: %+v", c.Name, got)
			}
			evicted = evicted || c.Live && c.Active && !chosen
			unwellNewcomer = unwellNewcomer || chosen && !c.Active && len(c.Unhealthy)+len(c.Unfit) > 0
		}
		if evicted && unwellNewcomer {
			t.Fatalf("a live active gave way to a cluster that is not fit: %+v", got)
		}
		again, _ := policy.Default().Place(t.Context(), in)
		if diff := cmp.Diff(got, again); diff != "" {
			t.Fatal(diff)
		}
	})
}

func BenchmarkPlace(b *testing.B) {
	in := fleet("eu active", "us", "ap")
	for name, p := range map[string]*policy.Policy{"builtin": policy.Default(), "worker": compile(b, `stop contains "x" if input.now < 0`)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := p.Place(b.Context(), in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
