package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
)

// Membership knows which kinds can join a group, and where groups have members.
type Membership interface {
	// Kind returns nil for a kind that is neither built in nor declared.
	Kind(schema.GroupResource) *workload.Kind
	HasMembers(namespace, group string) bool
}

// LabelWarner warns of a group label that has no effect. It admits every request.
type LabelWarner struct {
	Cache Membership
}

// Handle answers one request.
func (w LabelWarner) Handle(_ context.Context, req admission.Request) admission.Response {
	if warning := w.warning(req); warning != "" {
		return admission.Allowed("").WithWarnings(warning)
	}
	return admission.Allowed("")
}

func (w LabelWarner) warning(req admission.Request) string {
	var object struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec"`
	}
	if json.Unmarshal(req.Object.Raw, &object) != nil {
		return ""
	}
	group, labelled := object.Metadata.Labels[workload.LabelGroup]
	name, resource := object.Metadata.Name, schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
	switch {
	case !labelled:
	case resource == schema.GroupResource{Resource: "namespaces"} && !w.Cache.HasMembers(name, group):
		return fmt.Sprintf("the label %s has no effect on a Namespace, and nothing in %s is a member of group %s; label its workloads or their pod templates",
			workload.LabelGroup, name, group)
	case workload.MayRunPods(resource) && w.Cache.Kind(resource) == nil && !passesLabelOn(object.Spec):
		return fmt.Sprintf("the label %s has no effect on %s %s, as Baton does not know that kind; unless its pods have the label too, they run in every cluster. %s",
			workload.LabelGroup, req.Kind.Kind, name, workload.UnknownKindRemedy(resource))
	}
	return ""
}

// passesLabelOn reports whether a spec has the label as a key. Each operator has a field of its own for its pods' labels, so any field counts.
func passesLabelOn(spec json.RawMessage) bool {
	return bytes.Contains(spec, []byte(strconv.Quote(workload.LabelGroup)+":"))
}
