package uninstall

import (
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/workload"
)

// Gated returns the pods that wait behind Baton's scheduling gate.
func (c *Cluster) Gated(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := c.api.List(ctx, &pods, client.HasLabels{workload.LabelGuarded}, client.MatchingFields{"spec.nodeName": ""}); err != nil {
		return nil, c.wrap(err)
	}
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return !workload.IsGated(&p) }), nil
}

func (c *Cluster) ungate(ctx context.Context, out io.Writer) error {
	pods, err := c.Gated(ctx)
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, `{"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, workload.SchedulingGate))
	for _, pod := range pods {
		if err := ignoreGone(c.api.Patch(ctx, &pod, patch)); err != nil {
			return fmt.Errorf("removing the scheduling gate of pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		fmt.Fprintf(out, "%s: started Pod/%s/%s\n", c.Context, pod.Namespace, pod.Name)
	}
	return nil
}
