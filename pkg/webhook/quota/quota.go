// Package quota works out whether a namespace's ResourceQuotas have room for its pods and their guards. It is pure.
//
// template.go reduces a pod template to the fields that decide that, and quota.go does the sums.
package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// Demand is what one workload asks of its namespace's quotas.
type Demand struct {
	// Key names the workload in messages.
	Key      string
	Template *Template
	// Wanted counts the pods that the workload has when it runs. Live counts its unfinished
	// pods that exist now, and so are in a quota's status.used, and Guarded those of them with a guard.
	Wanted, Live, Guarded int
}

// Fault says which of a namespace's quotas have room for all the wanted pods without
// their guards but not with them, and how much to raise them by. It is empty if none does.
//
// A workload is left out of a quota whose scopes cannot be evaluated from its template.
func Fault(quotas []*corev1.ResourceQuota, limits []corev1.LimitRangeItem, demands []Demand) string {
	var faults []string
	for _, s := range Shortfalls(quotas, limits, demands) {
		if len(s.guarded) > 0 {
			whose := slices.Min(s.guarded)
			if len(s.guarded) > 1 {
				whose += fmt.Sprintf(" and %d more", len(s.guarded)-1)
			}
			faults = append(faults, fmt.Sprintf("ResourceQuota %s has room for the pods of %s, but not for their guards; raise its %s", s.Quota, whose, s.Raise))
		}
	}
	slices.Sort(faults)
	return strings.Join(faults, "; ")
}

// A Shortfall is a quota that has no room for all the wanted pods with their guards.
type Shortfall struct {
	// Quota is namespace/name, and Raise completes "raise its ...".
	Quota, Raise string
	// Keys name the workloads whose pods it counts. guarded names those with guards, if only the guards do not fit.
	Keys, guarded []string
}

// Shortfalls returns one for each quota that is too small.
func Shortfalls(quotas []*corev1.ResourceQuota, limits []corev1.LimitRangeItem, demands []Demand) (all []Shortfall) {
	loads := sumByTemplate(demands, limits)
	for _, quota := range quotas {
		if s := shortfallOf(quota, loads); s.Raise != "" {
			all = append(all, s)
		}
	}
	return all
}

// Discount returns the quotas as they would be without some pods. It takes over the slice.
func Discount(quotas []*corev1.ResourceQuota, pods []*corev1.Pod) []*corev1.ResourceQuota {
	for _, pod := range pods {
		for i, quota := range quotas {
			quotas[i] = quota.DeepCopy()
			for name, amount := range usage(pod) {
				if used, counted := quotas[i].Status.Used[name]; counted {
					used.Sub(amount)
					quotas[i].Status.Used[name] = used
				}
			}
		}
	}
	return quotas
}

// A load is the sum of the demands whose pods are alike.
type load struct {
	// keys name the workloads that want pods.
	keys                  []string
	wanted, live, guarded int64
	template              *Template
	spec                  *corev1.PodSpec
	// without and with are what one pod uses without its guards and with them.
	without, with corev1.ResourceList
}

func sumByTemplate(demands []Demand, limits []corev1.LimitRangeItem) map[Template]*load {
	loads := map[Template]*load{}
	for _, d := range demands {
		if d.Template == nil {
			continue
		}
		l := loads[*d.Template]
		if l == nil {
			bare, guarded := d.Template.pods(limits)
			l = &load{template: d.Template, spec: &bare.Spec, without: usage(bare), with: usage(guarded)}
			loads[*d.Template] = l
		}
		l.wanted, l.live, l.guarded = l.wanted+int64(d.Wanted), l.live+int64(d.Live), l.guarded+int64(d.Guarded)
		if d.Wanted > 0 {
			l.keys = append(l.keys, d.Key)
		}
	}
	return loads
}

// usage returns what a pod uses, under each name that a quota may have for it.
func usage(pod *corev1.Pod) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	used := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		used[name], used["requests."+name] = amount, amount
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		used["limits."+name] = amount
	}
	return used
}

func shortfallOf(quota *corev1.ResourceQuota, loads map[Template]*load) Shortfall {
	var counted []*load
	for _, l := range loads {
		if l.surelyIn(&quota.Spec) {
			counted = append(counted, l)
		}
	}
	var raises []string
	onlyGuards := true
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		hard, others := quota.Spec.Hard[name], quota.Status.Used[name].DeepCopy()
		var without, with resource.Quantity
		for _, l := range counted {
			others.Sub(times(l.without[name], l.live-l.guarded))
			others.Sub(times(l.with[name], l.guarded))
			without.Add(times(l.without[name], l.wanted))
			with.Add(times(l.with[name], l.wanted))
		}
		if with.IsZero() {
			continue // The quota refuses a pod only for a resource that the pod uses.
		}
		if others.Sign() > 0 { // It is negative while the status lags behind the pods.
			without.Add(others)
			with.Add(others)
		}
		onlyGuards = onlyGuards && without.Cmp(hard) <= 0
		if with.Sub(hard); with.Sign() > 0 {
			raises = append(raises, fmt.Sprintf("%s by %s", name, readable(name, with)))
		}
	}
	s := Shortfall{Quota: quota.Namespace + "/" + quota.Name, Raise: strings.Join(raises, " and its ")}
	for _, l := range counted {
		if s.Keys = append(s.Keys, l.keys...); onlyGuards && l.template.guarded {
			s.guarded = append(s.guarded, l.keys...)
		}
	}
	return s
}

func times(amount resource.Quantity, count int64) resource.Quantity {
	amount = amount.DeepCopy()
	amount.Mul(count) // A product that is too large for an int64 is still exact.
	return amount
}

// readable rounds bytes up to whole mebibytes, as a sum of decimal and binary amounts has no short form.
func readable(name corev1.ResourceName, amount resource.Quantity) string {
	const mebibyte = 1 << 20
	if strings.HasSuffix(string(name), string(corev1.ResourceMemory)) || strings.HasSuffix(string(name), string(corev1.ResourceEphemeralStorage)) {
		return resource.NewQuantity((amount.Value()+mebibyte-1)/mebibyte*mebibyte, resource.BinarySI).String()
	}
	return amount.String()
}

// surelyIn reports whether the load's pods are known to match all of a quota's scopes.
func (l *load) surelyIn(quota *corev1.ResourceQuotaSpec) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, name := range quota.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.ScopeSelector != nil {
		scopes = append(scopes, quota.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !l.surelyMatches(scope) })
}

func (l *load) surelyMatches(scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return l.spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return l.spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return inject.QoSClass(l.spec) == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return inject.QoSClass(l.spec) != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return l.template.crossNamespace
	case corev1.ResourceQuotaScopePriorityClass:
		// A pod that names no class gets the cluster's default, which is not known here.
		class := l.spec.PriorityClassName
		listed := slices.Contains(scope.Values, class)
		return class != "" && (scope.Operator == corev1.ScopeSelectorOpExists ||
			scope.Operator == corev1.ScopeSelectorOpIn && listed || scope.Operator == corev1.ScopeSelectorOpNotIn && !listed)
	default:
		return false
	}
}
