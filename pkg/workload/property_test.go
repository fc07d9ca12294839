package workload

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestTheLastRequestComesBack(t *testing.T) {
	for _, k := range Kinds {
		t.Run(k.Kind, rapid.MakeCheck(func(t *rapid.T) {
			values := rapid.SampledFrom([]Value{Absent, k.Parked, "false"})
			var floor, ceiling int32
			switch {
			case k.HasReplicas():
				values = rapid.SampledFrom([]Value{"0", "1", "2", "5"})
				floor, ceiling = rapid.SampledFrom([]int32{0, 0, 3}).Draw(t, "floor"), rapid.SampledFrom([]int32{0, 0, 2}).Draw(t, "ceiling")
			case k.Parked[0] == '"':
				values = rapid.SampledFrom([]Value{Absent, k.Parked, `"2"`})
			}
			states := map[string]DesiredState{"run": desired(contract.Run), "hold": desired(contract.Hold), "park": desired(contract.Park), "unknown": {}}
			names := rapid.SampledFrom([]string{"run", "hold", "park", "unknown"})

			now, asked := names.Draw(t, "state"), values.Draw(t, "asked")
			d := newDoc(t, k, asked).annotated(t, AnnotationFloor, fmt.Sprint(floor)).annotated(t, AnnotationCeiling, fmt.Sprint(ceiling)).admit(t, states[now], nil, false)
			write := func(t *rapid.T, next doc, old *doc, restated bool) {
				wasParked := d.read().Parked()
				d = next.admit(t, states[now], old, restated)
				o := d.read()
				isHeld := o.Parked() && (o.Stopped() || k.HasReplicas() && o.Value.Count() <= ceiling)
				if mustBe := now == "park" || now != "run" && wasParked; mustBe && !isHeld {
					t.Fatalf("it runs under %s: %s", now, valueOf(d.Object))
				}
				if Decide(Write{Old: o, New: o}, states[now]).Changes(o) {
					t.Fatalf("the reconciler would write again: %s", valueOf(d.Object))
				}
			}
			t.Repeat(map[string]func(*rapid.T){
				"verdict":   func(t *rapid.T) { now = names.Draw(t, "state") },
				"reconcile": func(t *rapid.T) { write(t, d, new(d), false) },
				"apply or scale": func(t *rapid.T) {
					asked = values.Draw(t, "asked")
					write(t, d.with(t, k.Field, asked), new(d), true)
				},
				"write past admission": func(t *rapid.T) {
					// Only a value that the record cannot mistake for Baton's own is visible.
					v := values.Draw(t, "asked")
					if r := d.read().Record; r != nil && v == r.ParkedValue {
						t.Skip()
					}
					asked, d = v, d.with(t, k.Field, v)
				},
				"tamper with the record": func(t *rapid.T) {
					forged := rapid.SampledFrom([]Value{Absent, valueOf("junk"), valueOf(Record{Requested: "7", ParkedValue: k.Parked}.encode())}).Draw(t, "record")
					write(t, d.with(t, annotation(AnnotationParked), forged), new(d), false)
				},
				"restore from backup": func(t *rapid.T) { write(t, d, nil, false) },
			})

			want := asked
			if k.HasReplicas() {
				want = Count(max(asked.Count(), floor))
			}
			if got := d.reconcile(t, states["run"]).read(); got.Value != want || got.Saved != "" {
				t.Fatalf("got %s with record %q, want %s", got.Value, got.Saved, want)
			}
		}))
	}
}
