package policy

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// These tests fail if a built-in rule starts to read something that its cache key leaves out.

func TestTheBuiltInRankingReadsOnlyItsCacheKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		few, faults := rapid.IntRange(0, 3), rapid.SampledFrom([][]string{nil, nil, {"it is"}})
		in := placement.Input{
			Version: placement.Version, Now: rapid.Int64().Draw(t, "now"), Self: "b", History: []placement.Move{{From: "a", To: "b"}},
			Group: placement.Group{Name: "g", MaxActive: 1, Decided: rapid.Bool().Draw(t, "decided"), FailbackAfter: few.Draw(t, "failback")},
		}
		for _, name := range []string{"a", "b", "c"} {
			in.Clusters = append(in.Clusters, placement.Cluster{
				Name: name, Labels: map[string]string{"tier": name}, Live: few.Draw(t, "live") > 0, Active: rapid.Bool().Draw(t, "active"),
				Unhealthy: faults.Draw(t, "unhealthy"), Unfit: faults.Draw(t, "unfit"),
				FitFor: few.Draw(t, "fitFor"), Failures: few.Draw(t, "failures"), Running: few.Draw(t, "running"),
			})
		}
		whole, err := builtin().place(t.Context(), in)
		if seen, _ := builtin().place(t.Context(), placementCacheKey(in)); err != nil || !reflect.DeepEqual(seen, whole) {
			t.Fatalf("the view gives %+v, and the whole input %+v: %v", seen, whole, err)
		}
	})
}

func TestACachedHealthResultIsTheOneThatTheWholeInputGets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		few := rapid.IntRange(0, 2)
		in := HealthInput{
			Version: HealthVersion, Now: rapid.Int64().Draw(t, "now"), Cluster: Cluster{Active: rapid.Bool().Draw(t, "active")},
			Group: Group{Name: "g", ReadyTimeout: few.Draw(t, "timeout")},
			Checks: map[string]Check{"lag": {
				Result:    rapid.SampledFrom([]string{"Pass", "Fail", "Unknown"}).Draw(t, "result"),
				OnFailure: rapid.SampledFrom([]string{"Unhealthy", "Unfit", "Ignore"}).Draw(t, "onFailure"), Age: few.Draw(t, "age"),
			}},
			Workloads: []Workload{{Key: "w", Ready: rapid.Bool().Draw(t, "ready"), UnreadyFor: few.Draw(t, "unreadyFor")}},
		}
		whole, err := builtin().evaluateHealth(t.Context(), in)
		if got, _ := Default().EvaluateHealth(t.Context(), in); err != nil || !reflect.DeepEqual(got, whole) {
			t.Fatalf("got %+v, want %+v: %v", got, whole, err)
		}
	})
}
