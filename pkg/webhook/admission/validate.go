package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/identity"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/workload"
)

// Validator admits Fleets, FailoverGroups, FailoverPolicies and FailoverKinds.
type Validator struct {
	// Policy says what is wrong with a policy's source. It asks gossip, as this process runs no Rego.
	Policy func(ctx context.Context, source string) error
	// API finds the Fleets and groups that exist.
	API metadata.Interface
	// Egress says which addresses a new group's URLs may name.
	Egress egress.Rule
}

// Handle answers one request.
func (v Validator) Handle(ctx context.Context, req admission.Request) admission.Response {
	switch req.Resource.Resource {
	case "fleets":
		return validate(req, func(f *v1alpha1.Fleet) error {
			if err := checkCAs(f.Spec.Members); err != nil || req.Operation != admissionv1.Create {
				return err
			}
			return v.checkOnlyFleet(ctx, f.Name)
		})
	case "failovergroups":
		return validate(req, func(g *v1alpha1.FailoverGroup) error {
			if err := checkURLs(v.Egress, g.Spec); err != nil {
				return err
			}
			return v.checkGroupLimit(ctx, g.Name)
		})
	case "failoverpolicies":
		return validate(req, func(p *v1alpha1.FailoverPolicy) error { return v.Policy(ctx, p.Spec.Rego) })
	case "failoverkinds":
		return validate(req, func(k *v1alpha1.FailoverKind) error {
			_, err := workload.Declare(*k)
			return err
		})
	}
	return admission.Errored(http.StatusBadRequest, fmt.Errorf("%s are not validated here", req.Resource.Resource))
}

func validate[T any](req admission.Request, check func(*T) error) admission.Response {
	var object T
	if err := json.Unmarshal(req.Object.Raw, &object); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if err := check(&object); err != nil {
		return admission.Denied(plain.Text(err.Error()))
	}
	return admission.Allowed("")
}

// checkCAs refuses members that share a CA. It compares keys, as two certificates for one key vouch for the same signatures.
func checkCAs(members []v1alpha1.Member) error {
	holders := map[string]v1alpha1.MemberName{}
	for _, m := range members {
		cas, err := identity.ParseCABundle(m.CABundle)
		if err != nil {
			return fmt.Errorf("member %s: %w", m.Name, err)
		}
		for _, ca := range cas {
			key := string(ca.RawSubjectPublicKeyInfo)
			if other, taken := holders[key]; taken && other != m.Name {
				return fmt.Errorf("members %s and %s share a CA, so either could speak for the other; give each its own", other, m.Name)
			}
			holders[key] = m.Name
		}
	}
	return nil
}

func (v Validator) checkOnlyFleet(ctx context.Context, name string) error {
	fleets, err := v.API.Resource(v1alpha1.GroupVersion.WithResource("fleets")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil //nolint:nilerr // Like the webhook itself, it fails open.
	}
	for _, f := range fleets.Items {
		if f.Name != name {
			return fmt.Errorf("this cluster has Fleet %s already, and can be in only one; change that one", f.Name)
		}
	}
	return nil
}

// checkGroupLimit checks the creation of a group. It lists one group, and counts the rest from remainingItemCount.
// The gossip process enforces the same limit on a group that gets past this check.
func (v Validator) checkGroupLimit(ctx context.Context, name string) error {
	resource := v.API.Resource(v1alpha1.GroupVersion.WithResource("failovergroups"))
	groups, err := resource.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || groups.RemainingItemCount == nil || 1+*groups.RemainingItemCount < v1alpha1.MaxGroups {
		return nil //nolint:nilerr // Like the webhook itself, it fails open.
	}
	if _, err := resource.Get(ctx, name, metav1.GetOptions{}); err == nil {
		return nil // The API server will answer that the group exists already.
	}
	return fmt.Errorf("this cluster has its limit of %d groups; merge or delete some", v1alpha1.MaxGroups)
}
