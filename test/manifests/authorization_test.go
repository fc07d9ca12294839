package manifests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// Baton does not run in this package, so these tests show what holds while its webhook is down.

// A user is impersonated, and has the example role that is bound to their group.
type user struct {
	client.Client
	name string
}

func newUser(t *testing.T, name, group, role string) user {
	t.Helper()
	text, err := os.ReadFile("../../manifests/example/" + role + ".yaml")
	must(t, errors.Join(err, plane.ApplyYAML(t.Context(), string(text))))
	config := rest.CopyConfig(plane.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: []string{group}}
	api, err := client.New(config, client.Options{Scheme: plane.Client.Scheme()})
	must(t, err)
	must(t, host.Wait(t.Context(), "the role", func(ctx context.Context) error { return api.List(ctx, &v1alpha1.FleetList{}) }))
	return user{api, name}
}

func (u user) order(spec v1alpha1.FailoverOrderSpec) *v1alpha1.FailoverOrder {
	spec.OrderedBy = u.name
	return &v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{GenerateName: "order-"}, Spec: spec}
}

// refusal returns nil only for an error with the text.
func refusal(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %v, want a refusal with %q", err, text) //nolint:errorlint // The error may be nil.
	}
	return nil
}

func TestEachOrderTakesItsVerbOnItsSubject(t *testing.T) {
	ctx := t.Context()
	team, operator := newUser(t, "team", "payments-team", "team"), newUser(t, "operator", "baton-operators", "operator")
	must(t, host.Wait(ctx, "the policy", func(ctx context.Context) error {
		return refusal(team.Create(ctx, team.order(v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionPause, Group: "search"}), client.DryRunAll), "needs the verb")
	}))
	for _, c := range []struct {
		verb    string
		forTeam bool
		spec    v1alpha1.FailoverOrderSpec
	}{
		{"switch", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionSwitch, Cluster: "us"}},
		{"pause", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionPause}},
		{"resume", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionResume}},
		{"park", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionPark, Cluster: "us"}},
		{"reset", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionReset}},
		{"drill", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionDrill, Cluster: "us"}},
		{"retry", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionRetry}},
		{"skip", true, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionSkip}},
		{"force", false, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionForce, Cluster: "us", Force: &v1alpha1.Force{OthersAreStopped: true}}},
		{"accept-loss", false, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionAcceptLoss, Cluster: "us", Term: new(int64(1))}},
		{"rejoin", false, v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionRejoin, Cluster: "us"}},
	} {
		for _, c.spec.Group = range []string{"payments", "search"} {
			must(t, operator.Create(ctx, operator.order(c.spec), client.DryRunAll))
			err := team.Create(ctx, team.order(c.spec), client.DryRunAll)
			if !c.forTeam || c.spec.Group != "payments" {
				err = refusal(err, fmt.Sprintf("user team needs the verb %q on failovergroups.baton.dev %q", c.verb, c.spec.Group))
			}
			must(t, err)
		}
	}
	for verb, action := range map[string]v1alpha1.Action{"drain": v1alpha1.ActionDrain, "resume": v1alpha1.ActionResume} {
		spec := v1alpha1.FailoverOrderSpec{Action: action, Cluster: "eu"}
		must(t, refusal(team.Create(ctx, team.order(spec)), fmt.Sprintf("needs the verb %q on fleets.baton.dev", verb)))
		order := operator.order(spec)
		must(t, operator.Create(ctx, order))
		must(t, refusal(team.Delete(ctx, order), fmt.Sprintf("needs the verb %q on fleets.baton.dev", verb)))
		must(t, operator.Delete(ctx, order, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		must(t, host.Wait(ctx, "the garbage collector", func(ctx context.Context) error {
			return refusal(operator.Get(ctx, client.ObjectKeyFromObject(order), order), "not found")
		}))
	}
}

func TestAnOrderNamesItsUserAndNobodyElse(t *testing.T) {
	team := newUser(t, "team", "payments-team", "team")
	for _, name := range []string{"", "operator"} {
		order := user{name: name}.order(v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionPause, Group: "payments"})
		must(t, host.Wait(t.Context(), "the refusal", func(ctx context.Context) error {
			return refusal(team.Create(ctx, order.DeepCopy(), client.DryRunAll), `set spec.orderedBy to "team"`)
		}))
	}
}

func TestReleasingAGuardTakesTheRightToForceItsGroup(t *testing.T) {
	ctx := t.Context()
	team, operator := newUser(t, "team", "payments-team", "team"), newUser(t, "operator", "baton-operators", "operator")
	must(t, plane.ApplyYAML(ctx, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods, namespace: default}, rules: [{apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods, namespace: default}, roleRef: {kind: Role, name: pods},
  subjects: [{kind: User, name: team}, {kind: User, name: operator}]}`))
	plain := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "plain"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
	guarded := plain.DeepCopy()
	guarded.Name, guarded.Annotations = "guarded", map[string]string{"baton.dev/strategy": "DestroyBeforeCreate"}
	inject.NewPlan(guarded).Apply(guarded, "payments", inject.SidecarConfig{Image: "baton"})
	baton, err := client.New(plane.BatonConfig, client.Options{})
	must(t, errors.Join(err, plane.Client.Create(ctx, plain), plane.Client.Create(ctx, guarded)))

	const needsForce = `user team needs the verb "force" on failovergroups.baton.dev "payments"`
	patch := func(text string) client.Patch { return client.RawPatch(types.StrategicMergePatchType, []byte(text)) }
	release := patch(`{"metadata": {"annotations": {"baton.dev/guard": "false"}}}`)
	must(t, host.Wait(ctx, "the role and the policy", func(ctx context.Context) error {
		return refusal(team.Patch(ctx, guarded.DeepCopy(), release, client.DryRunAll), needsForce)
	}))
	must(t, refusal(team.Status().Patch(ctx, guarded, release), needsForce))
	must(t, team.Patch(ctx, plain, release))
	must(t, team.Patch(ctx, guarded, patch(`{"metadata": {"labels": {"baton.dev/guarded": null}, "annotations": {"note": "mine"}}}`)))
	for _, text := range []string{
		`{"metadata": {"annotations": {"baton.dev/guard": " False "}}}`,
		`{"metadata": {"annotations": {"baton.dev/leave": "true"}}}`,
		`{"metadata": {"annotations": {"baton.dev/strategy": "CreateOnly"}}}`,
		`{"metadata": {"annotations": {"baton.dev/strategy": null}}}`,
		`{"metadata": {"annotations": {"baton.dev/workload": "another"}}}`,
		`{"spec": {"initContainers": [{"name": "baton-guard", "image": "idle"}]}}`,
	} {
		must(t, refusal(team.Patch(ctx, guarded, patch(text)), needsForce))
	}
	must(t, baton.Patch(ctx, guarded.DeepCopy(), release, client.DryRunAll))
	must(t, operator.Patch(ctx, guarded, release))
	must(t, team.Patch(ctx, guarded, patch(`{"metadata": {"annotations": {"note": "still mine"}}}`)))
	must(t, plane.Client.Status().Patch(ctx, guarded, patch(`{"status": {"phase": "Succeeded"}}`)))
	must(t, team.Patch(ctx, guarded, patch(`{"spec": {"initContainers": [{"name": "baton-guard", "image": "mirror/baton"}]}}`)))
}

func TestTheAPIServerFindsNoFaultInThePolicies(t *testing.T) {
	objects, err := controlplane.Kustomize("manifests/base", "ValidatingAdmissionPolicy")
	must(t, err)
	for _, o := range objects {
		must(t, host.Wait(t.Context(), "the type check of "+o.GetName(), func(ctx context.Context) error {
			policy, err := plane.Clientset.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, o.GetName(), metav1.GetOptions{})
			if err == nil && policy.Status.TypeChecking == nil {
				return errors.New("it has not been made")
			} else if err == nil && len(policy.Status.TypeChecking.ExpressionWarnings) > 0 {
				t.Errorf("%s: %v", o.GetName(), policy.Status.TypeChecking.ExpressionWarnings)
			}
			return err
		}))
	}
}
