package policy_test

import (
	"fmt"
	"testing"

	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

func TestAPlainPolicyRanksTheMostClusters(t *testing.T) {
	p := compile(t, `excluded[c.name] contains "not gold" if { some c in input.clusters; c.labels.tier != "gold" }`)
	in := placement.Input{Version: placement.Version, Group: placement.Group{MaxActive: 1, Decided: true, FailbackAfter: 1}}
	for i := range 256 {
		in.Clusters = append(in.Clusters, placement.Cluster{
			Name: fmt.Sprintf("cluster-%03d", i), Labels: map[string]string{"tier": "gold", "region": "europe-west"}, Live: true, Active: i == 0, FitFor: 9,
		})
	}
	if result, err := p.Place(t.Context(), in); err != nil || len(result.Ranking) != 256 {
		t.Errorf("it ranked %d: %v", len(result.Ranking), err)
	}
}

func TestAPlainPolicyJudgesTheMostWorkloads(t *testing.T) {
	p := compile(t, `unfit contains "most are unready" if 2 * count([w | some w in input.workloads; not w.ready]) > count(input.workloads)`)
	in := policy.HealthInput{Version: policy.HealthVersion, Group: policy.Group{ReadyTimeout: 300}}
	for i := range 20_000 {
		in.Workloads = append(in.Workloads, policy.Workload{Key: fmt.Sprintf("Deployment/payments-production/settlement-worker-%05d", i), UnreadyFor: 301})
	}
	if got, err := p.EvaluateHealth(t.Context(), in); err != nil || len(got.Unfit) != 1 || len(got.Unhealthy) == 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}
