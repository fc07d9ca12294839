package admission

import (
	"context"
	"encoding/json"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
)

// StepCopier admits the Jobs that Baton's ServiceAccount creates. Each must be a run of a step Job, and gets its spec from
// that Job. It replaces the spec rather than comparing it, so that no change by an earlier webhook can fail a step.
type StepCopier struct{ Jobs typedbatchv1.JobsGetter }

// Handle answers one request.
func (s StepCopier) Handle(ctx context.Context, req admission.Request) admission.Response {
	const refusal = "Baton may create only runs of a step Job"
	var job batchv1.Job
	if err := json.Unmarshal(req.Object.Raw, &job); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	owner := metav1.GetControllerOf(&job)
	if owner == nil {
		return admission.Denied(refusal)
	}
	template, err := s.Jobs.Jobs(req.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return admission.Denied(refusal)
	} else if err != nil {
		return cannotAnswer(ctx, err)
	}
	run := workload.RemakeRun(template, &job)
	if run == nil {
		return admission.Denied(refusal)
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/spec", run.Spec), jsonpatch.NewOperation("add", "/metadata/labels", run.Labels),
		jsonpatch.NewOperation("add", "/metadata/ownerReferences", run.OwnerReferences))
}
