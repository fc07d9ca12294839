// Package preflight judges whether a workload's pods could start, from objects that the caller has read. It is pure.
//
// This file judges the API server's answer to a dry run. nodes.go, claims.go and network.go judge what
// is not safe to try out, and pod.go the rehearsal pod, which tries out the rest.
package preflight

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// PodName is the name of a dry run's pod, and begins that of a rehearsal pod.
const PodName = "baton-rehearsal"

// Failure returns a finding that pods could not start.
func Failure(reason, format string, args ...any) contract.Finding {
	return contract.Finding{Outcome: contract.Failed, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Doubt returns a finding that Baton could not find something out.
func Doubt(reason, format string, args ...any) contract.Finding {
	return contract.Finding{Outcome: contract.Unknown, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Worst returns the first failure, or else the first doubt, or else the zero Finding.
func Worst(findings ...contract.Finding) (worst contract.Finding) {
	for _, f := range findings {
		if worst.Outcome == "" || f.Outcome == contract.Failed && worst.Outcome != contract.Failed {
			worst = f
		}
	}
	return worst
}

// PodOf returns the pod that a controller would make from a template, and from a StatefulSet's claim templates.
// It lacks the group's label, for which admission would hold it on a standby.
func PodOf(namespace string, t *corev1.PodTemplateSpec, claims []corev1.PersistentVolumeClaim) *corev1.Pod {
	t = t.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: PodName, Labels: t.Labels, Annotations: t.Annotations}, Spec: t.Spec}
	delete(pod.Labels, workload.LabelGroup)
	for _, claim := range claims {
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
			Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
		})
	}
	return pod
}

var (
	refusalPrefix = regexp.MustCompile(`^[pP]ods? "` + PodName + `[\w-]*" is (forbidden|invalid): `)
	// inconclusive matches the refusals that a controller's own request might not get.
	inconclusive = regexp.MustCompile(`cannot create resource|does not support dry run|status unknown for quota|not yet ready to handle request`)
)

// RefusalText returns the API server's reason for refusing a pod, without the pod's name.
func RefusalText(err error) string { return refusalPrefix.ReplaceAllString(err.Error(), "") }

// QuotaIsFull reports whether a pod was refused only for lack of quota.
func QuotaIsFull(err error) bool {
	return err != nil && strings.Contains(err.Error(), "exceeded quota")
}

// DryRun judges the error of a dry run that creates a PodOf. Quota is the last admission check, and is judged
// apart for the whole count, so a full one means that the rest has passed. It is expected only if the workload runs.
func DryRun(err error, runs bool) contract.Finding {
	switch full := QuotaIsFull(err); {
	case err == nil, apierrors.IsAlreadyExists(err), full && runs:
		return contract.Finding{}
	case full: // The cause may be a webhook's sidecar, which the sums leave out, or only the other rehearsal pods.
		return Doubt("FailedCreate", "%s", RefusalText(err))
	case isRefusal(err):
		return Failure("FailedCreate", "%s", RefusalText(err))
	}
	return Doubt("DryRunFailed", "%s", RefusalText(err))
}

// RestoreDryRun judges the error of a dry run that restores a workload.
func RestoreDryRun(err error) contract.Finding {
	switch {
	case err == nil:
		return contract.Finding{}
	case isRefusal(err):
		return Failure("CannotRestore", "%v", err)
	}
	return Doubt("DryRunFailed", "%v", err)
}

// isRefusal reports whether the real request would fail as a dry run has.
func isRefusal(err error) bool {
	return (apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) && !inconclusive.MatchString(err.Error())
}

var (
	lasting = regexp.MustCompile(`^(ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName|CreateContainerConfigError):|` +
		`^FailedCreate: .*(is forbidden|is invalid|denied)|^(FailedMount|Unschedulable): .*(" not found|non-existent)`)
	// passing matches the causes that a busy registry, a slow kubelet or Baton's own guard gives for a while.
	passing = regexp.MustCompile(`QPS exceeded|[tT]oo ?[mM]any ?[rR]equests|Bad Gateway|Service Unavailable|Gateway Time|timed out|timeout|in time|baton-guard|may not run in this cluster`)
)

// WillNotMend reports whether the cause for which a workload's pods do not run needs a person, given as "Reason: message".
func WillNotMend(cause string) bool { return lasting.MatchString(cause) && !passing.MatchString(cause) }

// Adopt gives a pod what admission has given a copy of it before Baton's webhook would see
// it: the ServiceAccount's pull secrets, and the users that a platform such as OpenShift assigns.
func Adopt(pod, admitted *corev1.Pod) {
	pod.Spec.ImagePullSecrets, pod.Spec.SecurityContext = admitted.Spec.ImagePullSecrets, admitted.Spec.SecurityContext
	contexts := map[string]*corev1.SecurityContext{}
	for _, c := range slices.Concat(admitted.Spec.InitContainers, admitted.Spec.Containers) {
		contexts[c.Name] = c.SecurityContext
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].SecurityContext = contexts[containers[i].Name]
		}
	}
}
