package admit

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/pkg/workload"
)

// pod adds a guard to a new pod whose workload wants one. Any other is left as it is.
func (m Mutator) pod(ctx context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = req.Namespace
	o, err := m.Cluster.WorkloadOf(ctx, &pod)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	if o == nil {
		return admission.Allowed("")
	}
	s := m.Cluster.Stance(o.Group)
	if s.Stops(o) && m.tooLate(ctx, o, s.Verdict) {
		return admission.Denied(o.Key + " has been parked since this pod was asked for")
	}
	if !s.Guards(o) {
		return admission.Allowed("")
	}
	// Under Hold there is no lease to give, and what runs must go on running.
	plan := inject.NewPlan(&pod)
	if s.Verdict.Actions.DestroyBeforeCreate == verdict.Hold || plan.Obstacle != "" ||
		guard.OptsOut(pod.Annotations[workload.AnnotationGuard]) {
		return admission.Patched("", inject.Skip(&pod)...)
	}
	switch kit, proven, soon := m.Cluster.GuardKit(pod.Namespace, plan.Form); {
	case proven:
		return admission.Patched("", plan.Patch(&pod, o.Group, kit)...)
	case soon:
		return admission.Denied("Baton's canary is trying the guard in this namespace; the pod's controller will retry in a moment")
	default:
		return admission.Patched("", inject.Skip(&pod)...)
	}
}

// tooLate catches a request that was held up past a park, or that comes from a controller
// which has yet to get to it. It asks the API server, as this replica's verdict may be the one that is behind.
func (m Mutator) tooLate(ctx context.Context, o *workload.Object, v verdict.Group) bool {
	expired := v.Lease != nil && clock.Now() >= v.Lease.RunUntil
	if !expired && (v.Actions.DestroyBeforeCreate != verdict.Park || time.Now().Before(v.DrainUntil)) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	live, err := m.Cluster.Reread(ctx, o)
	return err == nil && live.Parked()
}
