package nodes

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// BatonPods returns Baton's pods, those that are being deleted included.
func (c *Cluster) BatonPods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Client.List(ctx, &pods, client.InNamespace(batonNamespace), client.MatchingLabels{"app.kubernetes.io/name": "baton"})
	return pods.Items, err
}

// AwaitBaton waits until Baton has two ready pods and no other, one of them
// is the leader, and it reaches both other members.
func (c *Cluster) AwaitBaton(ctx context.Context) error {
	return host.Wait(ctx, "Baton in "+c.Name, func(ctx context.Context) error {
		pods, err := c.BatonPods(ctx)
		if err != nil {
			return err
		}
		if len(pods) != 2 {
			return fmt.Errorf("it has %d pods", len(pods))
		}
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}) {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		var fleets v1alpha1.FleetList
		if err := c.Client.List(ctx, &fleets); err != nil {
			return err
		}
		if len(fleets.Items) != 1 {
			return fmt.Errorf("it has %d Fleets", len(fleets.Items))
		}
		status := fleets.Items[0].Status
		if !meta.IsStatusConditionTrue(status.Conditions, "Quorum") ||
			!slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Name == status.Speaker }) ||
			slices.ContainsFunc(status.Members, func(m v1alpha1.MemberStatus) bool { return m.State != "Reachable" }) {
			return fmt.Errorf("the Fleet's status is %+v", status)
		}
		return nil
	})
}
