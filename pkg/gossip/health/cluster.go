package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// The first page is small, because a search for one Ready object usually ends there.
	firstPageSize, pageSize = 10, 100
	// startupGrace is how long a new pod may be unready before that counts against the cluster.
	startupGrace = 5 * time.Minute

	// These are field selectors for pods.
	unfinished  = "status.phase!=Succeeded,status.phase!=Failed"
	podNetwork  = "spec.hostNetwork=false," + unfinished
	hostNetwork = "spec.hostNetwork=true," + unfinished
	running     = ",status.phase=Running"
)

var failedSubcheck = regexp.MustCompile(`(?m)^\[-\](\S+) failed`)

func (m *Monitor) probeAPIServer(ctx context.Context) sample {
	body, err := m.core.RESTClient().Get().AbsPath("/readyz").Param("verbose", "true").MaxRetries(0).DoRaw(ctx)
	var failed []string
	for _, match := range failedSubcheck.FindAllSubmatch(body, -1) {
		failed = append(failed, string(match[1]))
	}
	switch {
	case err == nil:
		return newSample(Pass, "ready")
	case len(failed) > 0:
		return newSample(Fail, "/readyz fails on %s", strings.Join(failed, ", "))
	case apierrors.IsForbidden(err):
		return newSample(Unknown, "not allowed; add this rule to the ClusterRole baton: {nonResourceURLs: [/readyz], verbs: [get]}")
	}
	return newSample(Fail, "no answer: %s", rootCause(err))
}

func (m *Monitor) probeNodes(ctx context.Context, spec *v1alpha1.NodesCheck) sample {
	selector, err := m.selector(spec.Selector)
	if err != nil {
		return newSample(Unknown, "%v", err)
	}
	anyNode := *spec == v1alpha1.NodesCheck{}
	var ready, total int32
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: firstPageSize}); ; {
		page, err := m.core.Nodes().List(ctx, options)
		if err != nil {
			return cannotRead(err, "list", "", "nodes")
		}
		for _, node := range page.Items {
			total++
			if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			}) {
				ready++
			}
		}
		if anyNode && ready > 0 {
			return newSample(Pass, "a node is Ready")
		}
		if options.Continue, options.Limit = page.Continue, pageSize; page.Continue == "" {
			break
		}
	}
	if anyNode {
		return newSample(Fail, "no node is Ready")
	}
	return compareReady("nodes", ready, total, max(1, spec.MinReady, (total*spec.MinPercent+99)/100))
}

// compareReady passes if at least least objects are Ready.
func compareReady(what string, ready, total, least int32) sample {
	value := measurement{value: new(float64(ready))}
	if ready < least {
		return newSample(Fail, "%d of %d %s are Ready, and the minimum is %d", ready, total, what, least).with(value)
	}
	return newSample(Pass, "enough %s are Ready", what).with(value)
}

func (m *Monitor) probePods(ctx context.Context, spec *v1alpha1.PodsCheck) sample {
	selector, err := m.selector(spec.Selector)
	if err != nil {
		return newSample(Unknown, "%v", err)
	}
	var ready, total int32
	_, err = m.findPod(ctx, m.expand(spec.Namespace), metav1.ListOptions{LabelSelector: selector, FieldSelector: podNetwork}, func(pod *corev1.Pod) bool {
		if total++; podReady(pod) {
			ready++
		}
		return false
	})
	if err != nil {
		return cannotRead(err, "list", "", "pods")
	}
	return compareReady("pods", ready, total, max(1, spec.MinReady))
}

// anyPodProbe checks that the cluster can run a pod. It remembers the last Ready pod that it found, so a run
// usually costs one small request however many pods there are.
func (m *Monitor) anyPodProbe() probe {
	var readyPod *corev1.Pod
	return func(ctx context.Context) sample {
		var err error
		if readyPod != nil {
			readyPod, err = m.findPod(ctx, readyPod.Namespace, metav1.ListOptions{FieldSelector: podNetwork + ",metadata.name=" + readyPod.Name}, podReady)
		}
		if readyPod == nil && err == nil {
			readyPod, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: podNetwork + running}, podReady)
		}
		unready, stuck := 0, false
		if readyPod == nil && err == nil {
			_, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: podNetwork}, func(pod *corev1.Pod) bool {
				unready, stuck = unready+1, time.Since(startingSince(pod)) > startupGrace
				// The search stops after one page. If that many pods stay unready, they soon count as stuck.
				return stuck || unready >= pageSize
			})
		}
		var onHost *corev1.Pod
		if readyPod == nil && err == nil && unready > 0 {
			onHost, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: hostNetwork + running}, podReady)
		}
		switch {
		case err != nil:
			return cannotRead(err, "list", "", "pods")
		case readyPod == nil && onHost != nil:
			return newSample(Fail, "only host-network pods are Ready")
		case readyPod == nil && stuck:
			return newSample(Fail, "no pod is Ready")
		}
		// A busy cluster and an empty one get the same message, so that it does not change as pods come and
		// go.
		return newSample(Pass, "nothing shows that pods cannot run")
	}
}

// findPod returns the first pod that matches, or nil. It skips Baton's own pods, those that
// are terminating and those behind a scheduling gate, and holds one page at a time.
func (m *Monitor) findPod(ctx context.Context, namespace string, options metav1.ListOptions, match func(*corev1.Pod) bool) (*corev1.Pod, error) {
	for options.Limit = firstPageSize; ; options.Limit = pageSize {
		page, err := m.core.Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, pod := range page.Items {
			own := pod.Namespace == m.config.Namespace && pod.Labels["app.kubernetes.io/name"] == "baton" || pod.Labels[workload.LabelRehearsal] != ""
			if !own && pod.DeletionTimestamp == nil && !gated(&pod) && match(&pod) {
				return &pod, nil
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nil, nil
		}
	}
}

// gated reports whether a pod has a scheduling gate, or had one when the scheduler last looked at it.
func gated(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) > 0 || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated
	})
}

// startingSince returns when a pod was scheduled, or else when it was created. Creation alone would mislead,
// as a pod may have spent days behind a scheduling gate.
func startingSince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (m *Monitor) selector(spec *metav1.LabelSelector) (string, error) {
	if spec == nil {
		return "", nil
	}
	spec = spec.DeepCopy()
	for key, value := range spec.MatchLabels {
		spec.MatchLabels[key] = m.expand(value)
	}
	for _, requirement := range spec.MatchExpressions {
		for i, value := range requirement.Values {
			requirement.Values[i] = m.expand(value)
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return "", fmt.Errorf("bad selector: %w", err)
	}
	return selector.String(), nil
}

// cannotRead returns the sample for a failed request to the API server.
func cannotRead(err error, verb, group, resource string) sample {
	if apierrors.IsForbidden(err) {
		return newSample(Unknown, "not allowed; grant the ServiceAccount baton this rule: {apiGroups: [%q], resources: [%s], verbs: [%s]}", group, resource, verb)
	}
	return newSample(Unknown, "cannot %s %s: %s", verb, resource, rootCause(err))
}

// rootCause describes an error without the URL and the addresses that wrap it, which may hold a secret or
// differ with each connection.
func rootCause(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return fmt.Sprintf("the answer is larger than %d KiB", maxResponse>>10)
	}
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return plain.Text(err.Error())
}
