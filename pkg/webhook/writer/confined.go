package writer

import (
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/webhook/kube"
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
	result, err = send(metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationIgnore})
	if kube.IsRefused(err) && !refusedField.MatchString(err.Error()) {
		remedy := "write the object once yourself"
		if declared := match[1] != ""; declared {
			remedy += ", or list the field in its FailoverKind's operatorFields"
		}
		err = fmt.Errorf("Baton undid another webhook's change to %s; if that is the cause, %s: %w", match[2], remedy, err) //nolint:staticcheck // Baton is a name.
	}
	return result, err
}
