package preflight

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// Tampering returns a doubt if admission has added a container or a volume to a rehearsal pod, or has changed a command.
// That pod must not be created, as it would run something other than Baton's program, or hold credentials.
func Tampering(sent, admitted *corev1.Pod) contract.Finding {
	own := slices.Concat(sent.Spec.InitContainers, sent.Spec.Containers)
	for _, c := range slices.Concat(admitted.Spec.InitContainers, admitted.Spec.Containers) {
		i := slices.IndexFunc(own, func(o corev1.Container) bool { return o.Name == c.Name })
		if i < 0 || !slices.Equal(own[i].Command, c.Command) || own[i].Lifecycle == nil && c.Lifecycle != nil {
			return Doubt("PodRefused", "a webhook would add or change container %s in a rehearsal pod; have it skip pods with the label baton.dev/rehearsal", c.Name)
		}
		for _, m := range c.VolumeMounts {
			if !slices.ContainsFunc(sent.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name }) && !isCopied(admitted, m.Name) {
				return Doubt("PodRefused", "a webhook would mount volume %s in a rehearsal pod; have it skip pods with the label baton.dev/rehearsal", m.Name)
			}
		}
	}
	return contract.Finding{}
}

// isCopied reports whether a volume is empty or holds a ConfigMap, as one with a company's root certificates does.
func isCopied(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume && (v.EmptyDir != nil || v.ConfigMap != nil) })
}

// ReasonGuardHolding is that of a rehearsal pod whose guard gets no answer.
const ReasonGuardHolding = "GuardHolding"

// Judge says how a rehearsal pod is doing. Unless it has ended, a failure may yet pass, and counts only if it lasts.
func Judge(pod *corev1.Pod, events []corev1.Event) (f contract.Finding, ended bool) {
	guardStatus := inject.ReadGuardStatus(pod)
	if guardStatus.Holding && pod.Status.Phase != corev1.PodFailed {
		return Failure(ReasonGuardHolding, "its guard gets no answer"), false
	}
	done := 0
	for _, c := range pod.Status.ContainerStatuses {
		switch end := c.State.Terminated; {
		case end == nil:
		case end.ExitCode == 0:
			done++
		case end.ExitCode == guard.RehearsalFailed:
			return Failure("CannotRun", "container %s: %s", c.Name, strings.TrimSpace(end.Message)), true
		default:
			return Doubt("PodFailed", "Baton's program ended with code %d in container %s: %s", end.ExitCode, c.Name, cmp.Or(end.Message, end.Reason)), true
		}
	}
	switch status := pod.Status; {
	case done == len(pod.Spec.Containers):
		return contract.Finding{}, true
	case status.Phase == corev1.PodFailed && (status.Reason == "SysctlForbidden" || status.Reason == "AppArmor"):
		return Failure(status.Reason, "%s", status.Message), true
	case status.Phase == corev1.PodFailed:
		return Doubt(cmp.Or(status.Reason, "PodFailed"), "the rehearsal pod ended early on node %s: %s", pod.Spec.NodeName, cmp.Or(status.Message, "an init container failed")), true
	}
	return cmp.Or(waitingContainer(pod, guardStatus.Armed()), beforeContainers(events)), false
}

func waitingContainer(pod *corev1.Pod, guarded bool) contract.Finding {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch w := c.State.Waiting; {
		case w == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, w.Reason):
		case c.Name == inject.InstallerName && !guarded: // The workload's own pods do not need Baton's image.
			return Doubt(w.Reason, "Baton's own image: %s", w.Message)
		default:
			return Failure(w.Reason, "container %s: %s", c.Name, w.Message)
		}
	}
	return contract.Finding{}
}

// beforeContainers finds what keeps the kubelet from the first image. Only events show that.
func beforeContainers(events []corev1.Event) (f contract.Finding) {
	for _, e := range events {
		switch e.Reason {
		case "Pulling", "Pulled":
			return contract.Finding{}
		case "FailedMount", "FailedCreatePodSandBox":
			if next := Failure(e.Reason, "%s", e.Message); f.Outcome == "" || WillNotMend(e.Reason+": "+e.Message) {
				f = next
			}
		}
	}
	return f
}

// MissingPullSecret names one of the secrets that the kubelet has not found, or is empty. The kubelet tries
// the pull all the same, and needs no secret for an image that its own node has.
func MissingPullSecret(secrets []corev1.LocalObjectReference, events []corev1.Event) string {
	for _, e := range events {
		names := strings.FieldsFunc(e.Message, func(r rune) bool { return strings.ContainsRune("(), ", r) })
		for _, secret := range secrets {
			if e.Reason == "FailedToRetrieveImagePullSecret" && slices.Contains(names, secret.Name) {
				return "image pull secret " + strconv.Quote(secret.Name) + " not found"
			}
		}
	}
	return ""
}

var missingSecret = regexp.MustCompile(`secret "[^"]+" not found`)

// Excuse turns a missing Secret into a doubt if the Secrets Store CSI driver may create it once a real pod mounts its volume.
func Excuse(f contract.Finding, original *corev1.Pod) contract.Finding {
	synced := func(v corev1.Volume) bool { return v.CSI != nil && v.CSI.Driver == "secrets-store.csi.k8s.io" }
	if f.Outcome == contract.Failed && missingSecret.MatchString(f.Message) && slices.ContainsFunc(original.Spec.Volumes, synced) {
		return Doubt(f.Reason, "%s; the Secrets Store CSI driver may create it for the real pods", f.Message)
	}
	return f
}
