package reconcile

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
)

// watchQuotas follows all namespaces, as a namespace's first workload is judged before it has a space.
func (s *Sweeper) watchQuotas(ctx context.Context) []*feed {
	changed := func(namespace string) {
		if _, used := slices.BinarySearch(s.warden.seen.Load().pods.namespaces, namespace); used {
			s.warden.alarm.ring()
		}
	}
	core := s.typed.CoreV1()
	return []*feed{
		follow(ctx, s, "resourcequotas", core.ResourceQuotas(""), sink[*corev1.ResourceQuota, *corev1.ResourceQuota]{
			strip: func(q *corev1.ResourceQuota) *corev1.ResourceQuota {
				q.ManagedFields, q.Annotations = nil, nil
				return q
			},
			set:    func(q *corev1.ResourceQuota) { s.quotas.SetQuota(q); changed(q.Namespace) },
			remove: func(q *corev1.ResourceQuota) { s.quotas.RemoveQuota(q); changed(q.Namespace) },
		}),
		follow(ctx, s, "limitranges", core.LimitRanges(""), sink[*corev1.LimitRange, *corev1.LimitRange]{
			strip:  func(r *corev1.LimitRange) *corev1.LimitRange { r.ManagedFields, r.Annotations = nil, nil; return r },
			set:    func(r *corev1.LimitRange) { s.quotas.SetRange(r); changed(r.Namespace) },
			remove: func(r *corev1.LimitRange) { s.quotas.RemoveRange(r); changed(r.Namespace) },
		}),
	}
}

func demand(m member) guards.Demand {
	d := guards.Demand{Key: m.Key, Template: m.template, Wanted: int(m.Pods())}
	for _, pod := range m.allPods() {
		if d.Live++; pod.guard.Group != "" {
			d.Guarded++
		}
	}
	return d
}

// judgeQuotas finds the namespaces whose quotas have room for the pods of all their members, but not for the guards.
func (r *patrol) judgeQuotas(groups []groupMembers) {
	quotas := map[string][]corev1.ResourceQuota{}
	r.fresh.demands, r.quotaFaults = map[string][]guards.Demand{}, map[string]string{}
	for _, g := range groups {
		for _, m := range g.members {
			namespace := m.Ref.Namespace
			if _, read := quotas[namespace]; !read {
				quotas[namespace] = r.s.quotas.Quotas(namespace)
			}
			if quotas[namespace] != nil && m.template != nil && !m.Finished && g.stance.RequiresGuard(m.Object) {
				r.fresh.demands[namespace] = append(r.fresh.demands[namespace], demand(m))
			}
		}
	}
	for namespace, demands := range r.fresh.demands {
		r.quotaFaults[namespace] = guards.QuotaFault(quotas[namespace], r.s.quotas.Limits(namespace), demands)
	}
}

// QuotaFault says which quota would have no room for the guards after a write, or is empty.
// template is asked for only if the namespace has a quota.
func (s *Sweeper) QuotaFault(w workload.Write, template func() *guards.Template) string {
	namespace := w.New.Ref.Namespace
	quotas := s.quotas.Quotas(namespace)
	if quotas == nil || template() == nil {
		return ""
	}
	demands := slices.Clone(s.warden.seen.Load().demands[namespace])
	i := slices.IndexFunc(demands, func(d guards.Demand) bool { return d.Key == w.New.Key })
	if i < 0 {
		i, demands = len(demands), append(demands, guards.Demand{Key: w.New.Key})
		if w.Old != nil && w.Old.Running() && !w.Old.Kind.StartsJobs {
			demands[i].Live = int(w.Old.Pods())
		}
	}
	demands[i].Template, demands[i].Wanted = template(), int(w.New.Pods())
	return guards.QuotaFault(quotas, s.quotas.Limits(namespace), demands)
}

// PodQuotaFault says which quota has room for a new pod and the others of its member, but not for their guards.
// It is empty for a member with a template, which was judged as a whole.
func (s *Sweeper) PodQuotaFault(o *workload.Object, pod *corev1.Pod) string {
	quotas := s.quotas.Quotas(pod.Namespace)
	if quotas == nil {
		return ""
	}
	m := s.inventory.cached(o)
	if m.template != nil {
		return ""
	}
	d := demand(m)
	d.Template, d.Wanted = guards.ReadTemplate(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}), d.Live+1
	return guards.QuotaFault(quotas, s.quotas.Limits(pod.Namespace), []guards.Demand{d})
}
