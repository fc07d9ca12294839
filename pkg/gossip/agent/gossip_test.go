package agent

import (
	"errors"
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
)

func TestAListThatDoesNotFitIsLeftOutAndTheOtherGroupsAreWhole(t *testing.T) {
	state := func(workloads int) *handover.State {
		return &handover.State{
			Summary:   handover.Summary{Phase: handover.Active, MaxActive: 1, Reported: true},
			Workloads: slices.Repeat([]contract.Workload{{Key: "Job/n/j"}}, workloads),
		}
	}
	out := outbox{groups: map[string]*handover.State{"small": state(2), "huge": state(1000), "gone": nil}}
	batch, err := out.encode()
	err = errors.Join(err, out.shorten(batch, func() error {
		if len(batch[groupPrefix+"huge"]) > 1000 {
			return errors.New("too large")
		}
		return nil
	}))
	small, smallErr := member.Decode[handover.State](batch[groupPrefix+"small"])
	huge, hugeErr := member.Decode[handover.State](batch[groupPrefix+"huge"])
	if err := errors.Join(err, smallErr, hugeErr); err != nil {
		t.Fatal(err)
	}
	if !small.Reported || len(small.Workloads) != 2 || small.Unready != "" {
		t.Errorf("the small group says %+v", small)
	}
	if huge.Reported || huge.Phase != handover.Active || huge.Unready == "" {
		t.Errorf("the huge group says %+v", huge)
	}
}
