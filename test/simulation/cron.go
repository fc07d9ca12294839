package simulation

import (
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/baton-k8s/baton/pkg/contract"
	core "github.com/baton-k8s/baton/pkg/workload"
)

// every is a schedule whose slots are the multiples of a period.
type every time.Duration

func (e every) Next(t time.Time) time.Time { return t.Truncate(time.Duration(e)).Add(time.Duration(e)) }

var cronJobKind = core.Kinds[slices.IndexFunc(core.Kinds, func(k *core.Kind) bool { return k.Kind == "CronJob" })]

// cronObject is the CronJob as the production code reads it, which decides its marks and what is reported of it.
func (s *site) cronObject() *core.Object {
	o := &core.Object{Kind: cronJobKind, Key: s.cronJob.key, Value: "false", LastRun: s.cronJob.lastSlot}
	o.Timetable = core.Timetable{Schedules: []cron.Schedule{every(s.w.cron)}, Deadline: core.NoDeadline}
	if !s.cronJob.on {
		o.Value, o.Record = cronJobKind.Parked, &core.Record{Requested: "false", ParkedValue: cronJobKind.Parked}
	}
	return o
}

func (s *site) cronProgress() core.ScheduleProgress { return s.cronObject().Progress(s.jobs, false) }

// markSlots stores the CronJob's mark, as the webhook does before it resumes it.
func (e *enforcer) markSlots() {
	s, v := e.node.site, e.verdict
	v.Lease = nil
	stance := core.NewDesiredState(v, core.Leader, 0)
	stance.Now = s.wall()
	mark := stance.Mark(s.cronObject(), s.cronProgress().Reopened)
	s.cronJob.mark(mark.Time)
	s.skip(mark.Skipped, v.UnknownUntil)
}

func (s *site) skip(slots contract.Slots, unknownUntil time.Time) {
	if slots.Count > 0 {
		s.skipped = append(slices.Clip(s.skipped), contract.Skip{Key: s.cronJob.key, Slots: slots, At: s.wall()})
		s.w.check.skippedSlots(s, slots, unknownUntil)
	}
}

// runSlot is the CronJob controller, which makes a Job for the latest slot that it missed.
func (s *site) runSlot() {
	w, l := s.w, s.cronJob
	if !l.on {
		return
	}
	slot := s.wall().Truncate(w.cron)
	s.slot.set(w.now + slot.Add(w.cron).Sub(s.wall()) + w.between(0, 50*ms))
	if s.apiDown > 0 || !slot.After(l.lastSlot) {
		return
	}
	// Baton leaves the controller the latest slot before it resumed the CronJob, and must report the earlier ones.
	for missed := slot.Add(-w.cron); missed.After(l.lastSlot) && missed.Add(w.cron).After(s.resumedAt); missed = missed.Add(-w.cron) {
		w.check.excusedSlots[missed.Unix()] = true // Kubernetes itself missed it, while its API server was down.
	}
	const historyLimit = 3
	for len(s.jobs) >= historyLimit && s.jobs[len(s.jobs)-1].State != core.SlotPending {
		s.jobs = s.jobs[:len(s.jobs)-1]
	}
	l.lastSlot, s.jobs = slot, slices.Insert(s.jobs, 0, core.SlotJob{Slot: slot, State: core.SlotPending})
	if s.guard.allows() { // Admission refuses its pod otherwise.
		s.podSlot = slot
	}
	s.startJobs()
	if w.jobDelay > 0 {
		w.after(w.jobDelay, s.startJobs)
	}
}

// startJobs runs the Jobs that have waited long enough for their pods.
func (s *site) startJobs() {
	for i := range s.jobs {
		if j := &s.jobs[i]; j.State == core.SlotPending && !s.guard.holding && s.wall().Sub(j.Slot) >= s.w.jobDelay {
			j.State = core.SlotStarted
			s.w.check.ranSlot(s, j.Slot)
		}
	}
	s.reconcileSoon()
}

// stopJobs ends the Jobs that have not started.
func (s *site) stopJobs() {
	stopped := map[time.Time]bool{}
	for i := range s.jobs {
		if j := &s.jobs[i]; j.State == core.SlotPending {
			j.State, j.StoppedAt, stopped[j.Slot] = s.w.stoppedJobs, s.wall(), true
			if j.Slot.After(s.podSlot) {
				j.State = core.SlotPodless
			}
		}
	}
	if len(stopped) == 0 {
		return
	}
	for _, j := range s.cronProgress().Skipped {
		if stopped[j.Slot] {
			s.skip(contract.Slots{First: j.Slot, Last: j.Slot, Count: 1}, time.Time{})
		}
	}
}

// slotsAreExclusive says that each slot is promised to run at most once.
func (c *checker) slotsAreExclusive() bool {
	return c.limit == 1 && c.brokenAssumption == "" && !c.forced
}

// ranSlot checks that no slot of the CronJob runs twice, or after it was reported as skipped.
func (c *checker) ranSlot(s *site, slot time.Time) {
	if c.w.trace != nil {
		c.w.logf(s.name, "runs the slot at %v", slot.Sub(epoch))
	}
	if s.unleased || !c.slotsAreExclusive() {
		c.excusedSlots[slot.Unix()] = true
		return
	}
	if other := c.slots[slot.Unix()]; other != nil {
		c.fail("the slot at %v ran twice: in %s and in %s", slot.Sub(epoch), other.name, s.name)
	}
	if by := c.reportedSlots[slot.Unix()]; by != nil {
		c.fail("the slot at %v ran in %s, after %s reported it as skipped", slot.Sub(epoch), s.name, by.name)
	}
	c.slots[slot.Unix()] = s
}

// skippedSlots checks that a slot which ran is reported as skipped only by a cluster that could not know.
func (c *checker) skippedSlots(s *site, slots contract.Slots, unknownUntil time.Time) {
	c.w.logf(s.name, "skips the slots from %v to %v", slots.First.Sub(epoch), slots.Last.Sub(epoch))
	for slot := slots.First; !slot.After(slots.Last); slot = slot.Add(c.w.cron) {
		if ran := c.slots[slot.Unix()]; ran != nil && slot.After(unknownUntil) && c.slotsAreExclusive() {
			c.fail("%s reported the slot at %v as skipped, though it ran in %s", s.name, slot.Sub(epoch), ran.name)
		}
		c.reportedSlots[slot.Unix()] = s
	}
}

// noSlotIsLost requires, of a fleet at rest, that each slot has run or was reported as skipped.
func (c *checker) noSlotIsLost() {
	w := c.w
	if w.cron == 0 || !c.slotsAreExclusive() {
		return
	}
	until := epoch.Add(w.now - second)
	w.run(w.cron + w.jobDelay) // A controller that has missed slots looks again at the next.
	// A write that was held up may have begun one more move. A scenario that leaves a cluster dead never comes to rest.
	if w.whyNotConverged() != converged && !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.down > 0 }) {
		w.converge(2*time.Minute, w.cron+w.jobDelay)
	}
	for slot := every(w.cron).Next(c.slotsFrom); slot.Before(until); slot = slot.Add(w.cron) {
		if at := slot.Unix(); c.slots[at] == nil && c.reportedSlots[at] == nil && !c.excusedSlots[at] {
			c.fail("the slot at %v neither ran nor was reported as skipped", slot.Sub(epoch))
		}
	}
}
