package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// These limits apply to all of a cluster's groups together. With v1alpha1.MaxGroups, they keep the cluster's
// store within the size of a ConfigMap.
const (
	// MaxSeats bounds the sum of maxActive.
	MaxSeats = 4000
	// MaxRules bounds the bytes of namespaces and of strategyOverrides' selectors.
	MaxRules = 256 << 10
)

// These errors say which limit a group exceeds.
var (
	ErrTooManyGroups = fmt.Errorf("this cluster has its limit of %d groups; merge or delete some", v1alpha1.MaxGroups)
	ErrTooManySeats  = fmt.Errorf("with this group, maxActive would add up to more than this cluster's limit of %d", MaxSeats)
	ErrTooManyRules  = fmt.Errorf("with this group, namespaces and strategyOverrides would add up to more than this cluster's limit of %d KiB", MaxRules>>10)
)

// Quota decides which of a cluster's groups fit within the limits. The zero value is ready to use.
type Quota struct {
	// admitted has the generation of each group that was within the limits at the last Allocate.
	admitted map[types.UID]int64
}

// Allocate returns an error, by name, for each group that exceeds a limit. Groups that were already admitted
// and have not changed are counted first, so that a new or changed group never displaces one of them.
func (q *Quota) Allocate(groups []v1alpha1.FailoverGroup) map[string]error {
	var admitted, others []*v1alpha1.FailoverGroup
	for i := range groups {
		if g := &groups[i]; q.alreadyAdmitted(g) {
			admitted = append(admitted, g)
		} else {
			others = append(others, g)
		}
	}
	slices.SortFunc(admitted, oldestFirst)
	slices.SortFunc(others, oldestFirst)
	over, seats, rules := map[string]error{}, 0, 0
	q.admitted = make(map[types.UID]int64, len(groups))
	for _, g := range slices.Concat(admitted, others) {
		switch size := rulesSize(&g.Spec); {
		case len(q.admitted) >= v1alpha1.MaxGroups:
			over[g.Name] = ErrTooManyGroups
		case seats+int(g.Spec.MaxActive) > MaxSeats:
			over[g.Name] = ErrTooManySeats
		case rules+size > MaxRules:
			over[g.Name] = ErrTooManyRules
		default:
			q.admitted[g.UID], seats, rules = g.Generation, seats+int(g.Spec.MaxActive), rules+size
		}
	}
	return over
}

func oldestFirst(a, b *v1alpha1.FailoverGroup) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// alreadyAdmitted reports whether this generation of the group was within the limits. A process that has just
// started has no record of its own, and reads the group's status instead.
func (q *Quota) alreadyAdmitted(g *v1alpha1.FailoverGroup) bool {
	if q.admitted != nil {
		generation, ok := q.admitted[g.UID]
		return ok && generation == g.Generation
	}
	ready := meta.FindStatusCondition(g.Status.Conditions, "FailoverReady")
	return ready != nil && ready.ObservedGeneration == g.Generation && ready.Reason != string(handover.ReasonOverLimit)
}

func rulesSize(spec *v1alpha1.FailoverGroupSpec) (size int) {
	for _, namespace := range spec.Namespaces {
		size += len(namespace)
	}
	for _, o := range spec.StrategyOverrides {
		size += o.Selector.Size()
	}
	return size
}
