package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

// mend releases the guards of a workload that no longer wants them.
func (r *patrol) mend(m member, stance workload.Stance) {
	for _, pod := range m.pods {
		if pod.guard.Armed() && !pod.terminating() && stance.Known && !stance.Guards(m.Object) {
			r.do(func(ctx context.Context) error { return r.s.release(ctx, m.Object, pod) })
		}
	}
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
