package reconcile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A reading is one group as the API server has it.
type reading struct {
	s     *Sweeper
	group string
	// cached are the exclusive members, as the pass saw them.
	cached []member

	mu        sync.Mutex // guards what the maps hold, while reads are under way
	workloads map[workload.Ref]*workload.Object
	families  map[string]*family
	// labelled has the pods of all namespaces that their own labels put in the group, by namespace.
	labelled map[*pod]string
}

// confirm checks the cache against consistent reads. It reads owners before what
// they own: once an owner is quiet, nothing can appear after the later read.
//
// Each resource is read in one stage only. The API server brings its own cache of one
// up to date at most ten times a second, so a second read would wait for that.
func (s *Sweeper) confirm(ctx context.Context, group string, cached []member, counts func(*workload.Object) bool, want outcome) error {
	s.readings.Inc()
	r := &reading{s: s, group: group, cached: cached, labelled: map[*pod]string{}, workloads: map[workload.Ref]*workload.Object{}, families: map[string]*family{}}
	for _, m := range cached {
		if r.families[m.Ref.Namespace] == nil {
			r.families[m.Ref.Namespace] = newFamily()
		}
		for _, c := range m.children {
			r.families[m.Ref.Namespace].setChild(c.deleted()) // Unless it is listed. It still traces its pods.
		}
	}
	for _, stage := range []func(context.Context, *errgroup.Group){r.readOwners, r.readChildren, r.readPods} {
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(writesAtOnce)
		stage(ctx, reads)
		if err := reads.Wait(); err != nil {
			return err
		}
	}
	if !r.agrees(counts, want) {
		return errUnproven
	}
	return nil
}

func (r *reading) agrees(counts func(*workload.Object) bool, want outcome) bool {
	members, judged := slices.Clone(r.cached), map[types.UID]bool{}
	for i := range members {
		m := &members[i]
		if !r.refresh(m) {
			return false
		}
		for _, p := range m.pods {
			judged[p.uid] = true
		}
	}
	for _, o := range r.workloads {
		if counts(o) && !r.s.inventory.isDependent(o) {
			return false
		}
	}
	// Any other pod with the group's label must be one that the cache knows, and not of an exclusive member.
	for p, namespace := range r.labelled {
		if !judged[p.uid] && !r.s.inventory.hasUngated(namespace, p) {
			return false
		}
	}
	for _, m := range r.s.inventory.members(r.group, true) {
		if counts(m.Object) && slices.ContainsFunc(m.pods, func(p *pod) bool { return !judged[p.uid] }) {
			return false
		}
	}
	got, _, _ := survey(members, time.Now())
	return got >= want
}

// refresh replaces what the cache said of a member with what was read. It says false if the cache is behind.
func (r *reading) refresh(m *member) bool {
	f := r.families[m.Ref.Namespace]
	if m.loose() {
		var pods []*pod
		for _, cached := range m.allPods() {
			if p := f.pods[cached.name]; p != nil {
				pods = append(pods, p)
			}
		}
		setPods(m, pods)
		return true
	}
	before := *m
	if m.Object = r.workloads[m.Ref]; m.Object == nil {
		return false
	}
	delete(r.workloads, m.Ref)
	f.fill(m)
	// The next active acts on the report that comes with the proof, and that is made from the cache.
	before.Object = r.s.Workload(m.Ref)
	return before.Object != nil && !m.slots(true).Last.After(before.slots(true).Last) && m.Finished == before.Finished
}

// isDependent says that another member answers for o.
func (v *inventory) isDependent(o *workload.Object) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.workloads[o.Owner] != nil
}

func (v *inventory) hasUngated(namespace string, p *pod) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	sp := v.spaces[namespace]
	if sp == nil {
		return false
	}
	cached := sp.pods[p.name]
	return cached != nil && cached.uid == p.uid && !cached.gated && cached.group() != ""
}

func (r *reading) readOwners(ctx context.Context, reads *errgroup.Group) {
	r.readWorkloads(ctx, reads, false)
}

func (r *reading) readChildren(ctx context.Context, reads *errgroup.Group) {
	r.readWorkloads(ctx, reads, true)
	for namespace, f := range r.families {
		set := func(c child) {
			r.mu.Lock()
			defer r.mu.Unlock()
			f.setChild(c)
		}
		reads.Go(func() error {
			return each(ctx, r.s.typed.AppsV1().ReplicaSets(namespace), "", func(rs *appsv1.ReplicaSet) { set(readReplicaSet(rs)) })
		})
		reads.Go(func() error {
			return each(ctx, r.s.typed.BatchV1().Jobs(namespace), "", func(job *batchv1.Job) { set(readJob(job)) })
		})
	}
}

func (r *reading) readPods(ctx context.Context, reads *errgroup.Group) {
	for _, label := range []string{workload.LabelGroup, workload.LabelMember} {
		reads.Go(func() error {
			return each(ctx, r.s.typed.CoreV1().Pods(""), label+"="+r.group, func(live *corev1.Pod) {
				if p := readPod(live); !p.finished && !p.gated && live.Namespace != r.s.cfg.Namespace {
					r.mu.Lock()
					defer r.mu.Unlock()
					r.labelled[p] = live.Namespace
				}
			})
		})
	}
	for namespace, f := range r.families {
		reads.Go(func() error {
			return each(ctx, r.s.typed.CoreV1().Pods(namespace), "", func(p *corev1.Pod) { f.setPod(readPod(p)) })
		})
	}
}

// readWorkloads reads either the kinds that can be children, which own only pods, or the others.
func (r *reading) readWorkloads(ctx context.Context, reads *errgroup.Group, children bool) {
	for _, k := range r.s.catalog.kinds(false) {
		if children != isChild(k) {
			continue
		}
		// No selector finds a member that lacks the label itself, so its whole namespace is read.
		selectors := map[string]string{metav1.NamespaceAll: workload.LabelGroup + "=" + r.group}
		for _, m := range r.cached {
			if m.Kind == k && m.Source != workload.OwnLabel {
				selectors[m.Ref.Namespace] = ""
			}
		}
		for namespace, selector := range selectors {
			reads.Go(func() error {
				err := each(ctx, skimmer{r.s.rest, k, namespace}, selector, func(u *unstructured.Unstructured) {
					if o := workload.Read(k, u); o.Group == r.group && o.Ref.Namespace != r.s.cfg.Namespace {
						r.mu.Lock()
						defer r.mu.Unlock()
						r.workloads[o.Ref] = o
					}
				})
				if k.Custom && unreadable(err) {
					r.s.catalog.doubt(k)
				}
				return err
			})
		}
	}
}

// each visits the objects of a consistent list, a page at a time.
func each[L, O runtime.Object](ctx context.Context, from source[L], selector string, visit func(O)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return from.List(ctx, o) })
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(obj runtime.Object) error {
		o, ok := obj.(O)
		if !ok {
			return fmt.Errorf("the list gave a %T", obj)
		}
		visit(o)
		return nil
	})
}
