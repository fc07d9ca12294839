package rehearsal

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

const (
	// A workload's images go to spareNodes more nodes than it has pods, as the scheduler's choice is not known.
	spareNodes = 8
	// maxCandidates bounds the nodes whose pods are read for one workload.
	maxCandidates = 100
)

// likelyNodes returns the nodes that the scheduler is most likely to give so many pods: the least allocated ones, as it prefers by default.
// It leaves out those with no room for all of together, which is a real pod and the pod that pulls for it.
func likelyNodes(fitting []*corev1.Node, count int, together []corev1.Pod, requested func(node string) (corev1.ResourceList, error)) ([]*corev1.Node, error) {
	needed := sumRequests(together)
	var nodes []*corev1.Node
	load := map[*corev1.Node]float64{}
	for _, node := range fitting[:min(len(fitting), maxCandidates)] {
		used, err := requested(node.Name)
		if err != nil {
			return nil, err
		}
		fits := isLinux(node)
		for name, amount := range needed {
			total := used[name].DeepCopy()
			total.Add(amount)
			fits = fits && (amount.IsZero() || total.Cmp(node.Status.Allocatable[name]) <= 0)
		}
		if !fits {
			continue
		}
		nodes = append(nodes, node)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			amount, allocatable := used[name], node.Status.Allocatable[name]
			load[node] += amount.AsApproximateFloat64() / allocatable.AsApproximateFloat64()
		}
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(load[a], load[b]) })
	return nodes[:min(len(nodes), count+spareNodes)], nil
}

// sumRequests includes the number of the pods.
func sumRequests(pods []corev1.Pod) corev1.ResourceList {
	sum := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for _, pod := range pods {
		for name, amount := range resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}) {
			amount.Add(sum[name])
			sum[name] = amount
		}
	}
	return sum
}
