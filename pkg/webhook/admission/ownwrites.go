package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
)

// WriteNarrower takes out of one of Baton's own writes whatever other webhooks have added to it.
// Baton's admission policies cannot tell who made a change, and would refuse the whole write.
type WriteNarrower struct {
	Kind func(schema.GroupResource) *workload.Kind
}

// Handle answers one request.
func (n WriteNarrower) Handle(ctx context.Context, req admission.Request) admission.Response {
	fields := workload.WrittenPodFields
	if req.SubResource == "status" {
		fields = workload.WrittenStatusFields
	} else if resource := (schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}); resource != corev1.Resource("pods") {
		k := n.Kind(resource)
		if k == nil {
			return cannotAnswer(ctx, fmt.Errorf("this replica does not know %s yet", resource))
		}
		fields = k.WrittenFields()
	}
	var narrowed, written unstructured.Unstructured
	if err := errors.Join(narrowed.UnmarshalJSON(req.OldObject.Raw), written.UnmarshalJSON(req.Object.Raw)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	copyErr := workload.CopyFields(&narrowed, &written, fields)
	data, err := json.Marshal(&narrowed)
	if err := errors.Join(copyErr, err); err != nil {
		return cannotAnswer(ctx, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, data)
}
