package uninstall

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/workload"
)

// remove deletes Baton from the cluster. Every seat must be pinned first.
func (c *Cluster) remove(ctx context.Context, out io.Writer, timeout time.Duration) error {
	var webhooks, rest []*metav1.PartialObjectMetadata
	for _, o := range append(install.ClusterScoped(), install.ObjectRef("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "baton-derived")) {
		if strings.HasSuffix(o.Kind, "WebhookConfiguration") {
			webhooks = append(webhooks, o)
		} else {
			rest = append(rest, o)
		}
	}
	namespace := []*metav1.PartialObjectMetadata{install.ObjectRef("v1", "Namespace", install.Namespace)}
	// The webhooks go first, or writes to workloads would fail once the pods are gone.
	// The second round is for a replica that has written baton-derived again, or admitted a last pod.
	for _, objects := range [][]*metav1.PartialObjectMetadata{webhooks, slices.Concat(namespace, webhooks)} {
		if err := c.delete(ctx, objects, timeout); err != nil {
			return err
		}
		if err := c.releaseGuards(ctx, out); err != nil {
			return err
		}
	}
	// Waking needs the FailoverKinds, so it comes before their CRD is deleted.
	if c.Wake {
		if err := c.wake(ctx, out); err != nil {
			return err
		}
	}
	if err := c.delete(ctx, rest, timeout); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s: Baton is removed\n", c.Context)
	return nil
}

// delete deletes the objects in turn, each once the one before is gone.
func (c *Cluster) delete(ctx context.Context, objects []*metav1.PartialObjectMetadata, timeout time.Duration) error {
	for _, o := range objects {
		if err := ignoreGone(c.api.Delete(ctx, o.DeepCopy())); err != nil {
			return err
		}
		err := await(ctx, timeout, func(ctx context.Context) (string, error) {
			if err := c.api.Get(ctx, client.ObjectKeyFromObject(o), o.DeepCopy()); err != nil {
				return "", ignoreGone(err)
			}
			return fmt.Sprintf("%s %s to go", o.Kind, o.Name), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// releaseGuards annotates the guarded pods so that they run on without Baton, even after their node restarts.
func (c *Cluster) releaseGuards(ctx context.Context, out io.Writer) error {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	if err := c.api.List(ctx, pods, client.MatchingLabels{workload.LabelGuarded: "true"}); err != nil {
		return err
	}
	release := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"false"}}}`, workload.AnnotationGuard))
	released := 0
	for _, pod := range pods.Items {
		if pod.Annotations[workload.AnnotationGuard] == "false" || pod.DeletionTimestamp != nil {
			continue
		}
		pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		if err := ignoreGone(c.api.Patch(ctx, &pod, release)); err != nil {
			return fmt.Errorf("releasing the guard of pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		released++
	}
	if released > 0 {
		fmt.Fprintf(out, "%s: guards released: %d\n", c.Context, released)
	}
	return nil
}
