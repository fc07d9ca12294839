package reconcile

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A space is a namespace that has labelled workloads or pods.
type space struct {
	*family
	autoscalers map[workload.Ref]autoscaler // by target
	groups      map[string]int              // how many workloads each has here
	// labelledPods counts those that the watches of all namespaces have seen here.
	labelledPods int
	// dependents has the members that each owner controls, other than ReplicaSets and Jobs.
	dependents index[workload.Ref, *entry]
	// These have the workloads that answer for pods which they do not own: by their target, or by a name.
	targeting index[workload.Ref, *entry]
	naming    map[*entry]struct{}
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

// watchLabelledPods opens the namespaces whose pods are members, as they may have no labelled workload.
func (v *inventory) watchLabelledPods(ctx context.Context) (feeds []*feed) {
	for _, selector := range []string{workload.LabelGroup, workload.LabelMember + ",!" + workload.LabelGroup} {
		seen := map[types.NamespacedName]struct{}{}
		count := func(pod types.NamespacedName, exists bool) {
			if _, known := seen[pod]; known == exists || pod.Namespace == v.s.cfg.Namespace {
				return
			}
			v.mu.Lock()
			defer v.mu.Unlock()
			if sp := v.open(pod.Namespace); exists {
				seen[pod] = struct{}{}
				sp.labelledPods++
			} else {
				delete(seen, pod)
				sp.labelledPods--
				v.closeIfUnused(pod.Namespace)
			}
		}
		feeds = append(feeds, follow(ctx, v.s, "pods", v.s.meta.Resource(corev1.SchemeGroupVersion.WithResource("pods")), sink[*metav1.PartialObjectMetadata, types.NamespacedName]{
			labels: selector,
			strip: func(m *metav1.PartialObjectMetadata) types.NamespacedName {
				return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
			},
			set: func(pod types.NamespacedName) { count(pod, true) }, remove: func(pod types.NamespacedName) { count(pod, false) },
		}))
	}
	return feeds
}

// closeIfUnused needs mu.
func (v *inventory) closeIfUnused(namespace string) {
	if sp := v.spaces[namespace]; sp != nil && len(sp.groups) == 0 && len(sp.podsIn) == 0 && sp.labelledPods == 0 {
		sp.cancel()
		delete(v.spaces, namespace)
		v.s.hooks.changed.ring()
	}
}

// open returns a namespace's space, and starts its feeds if it is new. It needs mu.
func (v *inventory) open(namespace string) *space {
	if sp := v.spaces[namespace]; sp != nil {
		return sp
	}
	ctx, cancel := context.WithCancel(v.ctx)
	sp := &space{
		family: newFamily(), autoscalers: map[workload.Ref]autoscaler{}, groups: map[string]int{},
		dependents: index[workload.Ref, *entry]{}, targeting: index[workload.Ref, *entry]{}, naming: map[*entry]struct{}{}, cancel: cancel,
	}
	v.spaces[namespace] = sp
	v.s.hooks.changed.ring()
	v.s.reach.doubt.ring()
	s, api := v.s, v.s.typed
	settled := func() {
		v.mu.RLock()
		groups := slices.AppendSeq(slices.Collect(maps.Keys(sp.groups)), maps.Keys(sp.podsIn))
		v.mu.RUnlock()
		s.warden.alarm.ring()
		s.wake(groups...)
	}
	// change wakes the groups that answered for ref's pods before it, or do after.
	change := func(ref workload.Ref, wake func(...string), apply func()) {
		v.mu.Lock()
		before := v.answerer(sp, ref, nil)
		apply()
		after := v.answerer(sp, ref, nil)
		v.mu.Unlock()
		if before != after {
			settled() // Pods that were loose have a workload now, or the reverse.
		}
		if after != nil {
			wake(after.Group)
			s.warden.alarm.ring()
		}
	}
	strangeChild := func(c child, forget bool) bool {
		return v.stranger(sp, c.ref, "", forget, func() { sp.removeChild(c) })
	}
	sp.lineage = []*feed{
		follow(ctx, s, "pods", api.CoreV1().Pods(namespace), sink[*corev1.Pod, *pod]{
			strip: readPod, settled: settled,
			set:    func(p *pod) { v.changePod(namespace, sp, p.name, func() { sp.setPod(p) }) },
			remove: func(p *pod) { v.changePod(namespace, sp, p.name, func() { sp.removePod(p.name) }) },
			stranger: func(p *pod, forget bool) bool {
				return v.stranger(sp, p.owner, p.name, forget, func() { sp.removePod(p.name) })
			},
		}),
		follow(ctx, s, "replicasets", api.AppsV1().ReplicaSets(namespace), sink[*appsv1.ReplicaSet, child]{
			strip: readReplicaSet, settled: settled, stranger: strangeChild,
			set:    func(c child) { change(c.ref, s.wakeForPods, func() { v.takeChild(sp, c) }) },
			remove: func(c child) { change(c.ref, s.wakeForPods, func() { sp.removeChild(c) }) },
		}),
		follow(ctx, s, "jobs", api.BatchV1().Jobs(namespace), sink[*batchv1.Job, child]{
			strip: readJob, settled: settled, stranger: strangeChild,
			set:    func(c child) { change(c.ref, s.wake, func() { v.takeChild(sp, c) }) },
			remove: func(c child) { change(c.ref, s.wake, func() { sp.removeChild(c) }) },
		}),
	}
	sp.scaling = follow(ctx, s, "horizontalpodautoscalers", api.AutoscalingV2().HorizontalPodAutoscalers(namespace), sink[*autoscalingv2.HorizontalPodAutoscaler, autoscaler]{
		strip: readAutoscaler, settled: settled,
		set: func(a autoscaler) {
			change(a.target, s.wake, func() { sp.removeAutoscaler(a); sp.autoscalers[a.target] = a })
		},
		remove: func(a autoscaler) { change(a.target, s.wake, func() { sp.removeAutoscaler(a) }) },
	})
	return sp
}

// changePod wakes the groups that had the pod before apply, or have it after.
func (v *inventory) changePod(namespace string, sp *space, name string, apply func()) {
	// A group that runs needs a pass only for the pods that Baton must release or count by itself.
	var always, ifStopping []string
	note := func() {
		p := sp.pods[name]
		if p == nil {
			return
		}
		e := v.answerer(sp, p.owner, p.labels)
		if p.group() != "" && (e == nil || p.memberOf != "" && p.memberOf != e.Group) {
			always = append(always, p.group())
		}
		if e != nil && (p.gated || !e.Parkable()) {
			always = append(always, e.Group)
		} else if e != nil {
			ifStopping = append(ifStopping, e.Group)
		}
		if e == nil && p.memberOf != "" && p.ownerUID != "" {
			if origin, _ := workload.ReadOrigin(p.origin); origin.UID == p.ownerUID && origin.Resource == "pods" {
				v.s.memberPods.Add(podIdentity{p.ownerUID, p.stem}, p.memberOf)
			}
		}
	}
	v.mu.Lock()
	note()
	apply()
	note()
	v.closeIfUnused(namespace)
	v.mu.Unlock()
	v.s.wake(always...)
	if v.s.wakeForPods(ifStopping...); len(always)+len(ifStopping) > 0 {
		v.s.warden.alarm.ring()
	}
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
