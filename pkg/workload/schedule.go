package workload

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/baton-k8s/baton/pkg/contract"
)

// AnnotationUnstarted is on a CronJob's Job that Baton stopped before any of its containers had started. It holds the time.
const AnnotationUnstarted = "baton.dev/stopped-unstarted"

// ScheduleMark is a time to store as a schedule's last run, so that its controller
// runs no slot up to it.
type ScheduleMark struct {
	// Time is zero if the schedule needs no mark.
	Time time.Time
	// Skipped are the slots up to Time that no cluster is known to have run.
	Skipped contract.Slots
}

// Mark returns what must be stored before o may be resumed. reopened is that of o's Progress, or zero.
// Whether a slot may run twice never depends on reading the schedule, so no time zone can cause that.
func (s DesiredState) Mark(o *Object, reopened time.Time) ScheduleMark {
	if o.Kind.Schedule == nil || !s.AllowsNamespace(o) || s.Verdict.Rules.Observe {
		return ScheduleMark{}
	}
	// A schedule that cannot be parked is never suspended, and needs the marks all the same.
	live, action := !o.Stopped() || o.Owned(), s.Action(o)
	if live && (!s.Exclusive(o) || action == contract.Hold || action == contract.Run && len(s.Verdict.Active) > 1) {
		return ScheduleMark{}
	}
	ran := o.lastRunOrCreation()
	if !reopened.IsZero() {
		ran = o.before(reopened)
	}
	for _, remote := range s.Verdict.Remote {
		if w, ok := copyIn(remote, o); ok {
			ran = later(ran, w.LastSlot.UTC())
		}
	}
	m := ScheduleMark{Time: ran.Truncate(time.Second)}
	if action == contract.Run && s.Verdict.Inherited {
		if m.Time = s.closedUntil(o, m.Time, !reopened.IsZero()); !o.Halted() {
			m.Skipped = o.slotsIn(ran, m.Time)
		}
	}
	if !m.Time.After(o.lastRunOrCreation()) || live && reopened.IsZero() && !o.Due(o.lastRunOrCreation(), m.Time) {
		return ScheduleMark{}
	}
	return m
}

// closedUntil returns the time up to which a schedule that is about to be resumed runs no slot, given those that have run.
func (s DesiredState) closedUntil(o *Object, ran time.Time, reopened bool) time.Time {
	until := ran
	if !o.Settings.Rerun {
		until = later(until, s.Verdict.UnknownUntil.UTC().Truncate(time.Second))
	}
	if reopened {
		// This cluster's controller never makes a second Job for a slot, and no other cluster may run it from now on.
		until = later(until, o.LastRun.Add(time.Second))
	}
	switch {
	case o.Halted() || !s.Exclusive(o):
	case o.Parked():
		until = later(until, o.missedUntil(until, s.Now))
	case !o.Parkable(): // Its Jobs were refused until the takeover.
		until = later(until, o.missedUntil(until, s.Verdict.TookOverAt))
	}
	return until
}

// lastRunOrCreation is the time after which o's controller looks for slots to run.
func (o *Object) lastRunOrCreation() time.Time {
	if o.LastRun.IsZero() {
		return o.Created
	}
	return o.LastRun
}

// Due says that o has a slot between two times which its status does not show as run.
func (o *Object) Due(from, until time.Time) bool {
	return !o.lastSlotIn(later(o.lastRunOrCreation(), from), until).IsZero()
}

func (o *Object) readSchedule(raw map[string]any) {
	s := o.Kind.Schedule
	o.Timetable, o.LastRun, o.Runs = readTimetable(s, raw), s.LastRun.time(raw), len(s.Active.list(raw))
	lastJob := fmt.Sprint(o.Ref.Name, "-", o.LastRun.Unix()/60) // This is how the CronJob controller names its Jobs.
	o.LastJobActive = slices.ContainsFunc(s.Jobs.list(raw), func(item any) bool {
		job, _ := item.(map[string]any)
		return job["name"] == lastJob
	})
}

// SlotOf returns the slot that a CronJob made a Job for, or zero, from the Job's annotations.
func SlotOf(annotations map[string]string) time.Time {
	slot, _ := time.Parse(time.RFC3339, annotations[batchv1.CronJobScheduledTimestampAnnotation])
	return slot.UTC()
}
