package writer

import (
	"bytes"
	"context"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload"
)

// restoreOwnersRetry allows many conflicts, as the workload's controller writes its status just after a direct write.
var restoreOwnersRetry = wait.Backoff{Steps: 10, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Disown gives up the fields that an earlier direct write still owns.
func (w *Writer) Disown(ctx context.Context, o *workload.Object) error {
	return w.restoreOwners(ctx, o, nil, nil)
}

// restoreOwners undoes what a direct write did to field ownership, which would make the user's next server-side
// apply conflict. u is the result of that write, or nil to read the workload, and lost is what the write took from others.
func (w *Writer) restoreOwners(ctx context.Context, o *workload.Object, u *unstructured.Unstructured, lost []metav1.ManagedFieldsEntry) error {
	// A new verdict cancels ctx, and must not leave this half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	return retry.RetryOnConflict(restoreOwnersRetry, func() (err error) {
		if u == nil {
			if u, err = w.resource(o).Get(ctx, o.Ref.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		if len(lost) > 0 || workload.Read(o.Kind, u).OwnsFields {
			// After an error u is nil, so the next attempt reads it again.
			u, err = w.directPatch(ctx, o, u, jsonpatch.NewOperation("add", "/metadata/managedFields", returnFields(u.GetManagedFields(), lost)))
		}
		return err
	})
}

// lostFields returns, as entries, what each manager owned before and not after.
func lostFields(before, after []metav1.ManagedFieldsEntry) (lost []metav1.ManagedFieldsEntry) {
	for _, e := range before {
		fields := fieldsOf(e)
		if i := indexOfManager(after, e); i >= 0 {
			fields = fields.Difference(fieldsOf(after[i]))
		}
		if !fields.Empty() && !isDirect(e) {
			lost = append(lost, withFields(e, fields))
		}
	}
	return lost
}

// returnFields drops Baton's entry, and returns each lost field that nobody has taken since.
func returnFields(entries, lost []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	entries = slices.DeleteFunc(entries, isDirect)
	taken := fieldpath.NewSet()
	for _, e := range entries {
		taken = taken.Union(fieldsOf(e))
	}
	for _, e := range lost {
		fields := fieldsOf(e).Difference(taken)
		if i := indexOfManager(entries, e); i >= 0 {
			entries[i] = withFields(entries[i], fieldsOf(entries[i]).Union(fields))
		} else if !fields.Empty() {
			entries = append(entries, withFields(e, fields))
		}
	}
	if len(entries) == 0 {
		return []metav1.ManagedFieldsEntry{{}} // An empty list would mean "no change".
	}
	return entries
}

func isDirect(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == workload.ManagerDirect && e.Subresource == ""
}

func indexOfManager(entries []metav1.ManagedFieldsEntry, e metav1.ManagedFieldsEntry) int {
	return slices.IndexFunc(entries, func(o metav1.ManagedFieldsEntry) bool {
		return o.Manager == e.Manager && o.Operation == e.Operation && o.Subresource == e.Subresource &&
			(o.APIVersion == e.APIVersion || o.Operation == metav1.ManagedFieldsOperationApply)
	})
}

// The API server stores only entries that it can parse, so fieldsOf and withFields cannot fail.

func fieldsOf(e metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if e.FieldsV1 != nil {
		_ = fields.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes()))
	}
	return fields
}

func withFields(e metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	data, _ := fields.ToJSON()
	e.FieldsV1 = metav1.NewFieldsV1(string(data))
	return e
}
