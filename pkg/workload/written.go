package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// anyWrite has the fields that any of Baton's patches may set. The version and the UID are its preconditions.
var anyWrite = []Path{path("metadata.resourceVersion"), path("metadata.uid"), path("metadata.managedFields"), {"metadata", "labels", LabelMember}}

// WrittenStatusFields are the fields that Baton changes through the subresource status.
var WrittenStatusFields = slices.Concat(anyWrite, []Path{path("status")})

// WrittenPodFields are the fields that Baton changes in a pod.
var WrittenPodFields = slices.Concat(anyWrite, []Path{
	annotation(AnnotationWorkload), annotation(AnnotationHeld), annotation(AnnotationGuard), path("spec.schedulingGates"),
})

// WrittenFields returns the fields that a write by Baton changes in an object of the kind, other than through a subresource.
// The policies in manifests/base/confinement.yaml must allow all of them.
func (k *Kind) WrittenFields() []Path {
	fields := slices.Concat(anyWrite, k.OperatorFields)
	if k.Roles != nil {
		for _, f := range slices.Concat(k.Roles.active, k.Roles.standby, k.Roles.fenced) {
			fields = append(fields, f.Field)
		}
		return append(fields, annotation(AnnotationRole))
	}
	if k.RunsToCompletion {
		fields = append(fields, path("spec.activeDeadlineSeconds"), annotation(AnnotationUnstarted))
	}
	if k.Schedule != nil && k.Schedule.Subresource == "" {
		fields = append(fields, k.Schedule.LastRun)
	}
	return append(fields, k.Field, annotation(AnnotationParked))
}

// CopyFields gives some fields of one object the values that they have in another, and removes those that the other lacks.
func CopyFields(to, from *unstructured.Unstructured, fields []Path) error {
	for _, field := range fields {
		if value := field.in(from.Object); value == nil {
			unstructured.RemoveNestedField(to.Object, field...)
		} else if err := unstructured.SetNestedField(to.Object, value, field...); err != nil {
			return err
		}
	}
	return nil
}
