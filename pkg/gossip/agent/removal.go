package agent

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/guard"
)

const (
	ownDeployment = "baton"
	// pinTimeout and disarmTime fit, after the webhook's own delay, in the default grace of 30 s.
	pinTimeout = 15 * time.Second
	disarmTime = 3 * guard.QuestionInterval
)

// watchRemoval notices that Baton's Deployment or namespace is being deleted. It
// must watch, as by the time of the SIGTERM Baton may no longer be allowed to ask.
func (c *Cluster) watchRemoval(ctx context.Context) error {
	var watches sync.WaitGroup
	deleting := map[string]bool{}
	watch := func(resource schema.GroupVersionResource, namespace, name string) {
		set := func(deleted bool) {
			c.update(func(clock.Time) {
				deleting[resource.Resource] = deleted
				if removed := deleting["deployments"] || deleting["namespaces"]; removed != c.removed {
					c.log.Warn("Baton's removal from this cluster has begun or ended", "removing", removed)
					c.removed = removed
					if removed { // applyResources passes on the end of a removal, together with the groups that come back.
						c.member.SetRemoved(true)
					}
					c.jobs.add(resourcesJob)
				}
			})
		}
		see := func(object any) {
			o, ok := object.(*metav1.PartialObjectMetadata)
			set(ok && o.DeletionTimestamp != nil)
		}
		informer := metadatainformer.NewFilteredMetadataInformer(c.metadata, resource, namespace, 0, nil, func(o *metav1.ListOptions) {
			o.FieldSelector = "metadata.name=" + name
		}).Informer()
		_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{ // It fails only once the informer has stopped.
			AddFunc: see, UpdateFunc: func(_, object any) { see(object) }, DeleteFunc: func(any) { set(true) },
		})
		watches.Go(func() { informer.RunWithContext(ctx) })
	}
	watch(appsv1.SchemeGroupVersion.WithResource("deployments"), c.namespace, ownDeployment)
	watch(corev1.SchemeGroupVersion.WithResource("namespaces"), "", c.namespace)
	watches.Wait()
	return nil
}

// waitForPins keeps a replica that is being removed running until its seats are pinned, and its guards have heard so.
func (c *Cluster) waitForPins(ctx context.Context) {
	pinned := false
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, pinTimeout, true, func(context.Context) (ready bool, _ error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		ready, pinned = c.member.ReadyToExit()
		return ready, nil
	})
	if err != nil {
		c.log.Error("no quorum agreed to keep the groups in this cluster, so their guarded pods stop and the groups move")
	}
	if pinned {
		time.Sleep(disarmTime)
	}
}
