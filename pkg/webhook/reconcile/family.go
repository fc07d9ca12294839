package reconcile

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A child is a ReplicaSet or a Job: what may stand between a workload and its pods.
type child struct {
	ref, owner workload.Ref
	uid        types.UID
	// memberOf is the value of workload.LabelMember.
	memberOf string
	// quiet says that its controller will start no more pods.
	quiet bool
	// working says that it is a Job that has not ended or been told to.
	working bool
	// revision orders the ReplicaSets of a Deployment.
	revision int
	workload.SlotJob
	// gone says that it was deleted, and is kept only to trace its pods or its slot.
	gone bool
}

func readReplicaSet(rs *appsv1.ReplicaSet) child {
	revision, _ := strconv.Atoi(rs.Annotations["deployment.kubernetes.io/revision"]) // Without one it is 0.
	return child{
		revision: revision,
		ref:      workload.RefTo("apps/v1", "ReplicaSet", rs.Namespace, rs.Name), owner: workload.OwnerOf(rs), uid: rs.UID, memberOf: rs.Labels[workload.LabelMember],
		quiet: ptr.Deref(rs.Spec.Replicas, 1) == 0 && rs.Status.ObservedGeneration >= rs.Generation,
	}
}

func readJob(job *batchv1.Job) child {
	ended := workload.JobHas(job, batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
	suspended, slot := ptr.Deref(job.Spec.Suspend, false), workload.ReadSlotJob(job)
	// A slot's Job that waits in a queue gets its deadline too, so that it fails if it is ever resumed.
	queued := suspended && slot.State == workload.SlotPending && !slot.Slot.IsZero()
	return child{
		ref: workload.RefTo("batch/v1", "Job", job.Namespace, job.Name), owner: workload.OwnerOf(job), uid: job.UID, memberOf: job.Labels[workload.LabelMember],
		quiet:   ended && slot.State != workload.SlotPending || suspended && !queued && workload.JobHas(job, batchv1.JobSuspended),
		working: !ended && (!suspended || queued) && ptr.Deref(job.Spec.ActiveDeadlineSeconds, 1) > 0,
		SlotJob: slot,
	}
}

// A family traces one namespace's pods to their workloads by owner reference.
// A selector would not do: it may match pods that are someone else's.
type family struct {
	pods       map[string]*pod
	children   map[workload.Ref]child
	podsOf     index[workload.Ref, string]
	childrenOf index[workload.Ref, workload.Ref]
	// podsIn has the pods that their own labels put in each group.
	podsIn index[string, string]
	// gated counts the pods that are.
	gated int
}

// index holds a set of keys for each owner.
type index[O, K comparable] map[O]map[K]struct{}

func (x index[O, K]) add(owner O, key K) {
	if x[owner] == nil {
		x[owner] = map[K]struct{}{}
	}
	x[owner][key] = struct{}{}
}

func (x index[O, K]) remove(owner O, key K) {
	if delete(x[owner], key); len(x[owner]) == 0 {
		delete(x, owner)
	}
}

func newFamily() *family {
	return &family{
		pods: map[string]*pod{}, children: map[workload.Ref]child{},
		podsOf: index[workload.Ref, string]{}, childrenOf: index[workload.Ref, workload.Ref]{}, podsIn: index[string, string]{},
	}
}

// setPod keeps only pods that run or may yet run.
func (f *family) setPod(p *pod) {
	old := f.pods[p.name]
	if old != nil {
		f.unlist(old)
		// A pod that only the cache knows to be a member stays one.
		if p.memberOf == "" && old.uid == p.uid && old.memberOf != old.labels[workload.LabelMember] {
			p = p.asMemberOf(old.memberOf, old.origin)
		}
	}
	if !p.finished && (!p.gated || !p.terminating()) {
		f.pods[p.name] = p
		f.podsOf.add(p.owner, p.name)
		if p.group() != "" {
			f.podsIn.add(p.group(), p.name)
		}
		if p.gated {
			f.gated++
		}
	}
	if old != nil {
		f.dropIfGone(old.owner)
	}
}

func (p *pod) asMemberOf(group, origin string) *pod {
	c := *p
	c.memberOf, c.origin = group, origin
	return &c
}

func (f *family) unlist(p *pod) {
	delete(f.pods, p.name)
	f.podsOf.remove(p.owner, p.name)
	f.podsIn.remove(p.group(), p.name)
	if p.gated {
		f.gated--
	}
}

func (f *family) removePod(name string) {
	if p := f.pods[name]; p != nil {
		f.unlist(p)
		f.dropIfGone(p.owner)
	}
}

func (f *family) dropIfGone(owner workload.Ref) {
	if c := f.children[owner]; c.gone {
		f.removeChild(c)
	}
}

func (f *family) setChild(c child) {
	if old, ok := f.children[c.ref]; ok {
		f.childrenOf.remove(old.owner, c.ref)
	} else if !c.Slot.IsZero() {
		for ref := range f.childrenOf[c.owner] {
			if earlier := f.children[ref]; earlier.gone && earlier.Slot.Before(c.Slot) {
				earlier.StoppedAt = time.Time{}
				f.removeChild(earlier)
			}
		}
	}
	f.children[c.ref] = c
	f.childrenOf.add(c.owner, c.ref)
}

// removeChild keeps a child that has pods. It keeps a Job that was stopped unstarted until its
// CronJob makes another, as a history limit may delete it before its slot has been reported.
func (f *family) removeChild(c child) {
	if len(f.podsOf[c.ref]) > 0 || !c.StoppedAt.IsZero() {
		f.setChild(c.deleted())
		return
	}
	delete(f.children, c.ref)
	f.childrenOf.remove(c.owner, c.ref)
}

func (c child) deleted() child {
	c.gone, c.quiet, c.working = true, true, false
	if c.State == workload.SlotPending { // Nothing can show any more that it never had a pod.
		c.State = workload.SlotUnstarted
	}
	return c
}

// under returns the children of some workloads, sorted.
func (f *family) under(roots ...workload.Ref) []child {
	var children []child
	for _, root := range roots {
		for ref := range f.childrenOf[root] {
			children = append(children, f.children[ref])
		}
	}
	slices.SortFunc(children, func(a, b child) int { return compareRefs(a.ref, b.ref) })
	return children
}

// fill finds m's children and pods.
func (f *family) fill(m *member) {
	owners := append([]workload.Ref{m.root}, m.dependents...)
	m.children = f.under(owners...)
	for _, c := range m.children {
		owners = append(owners, c.ref)
	}
	var pods []*pod
	for _, owner := range owners {
		for name := range f.podsOf[owner] {
			pods = append(pods, f.pods[name])
		}
	}
	if m.findsPodsByName() {
		for _, p := range f.pods {
			if m.claims(p.labels, p.owner) {
				pods = append(pods, p)
			}
		}
	}
	setPods(m, pods)
}
