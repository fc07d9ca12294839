package workload

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// SlotState says how far the Job of one cron slot has got.
type SlotState int

// The states.
const (
	// SlotStarted says that the Job has started, or has ended with no help from Baton.
	SlotStarted SlotState = iota
	// SlotPending says that it is not known to have started, and still may.
	SlotPending
	// SlotPodless says that Baton stopped it, and that it never had a pod.
	SlotPodless
	// SlotUnstarted says that Baton stopped it when it may have had pods, none of which was seen to start.
	SlotUnstarted
)

// SlotJob is a Job that a CronJob made.
type SlotJob struct {
	// Slot is zero for any other Job.
	Slot  time.Time
	State SlotState
	// StoppedAt is when Baton stopped it unstarted, or zero.
	StoppedAt time.Time
}

// JobHas says that one of the given conditions of a Job is True.
func JobHas(job *batchv1.Job, types ...batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type)
	})
}

// ReadSlotJob works out how far a Job has got.
func ReadSlotJob(job *batchv1.Job) SlotJob {
	j, status := SlotJob{Slot: SlotOf(job.Annotations)}, job.Status
	j.StoppedAt, _ = time.Parse(time.RFC3339, job.Annotations[AnnotationUnstarted])
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	failed := int(status.Failed) + len(uncounted.Failed)
	// A Job that was created suspended, as by a queue, has no start time until it is first resumed.
	queued := status.StartTime == nil
	// The controller does not count the pods that a suspension deleted, or that a failure policy ignores.
	countsAll := job.Spec.PodFailurePolicy == nil && !slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobSuspended })
	switch stopped := !j.StoppedAt.IsZero(); {
	case int(status.Succeeded+ptr.Deref(status.Ready, 0))+len(uncounted.Succeeded) > 0:
	case !stopped && (failed > 0 || ptr.Deref(job.Spec.Suspend, false) && !queued || JobHas(job, batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget)):
	case stopped && (!countsAll || failed+int(status.Active+ptr.Deref(status.Terminating, 0)) > 0):
		j.State = SlotUnstarted
	case stopped && JobHas(job, batchv1.JobFailed):
		j.State = SlotPodless
	default:
		j.State = SlotPending
	}
	return j
}

// ScheduleProgress is how far a schedule has got in this cluster.
type ScheduleProgress struct {
	// Last is the time up to which no other cluster need run a slot. It lies before the latest
	// slots if their Jobs have not started, so that the next active runs or reports those.
	Last time.Time
	// Reopened is the first of those slots whose Job never had a pod and never will, or zero.
	Reopened time.Time
	// Skipped are the Jobs that Baton stopped unstarted, and whose slots no other cluster will run.
	Skipped []SlotJob
}

// Progress sorts a schedule's Jobs, and says what has become of their slots. final says that the next active
// will take the result for all that this cluster did, so that a Job which may still start must count as run.
func (o *Object) Progress(jobs []SlotJob, final bool) ScheduleProgress {
	if o.LastJobActive && !slices.ContainsFunc(jobs, func(j SlotJob) bool { return j.Slot.Equal(o.LastRun) }) {
		jobs = append(jobs, SlotJob{Slot: o.LastRun, State: SlotPending}) // The watch of Jobs is behind.
	}
	slices.SortFunc(jobs, func(a, b SlotJob) int { return b.Slot.Compare(a.Slot) })
	p := ScheduleProgress{Last: o.LastRun}
	if len(jobs) > 0 {
		p.Last = later(p.Last, jobs[0].Slot)
	}
	open := func(j SlotJob) bool { return j.State == SlotPodless || j.State == SlotPending && !final }
	// A Job that was stopped before a later slot came is of an earlier handover, which has dealt with it.
	outlived := func(j SlotJob, slot time.Time) bool { return j.StoppedAt.IsZero() || !slot.After(j.StoppedAt) }
	for i, j := range jobs {
		if !open(j) || i == 0 && j.Slot.Before(o.LastRun) || i > 0 && !outlived(j, jobs[i-1].Slot) {
			break
		}
		if p.Last = o.before(j.Slot); j.State == SlotPodless {
			p.Reopened = j.Slot
		}
	}
	for i, j := range jobs {
		overtaken := slices.ContainsFunc(jobs[:i], func(next SlotJob) bool { return !open(next) && outlived(j, next.Slot) })
		if !j.StoppedAt.IsZero() && j.State != SlotStarted && (!open(j) || overtaken) {
			p.Skipped = append(p.Skipped, j)
		}
	}
	return p
}
