package drill

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

const (
	// keptReports is how many passed drills of each group are kept, and as many failed ones.
	keptReports = 20

	createdByLabel, createdBy = "app.kubernetes.io/created-by", "baton-drill"
)

// Labels mark the drills that Baton or its plugin created. Only those are ever deleted, as GitOps would create
// any other again, and so repeat the drill. They differ from the labels by which the plugin prunes other orders.
func Labels() map[string]string { return map[string]string{createdByLabel: createdBy} }

// Surplus returns the finished drills to delete, given the drills with the oldest first.
func Surplus(drills []*v1alpha1.FailoverOrder) (surplus []*v1alpha1.FailoverOrder) {
	type kind struct {
		group string
		phase v1alpha1.OrderPhase
	}
	newer := map[kind]int{}
	for _, o := range slices.Backward(drills) {
		if !o.Status.Finished() || o.Labels[createdByLabel] != createdBy {
			continue
		}
		k := kind{o.Spec.Group, o.Status.Phase}
		if newer[k]++; newer[k] > keptReports {
			surplus = append(surplus, o)
		}
	}
	return surplus
}
