package verdicts

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

func TestAWorkloadHasARivalWhileAnotherGroupsHolderMayRunIt(t *testing.T) {
	web := &workload.Object{Key: "Deployment/shop/web"}
	own := contract.Verdict{Name: "new", Clusters: []string{"eu", "us"}}
	has := []contract.Workload{{Key: web.Key}}
	run := contract.Actions{DestroyBeforeCreate: contract.Run}
	for name, tc := range map[string]struct {
		change            func(*contract.Verdict)
		rival, relabelled bool
	}{
		"its active has it":        {func(*contract.Verdict) {}, true, true},
		"its active lacks it":      {func(v *contract.Verdict) { v.Remote[0].Workloads = nil }, false, false},
		"its active is unheard":    {func(v *contract.Verdict) { v.Remote = nil }, false, true},
		"its last active had it":   {func(v *contract.Verdict) { v.Active, v.Remote[0].Active = nil, false }, true, true},
		"this cluster took it on":  {func(v *contract.Verdict) { v.Active, v.Actions, v.Remote[0].Active = []string{"us"}, run, false }, false, false},
		"it shares no cluster":     {func(v *contract.Verdict) { v.Clusters = []string{"ap"} }, false, true},
		"it only observes":         {func(v *contract.Verdict) { v.Rules.Observe = true }, false, false},
		"it has been deleted here": {func(v *contract.Verdict) { *v = contract.Verdict{} }, false, false},
	} {
		old := func() contract.Verdict {
			return contract.Verdict{Name: "old", Clusters: own.Clusters, Active: []string{"eu"}, Remote: []contract.Remote{{Cluster: "eu", Active: true, Previous: true, Workloads: has}}}
		}
		var index remoteWorkloads
		index.set("old", old())
		index.set(own.Name, contract.Verdict{Name: own.Name, Clusters: own.Clusters, Remote: old().Remote})
		changed := old()
		tc.change(&changed)
		index.set("old", changed)
		if rival, relabelled := index.Rival(web, own, ""), index.Rival(web, own, "old"); rival != "" != tc.rival || relabelled != "" != tc.relabelled {
			t.Errorf("%s: got %q, and after a relabel %q", name, rival, relabelled)
		}
	}
}
