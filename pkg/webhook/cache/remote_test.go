package cache

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/pkg/workload"
)

func TestAWorkloadHasARivalWhileAnotherGroupsHolderMayRunIt(t *testing.T) {
	web := &workload.Object{Key: "Deployment/shop/web"}
	own := verdict.Group{Name: "new", Clusters: []string{"eu", "us"}}
	has := []verdict.Workload{{Key: web.Key}}
	run := verdict.Actions{DestroyBeforeCreate: verdict.Run}
	for name, tc := range map[string]struct {
		change            func(*verdict.Group)
		rival, relabelled bool
	}{
		"its active has it":        {func(*verdict.Group) {}, true, true},
		"its active lacks it":      {func(v *verdict.Group) { v.Remote[0].Workloads = nil }, false, false},
		"its active is unheard":    {func(v *verdict.Group) { v.Remote = nil }, false, true},
		"its last active had it":   {func(v *verdict.Group) { v.Active, v.Remote[0].Active = nil, false }, true, true},
		"this cluster took it on":  {func(v *verdict.Group) { v.Active, v.Actions, v.Remote[0].Active = []string{"us"}, run, false }, false, false},
		"it shares no cluster":     {func(v *verdict.Group) { v.Clusters = []string{"ap"} }, false, true},
		"it only observes":         {func(v *verdict.Group) { v.Rules.Observe = true }, false, false},
		"it has been deleted here": {func(v *verdict.Group) { *v = verdict.Group{} }, false, false},
	} {
		old := func() verdict.Group {
			return verdict.Group{Name: "old", Clusters: own.Clusters, Active: []string{"eu"}, Remote: []verdict.Remote{{Cluster: "eu", Active: true, Previous: true, Workloads: has}}}
		}
		var index RemoteWorkloads
		index.Set("old", old())
		index.Set(own.Name, verdict.Group{Name: own.Name, Clusters: own.Clusters, Remote: old().Remote})
		changed := old()
		tc.change(&changed)
		index.Set("old", changed)
		if rival, relabelled := index.Rival(web, own, ""), index.Rival(web, own, "old"); rival != "" != tc.rival || relabelled != "" != tc.relabelled {
			t.Errorf("%s: got %q, and after a relabel %q", name, rival, relabelled)
		}
	}
}
