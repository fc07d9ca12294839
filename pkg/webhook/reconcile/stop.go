package reconcile

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/workload"
)

// controllerLead is how long a controller may take to see a
// park. A pod deleted before it has would only be replaced.
const controllerLead = 500 * time.Millisecond

// killTime is how long a live kubelet may take to remove a pod whose grace has ended.
const killTime = 2 * time.Second

// refusalPatience is how long the cluster may refuse to delete a pod before a handover reports that it cannot finish.
const refusalPatience = 5 * time.Second

// stopTheRest stops what parking leaves running or stops too slowly, and what cannot be parked.
func (p *pass) stopTheRest() {
	hurried := map[types.UID]struct{}{}
	for _, m := range p.members {
		if !p.stance.Exclusive(m.Object) || m.loose() && !p.verified[m.claim()] || !m.held && !m.Stopped() && !m.Finished {
			continue
		}
		for _, c := range m.children {
			if c.working {
				p.start(p.stoppingJob(m.Object, c.ref, !c.Slot.IsZero() && m.unstarted(c)))
			}
		}
		if m.held && p.stance.EndsJob(m.Object) {
			p.start(p.stoppingJob(m.Object, m.Ref, false))
		}
		for _, pod := range m.gated {
			if pod.runsToEnd && m.loose() { // No Job will end it, and a takeover must not start it.
				p.start(p.deleting(m, pod, func() time.Duration { return pod.grace }))
			}
		}
		switch {
		case p.stance.Lapsed:
			p.hurry(m, hurried)
		case m.held || m.stalled:
			for _, pod := range m.pods {
				if !pod.terminating() {
					p.start(p.deleting(m, pod, func() time.Duration { return pod.grace }))
				}
			}
		case m.Kind.Ordered && m.Observed:
			p.unblock(m)
		}
	}
	p.round.hurried = hurried
}

// unblock deletes what an ordered controller would never get to. It waits for
// ever for an unready pod, and for one that a dead node leaves terminating.
func (p *pass) unblock(m member) {
	stuck := false
	for _, pod := range m.pods {
		if pod.terminating() {
			if p.until(pod.deadline.Add(killTime)) {
				return
			}
			stuck = true
		}
	}
	for _, pod := range m.pods {
		if !pod.terminating() && (stuck || !pod.ready) {
			p.start(p.deleting(m, pod, func() time.Duration { return pod.grace }))
		}
	}
}

// hurry gives each pod, once, a grace that ends with the lease. It carries the
// pods that have had it over into hurried.
func (p *pass) hurry(m member, hurried map[types.UID]struct{}) {
	lease, round := p.stance.Verdict.Lease, p.round
	if round.lapsedParks[m.UID].IsZero() {
		round.lapsedParks[m.UID] = p.now
	}
	// A park that came late has no time left to wait in.
	early := min(round.lapsedParks[m.UID].Add(controllerLead).Sub(p.now), lease.RunUntil.Add(lapsePatience+controllerLead).Sub(clock.Now()))
	for _, pod := range m.pods {
		_, done := round.hurried[pod.uid]
		switch {
		case done, pod.terminating() && pod.grace <= max(lease.StopBy.Sub(clock.Now()), time.Second):
			hurried[pod.uid] = struct{}{}
		case pod.guard.Armed() && p.starved: // It would take the room of a park.
		case early > 0 && !pod.terminating() && m.unsettled() != "":
			p.recheck(early)
		default:
			t := p.deleting(m, pod, func() time.Duration { return min(pod.grace, lease.StopBy.Sub(clock.Now())) })
			if pod.guard.Armed() {
				t.allowance = p.s.extras
			}
			t.once = false // The pod may have been given a longer grace a moment ago.
			t.done = func() { round.hurried[pod.uid] = struct{}{} }
			p.start(t)
		}
	}
}

// deleting never gives less than a second. With none the pod's object would go
// at once, while its containers may still run, and that would fake a proof.
func (p *pass) deleting(m member, pod *pod, grace func() time.Duration) task {
	s := p.s
	return task{key: "delete " + podKey(m, pod), allowance: s.stops, once: true, do: func(ctx context.Context) error {
		return s.deletePod(ctx, m.Ref.Namespace, pod.name, pod.uid, new(max(int64(grace()/time.Second), 1)))
	}}
}

func podKey(m member, pod *pod) string {
	return "Pod/" + m.Ref.Namespace + "/" + pod.name + "/" + string(pod.uid)
}

// cannotStop says why waiting will not stop the group, or is empty.
func (p *pass) cannotStop() string {
	patience := min(p.stance.Verdict.Rules.StopTimeout, refusalPatience)
	for _, m := range p.members {
		for _, pod := range m.pods {
			if f := p.failures["delete "+podKey(m, pod)]; f != nil && blocked(f.err) && !p.until(f.since.Add(patience)) {
				return fmt.Sprintf("pod %s of %s cannot be deleted: %v", pod.name, m.Key, f.err)
			}
		}
		if problems := p.s.hooks.problems(); m.held && !m.covered && problems != nil && p.stance.Exclusive(m.Object) {
			return fmt.Sprintf("%s cannot be parked, and its new pods cannot be held: %s", m.Key, problems[0].Message)
		}
	}
	return ""
}

// deletePod gives the pod its own grace if seconds is nil.
func (s *Sweeper) deletePod(ctx context.Context, namespace, name string, uid types.UID, seconds *int64) error {
	s.writes.WithLabelValues("pod").Inc()
	err := s.typed.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: seconds, Preconditions: &metav1.Preconditions{UID: &uid}})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// stoppingJob ends a Job by its deadline. Deleting it would lose its history,
// and suspending it would hold up every later run of a CronJob that forbids overlap.
func (p *pass) stoppingJob(o *workload.Object, job workload.Ref, unstarted bool) task {
	s, why, annotations := p.s, p.stance.Why(o), map[string]*string{}
	if unstarted {
		annotations[workload.AnnotationUnstarted] = new(p.now.UTC().Format(time.RFC3339))
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s},"spec":{"activeDeadlineSeconds":0}}`, encode(annotations))
	return task{key: "stop " + job.String(), allowance: s.stops, once: true, do: func(ctx context.Context) error {
		s.writes.WithLabelValues("job").Inc()
		stopped, err := s.typed.BatchV1().Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: workload.ManagerSweep})
		if err == nil {
			s.inventory.wroteChild(readJob(stopped))
			s.events.Eventf(reference(o), corev1.EventTypeWarning, "JobStopped", "Stopped Job %s because %s", job.Name, why)
		}
		return err
	}}
}
