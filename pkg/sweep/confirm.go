package sweep

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A reading is one group as the API server has it.
type reading struct {
	s     *Sweeper
	group string

	mu        sync.Mutex // guards what the maps hold, while reads are under way
	workloads map[workload.Ref]*workload.Object
	families  map[string]*family
}

// confirm checks the cache against consistent reads. It reads owners before what
// they own: once an owner is quiet, nothing can appear after the later read.
//
// Each resource is read in one stage only. The API server brings its own cache of one
// up to date at most ten times a second, so a second read would wait for that.
func (s *Sweeper) confirm(ctx context.Context, group string, cached []member, counts func(*workload.Object) bool, want outcome) error {
	s.readings.Inc()
	r := &reading{s: s, group: group, workloads: map[workload.Ref]*workload.Object{}, families: map[string]*family{}}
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
	if !r.agrees(cached, counts, want) {
		return errUnproven
	}
	return nil
}

func (r *reading) agrees(cached []member, counts func(*workload.Object) bool, want outcome) bool {
	members := make([]member, len(cached))
	for i, c := range cached {
		m := member{entry: c.entry, root: c.root, synced: true, abandoned: c.abandoned}
		if o, ok := r.workloads[c.Ref]; ok {
			m.entry = entry{Object: o}
			delete(r.workloads, c.Ref)
		} else if !c.gone() {
			return false
		}
		f := r.families[c.Ref.Namespace]
		m.children = f.under(m.root)
		f.fill(&m)
		// The next active acts on the report that comes with the proof, and that is made from the cache.
		if c.Object = r.s.Workload(c.Ref); c.Object != nil && (m.lastSlot().After(c.lastSlot()) || m.Finished != c.Finished) {
			return false
		}
		members[i] = m
	}
	for _, o := range r.workloads {
		if counts(o) {
			return false
		}
	}
	got, _, _ := survey(members, time.Now())
	return got >= want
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
	for namespace, f := range r.families {
		reads.Go(func() error {
			return each(ctx, r.s.typed.CoreV1().Pods(namespace), "", func(p *corev1.Pod) { f.setPod(readPod(p)) })
		})
	}
}

// readWorkloads reads either the kinds that can be children, which own only pods, or the others.
func (r *reading) readWorkloads(ctx context.Context, reads *errgroup.Group, children bool) {
	for _, k := range r.s.catalog.kinds(false) {
		if children != (!k.Custom && (k.Kind == "ReplicaSet" || k.Kind == "Job")) {
			continue
		}
		selectors := []string{labelled + "=" + r.group}
		if k.Legacy && r.group == workload.LabelLegacy {
			selectors = append(selectors, legacy)
		}
		for _, selector := range selectors {
			reads.Go(func() error {
				err := each(ctx, r.s.skimmer(k), selector, func(u *unstructured.Unstructured) {
					if o := workload.Read(k, u); o.Group == r.group && o.Ref.Namespace != r.s.cfg.Namespace {
						r.mu.Lock()
						defer r.mu.Unlock()
						r.workloads[o.Ref] = o
					}
				})
				if apierrors.IsForbidden(err) {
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
