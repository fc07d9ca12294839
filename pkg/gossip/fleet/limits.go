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

// The limits on a cluster's groups together. With v1alpha1.MaxGroups, they keep its store within a ConfigMap.
const (
	// MaxSeats bounds the sum of maxActive.
	MaxSeats = 4000
	// MaxRules bounds the bytes of namespaces and of strategyOverrides' selectors.
	MaxRules = 256 << 10
)

// Each says which limit a group is past.
var (
	ErrTooManyGroups = fmt.Errorf("this cluster has its limit of %d groups; merge or delete some", v1alpha1.MaxGroups)
	ErrTooManySeats  = fmt.Errorf("with this group, maxActive would add up to more than this cluster's limit of %d", MaxSeats)
	ErrTooManyRules  = fmt.Errorf("with this group, namespaces and strategyOverrides would add up to more than this cluster's limit of %d KiB", MaxRules>>10)
)

// Quota shares the limits out among a cluster's groups. The zero Ration is ready to use.
type Quota struct {
	// fitted has the generation of each group that was last within them.
	fitted map[types.UID]int64
}

// Allocate returns, by name, why each group that is past a limit is. Those that fitted
// as they are come first, so that a new or a changed group never displaces one.
func (r *Quota) Allocate(groups []v1alpha1.FailoverGroup) map[string]error {
	line, late := make([]*v1alpha1.FailoverGroup, len(groups)), make(map[string]int, len(groups))
	for i := range groups {
		if line[i] = &groups[i]; !r.fittedAsItIs(line[i]) {
			late[groups[i].Name] = 1
		}
	}
	slices.SortFunc(line, func(a, b *v1alpha1.FailoverGroup) int {
		return cmp.Or(cmp.Compare(late[a.Name], late[b.Name]), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	over, seats, rules := map[string]error{}, 0, 0
	r.fitted = make(map[types.UID]int64, len(groups))
	for _, g := range line {
		switch size := rulesSize(&g.Spec); {
		case len(r.fitted) >= v1alpha1.MaxGroups:
			over[g.Name] = ErrTooManyGroups
		case seats+int(g.Spec.MaxActive) > MaxSeats:
			over[g.Name] = ErrTooManySeats
		case rules+size > MaxRules:
			over[g.Name] = ErrTooManyRules
		default:
			r.fitted[g.UID], seats, rules = g.Generation, seats+int(g.Spec.MaxActive), rules+size
		}
	}
	return over
}

// fittedAsItIs goes by status in a process that has just started.
func (r *Quota) fittedAsItIs(g *v1alpha1.FailoverGroup) bool {
	if r.fitted != nil {
		generation, ok := r.fitted[g.UID]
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
