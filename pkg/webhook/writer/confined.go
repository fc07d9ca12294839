package writer

import (
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// refusedField matches a refusal by one of the policies that keep Baton to its own fields.
var refusedField = regexp.MustCompile(`ValidatingAdmissionPolicy 'baton-(declared-)?fields'.*Baton may not change (.+)`)

// sendPatch sends a patch. Baton asks for nothing that its own policies refuse, so a refusal means that another webhook has
// changed the write. The patch is then sent again with the option on which the webhook configuration zz-baton undoes such changes.
func sendPatch[T any](manager string, send func(metav1.PatchOptions) (T, error)) (T, error) {
	result, err := send(metav1.PatchOptions{FieldManager: manager})
	if err == nil {
		return result, nil
	}
	match := refusedField.FindStringSubmatch(err.Error())
	if match == nil {
		return result, err
	}
	declared, field := match[1] != "", match[2]
	result, err = send(metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationIgnore})
	if denied := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err); denied && declared && !refusedField.MatchString(err.Error()) {
		err = fmt.Errorf("a webhook also changes %s, so add that to operatorFields in the FailoverKind; without the change, %w", field, err)
	}
	return result, err
}
