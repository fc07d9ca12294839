package workload

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/contract"
)

func at(t tester, text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	parsed, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return parsed
}

func cronJob(t tester, line, zone string, lastRun time.Time) doc {
	return newDoc(t, kind("CronJob"), "false").
		with(t, path("spec.schedule"), valueOf(line)).with(t, path("spec.timeZone"), valueOf(zone)).
		with(t, path("status.lastScheduleTime"), valueOf(lastRun)).admit(t, desired(contract.Park), nil, false)
}

func TestTheSkippedSlotIsFoundInItsOwnTimeZone(t *testing.T) {
	// Times are UTC. Berlin's clocks go forward on 29 March 2026, and back on 25 October.
	for _, tc := range []struct{ name, line, zone, last, unknownUntil, skipped string }{
		{"no slot in doubt", "0 2 * * *", "", "2026-01-05 02:00", "2026-01-05 09:00", ""},
		{"the slot at the very end", "0 2 * * *", "", "2026-01-05 02:00", "2026-01-06 02:00", "2026-01-06 02:00"},
		{"winter", "0 2 * * *", "Europe/Berlin", "2026-01-05 01:00", "2026-01-06 01:01", "2026-01-06 01:00"},
		{"the hour that does not exist", "30 2 * * *", "Europe/Berlin", "2026-03-28 01:30", "2026-03-29 12:00", ""},
		{"the day after it", "30 2 * * *", "Europe/Berlin", "2026-03-28 01:30", "2026-03-30 00:31", "2026-03-30 00:30"},
		{"the hour that comes twice", "30 2 * * *", "Europe/Berlin", "2026-10-25 00:30", "2026-10-25 01:31", "2026-10-25 01:30"},
		{"millions of slots", "* * * * *", "", "2020-01-01 00:00", "2026-01-01 00:00", "2026-01-01 00:00"},
		{"an interval", "@every 90m", "", "2026-01-01 00:00", "2026-01-01 04:00", "2026-01-01 03:00"},
		{"a date that never comes", "0 0 31 2 *", "", "2026-01-01 00:00", "2026-06-01 00:00", ""},
		{"a zone and nothing else", "TZ=UTC", "", "2026-01-01 00:00", "2026-06-01 00:00", ""},
	} {
		s := desired(contract.Run)
		s.Verdict.UnknownUntil = at(t, tc.unknownUntil)
		got := s.Mark(cronJob(t, tc.line, tc.zone, at(t, tc.last)).read(), time.Time{})
		if !got.Time.Equal(s.Verdict.UnknownUntil) || !got.Skipped.Last.Equal(at(t, tc.skipped)) {
			t.Errorf("%s: got %+v", tc.name, got)
		}
	}
}

// A controller runs slots after the last run, so this is what "at most once" rests on.
func TestAScheduleResumesOnlyPastEverySlotThatMayHaveRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := rapid.Map(rapid.IntRange(0, 5), func(n int) time.Time { return at(t, "2026-01-01 00:00").Add(time.Duration(n) * time.Hour) })
		own, theirs, unknown := moment.Draw(t, "own"), moment.Draw(t, "theirs"), moment.Draw(t, "unknown")
		rerun := rapid.Bool().Draw(t, "rerun")
		d := cronJob(t, "0 * * * *", "", own).annotated(t, AnnotationRerun, fmt.Sprint(rerun))
		s := desired(contract.Run)
		s.Verdict.UnknownUntil = unknown
		s.Verdict.Remote = []contract.Remote{{Workloads: []contract.Workload{{Key: "CronJob/ns/x", LastSlot: theirs}}}}
		want := later(own, theirs)
		if !rerun {
			want = later(want, unknown)
		}

		if mark := s.Mark(d.read(), time.Time{}); !mark.Time.IsZero() {
			if d = d.with(t, suspend, "false").admit(t, s, new(d), true); !d.read().Stopped() {
				t.Fatalf("it resumed before the mark %v", mark.Time)
			}
			d = d.with(t, d.kind.Schedule.LastRun, valueOf(mark.Time))
		}
		if o := d.reconcile(t, s).read(); o.Stopped() || !o.LastRun.Equal(want) {
			t.Fatalf("suspend is %s and the last run %v, want false and %v", o.Value, o.LastRun, want)
		}
	})
}

func TestSlotsThatAResumedScheduleWouldMissAreReported(t *testing.T) {
	for _, tc := range []struct{ name, kind, deadline, skipped string }{
		{"only the latest runs", "CronJob", "null", "from 2026-01-01T01:00:00Z to 2026-01-01T02:00:00Z"},
		{"the latest is within its deadline", "CronJob", "3600", "from 2026-01-01T01:00:00Z to 2026-01-01T02:00:00Z"},
		{"the latest is past its deadline", "CronJob", "60", "from 2026-01-01T01:00:00Z to 2026-01-01T03:00:00Z"},
		{"Argo runs none by default", "CronWorkflow", "null", "from 2026-01-01T01:00:00Z to 2026-01-01T03:00:00Z"},
	} {
		k := kind(tc.kind)
		d := newDoc(t, k, "false").with(t, path("spec.schedule"), `"0 * * * *"`).with(t, startingDeadline, Value(tc.deadline)).
			with(t, k.Schedule.LastRun, valueOf(at(t, "2026-01-01 00:00"))).admit(t, desired(contract.Park), nil, false)
		s := desired(contract.Run)
		s.Now = at(t, "2026-01-01 03:30")
		mark := s.Mark(d.read(), time.Time{})
		if mark.Skipped.String() != tc.skipped || !mark.Time.Equal(mark.Skipped.Last) || !d.reconcile(t, s).read().Parked() {
			t.Errorf("%s: got %+v", tc.name, mark)
		}
		if d.with(t, k.Schedule.LastRun, valueOf(mark.Time)).reconcile(t, s).read().Parked() {
			t.Errorf("%s: it stays parked after the mark", tc.name)
		}
	}
}

func TestWhatBecomesOfTheSlotsOfJobsThatHaveNotStarted(t *testing.T) {
	minute := func(n int) time.Time { return at(t, "2026-01-01 00:00").Add(time.Duration(n) * time.Minute) }
	job := func(slot int, state SlotState) SlotJob { return SlotJob{Slot: minute(slot), State: state} }
	stopped := func(slot int, state SlotState, at int) SlotJob { return SlotJob{minute(slot), state, minute(at)} }
	for name, tc := range map[string]struct {
		jobs          []SlotJob
		active, final bool
		// open is the first slot that is left to the next active, and skipped counts those that are reported here.
		open, skipped int
	}{
		"it started":                         {jobs: []SlotJob{job(5, SlotStarted)}},
		"it may yet start":                   {jobs: []SlotJob{job(5, SlotPending)}, open: 5},
		"it may yet start, after a proof":    {jobs: []SlotJob{job(5, SlotPending)}, final: true},
		"its Job has not been seen yet":      {active: true, open: 5},
		"it never had a pod":                 {jobs: []SlotJob{stopped(5, SlotPodless, 5)}, final: true, open: 5},
		"nor did the one before":             {jobs: []SlotJob{stopped(4, SlotPodless, 5), stopped(5, SlotPodless, 5)}, open: 4},
		"it had a pod that did not start":    {jobs: []SlotJob{stopped(5, SlotUnstarted, 5)}, skipped: 1},
		"a later one started":                {jobs: []SlotJob{stopped(4, SlotPodless, 5), job(5, SlotStarted)}, skipped: 1},
		"an earlier handover dealt with one": {jobs: []SlotJob{stopped(1, SlotPodless, 1), job(4, SlotStarted), stopped(5, SlotPodless, 5)}, open: 5},
		"a mark has passed it":               {jobs: []SlotJob{stopped(4, SlotPodless, 4)}},
	} {
		want := minute(5)
		if tc.open != 0 {
			want = minute(tc.open).Add(-time.Second)
		}
		if got := (&Object{LastRun: minute(5), LastJobActive: tc.active}).Progress(tc.jobs, tc.final); !got.Last.Equal(want) || len(got.Skipped) != tc.skipped {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheSlotOfAnIntervalStaysOpenToo(t *testing.T) {
	slot := at(t, "2026-01-01 03:00")
	o := cronJob(t, "@every 90m", "", slot).read()
	if last := o.Progress([]SlotJob{{slot, SlotPodless, slot}}, true).Last; !o.next(last).Equal(slot) {
		t.Errorf("after a last run at %v, the next is at %v", last, o.next(last))
	}
}

func TestAJobIsTakenForPodlessOnlyIfEveryPodWouldHaveBeenCounted(t *testing.T) {
	const failed, stopped = `{type: Failed, status: "True"}`, `metadata: {annotations: {` + AnnotationUnstarted + `: "2026-01-01T00:00:00Z"}}, `
	for text, want := range map[string]SlotState{
		`status: {active: 1}`:                                                                  SlotPending,
		`status: {active: 1, ready: 1}`:                                                        SlotStarted,
		`spec: {suspend: true}`:                                                                SlotPending,
		`status: {conditions: [` + failed + `]}`:                                               SlotStarted,
		stopped + `status: {}`:                                                                 SlotPending,
		stopped + `status: {conditions: [` + failed + `]}`:                                     SlotPodless,
		stopped + `status: {failed: 1, conditions: [` + failed + `]}`:                          SlotUnstarted,
		stopped + `spec: {podFailurePolicy: {}}, status: {conditions: [` + failed + `]}`:       SlotUnstarted,
		stopped + `status: {conditions: [{type: Suspended, status: "False"}, ` + failed + `]}`: SlotUnstarted,
	} {
		var job batchv1.Job
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &job); err != nil || ReadSlotJob(&job).State != want {
			t.Errorf("%s: got %v and %v, want %v", text, ReadSlotJob(&job).State, err, want)
		}
	}
}
