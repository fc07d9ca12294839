package workload

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// Baton's field managers.
const (
	// ManagerSweep sends empty patches, for admission to fill.
	ManagerSweep = "baton-sweep"
	// ManagerLapse sends those patches once the lease has run out. It tells a follower whose own lease has
	// run out that the leader's has too, so that it parks and does not hold.
	ManagerLapse = "baton-lapse"
	// ManagerDirect's writes skip Baton's webhook, but only when they come from Baton's ServiceAccount.
	ManagerDirect = "baton-direct"
)

// Restates says that an update by manager set k's field, which matters when it
// set it to the parked value that it already held. An applied manifest that
// carries the Record is a copy of the parked object, and asks for nothing.
func Restates(k *Kind, old, updated *unstructured.Unstructured, manager string) bool {
	return restatedByClient(k, old, updated) || restatedByServer(k, old, updated, manager)
}

func restatedByClient(k *Kind, old, updated *unstructured.Unstructured) bool {
	lastApplied := annotation(corev1.LastAppliedConfigAnnotation)
	text := lastApplied.text(updated.Object)
	var manifest map[string]any
	if text == lastApplied.text(old.Object) || json.Unmarshal([]byte(text), &manifest) != nil {
		return false
	}
	return valueOf(k.Field.in(manifest)) == valueOf(k.Field.in(updated.Object)) && annotation(AnnotationParked).in(manifest) == nil
}

// restatedByServer detects a server-side apply from field ownership: after an apply, the manager owns just
// what its manifest names. Admission is not told whether a patch is an apply, so
// for a manager that also sends other patches, its apply entry must have changed.
func restatedByServer(k *Kind, old, updated *unstructured.Unstructured, manager string) bool {
	entries := updated.GetManagedFields()
	applied := managedFieldsEntry(entries, manager, metav1.ManagedFieldsOperationApply)
	if applied == nil || !owns(applied, k.Field) || owns(applied, annotation(AnnotationParked)) {
		return false
	}
	if managedFieldsEntry(entries, manager, metav1.ManagedFieldsOperationUpdate) == nil {
		return true
	}
	before := managedFieldsEntry(old.GetManagedFields(), manager, metav1.ManagedFieldsOperationApply)
	return before == nil || !before.Time.Equal(applied.Time) || !bytes.Equal(before.FieldsV1.GetRawBytes(), applied.FieldsV1.GetRawBytes())
}

func managedFieldsEntry(entries []metav1.ManagedFieldsEntry, manager string, operation metav1.ManagedFieldsOperationType) *metav1.ManagedFieldsEntry {
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Operation == operation && e.Subresource == "" && e.FieldsV1 != nil
	})
	if i < 0 {
		return nil
	}
	return &entries[i]
}

func owns(e *metav1.ManagedFieldsEntry, field Path) bool {
	var fields map[string]any
	if json.Unmarshal(e.FieldsV1.GetRawBytes(), &fields) != nil {
		return false
	}
	steps := make(Path, len(field))
	for i, step := range field {
		steps[i] = "f:" + step
	}
	return steps.in(fields) != nil
}
