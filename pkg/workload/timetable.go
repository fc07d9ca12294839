package workload

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	// NoDeadline is the Deadline of a schedule whose controller runs a missed slot however late it is.
	NoDeadline = time.Duration(math.MaxInt64)
	// resumeTime is how long a controller may take to notice that its schedule was resumed.
	resumeTime = time.Second
	// maxCounted bounds the work of counting skipped slots.
	maxCounted = 10_000
)

// Timetable says when a schedule has its slots.
type Timetable struct {
	Schedules []cron.Schedule
	// Deadline is how late a slot may start.
	Deadline time.Duration
}

func readTimetable(s *Schedule, raw map[string]any) (t Timetable) {
	if seconds, set := s.Deadline.number(raw); set {
		t.Deadline = time.Duration(min(seconds, math.MaxInt32)) * time.Second
	} else if s.RunsMissed {
		t.Deadline = NoDeadline
	}
	for _, p := range s.Lines {
		for _, item := range append([]any{p.in(raw)}, p.list(raw)...) {
			line, _ := item.(string)
			if !strings.Contains(line, "TZ=") {
				line = "TZ=" + cmp.Or(s.Zone.text(raw), "UTC") + " " + line
			}
			if !strings.Contains(line, " ") {
				continue // The parser panics on a zone with nothing after it.
			}
			if schedule, err := cron.ParseStandard(line); err == nil {
				t.Schedules = append(t.Schedules, schedule)
			}
		}
	}
	return t
}

// missedUntil returns the latest slot after from that a controller would not run if it were resumed now, or zero.
// A controller runs only the latest slot that it missed, and only within the deadline.
func (t Timetable) missedUntil(from, now time.Time) time.Time {
	resumed := now.Add(resumeTime)
	latest := t.lastSlotIn(from, resumed)
	if latest.IsZero() || latest.Before(now) && resumed.Sub(latest) > t.Deadline {
		return latest
	}
	return t.lastSlotIn(from, latest.Add(-time.Second))
}

// before returns a last run that leaves just the given slot and the later ones to be run. An interval counts from the last run.
func (t Timetable) before(slot time.Time) time.Time {
	for _, schedule := range t.Schedules {
		if every, ok := schedule.(cron.ConstantDelaySchedule); ok {
			return slot.Add(-every.Delay)
		}
	}
	return slot.Add(-time.Second)
}

// slotsIn returns the slots after from and up to until.
func (t Timetable) slotsIn(from, until time.Time) (s contract.Slots) {
	for slot := t.next(from); !slot.IsZero() && !slot.After(until) && s.Count < maxCounted; slot = t.next(slot) {
		s.First, s.Count = cmp.Or(s.First, slot), s.Count+1
	}
	if s.Count > 0 {
		s.Last = t.lastSlotIn(from, until)
	}
	return s
}

// next returns the first slot after a time, or zero.
func (t Timetable) next(after time.Time) (first time.Time) {
	for _, schedule := range t.Schedules {
		if slot := schedule.Next(after); !slot.IsZero() && (first.IsZero() || slot.Before(first)) {
			first = slot
		}
	}
	return first.UTC()
}

// lastSlotIn returns the latest slot after from and up to until, or zero.
// It looks back in growing steps, as from may be millions of slots ago.
func (t Timetable) lastSlotIn(from, until time.Time) time.Time {
	var last time.Time
	for _, schedule := range t.Schedules {
		if every, ok := schedule.(cron.ConstantDelaySchedule); ok {
			if whole := until.Sub(from).Truncate(every.Delay); whole > 0 {
				last = later(last, from.Add(whole))
			}
			continue
		}
		const horizon = 10 * 365 * 24 * time.Hour
		for back, found := time.Minute, false; !found && back < horizon; back *= 4 {
			start := later(from, until.Add(-back))
			for slot := schedule.Next(start); !slot.IsZero() && !slot.After(until); slot = schedule.Next(slot) {
				last, found = later(last, slot), true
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
