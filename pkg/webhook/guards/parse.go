package guards

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// ParseTemplate is ReadTemplate for JSON. It returns nil for what is not a pod template with containers,
// as in a custom resource that takes its template from elsewhere. Admission then judges each pod by itself.
func ParseTemplate(text string) *Template {
	var template corev1.PodTemplateSpec
	if json.Unmarshal([]byte(text), &template) != nil || len(template.Spec.Containers) == 0 {
		return nil
	}
	return ReadTemplate(&template)
}
