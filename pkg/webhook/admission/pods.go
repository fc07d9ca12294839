package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// pod labels a new pod of an exclusive member, adds its guard, and gates or refuses it unless it may run here.
// Any other pod is left as it is.
func (m Mutator) pod(ctx context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = req.Namespace
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		return admission.Allowed("") // The kubelet runs it whatever becomes of this copy.
	}
	o, err := m.Cluster.WorkloadOf(ctx, &pod)
	if err != nil {
		return cannotAnswer(ctx, err)
	}
	if o == nil {
		return admission.Allowed("")
	}
	s := m.Cluster.Stance(o.Group)
	if !s.Controls(o) {
		return admission.Allowed("")
	}
	name := "this pod of " + o.Key
	if o.Bare() {
		name = "this pod"
		if o.Settings.Fault != "" {
			return admission.Denied(o.Settings.Fault)
		}
	}

	sight := inject.ReadGuardStatus(&pod)
	needsGuard := s.RequiresGuard(o) && !sight.OptedOut
	facts := workload.NewPod{RunsToEnd: workload.RunsToEnd(&pod), Bound: pod.Spec.NodeName != "", Guarded: needsGuard}
	facts.Presence = m.Cluster.Presence(o)
	action, why := s.AdmitPod(o, facts)
	if action == workload.RefusePod {
		return admission.Denied(fmt.Sprintf("%s is in group %s, and may not run in this cluster because %s", name, o.Group, why))
	}
	if s.Admits(o) {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, workload.LabelMember, o.Group)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, workload.AnnotationWorkload, o.Origin())
	}

	if action == workload.GatePod && why != "" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, workload.AnnotationHeld, why)
	}

	patch := inject.Skip(&pod)
	switch plan := inject.NewPlan(&pod); {
	case !needsGuard, !s.Decided(o) && action == workload.StartPod: // Before a decision there is no lease to give.
	case sight.Group == o.Group: // The API server calls again after another webhook, or this is a copy of a guarded pod.
		patch = []jsonpatch.Operation{
			jsonpatch.NewOperation("add", "/metadata/labels", pod.Labels), jsonpatch.NewOperation("add", "/metadata/annotations", pod.Annotations),
		}
	default:
		cause := "its pods cannot be guarded: " + plan.Obstacle
		if plan.Obstacle == "" {
			cause = m.Cluster.PodQuotaFault(o, &pod)
		}
		if !ptr.Deref(req.DryRun, false) {
			m.Cluster.NoteRefusal(o, cause)
		}
		if cause != "" {
			return admission.Denied(o.Key + ": " + cause + "; " + workload.OptOut)
		}
		kit, err := m.Cluster.GuardKit(pod.Namespace)
		if err != nil {
			return admission.Denied(name + " needs a guard, but " + err.Error())
		}
		patch = plan.Patch(&pod, o.Group, kit)
	}

	var warnings []string
	if gate := (corev1.PodSchedulingGate{Name: workload.SchedulingGate}); action == workload.GatePod && !slices.Contains(pod.Spec.SchedulingGates, gate) {
		patch = append(patch, jsonpatch.NewOperation("add", "/spec/schedulingGates", append(pod.Spec.SchedulingGates, gate)))
		if why != "" {
			warnings = []string{name + " waits behind the scheduling gate " + workload.SchedulingGate + " because " + why}
		}
	}
	return admission.Patched("", patch...).WithWarnings(warnings...)
}
