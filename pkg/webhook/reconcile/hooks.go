package reconcile

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// installedHooks comes from the manifests, and Baton never writes it.
	installedHooks = "baton"
	workloadsHook  = "workloads.baton.dev"
	// derivedHooks is Baton's own, and goes when installedHooks does.
	derivedHooks = "baton-derived"
)

var errNotInstalled = errors.New("MutatingWebhookConfiguration " + installedHooks + " is missing, or lacks " + workloadsHook + "; apply Baton's manifests again")

type configuration = admissionv1.MutatingWebhookConfiguration

// hooks keeps the admission entries that no manifest can hold: those for
// declared kinds, and those that no label can select, which are limited to the
// namespaces that have labelled workloads.
type hooks struct {
	s                  *Sweeper
	changed            bell
	installed, derived atomic.Pointer[configuration]
	fault              atomic.Pointer[string]
	// applied is the scope of the pod entries that this replica last stored, or nil.
	applied atomic.Pointer[podScope]
}

func newHooks(s *Sweeper) *hooks { return &hooks{s: s, changed: newBell()} }

func (h *hooks) run(ctx context.Context) {
	api := h.s.typed.AdmissionregistrationV1().MutatingWebhookConfigurations()
	watch := func(name string, into *atomic.Pointer[configuration]) *feed {
		return follow(ctx, h.s, "mutatingwebhookconfigurations", api, sink[*configuration, *configuration]{
			fields: named(name), strip: whole[*configuration],
			set:    func(c *configuration) { into.Store(c); h.changed.ring(); h.s.reach.doubt.ring() },
			remove: func(*configuration) { into.Store(nil); h.applied.Store(nil); h.changed.ring() },
		})
	}
	installed, derived := watch(installedHooks, &h.installed), watch(derivedHooks, &h.derived)
	if !await(ctx, func() bool { return installed.synced() && derived.synced() }) {
		return
	}

	var sent []byte
	var stored *configuration
	apply := func() error {
		seen := h.s.warden.seen.Load()
		wanted, err := h.wanted(seen.pods)
		if err != nil || !h.s.responsible() || seen.reports == nil {
			h.applied.Store(nil)
			return err
		}
		if have := h.derived.Load(); !slices.Equal(wanted, sent) || have == nil || have.UID != stored.UID || have.Generation > stored.Generation {
			result, err := api.Patch(ctx, derivedHooks, types.ApplyPatchType, wanted, metav1.PatchOptions{FieldManager: workload.ManagerSweep, Force: new(true)})
			if err != nil {
				return err
			}
			sent, stored = wanted, result
		}
		scope := seen.pods
		scope.owners = listable(scope.owners)
		h.applied.Store(&scope)
		return nil
	}
	for {
		delay, fault := never, ""
		owners := h.s.warden.seen.Load().pods.owners
		if left := owners[len(listable(owners)):]; len(left) > 0 {
			fault = "the names of the guarded workloads do not fit in " + derivedHooks + ", so while Baton is down, new pods are not refused from " +
				left[0] + " on; label fewer workloads"
		}
		if err := apply(); err != nil {
			// An API server that is away is no fault of the configuration.
			if delay = retryDelay; refused(err) || errors.Is(err, errNotInstalled) {
				fault = err.Error()
			}
		}
		if old := h.fault.Swap(&fault); old == nil || *old != fault {
			h.s.wakeAll()
		}
		if !h.changed.wait(ctx, delay) {
			return
		}
	}
}

func (h *hooks) wanted(scope podScope) ([]byte, error) {
	installed := h.installed.Load()
	i := -1
	if installed != nil && installed.DeletionTimestamp == nil {
		i = slices.IndexFunc(installed.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == workloadsHook })
	}
	if i < 0 {
		return nil, errNotInstalled
	}
	kind := metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration"}
	c := configuration{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{
		Name: derivedHooks, OwnerReferences: ownedBy(installed), Annotations: map[string]string{holdsPodsAnnotation: "true"},
	}}

	declared := installed.Webhooks[i]
	declared.Name, declared.Rules = "declared.baton.dev", nil
	var scales []admissionv1.RuleWithOperations
	for _, k := range h.s.catalog.kinds(true) {
		if k.Declared {
			declared.Rules = append(declared.Rules, rule(k.Group, k.Version, k.Resource, admissionv1.Create, admissionv1.Update))
		}
		if k.Scale {
			scales = append(scales, rule(k.Group, k.Version, k.Resource+"/scale", admissionv1.Update))
		}
	}
	if declared.Rules != nil {
		c.Webhooks = append(c.Webhooks, declared)
	}

	if namespaces := h.s.inventory.namespaces(); len(namespaces) > 0 {
		scale := failingOpen(declared, "scale.baton.dev", namespaces, scales...)
		if have := h.derived.Load(); have != nil {
			scale.ClientConfig = withPassword(scale.ClientConfig, string(have.UID))
		}
		jobs := failingOpen(declared, "jobs.baton.dev", namespaces, rule("batch", "v1", "jobs", admissionv1.Create))
		jobs.MatchConditions = []admissionv1.MatchCondition{{
			Name:       "made-from-a-cronjob",
			Expression: "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'CronJob' && has(o.controller) && o.controller)",
		}}
		c.Webhooks = append(c.Webhooks, scale, jobs)
	}
	c.Webhooks = append(c.Webhooks, scope.entries(declared, h.s.cfg.Namespace)...)
	return json.Marshal(c)
}

func withPassword(old admissionv1.WebhookClientConfig, password string) admissionv1.WebhookClientConfig {
	c := *old.DeepCopy()
	path := c.URL
	if c.Service != nil {
		path = c.Service.Path
	}
	if path != nil {
		*path += "/" + password
	}
	return c
}

// FromAPIServer says whether a request came by the scale entry. Its path ends in
// the UID of its configuration, which only those who may read that can know.
func (s *Sweeper) FromAPIServer(password string) bool {
	have := s.hooks.derived.Load()
	return have != nil && subtle.ConstantTimeCompare([]byte(password), []byte(have.UID)) == 1
}

func ownedBy(c *configuration) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration", Name: c.Name, UID: c.UID}}
}

// failingOpen returns an entry for some namespaces that calls the same webhook as like.
func failingOpen(like admissionv1.MutatingWebhook, name string, namespaces []string, rules ...admissionv1.RuleWithOperations) admissionv1.MutatingWebhook {
	return admissionv1.MutatingWebhook{
		Name: name, Rules: rules, ClientConfig: like.ClientConfig, AdmissionReviewVersions: like.AdmissionReviewVersions,
		FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun), TimeoutSeconds: new(int32(3)),
		NamespaceSelector: selector(corev1.LabelMetadataName, metav1.LabelSelectorOpIn, namespaces...),
	}
}

func selector(key string, operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func rule(group, version, resource string, operations ...admissionv1.OperationType) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: operations,
		Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{version}, Resources: []string{resource}},
	}
}

func (h *hooks) problems() []contract.Problem {
	if fault := h.fault.Load(); fault != nil && *fault != "" {
		return []contract.Problem{{Reason: "WebhookNotConfigured", Message: *fault}}
	}
	return nil
}
