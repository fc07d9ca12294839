package reconcile

import (
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

func TestARunThatWasDeletedIsNotCreatedAgain(t *testing.T) {
	ref := workload.RefTo("batch/v1", "Job", "shop", "promote")
	o := &workload.Object{Ref: ref, Key: ref.String(), Group: "shop", Source: workload.OwnLabel}
	o.Settings.Run = workload.OnActivate
	step := member{GroupMember: cache.GroupMember{Object: o, Synced: true}}
	for created, want := range map[bool][]string{false: {stepKey(step)}, true: nil} {
		v := verdict(contract.Run, false)
		v.Sequence = contract.Sequence{Limited: true, Stage: o.Stage(), Job: contract.JobRun{Move: "start-1", Created: created}}
		p := newTestPass(t, v, step)
		if p.runStep(step); !slices.Equal(p.taskKeys(), want) {
			t.Errorf("with no Job, and Created %t: got the tasks %q, want %q", created, p.taskKeys(), want)
		}
	}
}
