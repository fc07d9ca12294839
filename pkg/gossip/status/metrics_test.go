package status

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

func TestOnlyExclusiveWorkloadsThatAreHeardOfCountAsRunning(t *testing.T) {
	runs := func(s contract.Strategy) []contract.Workload {
		return []contract.Workload{{Strategy: s, Running: true}}
	}
	g := Group{Status: handover.Status{
		Name: "payments",
		Clusters: []handover.ClusterStatus{
			{Workloads: runs(contract.DestroyBeforeCreate)}, {Workloads: runs(contract.DestroyBeforeCreate)},
			{Workloads: runs(contract.DestroyBeforeCreate), Silent: true}, {Workloads: runs(contract.CreateOnly)},
		},
		Report: contract.Report{Workloads: runs(contract.CreateOnly), Skipped: []contract.Skip{{Slots: contract.Slots{Last: time.Unix(600, 0)}}, {Slots: contract.Slots{Last: time.Unix(60, 0)}}}},
	}}
	for i, name := range []string{"eu", "us", "ap", "sa"} {
		g.Clusters[i].Name = name
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(func() (Fleet, []Group) { return Fleet{}, []Group{g} }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		got[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}
	for name, want := range map[string]float64{"baton_group_running_clusters": 2, "baton_group_running": 0, "baton_group_skipped_slot_timestamp_seconds": 600} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s is %v, want %v", name, value, want)
		}
	}
}
