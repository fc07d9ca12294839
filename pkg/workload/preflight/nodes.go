package preflight

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// FittingNodes returns the nodes on which a pod could run if they were empty, or a failure if there is none.
// It ignores the rules that depend on other pods: pod affinity and topology spread.
func FittingNodes(pod *corev1.Pod, nodes []corev1.Node) (fitting []*corev1.Node, _ contract.Finding) {
	affinity, requests, misfits := nodeaffinity.GetRequiredNodeAffinity(pod), requestsOf(pod), map[string]int{}
	for i := range nodes {
		if why := whyMisfit(pod, affinity, requests, &nodes[i]); why != "" {
			misfits[why]++
		} else {
			fitting = append(fitting, &nodes[i])
		}
	}
	if len(fitting) > 0 {
		return fitting, contract.Finding{}
	}
	var counts []string
	for _, why := range slices.Sorted(maps.Keys(misfits)) {
		counts = append(counts, fmt.Sprint(misfits[why], " ", why))
	}
	return nil, Failure("Unschedulable", "%s", strings.TrimSuffix(fmt.Sprintf("0/%d nodes are available: %s", len(nodes), strings.Join(counts, ", ")), ": "))
}

// whyMisfit uses the scheduler's words.
func whyMisfit(pod *corev1.Pod, affinity nodeaffinity.RequiredNodeAffinity, requests corev1.ResourceList, node *corev1.Node) string {
	if matches, _ := affinity.Match(node); !matches || pod.Spec.NodeName != "" && pod.Spec.NodeName != node.Name {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return "node(s) were not Ready"
	}
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, repels, true); found {
		return "node(s) had untolerated taint " + taint.Key
	}
	if count, scarce := room(requests, node.Status.Allocatable); count == 0 {
		return "Insufficient " + string(scarce)
	}
	return ""
}

// Capacity fails unless the nodes have room for count more pods. It reads the pods of only as many nodes as it needs.
// Pods that are ending, or that the scheduler would preempt, take no room.
func Capacity(pod *corev1.Pod, count int64, nodes []*corev1.Node, podsOn func(node string) ([]corev1.Pod, error)) contract.Finding {
	requests, preempts := requestsOf(pod), ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever
	var total int64
	var scarce corev1.ResourceName
	for i := 0; i < len(nodes) && total < count; i++ {
		pods, err := podsOn(nodes[i].Name)
		if err != nil {
			return CannotRead("pods", err)
		}
		free := nodes[i].Status.Allocatable.DeepCopy()
		for _, other := range pods {
			if other.DeletionTimestamp != nil || other.Labels[workload.LabelRehearsal] != "" || preempts && scheduling.PodPriority(&other) < scheduling.PodPriority(pod) {
				continue
			}
			for name, amount := range requestsOf(&other) {
				left := free[name]
				left.Sub(amount)
				free[name] = left
			}
		}
		var fit int64
		fit, scarce = room(requests, free)
		total += fit
	}
	if total < count {
		return Failure("InsufficientCapacity", "the nodes have room for %d of its %d pods: Insufficient %s", total, count, scarce)
	}
	return contract.Finding{}
}

// CannotRead returns the doubt that a failed read leaves.
func CannotRead(what string, err error) contract.Finding {
	return Doubt("CannotRead", "Baton cannot read %s: %v", what, err)
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// room returns how many pods fit into what is free, and the resource that runs out first.
func room(requests, free corev1.ResourceList) (count int64, scarce corev1.ResourceName) {
	count = math.MaxInt32
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if request, left := requests[name], free[name]; !request.IsZero() {
			if fit := max(left.MilliValue()/request.MilliValue(), 0); fit < count {
				count, scarce = fit, name
			}
		}
	}
	return count, scarce
}
