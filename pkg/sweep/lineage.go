package sweep

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

const maxUnmanaged = 1024

// WorkloadOf returns the workload that a new pod belongs to, or nil. A pod can come
// within moments of its owners, so it reads those that the cache lacks, once for each controller.
func (s *Sweeper) WorkloadOf(ctx context.Context, pod *corev1.Pod) (*workload.Object, error) {
	var controller types.UID
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		controller = owner.UID
	}
	_, unmanaged := s.unmanaged.Get(controller)
	kinds := s.catalog.kinds(false)
	for ref, depth := workload.OwnerOf(pod), 0; depth < 2; depth++ {
		o, owner := s.inventory.trace(ref, pod)
		if o != nil {
			return o, nil
		}
		i := slices.IndexFunc(kinds, func(k *workload.Kind) bool { return k.Group == ref.Group && k.Kind == ref.Kind })
		if i < 0 {
			break
		}
		if owner == (workload.Ref{}) && !unmanaged {
			o, err := s.skimmer(kinds[i]).get(ctx, ref)
			if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
				return nil, nil
			} else if err != nil {
				return nil, fmt.Errorf("reading %s: %w", ref, err)
			}
			if o.Group != "" && !o.Owned() {
				return o, nil
			}
			owner = o.Owner
		}
		ref = owner
	}
	s.unmanaged.Add(controller, nil)
	return nil, nil
}

// Reread returns a workload as the API server has it.
func (s *Sweeper) Reread(ctx context.Context, o *workload.Object) (*workload.Object, error) {
	return s.skimmer(o.Kind).get(ctx, o.Ref)
}

// trace returns the workload that answers for the pods of ref, or else ref's owner if that is known.
func (v *inventory) trace(ref workload.Ref, pod *corev1.Pod) (*workload.Object, workload.Ref) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if e := v.workloads[ref]; e != nil && !e.gone() && !e.Owned() {
		return e.Object, workload.Ref{}
	}
	sp := v.spaces[pod.Namespace]
	if sp == nil {
		return nil, workload.Ref{}
	}
	for e := range sp.indirect {
		if !e.gone() && e.claims(pod.Labels, ref) {
			return e.Object, workload.Ref{}
		}
	}
	return nil, sp.children[ref].owner
}

// claims says that a pod is e's though e does not own it: its labels name e, or one of its owners is e's target.
func (e entry) claims(labels map[string]string, owners ...workload.Ref) bool {
	label := e.Kind.PodLabel
	return label != "" && labels[label] == e.Ref.Name || e.Target != (workload.Ref{}) && slices.Contains(owners, e.Target)
}

// podOwners returns how the controllers of a workload's pods are named: as
// namespace/Kind/name, or as namespace/Kind/prefix- for those that it makes.
func podOwners(m member) []string {
	key := func(kind, suffix string) string { return m.root.Namespace + "/" + kind + "/" + m.root.Name + suffix }
	keys := []string{key(m.root.Kind, "")}
	switch {
	case m.Kind.Declared:
		return append(keys, key("ReplicaSet", "-"), key("Job", "-"))
	case m.Kind.StartsJobs:
		return []string{key("Job", "-")}
	case m.root.Kind == "Deployment" || m.root.Kind == "Rollout":
		return []string{key("ReplicaSet", "-")}
	}
	return keys
}
