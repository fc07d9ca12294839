package inject

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func amounts(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// resources follow the pod's own habits, which a quota may demand and its QoS class rests on.
func resources(spec *corev1.PodSpec, _ []corev1.LimitRangeItem) corev1.ResourceRequirements {
	if spec.Resources != nil {
		return corev1.ResourceRequirements{} // The pod has one budget, which requests here could exceed.
	}
	limited, guaranteed := true, true
	for _, c := range containers(spec) {
		limits, requests := c.Resources.Limits, c.Resources.Requests
		limited = limited && !limits.Cpu().IsZero()
		guaranteed = guaranteed && limited && !limits.Memory().IsZero() && limits.Cpu().Equal(*requests.Cpu()) && limits.Memory().Equal(*requests.Memory())
	}
	r := corev1.ResourceRequirements{Requests: amounts("10m", "16Mi"), Limits: amounts("100m", "48Mi")}
	if guaranteed {
		r.Requests = r.Limits
	} else if !limited {
		delete(r.Limits, corev1.ResourceCPU)
	}
	return r
}
