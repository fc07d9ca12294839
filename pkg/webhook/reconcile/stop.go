package reconcile

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// controllerDelay is how long a controller may take to see a park. A pod that is deleted before that would only be replaced.
	controllerDelay = 500 * time.Millisecond
	// kubeletDelay is how long a live kubelet may take to remove a pod whose grace has ended.
	kubeletDelay = 2 * time.Second
	// deleteRefusalTimeout is how long the cluster may refuse to delete a pod before a handover reports that it cannot finish.
	deleteRefusalTimeout = 5 * time.Second
)

// stopRemaining stops the Jobs and pods that parking leaves running or stops too slowly, and those of what cannot be parked.
func (p *pass) stopRemaining() {
	graceFits := sets.New[types.UID]()
	for _, m := range p.members {
		if !p.desired.Exclusive(m.Object) || p.unverified(m) || p.desired.ServesOn(m.Object) || !m.held && !m.Stopped() && !m.Finished {
			continue
		}
		for _, job := range m.Children {
			if job.Active {
				p.start(p.stopJobTask(m.Object, job.Ref, !job.Slot.IsZero() && m.JobPending(job), p.desired.WhyParked(m.Object)))
			}
		}
		if m.held && p.desired.EndsJob(m.Object) {
			p.start(p.stopJobTask(m.Object, m.Ref, false, p.desired.WhyParked(m.Object)))
		}
		for _, pod := range m.GatedPods {
			if pod.RunsToEnd && (m.Loose() || pod.Owner.IsRun()) { // No Job will end it, and a takeover must not start it.
				p.start(p.deleteTask(pod, nil))
			}
		}
		switch {
		case p.desired.Lapsed:
			p.shortenGrace(m, graceFits)
		case m.held || m.stalled:
			for _, pod := range m.LivePods {
				if !pod.Terminating() {
					p.start(p.deleteTask(pod, nil))
				}
			}
		case m.Kind.Ordered && m.Observed:
			p.unblockOrdered(m)
		default:
			for _, pod := range m.LivePods {
				if !pod.Terminating() && m.OfRun(pod) {
					p.start(p.deleteTask(pod, nil))
				}
			}
		}
	}
	p.round.graceFits = graceFits
}

// unblockOrdered deletes the pods that an ordered controller, such as a StatefulSet's, would never get to.
// It waits for ever for an unready pod, and for one that a dead node leaves terminating.
func (p *pass) unblockOrdered(m member) {
	stuck := false
	for _, pod := range m.LivePods {
		if pod.Terminating() {
			if p.WaitsFor(pod.Deadline.Add(kubeletDelay)) {
				return
			}
			stuck = true
		}
	}
	for _, pod := range m.LivePods {
		if !pod.Terminating() && (stuck || !pod.Ready) {
			p.start(p.deleteTask(pod, nil))
		}
	}
}

// shortenGrace deletes each of a member's pods once, with a grace period that ends with the lease.
// It adds the pods that have such a grace already to graceFits.
func (p *pass) shortenGrace(m member, graceFits sets.Set[types.UID]) {
	lease, round := p.desired.Verdict.Lease, p.round
	if round.parkedAfterLapse[m.UID].IsZero() {
		round.parkedAfterLapse[m.UID] = p.Now
	}
	// The controller gets a moment to see the park, unless the park came so late that no time is left.
	wait := min(round.parkedAfterLapse[m.UID].Add(controllerDelay).Sub(p.Now), lease.RunUntil.Add(lapseWebhookTimeout+controllerDelay).Sub(clock.Now()))
	for _, pod := range m.LivePods {
		switch {
		case round.graceFits.Has(pod.UID), pod.Terminating() && pod.Grace <= max(lease.StopBy.Sub(clock.Now()), time.Second):
			graceFits.Insert(pod.UID)
		case pod.Guard.Armed() && p.atTaskLimit: // Its guard stops it anyway, and the task would take the place of a park.
		case wait > 0 && !pod.Terminating() && m.whyMayStartPods() != "":
			p.RequeueAfter(wait)
		default:
			t := p.deleteTask(pod, lease)
			if pod.Guard.Armed() {
				t.semaphore = p.background
			}
			t.coolDown = false // The pod may have been deleted with a longer grace a moment ago.
			t.done = func() { round.graceFits.Insert(pod.UID) }
			p.start(t)
		}
	}
}

// deleteTask deletes a pod with its own grace period, or with what is left of lapsed unless that is nil.
func (p *pass) deleteTask(pod *cache.Pod, lapsed *contract.Lease) task {
	w := p.cfg.Writer
	return task{key: deleteKey(pod), semaphore: p.stops, coolDown: true, do: func(ctx context.Context) error {
		return w.DeletePod(ctx, pod, new(graceSeconds(pod, lapsed, clock.Now())))
	}}
}

// graceSeconds is never less than 1. With no grace the pod's object would go at once,
// while its containers may still run, and Baton would report the group as stopped too early.
func graceSeconds(pod *cache.Pod, lapsed *contract.Lease, now clock.Time) int64 {
	grace := pod.Grace
	if lapsed != nil {
		grace = min(grace, lapsed.StopBy.Sub(now))
	}
	return max(int64(grace/time.Second), 1)
}

func podKey(pod *cache.Pod) string {
	return "Pod/" + pod.Namespace + "/" + pod.Name + "/" + string(pod.UID)
}

func deleteKey(pod *cache.Pod) string { return "delete " + podKey(pod) }

// stopJobTask ends one of o's Jobs. unstarted means that it is a cron slot's Job, and that none of its containers has started.
func (p *pass) stopJobTask(o *workload.Object, job workload.Ref, unstarted bool, why string) task {
	w, message := p.cfg.Writer, fmt.Sprintf("Stopped Job %s because %s", job.Name, why)
	var unstartedAt time.Time
	if unstarted {
		unstartedAt = p.Now
	}
	return task{key: "stop " + job.String(), semaphore: p.stops, coolDown: true, do: func(ctx context.Context) error {
		err := w.StopJob(ctx, job, unstartedAt)
		if err == nil {
			w.Warn(o, "JobStopped", message)
		}
		return err
	}}
}

// whyCannotStop says why waiting will not stop the group, or is empty.
func (p *pass) whyCannotStop() string {
	timeout := min(p.desired.Verdict.Rules.StopTimeout, deleteRefusalTimeout)
	for _, m := range p.members {
		for _, pod := range m.LivePods {
			if f := p.failures[deleteKey(pod)]; f.needsAttention() && !p.WaitsFor(f.since.Add(timeout)) {
				return fmt.Sprintf("pod %s of %s cannot be deleted: %v", pod.Name, m.Key, f.err)
			}
		}
		if problems := p.cfg.Registrar.Problems(); m.held && !m.failsClosed && problems != nil && p.desired.Exclusive(m.Object) {
			return fmt.Sprintf("%s cannot be parked, and its new pods cannot be held: %s", m.Key, problems[0].Message)
		}
	}
	return ""
}
