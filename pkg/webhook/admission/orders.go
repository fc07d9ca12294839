package admission

import (
	"context"

	"gomodules.xyz/jsonpatch/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// RecordOrderer writes into a new order who creates it, so that its manifest need not say.
func RecordOrderer(_ context.Context, req admission.Request) admission.Response {
	return admission.Patched("", jsonpatch.NewOperation("add", "/spec/orderedBy", req.UserInfo.Username))
}
