package admission

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
)

// oneOfEach declares one kind, and has members of one group in one namespace.
type oneOfEach struct{}

func (oneOfEach) Kind(resource schema.GroupResource) *workload.Kind {
	if resource.String() == "workers.example.com" {
		return &workload.Kind{Declared: true}
	}
	return nil
}

func (oneOfEach) HasMembers(namespace, group string) bool {
	return namespace == "shop" && group == "shop"
}

func TestOnlyALabelWithNoEffectGetsAWarningAndNothingIsRefused(t *testing.T) {
	const labelled = `"metadata":{"name":"a","labels":{"baton.dev/group":"shop"}}`
	for _, c := range []struct {
		resource, object string
		warnings         int
	}{
		{"databases.example.com", `{` + labelled + `}`, 1},
		{"databases.example.com", `{` + labelled + `,"spec":{"podLabels":{"baton.dev/group":"shop"}}}`, 0},
		{"databases.example.com", `{` + labelled + `,"spec":{"note":"baton.dev/group"}}`, 1},
		{"databases.example.com", `{"metadata":{"name":"its-label-was-removed"}}`, 0},
		{"databases.example.com", `not JSON`, 0},
		{"workers.example.com", `{` + labelled + `}`, 0},
		{"sparkapplications.sparkoperator.k8s.io", `{` + labelled + `}`, 1},
		{"prometheuses.monitoring.coreos.com", `{` + labelled + `}`, 1},
		{"servicemonitors.monitoring.coreos.com", `{` + labelled + `}`, 0},
		{"services", `{` + labelled + `}`, 0},
		{"pods", `{` + labelled + `}`, 0},
		{"namespaces", `{` + labelled + `}`, 1},
		{"namespaces", `{"metadata":{"name":"shop","labels":{"baton.dev/group":"shop"}}}`, 0},
	} {
		var req admission.Request
		resource := schema.ParseGroupResource(c.resource)
		req.Resource.Group, req.Resource.Resource, req.Object.Raw = resource.Group, resource.Resource, []byte(c.object)
		if got := (LabelWarner{Cache: oneOfEach{}}).Handle(t.Context(), req); !got.Allowed || len(got.Warnings) != c.warnings {
			t.Errorf("%s %s: allowed is %t, with the warnings %q", c.resource, c.object, got.Allowed, got.Warnings)
		}
	}
}
