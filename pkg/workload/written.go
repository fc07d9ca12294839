package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	managedFields = path("metadata.managedFields")
	memberLabel   = Path{"metadata", "labels", LabelMember}
)

// WrittenPodFields are the fields that Baton changes in a pod.
var WrittenPodFields = []Path{
	managedFields, memberLabel, annotation(AnnotationWorkload), annotation(AnnotationHeld), annotation(AnnotationGuard), path("spec.schedulingGates"),
}

// WrittenFields returns the fields that a write by Baton changes in an object of the kind, other than through a subresource.
// The policies in manifests/base/confinement.yaml allow the same ones.
func (k *Kind) WrittenFields() []Path {
	fields := append([]Path{managedFields, memberLabel}, k.OperatorFields...)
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
