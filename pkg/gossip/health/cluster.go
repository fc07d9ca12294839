package health

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/plain"
)

const (
	// A search for one Ready object mostly ends on a small first page.
	firstPage, laterPages = 10, 100
	// startingTime is how long a pod may be unready without that being evidence.
	startingTime = 5 * time.Minute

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
		return outcome(Pass, "ready")
	case len(failed) > 0:
		return outcome(Fail, "/readyz fails on %s", strings.Join(failed, ", "))
	case apierrors.IsForbidden(err):
		return outcome(Unknown, "not allowed; add this rule to the ClusterRole baton: {nonResourceURLs: [/readyz], verbs: [get]}")
	}
	return outcome(Fail, "no answer: %s", cause(err))
}

func (m *Monitor) probeNodes(ctx context.Context, spec *v1alpha1.NodesCheck) sample {
	selector, err := m.selector(spec.Selector)
	if err != nil {
		return outcome(Unknown, "%v", err)
	}
	anyNode := *spec == v1alpha1.NodesCheck{}
	var ready, total int32
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: firstPage}); ; {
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
			return outcome(Pass, "a node is Ready")
		}
		if options.Continue, options.Limit = page.Continue, laterPages; page.Continue == "" {
			break
		}
	}
	if anyNode {
		return outcome(Fail, "no node is Ready")
	}
	return counted("nodes", ready, total, max(1, spec.MinReady, (total*spec.MinPercent+99)/100))
}

func counted(what string, ready, total, least int32) sample {
	value := measured{value: new(float64(ready))}
	if ready < least {
		return outcome(Fail, "%d of %d %s are Ready, and the minimum is %d", ready, total, what, least).with(value)
	}
	return outcome(Pass, "enough %s are Ready", what).with(value)
}

func (m *Monitor) probePods(ctx context.Context, spec *v1alpha1.PodsCheck) sample {
	selector, err := m.selector(spec.Selector)
	if err != nil {
		return outcome(Unknown, "%v", err)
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
	return counted("pods", ready, total, max(1, spec.MinReady))
}

// anyPodProbe shows that the cluster can run a pod. It remembers the one that
// last proved it, so a run costs one small request however many there are.
func (m *Monitor) anyPodProbe() probe {
	var proof *corev1.Pod
	return func(ctx context.Context) sample {
		var err error
		if proof != nil {
			proof, err = m.findPod(ctx, proof.Namespace, metav1.ListOptions{FieldSelector: podNetwork + ",metadata.name=" + proof.Name}, podReady)
		}
		if proof == nil && err == nil {
			proof, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: podNetwork + running}, podReady)
		}
		unready, stuck := 0, false
		if proof == nil && err == nil {
			_, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: podNetwork}, func(pod *corev1.Pod) bool {
				unready, stuck = unready+1, time.Since(startingSince(pod)) > startingTime
				return stuck || unready >= laterPages // If so many are all new, they are soon stuck themselves.
			})
		}
		var onHost *corev1.Pod
		if proof == nil && err == nil && unready > 0 {
			onHost, err = m.findPod(ctx, "", metav1.ListOptions{FieldSelector: hostNetwork + running}, podReady)
		}
		switch {
		case err != nil:
			return cannotRead(err, "list", "", "pods")
		case proof == nil && onHost != nil:
			return outcome(Fail, "only host-network pods are Ready")
		case proof == nil && stuck:
			return outcome(Fail, "no pod is Ready")
		}
		// One message for a busy cluster and an empty one, as pods come and go at rest.
		return outcome(Pass, "nothing shows that pods cannot run")
	}
}

// findPod returns the first pod that matches, or nil. It skips Baton's own pods, those that
// are terminating and those behind a scheduling gate, and holds one page at a time.
func (m *Monitor) findPod(ctx context.Context, namespace string, options metav1.ListOptions, match func(*corev1.Pod) bool) (*corev1.Pod, error) {
	for options.Limit = firstPage; ; options.Limit = laterPages {
		page, err := m.core.Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, pod := range page.Items {
			own := pod.Namespace == m.config.Namespace && pod.Labels["app.kubernetes.io/name"] == "baton"
			if !own && pod.DeletionTimestamp == nil && !gated(&pod) && match(&pod) {
				return &pod, nil
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nil, nil
		}
	}
}

// gated says that a pod has a scheduling gate, or that the scheduler has not looked at it since it had one.
func gated(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) > 0 || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated
	})
}

// startingSince is when a pod got its node, or else when it was created. A pod may have spent days behind a scheduling gate.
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

// cannotRead is the sample for a failed request to the API server.
func cannotRead(err error, verb, group, resource string) sample {
	if apierrors.IsForbidden(err) {
		return outcome(Unknown, "not allowed; grant the ServiceAccount baton this rule: {apiGroups: [%q], resources: [%s], verbs: [%s]}", group, resource, verb)
	}
	return outcome(Unknown, "cannot %s %s: %s", verb, resource, cause(err))
}

// cause words an error without the URL and the addresses that wrap it, which
// may hold a secret or differ with each connection.
func cause(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return plain.Text(err.Error())
}
