package reconcile

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// A pod never changes once read.
type pod struct {
	name string
	uid  types.UID
	// stem is its generateName, or else its name, which a replacement shares.
	stem     string
	owner    workload.Ref
	ownerUID types.UID
	labels   map[string]string
	created  time.Time
	// memberOf and origin are the values of workload.LabelMember and workload.AnnotationWorkload.
	// The cache also fills them in for a pod whose workload went before Baton could label it.
	memberOf, origin string
	// settings are the annotations of a pod that has one of Baton's labels.
	settings map[string]string
	// gated says that Baton's scheduling gate holds it, so that it has never run.
	gated, runsToEnd bool
	// finished says that its containers have ended for good.
	finished, ready bool
	// readyAt is when ready last changed.
	readyAt time.Time
	guard   inject.GuardStatus
	// fault is why it is not ready, if its status says.
	fault string
	// working says that it runs, on a node that is not known to be dead.
	working bool
	// grace is its own until it is deleted, and then the one that it was given.
	grace time.Duration
	// deadline is when that grace ends. It is zero until the pod is deleted.
	deadline time.Time
}

func readPod(p *corev1.Pod) *pod {
	r := &pod{
		name: p.Name, stem: cmp.Or(p.GenerateName, p.Name), uid: p.UID, owner: workload.OwnerOf(p), labels: p.Labels, created: p.CreationTimestamp.Time,
		memberOf: p.Labels[workload.LabelMember], origin: p.Annotations[workload.AnnotationWorkload], guard: inject.ReadGuardStatus(p),
		gated: slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: workload.SchedulingGate}), runsToEnd: workload.RunsToEnd(p),
		finished: p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed,
	}
	ready := condition(p, corev1.PodReady)
	r.ready, r.readyAt = ready.Status == corev1.ConditionTrue, ready.LastTransitionTime.Time
	if !r.ready && !r.gated {
		r.fault = podFault(p)
	}
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		r.ownerUID = owner.UID
	}
	if r.group() != "" {
		r.settings = workload.PodSettings(p.Annotations)
	}
	// When a node dies, its pods are marked unready and the rest of their status stays.
	lost := !r.ready && condition(p, corev1.ContainersReady).Status != corev1.ConditionFalse && len(p.Spec.ReadinessGates) == 0
	r.working = p.DeletionTimestamp == nil && !lost && (p.Status.Phase == corev1.PodRunning || initializing(p))
	seconds := ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if p.DeletionTimestamp != nil {
		r.deadline, seconds = p.DeletionTimestamp.Time, ptr.Deref(p.DeletionGracePeriodSeconds, 0)
	}
	r.grace = time.Duration(seconds) * time.Second
	return r
}

func condition(p *corev1.Pod, name corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == name {
			return c
		}
	}
	return corev1.PodCondition{Status: corev1.ConditionUnknown}
}

// initializing says that an init container runs, which may be most of a Job's work.
func initializing(p *corev1.Pod) bool {
	return condition(p, corev1.PodInitialized).Status == corev1.ConditionFalse &&
		slices.ContainsFunc(p.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func (p *pod) terminating() bool { return !p.deadline.IsZero() }

// group is the one that the pod's own labels put it in, or empty.
func (p *pod) group() string { return cmp.Or(p.memberOf, p.labels[workload.LabelGroup]) }

// labelled says that the user has put the label on the pod itself.
func (p *pod) labelled() bool { return p.labels[workload.LabelGroup] != "" }

// looseMember returns the member that stands for a pod which belongs to no workload of its group.
// If Baton has seen the pod in a workload, the member keeps that workload's name.
func (p *pod) looseMember(namespace string) member {
	reduced := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.name, UID: p.uid, Labels: p.labels, Annotations: p.settings},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(p.grace / time.Second))},
	}
	if p.runsToEnd {
		reduced.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if p.owner != (workload.Ref{}) {
		reduced.OwnerReferences = []metav1.OwnerReference{{APIVersion: p.owner.Group + "/v1", Kind: p.owner.Kind, Name: p.owner.Name, UID: p.ownerUID, Controller: new(true)}}
	}
	o := workload.ReadPod(reduced)
	m := member{entry: entry{Object: o}, root: o.Ref}
	if p.memberOf != "" {
		o.Group = p.memberOf
	}
	if origin, ok := workload.ReadOrigin(p.origin); ok && origin.Resource != o.Kind.Resource {
		o.Ref = workload.Ref{GroupKind: schema.GroupKind{Kind: origin.Resource}, Namespace: namespace, Name: origin.Name}
		o.Key, o.UID, o.Owner, m.origin = origin.Key, origin.UID, o.Ref, &origin
		o.Settings.NoGuard = !p.guard.Armed() // Nothing would replace it.
	}
	return m
}

func (p *pod) relabelledInPlace() bool {
	return p.labelled() && p.labels[workload.LabelGroup] != p.group()
}
