package rehearsal

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

const (
	// patience is how long a pod's fault must last. The kubelet tries a failed pull again after 10 s.
	patience = 15 * time.Second
	// The cache is looked at every cacheInterval, and the pod's events are read every eventInterval.
	cacheInterval = 100 * time.Millisecond
	eventInterval = 3 * time.Second
)

// podNames matches the name of a rehearsal pod in a kubelet's message, which would otherwise differ each time.
var podNames = regexp.MustCompile(preflight.PodName + `-\w+(\([\w-]+\))?`)

// newPod returns a rehearsal pod. It names the node itself, so the pod never waits for one: it preempts nothing, and wakes no node autoscaler.
func (r *run) newPod(node string) *corev1.Pod {
	pod := inject.Rehearsal(r.pod, r.sidecar, r.guarded)
	pod.Name, pod.OwnerReferences, pod.Spec.NodeName = preflight.PodName+"-"+rand.String(8), r.pod.OwnerReferences, node
	return pod
}

// tryPod runs a rehearsal pod on a node, and says what that has shown.
func (r *run) tryPod(ctx context.Context, node string) contract.Finding {
	pod := r.newPod(node)
	r.mu.Lock()
	r.pods[pod.Name] = pod
	r.mu.Unlock()
	f, created := r.runPod(ctx, pod)
	if created != nil {
		f = preflight.Excuse(r.explain(ctx, created, f), r.pod)
	}
	f.Message = podNames.ReplaceAllString(f.Message, preflight.PodName)
	return f
}

// runPod creates a pod that is in c.pods, waits for it, and removes it from both the cluster and c.pods. created is nil if it was refused.
func (c *Controller) runPod(ctx context.Context, pod *corev1.Pod) (f contract.Finding, created *corev1.Pod) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.pods, pod.Name); f.Outcome == "" {
			for _, container := range pod.Spec.Containers {
				c.pulledAt[nodeImage{pod.Spec.NodeName, container.Image}] = time.Now()
			}
		}
		c.Trigger()
	}()

	// A request that is cancelled may still create the pod, which would then stay until a pass finds it.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	created, err := c.cfg.Writer.CreatePod(createCtx, pod, metav1.DryRunAll)
	if err = cmp.Or(err, ctx.Err()); err == nil {
		if f := preflight.Tampering(pod, created); f.Outcome != "" {
			return f, nil
		}
		created, err = c.cfg.Writer.CreatePod(createCtx, pod)
	}
	if err != nil {
		return preflight.Doubt("PodRefused", "its own pods would be admitted, but the rehearsal pod was not: %s", preflight.RefusalText(err)), nil
	}
	f = c.await(ctx, created)
	_ = c.deletePod(context.WithoutCancel(ctx), created) // The next pass tries again.
	return f, created
}

// deletePod gives no grace. A kubelet ends a pod only after its pull, and until then the pod would hold quota and room that a takeover may need.
func (c *Controller) deletePod(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return c.cfg.Writer.DeletePod(ctx, &cache.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, new(int64(0)))
}

// await returns when the pod has ended, or has had a fault for some time.
func (c *Controller) await(ctx context.Context, pod *corev1.Pod) contract.Finding {
	var fault contract.Finding
	var events []corev1.Event
	var ended bool
	faultSince, eventsRead := time.Now(), time.Now()
	err := wait.PollUntilContextTimeout(ctx, cacheInterval, inject.RehearsalDeadline, false, func(ctx context.Context) (bool, error) {
		var deleted bool
		if pod, deleted = c.refresh(ctx, pod); deleted {
			fault = preflight.Doubt("PodDeleted", "something deleted the rehearsal pod")
			return true, nil
		}
		if time.Since(eventsRead) >= eventInterval {
			events, eventsRead = c.eventsOf(ctx, pod), time.Now()
		}
		var latest contract.Finding
		if latest, ended = preflight.Judge(pod, events); latest.Outcome == "" || fault.Outcome == "" {
			faultSince = time.Now()
		}
		// A back-off follows each failed pull, and older kubelets give no cause with it.
		if latest.Reason != "ImagePullBackOff" || fault.Outcome == "" {
			fault = latest
		}
		return ended || time.Since(faultSince) >= patience, nil
	})
	if err != nil {
		return preflight.Doubt("Timeout", "the rehearsal pod did not end within %v on node %s", inject.RehearsalDeadline, pod.Spec.NodeName)
	}
	return fault
}

// refresh returns a pod's latest version. The cache lacks both a pod that is too new and one that is already gone, so the API server is asked then.
func (c *Controller) refresh(ctx context.Context, pod *corev1.Pod) (_ *corev1.Pod, deleted bool) {
	cached := c.cfg.Cache.RehearsalPods(pod.Namespace)
	if i := slices.IndexFunc(cached, func(p *corev1.Pod) bool { return p.UID == pod.UID }); i >= 0 {
		return cached[i], cached[i].DeletionTimestamp != nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	// Baton's role allows lists of pods, and no get.
	stored, err := c.cfg.Client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
	return pod, err == nil && len(stored.Items) == 0
}

// explain adds what a finding needs beyond the pod's status.
func (r *run) explain(ctx context.Context, pod *corev1.Pod, f contract.Finding) contract.Finding {
	if f.Reason == preflight.ReasonGuardHolding {
		f.Message = "its guard on node " + pod.Spec.NodeName + " " + r.sidecar.NoAnswerAdvice()
	}
	if secrets := r.pod.Spec.ImagePullSecrets; len(secrets) > 0 {
		switch missing := preflight.MissingPullSecret(secrets, r.eventsOf(ctx, pod)); {
		case missing == "":
		case f.Outcome == "":
			f = preflight.Doubt("FailedToRetrieveImagePullSecret", "%s; node %s had the images or needed no secret, but another may", missing, pod.Spec.NodeName)
		case strings.Contains(f.Reason, "Image"):
			f.Message = missing + "; " + f.Message
		}
	}
	return f
}

// eventsOf returns none if they cannot be read, and the pod's status then decides alone.
func (c *Controller) eventsOf(ctx context.Context, pod *corev1.Pod) []corev1.Event {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	events, err := c.cfg.Client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		return nil
	}
	return events.Items
}
