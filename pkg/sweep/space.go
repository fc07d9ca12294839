package sweep

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A space is a namespace that has labelled workloads.
type space struct {
	*family
	autoscalers map[workload.Ref]autoscaler // by target
	groups      map[string]int              // how many workloads each has here
	// indirect has the workloads that answer for pods which they do not own.
	indirect map[*entry]struct{}
	// lineage has the feeds of pods, ReplicaSets and Jobs, and scaling is that of the autoscalers.
	lineage []*feed
	scaling *feed
	// forgotten has the owners of what it no longer keeps.
	forgotten sieve
	cancel    context.CancelFunc
}

type autoscaler struct {
	name   string
	target workload.Ref
	workload.Bounds
}

func (sp *space) bounds(ref workload.Ref) *workload.Bounds {
	if sp != nil {
		if a, ok := sp.autoscalers[ref]; ok {
			return new(a.Bounds)
		}
	}
	return nil
}

func (sp *space) synced() bool { return allSynced(sp.lineage) && sp.scaling.synced() }

func (v *inventory) pod(sp *space, name string) *pod {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return sp.pods[name]
}

// open starts a namespace's feeds.
func (v *inventory) open(namespace string) *space {
	ctx, cancel := context.WithCancel(v.ctx)
	sp := &space{family: newFamily(), autoscalers: map[workload.Ref]autoscaler{}, groups: map[string]int{}, indirect: map[*entry]struct{}{}, cancel: cancel}
	s, api := v.s, v.s.typed
	settled := func() {
		v.mu.RLock()
		groups := slices.Collect(maps.Keys(sp.groups))
		v.mu.RUnlock()
		s.warden.alarm.ring()
		s.wake(groups...)
	}
	// change wakes the groups that answered for ref's pods before it, or do after.
	change := func(ref workload.Ref, labels map[string]string, wake func(...string), apply func()) {
		v.mu.Lock()
		groups := v.answering(sp, ref, labels)
		apply()
		groups = append(groups, v.answering(sp, ref, labels)...)
		v.mu.Unlock()
		if wake(groups...); len(groups) > 0 {
			s.warden.alarm.ring()
		}
	}
	strangeChild := func(c child, forget bool) bool {
		return v.stranger(sp, c.ref, nil, forget, func() { sp.removeChild(c) })
	}
	sp.lineage = []*feed{
		follow(ctx, s, "pods", api.CoreV1().Pods(namespace), sink[*corev1.Pod, *pod]{
			strip: readPod, settled: settled,
			set: func(p *pod) {
				if old := v.pod(sp, p.name); old != nil && old.owner != p.owner {
					change(old.owner, old.labels, s.wakeForPods, func() { sp.removePod(old) })
				}
				change(p.owner, p.labels, s.wakeForPods, func() { sp.setPod(p) })
			},
			remove: func(p *pod) { change(p.owner, p.labels, s.wakeForPods, func() { sp.removePod(p) }) },
			stranger: func(p *pod, forget bool) bool {
				return v.stranger(sp, p.owner, p.labels, forget, func() { sp.removePod(p) })
			},
		}),
		follow(ctx, s, "replicasets", api.AppsV1().ReplicaSets(namespace), sink[*appsv1.ReplicaSet, child]{
			strip: readReplicaSet, settled: settled, stranger: strangeChild,
			set:    func(c child) { change(c.ref, nil, s.wakeForPods, func() { v.takeChild(sp, c) }) },
			remove: func(c child) { change(c.ref, nil, s.wakeForPods, func() { sp.removeChild(c) }) },
		}),
		follow(ctx, s, "jobs", api.BatchV1().Jobs(namespace), sink[*batchv1.Job, child]{
			strip: readJob, settled: settled, stranger: strangeChild,
			set:    func(c child) { change(c.ref, nil, s.wake, func() { v.takeChild(sp, c) }) },
			remove: func(c child) { change(c.ref, nil, s.wake, func() { sp.removeChild(c) }) },
		}),
	}
	sp.scaling = follow(ctx, s, "horizontalpodautoscalers", api.AutoscalingV2().HorizontalPodAutoscalers(namespace), sink[*autoscalingv2.HorizontalPodAutoscaler, autoscaler]{
		strip: readAutoscaler, settled: settled,
		set: func(a autoscaler) {
			change(a.target, nil, s.wake, func() { sp.removeAutoscaler(a); sp.autoscalers[a.target] = a })
		},
		remove: func(a autoscaler) { change(a.target, nil, s.wake, func() { sp.removeAutoscaler(a) }) },
	})
	return sp
}

func (sp *space) removeAutoscaler(a autoscaler) {
	if sp.autoscalers[a.target].name == a.name {
		delete(sp.autoscalers, a.target)
		return
	}
	// It may have had another target.
	maps.DeleteFunc(sp.autoscalers, func(_ workload.Ref, b autoscaler) bool { return b.name == a.name })
}

func readAutoscaler(h *autoscalingv2.HorizontalPodAutoscaler) autoscaler {
	target := h.Spec.ScaleTargetRef
	return autoscaler{
		name:   h.Name,
		target: workload.RefTo(target.APIVersion, target.Kind, h.Namespace, target.Name),
		Bounds: workload.Bounds{Min: ptr.Deref(h.Spec.MinReplicas, 1), Max: h.Spec.MaxReplicas},
	}
}

// wroteChild takes the result of stopping a Job, so that the next pass does not stop it again.
func (v *inventory) wroteChild(c child) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if sp := v.spaces[c.ref.Namespace]; sp != nil && sp.children[c.ref].working {
		sp.setChild(c)
	}
}
