package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// heldTooLong is how long a guard may hold a pod that this cluster may run.
	heldTooLong = 20 * time.Second
	// brokenTooLong outlasts the kubelet's first retries of a pull.
	brokenTooLong = 45 * time.Second
)

// mend keeps a guard from doing harm to a workload: it releases one that is not
// wanted or hears nothing, and has a pod replaced that cannot start with one.
func (r *patrol) mend(m member, stance workload.Stance) {
	o := m.Object
	wanted, runs := stance.Guards(o), stance.Action(o) == verdict.Run
	for _, pod := range m.pods {
		switch g := pod.guard; {
		case pod.terminating() || g.Group == "":
		case g.Fault != "" && pod.pending && runs:
			if r.outlasts(hitch{pod.uid, false}, brokenTooLong) {
				r.doubt(o, g)
				r.exempt(o, pod, workload.Exemption{Program: g.Program, Cause: "its guard could not start (" + g.Fault + ")"})
			}
		case !g.Armed():
		case g.Group != m.Group, stance.Known && !wanted:
			r.do(func(ctx context.Context) error { return r.s.release(ctx, o, pod) })
		case g.Holding && runs && r.outlasts(hitch{pod.uid, true}, heldTooLong):
			r.doubt(o, g)
			r.do(func(ctx context.Context) error {
				r.s.events.Eventf(reference(o), corev1.EventTypeWarning, "GuardReleased",
					"Released the guard of pod %s, which got no answer from %s/UDP; check the NetworkPolicies that select it", pod.name, r.kit.Address)
				return r.s.release(ctx, o, pod)
			})
		}
	}
	if wanted {
		r.try(m, runs)
	}
}

func (r *patrol) doubt(o *workload.Object, g inject.Sight) {
	if r.acting {
		r.s.canaries.doubted[site{o.Ref.Namespace, g.Form}] = true
	}
}

func (r *patrol) exempt(o *workload.Object, pod *pod, e workload.Exemption) {
	e.UID = o.UID
	r.do(func(ctx context.Context) error {
		r.s.events.Eventf(reference(o), corev1.EventTypeWarning, "GuardExempted", "Its next pods get no guard: %s", e.Cause)
		return r.s.replace(ctx, o, pod, new(e.Encode()))
	})
}

// replace sets or removes a workload's exemption, and deletes a pod, if one is given, that is not running its program.
func (s *Sweeper) replace(ctx context.Context, o *workload.Object, pod *pod, exemption *string) error {
	s.writes.WithLabelValues("exemption").Inc()
	result, err := s.skimmer(o.Kind).merge(ctx, o.Ref, annotate(o.UID, workload.AnnotationExemption, exemption),
		metav1.PatchOptions{FieldManager: workload.ManagerSweep})
	if err != nil {
		return err
	}
	if s.inventory.wrote(result); pod == nil || pod.finished {
		return nil
	}
	return s.deletePod(ctx, o.Ref.Namespace, pod.name, pod.uid, nil)
}

// release tells a pod's guards, through the kubelet, to stand down for good.
func (s *Sweeper) release(ctx context.Context, o *workload.Object, pod *pod) error {
	s.writes.WithLabelValues("release").Inc()
	_, err := s.typed.CoreV1().Pods(o.Ref.Namespace).Patch(ctx, pod.name, types.MergePatchType, annotate(pod.uid, workload.AnnotationGuard, new("false")),
		metav1.PatchOptions{FieldManager: workload.ManagerSweep})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// releaseAll is for a workload that has left its group.
func (s *Sweeper) releaseAll(ctx context.Context, m member) error {
	var err error
	for _, pod := range m.pods {
		if pod.guard.Armed() {
			err = errors.Join(err, s.release(ctx, m.Object, pod))
		}
	}
	return err
}

// annotate returns a merge patch for one annotation of one object. A nil value removes it.
func annotate(uid types.UID, key string, value *string) []byte {
	annotations, _ := json.Marshal(map[string]*string{key: value}) // Strings always encode.
	return fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":%s}}`, uid, annotations)
}
