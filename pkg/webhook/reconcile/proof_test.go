package reconcile

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

// A real controller acts too quickly, and a real pod is overdue too late, for test/enforce to show these cases.
func TestStoppedNeedsEveryControllerIdleAndEveryPodGone(t *testing.T) {
	set := cache.Child{Ref: workload.RefTo("apps/v1", "ReplicaSet", "shop", "web-1")}
	for name, tc := range map[string]struct {
		member  member
		want    stopState
		waiting string
	}{
		"all is idle":             {web("0"), stopped, ""},
		"it is not parked":        {web("1"), running, "not parked"},
		"its pods are not listed": {with(web("0"), func(m *member) { m.Synced = false }), running, "not been read"},
		"the park is unseen":      {with(web("0"), func(m *member) { m.Observed = false }), running, "has not stopped it"},
		"a ReplicaSet wants pods": {with(web("0"), func(m *member) { m.Children = []cache.Child{set} }), running, "web-1"},
		"a pod is live":           {web("0", livePod("a")), running, "pod a"},
		"a pod is a little late":  {web("0", deletedPod("a", time.Second, time.Second)), running, "pod a"},
		"a pod is on a dead node": {web("0", deletedPod("a", time.Second, overdueAfter)), overdue, "pod a"},
		"a pod is gated":          {with(web("0"), func(m *member) { m.GatedPods = []*cache.Pod{livePod("a")} }), stopped, ""},
	} {
		if got, waiting, _ := stopStateOf([]member{tc.member}, time.Now()); got != tc.want || !strings.Contains(waiting, tc.waiting) {
			t.Errorf("%s: got state %d, waiting for %q", name, got, waiting)
		}
	}
}

func TestAHeldMemberIsStoppedOnlyOnceAdmissionFailsClosedAndItsPodsAreGone(t *testing.T) {
	for name, tc := range map[string]struct {
		member      member
		failsClosed bool
		want        stopState
	}{
		"it fails closed, with no pod": {web("2"), true, stopped},
		"it fails closed, with a pod":  {web("2", livePod("a")), true, running},
		"it fails open":                {web("2"), false, running},
	} {
		tc.member.held, tc.member.failsClosed = true, tc.failsClosed
		if got, waiting, _ := stopStateOf([]member{tc.member}, time.Now()); got != tc.want {
			t.Errorf("%s: got state %d, waiting for %q", name, got, waiting)
		}
	}
}

func TestTheCacheAloneProvesNothing(t *testing.T) {
	p := newTestPass(t, verdict(contract.Park, false), web("0"))
	if got, _ := p.prove(); got != running || !p.proving() {
		t.Fatalf("before a read, the state is %d and the tasks are %q", got, p.taskKeys())
	}
	p.proofTask(p.members, stopped).done()
	if got, _ := p.prove(); got != stopped {
		t.Fatalf("after a read, the state is %d", got)
	}
	p.members = []member{web("0", livePod("late"))}
	if got, _ := p.prove(); got != running {
		t.Fatalf("with a new pod, the state is %d", got)
	}
}

func TestAProofFailsIfTheAPIServerHasAPod(t *testing.T) {
	if err := checkLive([]member{web("0")}, []cache.GroupMember{web("0").GroupMember}, stopped); err != nil {
		t.Errorf("with no pod, got %v", err)
	}
	if err := checkLive([]member{web("0")}, []cache.GroupMember{web("0", livePod("a")).GroupMember}, stopped); !errors.Is(err, cache.ErrStale) {
		t.Errorf("with a pod, got %v", err)
	}
}

func TestAProofWaitsForTheTasksOfAnEarlierVerdict(t *testing.T) {
	p := newTestPass(t, verdict(contract.Park, false), web("0"))
	p.tasks["a restore"] = &round{}
	if p.prove(); p.proving() {
		t.Error("a proof began while a restore might still be stored")
	}
}

func TestAProofDoesNotOutliveItsVerdict(t *testing.T) {
	p := newTestPass(t, verdict(contract.Park, false))
	p.round.proven = stopped
	if p.updateRound(t.Context(), p.desired, false); p.round.proven != stopped {
		t.Error("the proof was lost when only this replica's role changed")
	}
	p.desired.Verdict.Seq++
	if p.updateRound(t.Context(), p.desired, false); p.round.proven != running {
		t.Error("the proof was kept for a new verdict")
	}
}
