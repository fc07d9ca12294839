package workload

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
)

// AnnotationExemption was stored by an earlier release on workloads whose pods did not start with a guard.
// It counts as an opt-out until the user removes it or sets AnnotationGuard.
const AnnotationExemption = "baton.dev/guard-exemption"

// isExempt ignores an exemption that cannot be read, or that was copied from another object.
func isExempt(annotations map[string]string, uid types.UID) bool {
	text, stored := annotations[AnnotationExemption]
	if _, chosen := annotations[AnnotationGuard]; chosen || !stored {
		return false
	}
	var exemption struct {
		Version int       `json:"version"`
		UID     types.UID `json:"uid"`
	}
	return json.Unmarshal([]byte(text), &exemption) == nil && exemption.Version == 1 && exemption.UID == uid
}
