package workload

import (
	"cmp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/baton-k8s/baton/pkg/verdict"
)

// Mark is a time to store as a schedule's last run, so that its controller
// runs no slot up to it.
type Mark struct {
	// Time is zero if the schedule needs no mark.
	Time time.Time
	// Skipped, unless zero, is the slot that would have run but for the mark,
	// and that no cluster is known to have run.
	Skipped time.Time
}

// Mark returns what must be stored before o may be resumed. The mark never
// depends on reading the schedule, so no time zone can make a slot run twice.
func (s Stance) Mark(o *Object) Mark {
	if o.Kind.Schedule == nil || !s.Admits(o) || s.Verdict.Rules.Observe {
		return Mark{}
	}
	// A schedule that cannot be parked is never suspended, and needs the marks all the same.
	live := !o.Stopped() || o.Owned()
	if live && (!s.Exclusive(o) || s.Action(o) == verdict.Hold || s.Action(o) == verdict.Run && len(s.Verdict.Active) > 1) {
		return Mark{}
	}
	known := o.since()
	for _, remote := range s.Verdict.Remote {
		if w, ok := copyIn(remote, o); ok && w.LastSlot.After(known) {
			known = w.LastSlot.UTC()
		}
	}
	m := Mark{Time: known.Truncate(time.Second)}
	unknown := s.Verdict.UnknownUntil.UTC().Truncate(time.Second)
	if unknown.After(known) && s.Verdict.Inherited && !o.Settings.Rerun && s.Action(o) == verdict.Run {
		m.Time = unknown
		if !o.halted() {
			m.Skipped = o.lastSlotIn(known, unknown)
		}
	}
	if !m.Time.After(o.since()) || live && !o.Due(o.since(), m.Time) {
		return Mark{}
	}
	return m
}

// since is the time after which o's controller looks for slots to run.
func (o *Object) since() time.Time {
	if o.LastRun.IsZero() {
		return o.Created
	}
	return o.LastRun
}

// Due says that o has a slot between two times which its status does not show as run.
func (o *Object) Due(from, until time.Time) bool {
	return !o.lastSlotIn(later(o.since(), from), until).IsZero()
}

// lastSlotIn returns the latest slot after from and up to until, or zero.
// It looks back in growing steps, as from may be millions of slots ago.
func (o *Object) lastSlotIn(from, until time.Time) time.Time {
	var last time.Time
	for _, line := range o.Lines {
		schedule, err := cron.ParseStandard(line)
		if err != nil {
			continue
		}
		if every, ok := schedule.(cron.ConstantDelaySchedule); ok {
			if whole := until.Sub(from).Truncate(every.Delay); whole > 0 {
				last = later(last, from.Add(whole))
			}
			continue
		}
		const horizon = 10 * 365 * 24 * time.Hour
		for back, found := time.Minute, false; !found && back < horizon; back *= 4 {
			start := later(from, until.Add(-back))
			for t := schedule.Next(start); !t.IsZero() && !t.After(until); t = schedule.Next(t) {
				last, found = later(last, t), true
			}
			found = found || start.Equal(from)
		}
	}
	return last.UTC()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (o *Object) readSchedule(raw map[string]any) {
	s := o.Kind.Schedule
	o.LastRun, o.Runs = s.LastRun.time(raw), len(s.Active.list(raw))
	for _, p := range s.Lines {
		for _, item := range append([]any{p.in(raw)}, p.list(raw)...) {
			line, _ := item.(string)
			switch {
			case !strings.Contains(line, "TZ=") && line != "":
				o.Lines = append(o.Lines, "TZ="+cmp.Or(s.Zone.text(raw), "UTC")+" "+line)
			case strings.Contains(line, " "): // The parser panics on a zone with nothing after it.
				o.Lines = append(o.Lines, line)
			}
		}
	}
}

// SlotOf returns the slot that a CronJob made a Job for, or zero, from the Job's annotations.
func SlotOf(annotations map[string]string) time.Time {
	slot, _ := time.Parse(time.RFC3339, annotations[batchv1.CronJobScheduledTimestampAnnotation])
	return slot.UTC()
}
