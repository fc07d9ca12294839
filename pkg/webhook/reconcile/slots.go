package reconcile

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// skipMemory is how long a report repeats the slots that were skipped.
const skipMemory = 24 * time.Hour

// slots also counts Jobs, as the controller makes the Job before it stores the slot.
func (m member) slots(final bool) workload.Progress {
	var jobs []workload.SlotJob
	for _, c := range m.children {
		if c.State == workload.SlotPending && m.started(c.ref) {
			c.State = workload.SlotStarted
		}
		if !c.Slot.IsZero() {
			jobs = append(jobs, c.SlotJob)
		}
	}
	return m.Progress(jobs, final)
}

// marking stores a schedule's mark. noteMarked reports the slots that it skips.
func (p *pass) marking(o *workload.Object, mark workload.Mark) task {
	s := p.s
	if mark.Skipped.Count > 0 && p.busy[o.Key] == nil {
		p.marks[o.Key] = mark
	}
	return task{
		key: o.Key, allowance: s.starts,
		do: func(ctx context.Context) error {
			var subresources []string
			if name := o.Kind.Schedule.Subresource; name != "" {
				subresources = append(subresources, name)
			}
			s.writes.WithLabelValues("mark").Inc()
			marked, err := s.skimmer(o.Kind).merge(ctx, o.Ref, mark.Patch(o), metav1.PatchOptions{FieldManager: workload.ManagerDirect}, subresources...)
			if err != nil {
				return err
			}
			if s.inventory.wrote(marked); !marked.LastRun.Equal(mark.Time) {
				return errChanged
			}
			return nil
		},
	}
}

// noteMarked goes by the stored mark, as a write may take effect though its answer is lost.
func (p *pass) noteMarked(o *workload.Object) {
	if mark, sent := p.marks[o.Key]; sent && !o.LastRun.Before(mark.Time) {
		if delete(p.marks, o.Key); o.LastRun.Equal(mark.Time) {
			p.noteSkip(o, contract.Skip{Key: o.Key, Slots: mark.Skipped, At: p.now},
				"It fell into a move or an outage, and cannot be made up: a later run is due, its deadline has passed, or a cluster that went silent may have run it")
		}
	}
}

// noteUnstarted reports the slots of Jobs that were stopped before they had started.
func (p *pass) noteUnstarted(m member, jobs []workload.SlotJob) {
	for _, j := range jobs {
		known := slices.ContainsFunc(p.skipped, func(s contract.Skip) bool { return s.Key == m.Key && s.Last.Equal(j.Slot) })
		if !known && p.round.responsible && p.now.Sub(j.StoppedAt) < skipMemory {
			slot := contract.Slots{First: j.Slot, Last: j.Slot, Count: 1}
			p.noteSkip(m.Object, contract.Skip{Key: m.Key, Slots: slot, At: j.StoppedAt}, "Its Job was stopped before any of its containers was seen to start")
		}
	}
}

func (l *loop) noteSkip(o *workload.Object, skip contract.Skip, why string) {
	l.skipped = append(slices.DeleteFunc(slices.Clone(l.skipped), func(old contract.Skip) bool { return time.Since(old.At) > skipMemory }), skip)
	l.s.skipped.WithLabelValues(l.name).Add(float64(skip.Count))
	l.s.events.Eventf(reference(o), corev1.EventTypeWarning, "SlotSkipped", "Skipped what was scheduled %s. %s. If it should still run, create a Job from the schedule by hand", skip.Slots, why)
}

// started says that a container of one of a Job's pods has started.
func (m member) started(job workload.Ref) bool {
	return slices.ContainsFunc(m.pods, func(p *pod) bool { return p.owner == job && p.guard.Started })
}

// unstarted says that none of a Job's containers has been seen to start.
func (m member) unstarted(job child) bool {
	return job.State == workload.SlotPending && !m.started(job.ref)
}
