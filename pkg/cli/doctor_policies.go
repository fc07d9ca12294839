package cli

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/view"
)

// checkAdmissionPolicies looks for each policy and binding in Baton's manifests.
func checkAdmissionPolicies(ctx context.Context, api client.Client) view.Finding {
	const check = "admission"
	var faults []string
	for _, o := range install.ClusterScoped() {
		var err error
		var binding admissionv1.ValidatingAdmissionPolicyBinding
		switch key := client.ObjectKeyFromObject(o); o.Kind {
		case "ValidatingAdmissionPolicy":
			err = api.Get(ctx, key, &admissionv1.ValidatingAdmissionPolicy{})
		case "ValidatingAdmissionPolicyBinding":
			err = api.Get(ctx, key, &binding)
		}
		switch {
		case apierrors.IsNotFound(err):
			faults = append(faults, o.Kind+" "+o.Name+" is missing")
		case err != nil:
			return skipped(check, err)
		case binding.Name != "" && !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny):
			faults = append(faults, o.Kind+" "+o.Name+" does not deny")
		}
	}
	if faults == nil {
		return view.Finding{Check: check, Severity: view.OK, Message: "admission policies authorize orders and confine Baton's ServiceAccount in this cluster"}
	}
	return view.Finding{
		Check: check, Severity: view.Failure, Remedy: "Apply Baton's manifests again",
		Message: "users or Baton's ServiceAccount may have more rights than they should: " + strings.Join(faults[:min(len(faults), 2)], "; "), Details: faults[min(len(faults), 2):],
	}
}
