package writer

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// refusedField matches a refusal by one of the policies that keep Baton to its own fields.
var refusedField = regexp.MustCompile(`ValidatingAdmissionPolicy 'baton-(declared-)?fields'`)

// sendPatch sends a patch. Baton asks for nothing that its own policies refuse, so a refusal means that another webhook has
// changed the write. The patch is then sent again with the option on which the webhook configuration zz-baton undoes such changes.
func sendPatch[T any](manager string, send func(metav1.PatchOptions) (T, error)) (T, error) {
	result, err := send(metav1.PatchOptions{FieldManager: manager})
	if err != nil && refusedField.MatchString(err.Error()) {
		return send(metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationIgnore})
	}
	return result, err
}
