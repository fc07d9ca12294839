package inject

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/wire"
)

// imageUser is the one that Baton's image names.
const imageUser = 65532

const canaryContainer = "canary"

// CanaryName returns a name that changes with the form, the image, the address and the key, so that an old result is never reused.
func CanaryName(form Form, config SidecarConfig) string {
	return "baton-canary-" + string(form) + "-" + digest(config.Installation(), config.Image)
}

// Canary returns a guarded pod that succeeds within seconds if such guards work in its namespace.
func Canary(namespace string, form Form, config SidecarConfig) *corev1.Pod {
	user := int64(imageUser)
	if form == AsRoot {
		user = 0
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: CanaryName(form, config), Labels: map[string]string{LabelCanary: string(form)}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			NodeSelector: map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
			Containers: []corev1.Container{{
				Name: canaryContainer, Image: config.Image, ImagePullPolicy: config.PullPolicy, Command: []string{program, guard.CanaryCommand},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError, SecurityContext: restrictedContext(&user),
				Resources: corev1.ResourceRequirements{Requests: resourceList("10m", "16Mi"), Limits: resourceList("100m", "48Mi")},
			}},
		},
	}
	NewPlan(pod).Apply(pod, wire.CanaryGroup, config)
	pod.Spec.Containers[0].Resources = pod.Spec.InitContainers[0].Resources // The guard's resources already fit the namespace's LimitRanges.
	return pod
}

// CanaryResult says whether a canary has ended and, if badly, how. The pod's phase
// would not do: a proxy that another webhook adds keeps it Running.
func CanaryResult(pod *corev1.Pod) (ended bool, fault string) {
	for _, c := range pod.Status.ContainerStatuses {
		switch end := c.State.Terminated; {
		case c.Name != canaryContainer || end == nil:
		case end.ExitCode == 0:
			return true, ""
		default:
			return true, fmt.Sprintf("%.300s", cmp.Or(strings.TrimSpace(end.Message), end.Reason, "it exited with an error"))
		}
	}
	return pod.Status.Phase == corev1.PodFailed, cmp.Or(pod.Status.Message, "the pod failed")
}
