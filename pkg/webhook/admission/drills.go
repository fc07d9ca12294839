package admission

import (
	"context"
	"encoding/json"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// RecordOrderer writes into a new Drill order who created it, so that its report does not rest on the creator's word.
func RecordOrderer(_ context.Context, req admission.Request) admission.Response {
	var order v1alpha1.FailoverOrder
	if err := json.Unmarshal(req.Object.Raw, &order); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if order.Spec.Drill == nil {
		return admission.Patched("", jsonpatch.NewOperation("add", "/spec/drill", v1alpha1.Drill{OrderedBy: req.UserInfo.Username}))
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/spec/drill/orderedBy", req.UserInfo.Username))
}
