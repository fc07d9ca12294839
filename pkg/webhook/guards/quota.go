package guards

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload"
)

// checkQuotas finds the namespaces whose quotas have room for the pods of all their members, but not for the guards.
// It returns the demands of each namespace that has a quota.
func (p *pass) checkQuotas(groups []cache.Group) map[string][]quota.Demand {
	quotas, demands := map[string][]*corev1.ResourceQuota{}, map[string][]quota.Demand{}
	for _, g := range groups {
		for _, m := range g.Members {
			namespace := m.Ref.Namespace
			if _, listed := quotas[namespace]; !listed {
				quotas[namespace] = p.cfg.Cache.Quotas(namespace)
			}
			if len(quotas[namespace]) > 0 && m.Template != nil && !m.Finished && g.Desired.RequiresGuard(m.Object) {
				demands[namespace] = append(demands[namespace], m.Demand())
			}
		}
	}
	p.quotaFaults = map[string]string{}
	for namespace := range demands {
		p.quotaFaults[namespace] = quota.Fault(quotas[namespace], p.cfg.Cache.Limits(namespace), demands[namespace])
	}
	return demands
}

// QuotaFault says which quota would have no room for the guards after a write, or is empty.
// It calls template only if the namespace has a quota.
func (c *Controller) QuotaFault(w workload.Write, template func() *quota.Template) string {
	namespace := w.New.Ref.Namespace
	quotas := c.cfg.Cache.Quotas(namespace)
	if len(quotas) == 0 || template() == nil {
		return ""
	}
	demands := slices.Clone(c.results.Load().demands[namespace])
	i := slices.IndexFunc(demands, func(d quota.Demand) bool { return d.Key == w.New.Key })
	if i < 0 {
		i, demands = len(demands), append(demands, quota.Demand{Key: w.New.Key})
		if w.Old != nil && w.Old.Running() && !w.Old.Kind.StartsJobs {
			demands[i].Live = int(w.Old.Pods())
		}
	}
	demands[i].Template, demands[i].Wanted = template(), int(w.New.Pods())
	return quota.Fault(quotas, c.cfg.Cache.Limits(namespace), demands)
}

// PodQuotaFault says which quota has room for a new pod and the other pods of its member, but not for their guards.
// It is empty for a member with a pod template, which QuotaFault has checked as a whole.
func (c *Controller) PodQuotaFault(o *workload.Object, pod *corev1.Pod) string {
	quotas := c.cfg.Cache.Quotas(pod.Namespace)
	if len(quotas) == 0 {
		return ""
	}
	m := c.cfg.Cache.Member(o)
	if m.Template != nil {
		return ""
	}
	d := m.Demand()
	d.Template, d.Wanted = quota.ReadTemplate(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}), d.Live+1
	return quota.Fault(quotas, c.cfg.Cache.Limits(pod.Namespace), []quota.Demand{d})
}
