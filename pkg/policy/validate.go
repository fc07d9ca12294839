package policy

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// trySamples evaluates a policy on sample inputs. It returns only what would be wrong in any fleet,
// because the samples do not have the user's cluster names.
func (p *compiledPolicy) trySamples(ctx context.Context) error {
	now := time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC).UnixNano()
	for _, healthy := range []bool{true, false} {
		if _, err := p.evaluateHealth(ctx, sampleHealth(now, healthy, p.traits.ChecksRead)); failsInAnyFleet(err) {
			return err
		}
		if _, err := p.place(ctx, samplePlacement(now, healthy)); failsInAnyFleet(err) {
			return err
		}
	}
	return nil
}

// failsInAnyFleet reports whether an error is independent of the names in the sample input.
func failsInAnyFleet(err error) bool {
	return errors.Is(err, errType) || err != nil && strings.Contains(err.Error(), "unknown time zone")
}

func sampleHealth(now int64, healthy bool, checks []string) HealthInput {
	check := Check{Result: "Fail", Message: "a sample", OnFailure: "Unhealthy", Value: new(0.0)}
	if healthy {
		check.Result, check.Value = "Pass", new(1.0)
	}
	in := HealthInput{
		Version: HealthVersion, Now: now,
		Cluster:   Cluster{Name: "a", Active: true},
		Group:     Group{Name: "sample", ReadyTimeout: 300},
		Checks:    map[string]Check{"apiserver": check, "nodes": check, "pods": check},
		Workloads: []Workload{{Key: "Deployment/sample/sample", Running: true, Ready: healthy}},
	}
	for _, name := range checks {
		in.Checks[name] = check
	}
	return in
}

func samplePlacement(now int64, healthy bool) placement.Input {
	in := placement.Input{
		Version: placement.Version, Now: now, Self: "a",
		Group:    placement.Group{Name: "sample", MaxActive: 1, Decided: true},
		Clusters: []placement.Cluster{{Name: "a", Live: true, Active: true, Running: 1}, {Name: "b", Live: true, FitFor: 60}, {Name: "c"}},
		History:  []placement.Move{{At: now, To: "a", Cause: "First"}},
	}
	if !healthy {
		in.Clusters[0].Unhealthy = []string{"a sample"}
	}
	return in
}
