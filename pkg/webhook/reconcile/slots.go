package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// skipMemory is how long reports repeat a cron slot that was skipped.
const skipMemory = 24 * time.Hour

// markTask stores a mark as a schedule's last run, so that its controller runs no slot up to the mark.
func (p *pass) markTask(o *workload.Object, mark workload.ScheduleMark) task {
	if mark.Skipped.Count > 0 && p.tasks[o.Key] == nil {
		p.pendingMarks[o.Key] = mark
	}
	w := p.cfg.Writer
	return task{key: o.Key, semaphore: p.starts, do: func(ctx context.Context) error { return w.SetMark(ctx, o, mark) }}
}

// noteStoredMark reports the slots that a mark has skipped. It goes by the
// stored object and not by the task, as a write may take effect though its answer is lost.
func (p *pass) noteStoredMark(o *workload.Object) {
	mark, pending := p.pendingMarks[o.Key]
	if !pending || o.LastRun.Before(mark.Time) {
		return
	}
	delete(p.pendingMarks, o.Key)
	if o.LastRun.Equal(mark.Time) {
		p.noteSkip(o, contract.Skip{Key: o.Key, Slots: mark.Skipped, At: p.Now},
			"It fell into a move or an outage, and cannot be made up: a later run is due, its deadline has passed, or a cluster that went silent may have run it")
	}
}

// noteUnstartedJobs reports the slots of Jobs that were stopped before they had started.
func (p *pass) noteUnstartedJobs(m member, jobs []workload.SlotJob) {
	for _, j := range jobs {
		known := slices.ContainsFunc(p.skipped, func(s contract.Skip) bool { return s.Key == m.Key && s.Last.Equal(j.Slot) })
		if !known && p.round.leads && p.Now.Sub(j.StoppedAt) < skipMemory {
			slot := contract.Slots{First: j.Slot, Last: j.Slot, Count: 1}
			p.noteSkip(m.Object, contract.Skip{Key: m.Key, Slots: slot, At: j.StoppedAt}, "Its Job was stopped before any of its containers was seen to start")
		}
	}
}

func (p *pass) noteSkip(o *workload.Object, skip contract.Skip, why string) {
	p.skipped = append(slices.DeleteFunc(slices.Clone(p.skipped), func(old contract.Skip) bool { return p.Now.Sub(old.At) > skipMemory }), skip)
	p.skippedSlots.WithLabelValues(p.name).Add(float64(skip.Count))
	p.cfg.Writer.Warn(o, "SlotSkipped", fmt.Sprintf("Skipped what was scheduled %s. %s. If it should still run, create a Job from the schedule by hand", skip.Slots, why))
}
