package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/workload"
)

// ownersPerEntry keeps an expression under CEL's limit of 100,000 characters, at the longest names.
const ownersPerEntry = 250

// maxOwnerBytes keeps the configuration under etcd's limit of 1.5 MiB for one object.
const maxOwnerBytes = 1280 << 10

// listable returns as many of the owners as the configuration has room for.
func listable(owners []string) []string {
	size := 0
	for i, owner := range owners {
		if size += len(owner) + len(`"",`); size > maxOwnerBytes {
			return owners[:i]
		}
	}
	return owners
}

// ownedByOneOf matches a pod whose controller is among the podOwners in a list.
const ownedByOneOf = `has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller &&
[string(o.name), string(o.name).substring(0, string(o.name).lastIndexOf('-') + 1)].exists(n, request.namespace + '/' + o.kind + '/' + n in [%s]))`

// podHooks returns the entries that add guards. The first sees every new pod of
// the namespaces, and fails open. The others fail closed on the pods that it did
// not get to mark, if their workloads want a guard: while Baton is down the group
// moves, and nothing else would keep a CronJob here from running every slot again.
func (h *hooks) podHooks(like admissionv1.MutatingWebhook) []admissionv1.MutatingWebhook {
	seen := h.s.warden.seen.Load()
	if len(seen.namespaces) == 0 {
		return nil
	}
	open := failingOpen(like, "pods.baton.dev", seen.namespaces, rule("", "v1", "pods", admissionv1.Create))
	open.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: workload.LabelGuarded, Operator: metav1.LabelSelectorOpDoesNotExist},
	}}
	entries := []admissionv1.MutatingWebhook{open}
	if h.s.reach.cause.Load() != nil {
		return entries // Baton runs, and so can stop what it cannot guard. Restoring must still work.
	}
	for owners := range slices.Chunk(listable(seen.owners), ownersPerEntry) {
		var quoted, namespaces []string
		for _, owner := range owners {
			namespace, _, _ := strings.Cut(owner, "/")
			quoted, namespaces = append(quoted, strconv.Quote(owner)), append(namespaces, namespace)
		}
		closed := failingOpen(like, fmt.Sprintf("guarded-%d.baton.dev", len(entries)), slices.Compact(namespaces), open.Rules...)
		closed.ObjectSelector, closed.FailurePolicy = open.ObjectSelector, new(admissionv1.Fail)
		closed.MatchConditions = []admissionv1.MatchCondition{{Name: "wants-a-guard", Expression: fmt.Sprintf(ownedByOneOf, strings.Join(quoted, ","))}}
		entries = append(entries, closed)
	}
	return entries
}
