package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

func TestALapseParksThoughTheVerdictSaysRun(t *testing.T) {
	for lapsed, want := range map[bool][]string{false: nil, true: {"Deployment/shop/web"}} {
		p := newTestPass(t, verdict(contract.Run, lapsed), web("2"))
		if p.startWrites(); !slices.Equal(p.taskKeys(), want) {
			t.Errorf("when lapsed is %t, the tasks are %q", lapsed, p.taskKeys())
		}
	}
}

func TestALapseSuspendsJobsBeforeItParksTheRest(t *testing.T) {
	var members []member
	for i := range maxTasks {
		members = append(members, with(web("2"), func(m *member) { m.Key = fmt.Sprint("Deployment/shop/web-", i) }))
	}
	job := with(web("false"), func(m *member) { m.Kind, m.Key = jobKind, "Job/shop/import" })
	p := newTestPass(t, verdict(contract.Run, true), append(members, job)...)
	if p.startWrites(); !p.atTaskLimit || p.tasks[job.Key] == nil {
		t.Errorf("the Job is not among the first %d tasks", len(p.tasks))
	}
}

func TestALapseCancelsTheTasksOfTheRunningVerdict(t *testing.T) {
	p := newTestPass(t, verdict(contract.Run, false))
	before := p.round
	if p.updateRound(t.Context(), p.desired, true) {
		t.Error("a round began though nothing had changed")
	}
	lapsed := workload.NewDesiredState(verdict(contract.Run, true), workload.Leader, clock.Now())
	if !p.updateRound(t.Context(), lapsed, true) || before.ctx.Err() == nil {
		t.Error("the round went on after a lapse")
	}
}

func TestALapseDeletesEachPodWhoseGraceOutlastsTheLease(t *testing.T) {
	fresh, slow, quick := livePod("fresh"), deletedPod("slow", time.Hour, 0), deletedPod("quick", time.Second, 0)
	p := newTestPass(t, verdict(contract.Run, true), web("0", fresh, quick, slow))
	if p.stopRemaining(); !slices.Equal(p.taskKeys(), []string{deleteKey(fresh), deleteKey(slow)}) {
		t.Errorf("after a lapse, the tasks are %q", p.taskKeys())
	}
	p = newTestPass(t, verdict(contract.Park, false), web("0", fresh, quick, slow))
	if p.stopRemaining(); len(p.tasks) > 0 {
		t.Errorf("in a planned handover, the tasks are %q", p.taskKeys())
	}
}

func TestAPodsGraceEndsWithTheLeaseButIsNeverZero(t *testing.T) {
	const now = clock.Time(time.Hour)
	pod := &cache.Pod{Grace: 30 * time.Second}
	for left, want := range map[time.Duration]int64{time.Minute: 30, 10500 * time.Millisecond: 10, 0: 1, -time.Minute: 1} {
		if got := graceSeconds(pod, &contract.Lease{StopBy: now.Add(left)}, now); got != want {
			t.Errorf("with %s left, the grace is %d s, want %d", left, got, want)
		}
	}
}

func TestAGroupIsQueuedWhenItsLeaseEndsThoughItsTimerHasNotFired(t *testing.T) {
	p, now := newTestPass(t, verdict(contract.Run, false)), clock.Now()
	for name, at := range map[string]clock.Time{"ended": now - 1, "far off": now.Add(time.Hour), "none": 0} {
		p.groups[name] = newGroup(name)
		p.groups[name].lapseTimer.Store(int64(at))
	}
	if p.checkLeaseTimers(); p.queue.Len() != 1 {
		t.Fatalf("%d of the groups %q were queued", p.queue.Len(), slices.Collect(maps.Keys(p.groups)))
	}
	if name, _ := p.queue.Get(); name != "ended" {
		t.Errorf("the group %q was queued", name)
	}
}

func TestParkingTimeCoversTheWritesInFewSteps(t *testing.T) {
	for writes, want := range map[int64]time.Duration{
		0: 0, 50: 0, 51: 5 * time.Second, 300: 5 * time.Second, 301: 10 * time.Second,
		1000: 20 * time.Second, 10000: 200 * time.Second, 1 << 40: 30 * time.Minute,
	} {
		if got := parkingTime(writes); got != want {
			t.Errorf("%d writes get %s, want %s", writes, got, want)
		}
	}
}
