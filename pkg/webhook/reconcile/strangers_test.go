package reconcile

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/workload"
)

func TestANamespaceIsReadAgainOnlyForWhatItForgot(t *testing.T) {
	web, set := workload.RefTo("apps/v1", "Deployment", "shop", "web"), workload.RefTo("apps/v1", "ReplicaSet", "shop", "web-1")
	owned, orphan := child{ref: set, owner: web}, child{ref: set}
	other := web
	forgotten := sieve(nil)
	for forgotten.add(web, set, workload.Ref{}); forgotten.mayHave(other); {
		other.Name += "x"
	}
	join := func(o workload.Object) func(*inventory, *space) {
		return func(v *inventory, sp *space) {
			if o.Kind == nil {
				o.Kind = &workload.Kind{}
			}
			v.workloads[o.Ref] = &entry{Object: &o}
			sp.recallFor(v.workloads[o.Ref])
		}
	}
	take := func(c child) func(*inventory, *space) { return func(v *inventory, sp *space) { v.takeChild(sp, c) } }
	forgetPod := func(v *inventory, sp *space) { v.stranger(sp, set, "", true, func() {}) }
	forgetSet := func(v *inventory, sp *space) { v.stranger(sp, set, "", true, func() { sp.removeChild(owned) }) }
	type steps []func(*inventory, *space)
	for name, c := range map[string]struct {
		steps steps
		again bool
	}{
		"its owner joins":                       {steps{take(owned), forgetPod, forgetSet, join(workload.Object{Ref: web})}, true},
		"its ReplicaSet came after the pod":     {steps{forgetPod, take(owned), join(workload.Object{Ref: web})}, true},
		"an autoscaler of its owner joins":      {steps{take(owned), forgetSet, join(workload.Object{Ref: other, Target: web})}, true},
		"a kind joins that finds pods by label": {steps{forgetPod, join(workload.Object{Ref: other, Kind: &workload.Kind{PodLabel: "app"}})}, true},
		"a workload adopts it":                  {steps{take(orphan), forgetPod, join(workload.Object{Ref: web}), take(owned)}, true},
		"another workload joins":                {steps{take(owned), forgetPod, forgetSet, join(workload.Object{Ref: other})}, false},
		"it only changes":                       {steps{take(owned), forgetPod, forgetSet, take(owned)}, false},
	} {
		pods := &feed{}
		pods.listed.Store(true)
		v, sp := newInventory(nil), &space{family: newFamily(), lineage: []*feed{pods}}
		for _, step := range c.steps {
			step(v, sp)
		}
		if again := !pods.synced(); again != c.again {
			t.Errorf("%s: read again is %t", name, again)
		}
	}
}
