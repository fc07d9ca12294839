package guards

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/wire"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

// probePollInterval is the time between looks at a probe pod in the cache.
const probePollInterval = 100 * time.Millisecond

// probeNames matches the name of a probe pod in a refusal, which would otherwise differ each time.
var probeNames = regexp.MustCompile(`baton-probe-\w*`)

// probe runs a pod on a node that asks this replica, whose pod is own. Only the program's exit code counts
// as a result, so a node that is down, or cannot start the pod, is never taken for a closed port.
func (p *nodeProber) probe(ctx context.Context, node string, own *corev1.Pod, sidecar inject.SidecarConfig, tolerations []corev1.Toleration) probeResult {
	pod := inject.Probe(node, net.JoinHostPort(own.Status.PodIP, strconv.Itoa(wire.Port)), sidecar)
	pod.Namespace, pod.Spec.Tolerations = own.Namespace, tolerations
	// The pod goes with this replica's, and kubectl drain refuses a pod that has no controller.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: own.Name, UID: own.UID, Controller: new(true)}}
	createCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	pod, err := p.cfg.Writer.CreatePod(createCtx, pod)
	if err != nil {
		return probeResult{doubt: "a probe pod was refused: " + probeNames.ReplaceAllString(preflight.RefusalText(err), "baton-probe")}
	}
	defer func() { p.deletePod(ctx, pod) }()

	seen := false
	_ = wait.PollUntilContextTimeout(ctx, probePollInterval, inject.ProbeDeadline, false, func(context.Context) (bool, error) { // A pod that has not ended shows nothing.
		pods := p.cfg.Cache.RehearsalPods(pod.Namespace)
		i := slices.IndexFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
		if i < 0 {
			return seen, nil
		}
		pod, seen = pods[i], true
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed, nil
	})
	return readProbe(pod)
}

func readProbe(pod *corev1.Pod) probeResult {
	cause := pod.Status.Reason
	for _, c := range pod.Status.ContainerStatuses {
		switch end, waiting := c.State.Terminated, c.State.Waiting; {
		case end != nil && (end.ExitCode == 0 || end.ExitCode == guard.Unreached):
			return probeResult{answered: end.ExitCode == 0}
		case end != nil:
			cause = cmp.Or(cause, fmt.Sprint("exit code ", end.ExitCode))
		case waiting != nil:
			cause = cmp.Or(cause, waiting.Reason)
		}
	}
	return probeResult{doubt: fmt.Sprintf("the probe pod did not finish on node %s: %s", pod.Spec.NodeName, cmp.Or(cause, "the kubelet has not said why"))}
}

// deleteLeftovers removes the probe pods of a process that was killed, and those whose deletion failed.
func (p *nodeProber) deleteLeftovers(ctx context.Context) {
	for _, pod := range p.cfg.Cache.RehearsalPods(p.cfg.Client.Namespace) {
		if pod.Labels[inject.LabelProbe] != "" {
			p.deletePod(ctx, pod)
		}
	}
}

// deletePod gives no grace, so that no pod is left on a node that is down.
func (p *nodeProber) deletePod(ctx context.Context, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	_ = p.cfg.Writer.DeletePod(ctx, &cache.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, new(int64(0))) // The next round tries again.
}
