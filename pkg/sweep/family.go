package sweep

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/workload"
)

// A pod never changes once read.
type pod struct {
	name    string
	uid     types.UID
	owner   workload.Ref
	labels  map[string]string
	created time.Time
	// finished says that its containers have ended for good.
	pending, finished, ready bool
	guard                    inject.Sight
	// working says that it runs, on a node that is not known to be dead.
	working bool
	// grace is its own until it is deleted, and then the one that it was given.
	grace time.Duration
	// deadline is when that grace ends. It is zero until the pod is deleted.
	deadline time.Time
}

func readPod(p *corev1.Pod) *pod {
	r := &pod{
		name: p.Name, uid: p.UID, owner: workload.OwnerOf(p), labels: p.Labels, created: p.CreationTimestamp.Time,
		pending: p.Status.Phase == corev1.PodPending, guard: inject.Look(p),
		finished: p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed,
		ready:    condition(p, corev1.PodReady) == corev1.ConditionTrue,
	}
	// When a node dies, its pods are marked unready and the rest of their status stays.
	lost := !r.ready && condition(p, corev1.ContainersReady) != corev1.ConditionFalse && len(p.Spec.ReadinessGates) == 0
	r.working = p.DeletionTimestamp == nil && !lost && (p.Status.Phase == corev1.PodRunning || initializing(p))
	seconds := ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if p.DeletionTimestamp != nil {
		r.deadline, seconds = p.DeletionTimestamp.Time, ptr.Deref(p.DeletionGracePeriodSeconds, 0)
	}
	r.grace = time.Duration(seconds) * time.Second
	return r
}

func condition(p *corev1.Pod, name corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range p.Status.Conditions {
		if c.Type == name {
			return c.Status
		}
	}
	return corev1.ConditionUnknown
}

// initializing says that an init container runs, which may be most of a Job's work.
func initializing(p *corev1.Pod) bool {
	return condition(p, corev1.PodInitialized) == corev1.ConditionFalse &&
		slices.ContainsFunc(p.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func (p *pod) terminating() bool { return !p.deadline.IsZero() }

// A child is a ReplicaSet or a Job: what may stand between a workload and its pods.
type child struct {
	ref, owner workload.Ref
	// quiet says that its controller will start no more pods.
	quiet bool
	// working says that it is a Job that has not ended or been told to.
	working bool
	// slot is the one that a CronJob made it for.
	slot time.Time
	// gone says that it was deleted, and is kept only to trace its pods.
	gone bool
}

func readReplicaSet(rs *appsv1.ReplicaSet) child {
	return child{
		ref: workload.RefTo("apps/v1", "ReplicaSet", rs.Namespace, rs.Name), owner: workload.OwnerOf(rs),
		quiet: ptr.Deref(rs.Spec.Replicas, 1) == 0 && rs.Status.ObservedGeneration >= rs.Generation,
	}
}

func readJob(job *batchv1.Job) child {
	is := func(types ...batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type)
		})
	}
	ended := is(batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
	suspended := ptr.Deref(job.Spec.Suspend, false)
	slot, _ := time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
	return child{
		ref: workload.RefTo("batch/v1", "Job", job.Namespace, job.Name), owner: workload.OwnerOf(job),
		quiet:   ended || suspended && is(batchv1.JobSuspended),
		working: !ended && !suspended && ptr.Deref(job.Spec.ActiveDeadlineSeconds, 1) > 0,
		slot:    slot.UTC(),
	}
}

// A family traces one namespace's pods to their workloads by owner reference.
// A selector would not do: it may match pods that are someone else's.
type family struct {
	pods       map[string]*pod
	children   map[workload.Ref]child
	podsOf     index[string]
	childrenOf index[workload.Ref]
}

// index holds what each owner controls.
type index[K comparable] map[workload.Ref]map[K]struct{}

func (x index[K]) add(owner workload.Ref, key K) {
	if x[owner] == nil {
		x[owner] = map[K]struct{}{}
	}
	x[owner][key] = struct{}{}
}

func (x index[K]) remove(owner workload.Ref, key K) {
	if delete(x[owner], key); len(x[owner]) == 0 {
		delete(x, owner)
	}
}

func newFamily() *family {
	return &family{map[string]*pod{}, map[workload.Ref]child{}, index[string]{}, index[workload.Ref]{}}
}

func (f *family) setPod(p *pod) {
	if old := f.pods[p.name]; old != nil && (old.owner != p.owner || p.finished) {
		f.removePod(old)
	}
	if !p.finished {
		f.pods[p.name] = p
		f.podsOf.add(p.owner, p.name)
	}
}

func (f *family) removePod(p *pod) {
	delete(f.pods, p.name)
	f.podsOf.remove(p.owner, p.name)
	if c := f.children[p.owner]; c.gone {
		f.removeChild(c)
	}
}

func (f *family) setChild(c child) {
	if old, ok := f.children[c.ref]; ok {
		f.childrenOf.remove(old.owner, c.ref)
	}
	f.children[c.ref] = c
	f.childrenOf.add(c.owner, c.ref)
}

func (f *family) removeChild(c child) {
	if len(f.podsOf[c.ref]) > 0 {
		f.setChild(c.deleted())
		return
	}
	delete(f.children, c.ref)
	f.childrenOf.remove(c.owner, c.ref)
}

func (c child) deleted() child {
	c.gone, c.quiet, c.working = true, true, false
	return c
}

// under returns the children of a workload, sorted.
func (f *family) under(root workload.Ref) []child {
	var children []child
	for ref := range f.childrenOf[root] {
		children = append(children, f.children[ref])
	}
	slices.SortFunc(children, func(a, b child) int { return compareRefs(a.ref, b.ref) })
	return children
}

// fill finds m's unfinished pods, sorted. Its children must be there already.
func (f *family) fill(m *member) {
	add := func(owner workload.Ref) {
		for name := range f.podsOf[owner] {
			m.pods = append(m.pods, f.pods[name])
		}
	}
	add(m.root)
	for _, c := range m.children {
		add(c.ref)
	}
	if label := m.Kind.PodLabel; label != "" {
		for _, p := range f.pods {
			if p.labels[label] == m.Ref.Name {
				m.pods = append(m.pods, p)
			}
		}
	}
	slices.SortFunc(m.pods, func(a, b *pod) int { return strings.Compare(a.name, b.name) })
	m.pods = slices.Compact(m.pods)
}
