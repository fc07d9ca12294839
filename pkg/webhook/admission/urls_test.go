package admission

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
)

func TestANewGroupWithARefusedAddressIsDenied(t *testing.T) {
	for spec, want := range map[string]string{
		`{"checks": [{"name": "a", "nodes": {}}, {"name": "b", "http": {"url": "http://127.0.0.1:8083/${cluster}"}}]}`: "the url of the check b: Baton does not",
		`{"checks": [{"name": "c", "prometheus": {"url": "http://localhost:9090"}}]}`:                                  "the url of the check c: Baton does not",
		`{"followDNS": {"url": "http://[::1]/id"}}`:                                                                    "followDNS.url: Baton does not",
	} {
		response := Validator{}.Handle(t.Context(), admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
			Operation: admissionv1.Create, Resource: metav1.GroupVersionResource{Resource: "failovergroups"},
			Object: runtime.RawExtension{Raw: []byte(`{"spec": ` + spec + `}`)},
		}})
		if response.Allowed || !strings.HasPrefix(response.Result.Message, want) {
			t.Errorf("%s: got %+v, want %q", spec, response.Result, want)
		}
	}
	probe := func(url string) v1alpha1.Probe {
		return v1alpha1.Probe{HTTP: &v1alpha1.HTTPCheck{Endpoint: v1alpha1.Endpoint{URL: url}}}
	}
	checks := []v1alpha1.Check{{Probe: probe("http://probe-${cluster}.billing")}, {Probe: probe("http://localhost"), Disabled: true}}
	if err := checkURLs(egress.Rule{}, v1alpha1.FailoverGroupSpec{Checks: checks}); err != nil {
		t.Errorf("a name, or a check that is disabled, was refused: %v", err)
	}
}
