package reconcile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/workload"
)

// ownersPerEntry keeps an expression under CEL's limit of 100,000 characters, at the longest names.
const ownersPerEntry = 250

// These keep the configuration under etcd's limit of 1.5 MiB for one object. A labelled pod
// whose exemption does not fit is refused while Baton is down.
const (
	maxOwnerBytes  = 1280 << 10
	maxExemptBytes = 64 << 10
)

// listable returns as many of the owners as the configuration has room for.
func listable(owners []string) []string { return fitting(owners, maxOwnerBytes) }

func fitting(owners []string, room int) []string {
	size := 0
	for i, owner := range owners {
		if size += len(owner) + len(`"",`); size > room {
			return owners[:i]
		}
	}
	return owners
}

// ownedByOneOf matches a pod whose controller is among the podOwners in a list.
const ownedByOneOf = `has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller &&
[string(o.name), string(o.name).substring(0, string(o.name).lastIndexOf('-') + 1)].exists(n, request.namespace + '/' + o.kind + '/' + n in [%s]))`

// podScope says which new pods must go through admission. Its lists are sorted.
type podScope struct {
	// namespaces may get members' pods. With everywhere, a group lets any namespace join.
	namespaces []string
	everywhere bool
	// groups are those that enforce.
	groups []string
	// owners are the podOwners whose pods must not start unless Baton has seen them.
	// exempt are those whose pods may, even if they have the label of one of the groups.
	owners, exempt []string
}

// needsAdmission says that nothing else would keep a member's new pod from running without the lease.
func (s *Sweeper) needsAdmission(m member, stance workload.DesiredState) bool {
	if !stance.Stops(m.Object) {
		return false
	}
	_, refused := s.recent.Get(parkRefused(m.UID))
	return stance.RequiresGuard(m.Object) || !m.Parkable() || refused
}

func (scope *podScope) add(s *Sweeper, g groupMembers) {
	if rules := g.stance.Verdict.Rules; g.stance.Known && !rules.Observe {
		scope.groups = append(scope.groups, g.name)
		for _, namespace := range rules.Namespaces {
			if namespace == "*" {
				scope.everywhere = true
			} else if namespace != s.cfg.Namespace {
				scope.namespaces = append(scope.namespaces, namespace)
			}
		}
	}
	for _, m := range g.members {
		if g.stance.Controls(m.Object) {
			scope.namespaces = append(scope.namespaces, m.Ref.Namespace)
		}
		needed := s.needsAdmission(m, g.stance)
		switch {
		case needed && m.origin == nil && (m.HasCopies() || !m.loose() && !m.LabelsPods):
			scope.owners = append(scope.owners, podOwners(m)...)
		case !needed && g.stance.Known && !g.stance.Verdict.Rules.Observe && (m.LabelsPods || slices.ContainsFunc(m.pods, (*pod).labelled)):
			scope.exempt = append(scope.exempt, podOwners(m)...)
		}
	}
}

func (scope *podScope) sort() {
	for _, list := range []*[]string{&scope.namespaces, &scope.owners, &scope.exempt} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
}

// covers says that the stored entries refuse a member's new pods whenever the webhook does not answer.
func (h *hooks) covers(m member) bool {
	scope := h.applied.Load()
	if scope == nil {
		return false
	}
	key := podOwners(m)[0]
	_, listed := slices.BinarySearch(scope.owners, key)
	_, exempt := slices.BinarySearch(scope.exempt, key)
	_, enforced := slices.BinarySearch(scope.groups, m.Group)
	return listed || (m.loose() || m.LabelsPods) && enforced && !exempt
}

// entries returns the admission entries for pods. The first two see every new pod that may be a member, and
// fail open. The others fail closed on the pods that those did not get to label, if they must not start unseen:
// while Baton is down the group moves, and nothing else would keep a CronJob here from running every slot again.
func (scope *podScope) entries(like admissionv1.MutatingWebhook, own string) (entries []admissionv1.MutatingWebhook) {
	entry := func(name string, policy admissionv1.FailurePolicyType, namespaces *metav1.LabelSelector) *admissionv1.MutatingWebhook {
		e := failingOpen(like, name, nil, rule("", "v1", "pods", admissionv1.Create))
		e.FailurePolicy, e.NamespaceSelector, e.ObjectSelector = &policy, namespaces, &metav1.LabelSelector{}
		e.ReinvocationPolicy = new(admissionv1.IfNeededReinvocationPolicy) // A later webhook may add the group's label.
		if policy == admissionv1.Fail {
			e.ReinvocationPolicy = nil
			e.ObjectSelector = selector(workload.LabelGuarded, metav1.LabelSelectorOpDoesNotExist)
		}
		entries = append(entries, e)
		return &entries[len(entries)-1]
	}
	in := func(names ...string) *metav1.LabelSelector {
		return selector(corev1.LabelMetadataName, metav1.LabelSelectorOpIn, names...)
	}
	notIn := func(names ...string) *metav1.LabelSelector {
		return selector(corev1.LabelMetadataName, metav1.LabelSelectorOpNotIn, append([]string{own}, names...)...)
	}

	all, rest := in(scope.namespaces...), notIn(scope.namespaces...)
	switch {
	case scope.everywhere && slices.Contains(scope.namespaces, metav1.NamespaceSystem):
		all, rest = notIn(), nil
	case scope.everywhere: // The cluster's own pods must not wait for Baton.
		all, rest = notIn(metav1.NamespaceSystem), in(metav1.NamespaceSystem)
	case len(scope.namespaces) == 0:
		all = nil
	}
	if all != nil {
		entry("pods.baton.dev", admissionv1.Ignore, all)
	}
	if rest != nil {
		entry("labelled-pods.baton.dev", admissionv1.Ignore, rest).ObjectSelector = selector(workload.LabelGroup, metav1.LabelSelectorOpExists)
	}

	if len(scope.groups) > 0 {
		closed := entry("members.baton.dev", admissionv1.Fail, notIn())
		closed.ObjectSelector.MatchExpressions = append(closed.ObjectSelector.MatchExpressions,
			selector(workload.LabelGroup, metav1.LabelSelectorOpIn, scope.groups...).MatchExpressions...)
		for owners := range slices.Chunk(fitting(scope.exempt, maxExemptBytes), ownersPerEntry) {
			closed.MatchConditions = append(closed.MatchConditions,
				admissionv1.MatchCondition{Name: fmt.Sprint("not-exempt-", len(closed.MatchConditions)), Expression: "!(" + ownedByOne(owners) + ")"})
		}
	}
	for i, owners := range slices.Collect(slices.Chunk(listable(scope.owners), ownersPerEntry)) {
		var namespaces []string
		for _, owner := range owners {
			namespace, _, _ := strings.Cut(owner, "/")
			namespaces = append(namespaces, namespace)
		}
		entry(fmt.Sprintf("guarded-%d.baton.dev", i+1), admissionv1.Fail, in(slices.Compact(namespaces)...)).
			MatchConditions = []admissionv1.MatchCondition{{Name: "needs-admission", Expression: ownedByOne(owners)}}
	}
	return entries
}

func ownedByOne(owners []string) string {
	quoted := make([]string, len(owners))
	for i, owner := range owners {
		quoted[i] = strconv.Quote(owner)
	}
	return fmt.Sprintf(ownedByOneOf, strings.Join(quoted, ","))
}
