package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// labelsAtOnce is how many writes to labels may wait or be in flight.
	labelsAtOnce = 200
	// labelRetry is how long an object is left alone after the cluster has refused to have it labelled.
	labelRetry = time.Minute
)

// labelWrite is the key under which Sweeper.recent notes a write to the labels of an object.
type labelWrite types.UID

// labelPods keeps Baton's label on the pods of an exclusive member, and takes it off those of any other.
// It releases a guard only when the user has said that the pod is not to have one.
func (r *patrol) labelPods(m member, stance workload.DesiredState) {
	s, namespace, stops := r.s, m.Ref.Namespace, stance.Stops(m.Object)
	for _, pod := range m.allPods() {
		var write func(context.Context) error
		switch {
		case hasLeft(m, pod, stance):
			write = func(ctx context.Context) error { return s.dismiss(ctx, namespace, pod) }
		case stops && lacksLabel(m, pod, stance):
			origin := pod.origin
			if !m.loose() {
				origin = m.Origin()
			}
			write = func(ctx context.Context) error {
				return s.patchPod(ctx, "label", namespace, pod, podPatch{group: m.Group, origin: origin})
			}
		case pod.guard.Armed() && !pod.terminating() && stance.Admits(m.Object) && !stance.Guards(m.Object) && m.origin == nil:
			write = func(ctx context.Context) error {
				return s.patchPod(ctx, "release", namespace, pod, podPatch{release: true})
			}
		}
		r.label(pod.uid, write)
	}
	for _, c := range m.children {
		if stops && !c.quiet && c.memberOf != m.Group && s.Workload(c.ref) == nil {
			r.label(c.uid, func(ctx context.Context) error { return s.labelChild(ctx, c.ref, &m.Group) })
		}
	}
}

// hasLeft says that a pod which Baton has labelled is no longer exclusive, by its own annotation or by a change to its workload.
// A group that is missing, only observes or has dropped the namespace changes nothing.
func hasLeft(m member, pod *pod, stance workload.DesiredState) bool {
	if m.loose() {
		return m.Settings.Leave && !pod.labelled()
	}
	enforces := stance.Admits(m.Object) && !stance.Verdict.Rules.Observe
	return pod.memberOf != "" && !stance.Stops(m.Object) && (enforces || pod.memberOf != m.Group)
}

// lacksLabel says that a pod of an exclusive member should be given Baton's label for the member's group.
func lacksLabel(m member, pod *pod, stance workload.DesiredState) bool {
	switch {
	case pod.labels[workload.LabelMember] == m.Group, m.relabelled, m.loose() && pod.memberOf == "":
		return false
	case pod.memberOf == "" || pod.memberOf == m.Group:
		return true
	}
	// Its old group must go on reporting it unless it has never run, or may run on in the new one.
	return !pod.terminating() && (pod.gated || stance.Action(m.Object) == contract.Run)
}

func (r *patrol) label(uid types.UID, write func(context.Context) error) {
	if write == nil || !r.acting {
		return
	}
	r.recheck(retryDelay)
	s := r.s
	if _, recent := s.recent.Get(labelWrite(uid)); recent || r.labelling.Load() >= labelsAtOnce {
		return
	}
	// The patrol does not wait for these, as another webhook on pods may make each of them slow.
	w, ctx := r.warden, r.ctx
	w.labelling.Add(1)
	s.recent.Set(labelWrite(uid), nil, time.Hour)
	s.running.Go(func() {
		defer w.labelling.Add(-1)
		w.labelWrites <- struct{}{}
		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		err, pause := write(bounded), time.Second
		cancel()
		<-w.labelWrites
		if err != nil && refused(err) {
			pause = labelRetry
			s.cfg.Log.Warn("the cluster refuses a change to Baton's labels; retrying", "error", err)
		}
		s.recent.Set(labelWrite(uid), nil, pause)
	})
}

// podPatch is a change to what Baton has put on a pod.
type podPatch struct {
	// group and origin, unless empty, make it a member.
	group, origin string
	// leave takes those off, and release tells its guards, through the kubelet, to stand down for good.
	leave, release, ungate bool
}

func (s *Sweeper) patchPod(ctx context.Context, write, namespace string, pod *pod, change podPatch) error {
	labels, annotations, spec := map[string]*string{}, map[string]*string{}, ""
	switch {
	case change.leave:
		labels[workload.LabelMember], annotations[workload.AnnotationWorkload] = nil, nil
	case change.group != "":
		labels[workload.LabelMember], annotations[workload.AnnotationWorkload] = &change.group, &change.origin
	}
	if change.release {
		annotations[workload.AnnotationGuard] = new("false")
	}
	if change.ungate {
		annotations[workload.AnnotationHeld] = nil
		spec = fmt.Sprintf(`,"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}`, workload.SchedulingGate)
	}
	s.writes.WithLabelValues(write).Inc()
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"labels":%s,"annotations":%s}%s}`, pod.uid, encode(labels), encode(annotations), spec)
	_, err := s.typed.CoreV1().Pods(namespace).Patch(ctx, pod.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: workload.ManagerSweep})
	return ignoreGone(err)
}

// dismiss takes all of Baton's holds off a pod that has left its group.
func (s *Sweeper) dismiss(ctx context.Context, namespace string, pod *pod) error {
	if err := s.labelChild(ctx, pod.owner, nil); err != nil {
		return err
	}
	err := s.patchPod(ctx, "release", namespace, pod, podPatch{leave: true, release: pod.guard.Armed(), ungate: pod.gated})
	if err == nil {
		s.inventory.forgetPod(namespace, pod)
	}
	return err
}

// labelChild sets or removes Baton's label on a ReplicaSet or a Job. It does nothing for any other kind.
func (s *Sweeper) labelChild(ctx context.Context, ref workload.Ref, group *string) (err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, encode(map[string]*string{workload.LabelMember: group}))
	options := metav1.PatchOptions{FieldManager: workload.ManagerSweep}
	switch ref.GroupKind.String() {
	case "ReplicaSet.apps":
		_, err = s.typed.AppsV1().ReplicaSets(ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, patch, options)
	case "Job.batch":
		_, err = s.typed.BatchV1().Jobs(ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, patch, options)
	default:
		return nil
	}
	s.writes.WithLabelValues("label").Inc()
	return ignoreGone(err)
}

// encode returns part of a merge patch, in which a nil value removes its key.
func encode(values map[string]*string) []byte {
	data, _ := json.Marshal(values) // Strings always encode.
	return data
}

func ignoreGone(err error) error {
	// A patch that names a UID is invalid for a later pod of the same name.
	if cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); apierrors.IsNotFound(err) || cause.Field == "metadata.uid" {
		return nil
	}
	return err
}
