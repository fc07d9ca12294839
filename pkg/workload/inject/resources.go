package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// A resourceDefault is what a guard asks for of one resource where no LimitRange says otherwise.
type resourceDefault struct {
	name           corev1.ResourceName
	request, limit resource.Quantity
	// step is the unit in which a request is raised to meet a ratio.
	step resource.Quantity
}

var resourceDefaults = []resourceDefault{
	{corev1.ResourceCPU, resource.MustParse("10m"), resource.MustParse("100m"), resource.MustParse("1m")},
	{corev1.ResourceMemory, resource.MustParse("16Mi"), resource.MustParse("48Mi"), resource.MustParse("1Mi")},
	{corev1.ResourceEphemeralStorage, resource.MustParse("16Mi"), resource.MustParse("64Mi"), resource.MustParse("1Mi")},
}

func resourceList(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// resources returns a guard's requests and limits. They keep the pod's QoS class, and fit the namespace's LimitRanges.
//
// The API server runs LimitRanger again after a webhook has changed a pod. Whatever the guard leaves unset then
// gets the namespace's default, which is sized for an application and may break a ratio. So the guard sets it.
func resources(spec *corev1.PodSpec, limits []corev1.LimitRangeItem) corev1.ResourceRequirements {
	pod := &corev1.Pod{Spec: *spec}
	class, budgeted := QoSClass(spec), resourcehelper.IsPodLevelResourcesSet(pod)
	if class == corev1.PodQOSBestEffort {
		return corev1.ResourceRequirements{}
	}
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, n := range resourceDefaults {
		b := boundsOf(n.name, limits)
		request, limit, limited := n.request, n.limit, true
		switch {
		case n.name == corev1.ResourceEphemeralStorage:
			if b.ratio.IsZero() {
				continue // Only a ratio demands a value that the defaults may not supply.
			}
		case budgeted:
			// The guard shares the pod's own budget, which a request of its own could exceed.
			if !b.governed {
				continue
			}
			request, limited = resource.Quantity{}, b.needsLimit
			b.max = tighter(b.max, spec.Resources.Limits[n.name])
		case n.name == corev1.ResourceCPU:
			// A quota on limits.cpu demands a limit of every container, so it can apply only if all have one.
			limited = b.needsLimit || !slices.ContainsFunc(containers(spec), func(c *corev1.Container) bool { return c.Resources.Limits.Cpu().IsZero() })
		}
		if room := b.podMax.DeepCopy(); !room.IsZero() && !budgeted {
			if room.Sub(resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})[n.name]); room.Cmp(b.clamp(n.request)) >= 0 {
				b.max = tighter(b.max, room)
			}
		}
		request, limit = b.clamp(request), b.clamp(limit)
		if limited {
			r.Limits[n.name], request = limit, b.withinRatio(request, limit, n.step)
		}
		if class == corev1.PodQOSGuaranteed && !budgeted {
			request = limit
		}
		r.Requests[n.name] = request
	}
	return r
}

// QoSClass returns the class of a pod whose requests have been defaulted.
func QoSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	var all []corev1.ResourceRequirements
	if resourcehelper.IsPodLevelResourcesSet(&corev1.Pod{Spec: *spec}) {
		all = append(all, *spec.Resources)
	} else {
		for _, c := range containers(spec) {
			all = append(all, c.Resources)
		}
	}
	bestEffort, guaranteed := true, true
	for _, r := range all {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := r.Requests[name], r.Limits[name]
			bestEffort = bestEffort && request.IsZero() && limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && limit.Equal(request)
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}

// bounds are the tightest rules that a namespace's LimitRanges have for one resource. A zero quantity is no rule.
type bounds struct {
	min, max, ratio, podMax resource.Quantity
	// governed says that each container gets a default or must have a value, and needsLimit that this goes for its limit too.
	governed, needsLimit bool
}

func boundsOf(name corev1.ResourceName, limits []corev1.LimitRangeItem) bounds {
	var b bounds
	for _, item := range limits {
		has := func(list corev1.ResourceList) bool { _, ok := list[name]; return ok }
		switch item.Type {
		case corev1.LimitTypeContainer:
			if least := item.Min[name]; least.Cmp(b.min) > 0 {
				b.min = least
			}
			b.max, b.ratio = tighter(b.max, item.Max[name]), tighter(b.ratio, item.MaxLimitRequestRatio[name])
			b.needsLimit = b.needsLimit || has(item.Default) || has(item.Max) || has(item.MaxLimitRequestRatio)
			b.governed = b.governed || b.needsLimit || has(item.DefaultRequest) || has(item.Min)
		case corev1.LimitTypePod:
			// A pod that is within its ratio stays so if the container that is added is within it too.
			b.podMax, b.ratio = tighter(b.podMax, item.Max[name]), tighter(b.ratio, item.MaxLimitRequestRatio[name])
		case corev1.LimitTypePersistentVolumeClaim:
		}
	}
	return b
}

// tighter returns the lower of two upper bounds, of which zero is none.
func tighter(a, b resource.Quantity) resource.Quantity {
	if a.IsZero() || !b.IsZero() && b.Cmp(a) < 0 {
		return b
	}
	return a
}

func (b bounds) clamp(q resource.Quantity) resource.Quantity {
	switch {
	case q.Cmp(b.min) < 0:
		return b.min
	case !b.max.IsZero() && q.Cmp(b.max) > 0:
		return b.max
	default:
		return q
	}
}

// withinRatio raises the request, as a lower limit could have the guard throttled or killed.
func (b bounds) withinRatio(request, limit, step resource.Quantity) resource.Quantity {
	// LimitRanger compares in floating point, and so refuses some exact ratios.
	exceeds := func(milli int64) bool {
		return float64(limit.MilliValue())/float64(milli)*1000 > float64(b.ratio.MilliValue())
	}
	if b.ratio.IsZero() || !exceeds(request.MilliValue()) {
		return request
	}
	unit := step.MilliValue()
	milli := int64(float64(limit.MilliValue())/b.ratio.AsApproximateFloat64()) / unit * unit
	for exceeds(milli) {
		milli += unit
	}
	return tighter(limit, *resource.NewMilliQuantity(milli, step.Format))
}
