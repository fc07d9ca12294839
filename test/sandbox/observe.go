package sandbox

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// Group returns a FailoverGroup as this cluster has it.
func (c *Cluster) Group(ctx context.Context, name string) (*v1alpha1.FailoverGroup, error) {
	group := &v1alpha1.FailoverGroup{}
	return group, c.Client.Get(ctx, client.ObjectKey{Name: name}, group)
}

// AwaitPhase waits until the group has a phase in this cluster.
func (c *Cluster) AwaitPhase(ctx context.Context, group, phase string) error {
	return host.Wait(ctx, fmt.Sprintf("%s to be %s in %s", group, phase, c.Name), func(ctx context.Context) error {
		g, err := c.Group(ctx, group)
		if err == nil && g.Status.Phase != phase {
			err = fmt.Errorf("its phase is %q, active %v, reason %q, blocked %q", g.Status.Phase, g.Status.Active, g.Status.Reason, g.Status.Blocked)
			if moves := g.Status.History; len(moves) > 0 {
				err = fmt.Errorf("%w; the policy's input for the last move was %s", err, moves[0].Input)
			}
		}
		return err
	})
}

// AwaitActive waits until each of the named clusters says that it runs the group.
func (s *Sandbox) AwaitActive(ctx context.Context, group string, clusters ...string) error {
	for _, name := range clusters {
		if err := s.Cluster(name).AwaitPhase(ctx, group, "Active"); err != nil {
			return err
		}
	}
	return nil
}

// Pods returns the pods that run or may yet run, terminating ones included, and rehearsal pods and gated ones not.
// With no namespace it looks in all but Baton's.
func (c *Cluster) Pods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Client.List(ctx, &pods, client.InNamespace(namespace))
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
		return p.Labels[workload.LabelRehearsal] != "" || len(p.Spec.SchedulingGates) > 0 ||
			p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed || namespace == "" && p.Namespace == controlplane.Namespace
	}), err
}

// AwaitPods waits until the namespace has exactly so many Pods, all of them Ready.
func (c *Cluster) AwaitPods(ctx context.Context, namespace string, want int) error {
	return host.Wait(ctx, fmt.Sprintf("%d pods in %s", want, c.Name), func(ctx context.Context) error {
		pods, err := c.Pods(ctx, namespace)
		if ready := countReady(pods); err == nil && (len(pods) != want || ready != want) {
			err = fmt.Errorf("%d of %d are ready", ready, len(pods))
		}
		return err
	})
}

func countReady(pods []corev1.Pod) (ready int) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			ready++
		}
	}
	return ready
}
