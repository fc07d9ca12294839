package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

const (
	// overdueAfter is how far past its grace a pod must be to count as stuck on a dead node.
	overdueAfter = 30 * time.Second
	// A CronJob does not show whether its controller has seen it suspended. If a
	// slot lies within slotLookback before the park or slotSettle after it, the
	// proof waits slotSettle for a Job that may be on its way.
	slotLookback = time.Minute
	slotSettle   = 2 * time.Second

	proofKey = "proof"
)

var errUnproven = errors.New("the API server does not agree with the cache yet")

// outcome is how far a group's exclusive workloads have stopped. Each implies those before it.
type outcome int

const (
	running outcome = iota
	overdue
	stopped
)

// unsettled says why m may still start pods, or is empty.
func (m member) unsettled() string {
	switch {
	case !m.synced:
		return "the pods of " + m.Key + " have not been read yet"
	case m.gone():
	case !m.Stopped() && !m.Finished:
		return m.Key + " is not parked yet"
	case m.abandoned && len(m.pods) == 0:
		return ""
	}
	return m.lag()
}

// lag says which controller has yet to act on m's park, or is empty.
func (m member) lag() string {
	if !m.gone() && !m.Observed {
		return "the controller of " + m.Key + " has not acted on the park yet"
	}
	if i := slices.IndexFunc(m.children, func(c child) bool { return !c.quiet }); i >= 0 {
		return m.children[i].ref.String() + " has not stopped yet"
	}
	return ""
}

// survey judges exclusive workloads, from the cache or from the API server alike.
// If time alone would change the outcome, next says when.
func survey(members []member, now time.Time) (o outcome, waiting string, next time.Time) {
	o = stopped
	for _, m := range members {
		if why := m.unsettled(); why != "" {
			return running, why, time.Time{}
		}
	}
	for _, m := range members {
		for _, pod := range m.pods {
			if waiting == "" {
				o, waiting = overdue, fmt.Sprintf("pod %s of %s has not exited yet", pod.name, m.Key)
			}
			if !pod.terminating() {
				return running, waiting, time.Time{}
			}
			if at := pod.deadline.Add(overdueAfter); now.Before(at) && at.After(next) {
				o, next = running, at
			}
		}
	}
	return o, waiting, next
}

// prove returns what is proven under the current verdict, and what keeps it
// short of stopped. It reads from the API server only when the cache already
// looks better than what is proven.
func (p *pass) prove() (outcome, string) {
	if p.stance.Draining {
		return running, p.job + " is still running"
	}
	excused := map[string]bool{}
	for key, f := range p.failures {
		// A refusal that outlasts the stop time is a problem to report, not to wait out.
		excused[key] = refused(f.err) && !p.until(f.since.Add(p.stance.Verdict.Rules.StopTimeout))
	}
	stance := p.stance
	counts := func(o *workload.Object) bool { return stance.Exclusive(o) && (o.Stopped() || !excused[o.Key]) }
	cached := slices.DeleteFunc(slices.Clone(p.members), func(m member) bool { return !counts(m.Object) })

	seen, waiting, next := survey(cached, p.now)
	p.until(next)
	round := p.round
	if slices.ContainsFunc(cached, func(m member) bool { return m.Kind.Schedule != nil && !m.gone() && !m.Stopped() }) {
		round.parked = time.Time{}
	} else if round.parked.IsZero() {
		round.parked = p.now
	}
	if seen <= round.proven || !round.responsible {
		return min(seen, round.proven), waiting
	}

	settled := round.parked.Add(slotSettle)
	for _, m := range cached {
		if m.Due(round.parked.Add(-slotLookback), settled) && p.until(settled) {
			return round.proven, m.Key + " may be about to start a Job"
		}
	}
	if !p.stragglers() {
		s, group := p.s, p.name
		p.start(task{
			key: proofKey, allowance: s.proofs,
			do:   func(ctx context.Context) error { return s.confirm(ctx, group, cached, counts, seen) },
			done: func() { round.proven = max(round.proven, seen) },
		})
	}
	if f := p.failures[proofKey]; f != nil && waiting == "" && !errors.Is(f.err, errUnproven) {
		waiting = "the API server cannot be read: " + f.err.Error()
	}
	return round.proven, waiting
}

// stragglers says that a task of an earlier round, such as a restore, has yet to end.
func (p *pass) stragglers() bool {
	for _, r := range p.busy {
		if r != p.round {
			return true
		}
	}
	return false
}

// confirm checks the cache against consistent reads. It reads owners before what
// they own: once an owner is quiet, nothing can appear after the later read.
func (s *Sweeper) confirm(ctx context.Context, group string, cached []member, counts func(*workload.Object) bool, want outcome) error {
	s.readings.Inc()
	live, err := s.readGroup(ctx, group)
	if err != nil {
		return err
	}
	byNamespace := map[string][]member{}
	for _, c := range cached {
		m := member{entry: c.entry, root: c.root, children: c.children, synced: true, abandoned: c.abandoned}
		if o, ok := live[c.Ref]; ok {
			m.entry = entry{Object: o}
			delete(live, c.Ref)
		} else if !c.gone() {
			return errUnproven
		}
		byNamespace[c.Ref.Namespace] = append(byNamespace[c.Ref.Namespace], m)
	}
	for _, o := range live {
		if counts(o) {
			return errUnproven
		}
	}

	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(writesAtOnce)
	for namespace, members := range byNamespace {
		reads.Go(func() error { return s.confirmNamespace(ctx, namespace, members, want) })
	}
	return reads.Wait()
}

// confirmNamespace takes live workloads, each with the children that the cache has.
func (s *Sweeper) confirmNamespace(ctx context.Context, namespace string, members []member, want outcome) error {
	f := newFamily()
	for _, m := range members {
		for _, c := range m.children {
			f.setChild(c.deleted()) // Unless it is listed below. It still traces its pods.
		}
	}
	if err := each(ctx, s.typed.AppsV1().ReplicaSets(namespace), "", func(rs *appsv1.ReplicaSet) { f.setChild(readReplicaSet(rs)) }); err != nil {
		return err
	}
	if err := each(ctx, s.typed.BatchV1().Jobs(namespace), "", func(job *batchv1.Job) { f.setChild(readJob(job)) }); err != nil {
		return err
	}
	if err := each(ctx, s.typed.CoreV1().Pods(namespace), "", func(p *corev1.Pod) { f.setPod(readPod(p)) }); err != nil {
		return err
	}
	for i := range members {
		m := &members[i]
		before := *m
		m.children = f.under(m.root)
		f.fill(m)
		// The next active acts on the report that comes with the proof, and that is made from the cache.
		if before.Object = s.Workload(m.Ref); before.Object != nil && (m.lastSlot().After(before.lastSlot()) || m.Finished != before.Finished) {
			return errUnproven
		}
	}
	if got, _, _ := survey(members, time.Now()); got < want {
		return errUnproven
	}
	return nil
}

func (s *Sweeper) readGroup(ctx context.Context, group string) (map[workload.Ref]*workload.Object, error) {
	var mu sync.Mutex
	live := map[workload.Ref]*workload.Object{}
	reads, ctx := errgroup.WithContext(ctx)
	for _, k := range s.catalog.kinds(false) {
		selectors := []string{labelled + "=" + group}
		if k.Legacy && group == workload.LabelLegacy {
			selectors = append(selectors, legacy)
		}
		for _, selector := range selectors {
			reads.Go(func() error {
				err := each(ctx, s.skimmer(k), selector, func(u *unstructured.Unstructured) {
					if o := workload.Read(k, u); o.Group == group && o.Ref.Namespace != s.cfg.Namespace {
						mu.Lock()
						defer mu.Unlock()
						live[o.Ref] = o
					}
				})
				if apierrors.IsForbidden(err) {
					s.catalog.doubt(k)
				}
				return err
			})
		}
	}
	return live, reads.Wait()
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
