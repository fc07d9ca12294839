package view

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// Order is an order that a cluster accepted. Group is empty for a drain and for its end.
type Order struct {
	Group                  string `json:"group,omitempty"`
	v1alpha1.AcceptedOrder `json:",inline"`
}

// Orders returns the latest orders of all groups, the newest first. One that concerns several groups is listed once.
func (v View) Orders() []Order {
	orders, listed := []Order{}, map[string]bool{}
	for _, g := range v.Groups {
		for _, accepted := range g.object.Status.Orders {
			o := Order{g.Name, accepted}
			if action := v1alpha1.Action(o.Action); action == v1alpha1.ActionDrain || action == v1alpha1.ActionResume && o.Cluster != "" {
				o.Group = ""
			}
			if !listed[o.ID] {
				orders, listed[o.ID] = append(orders, o), true
			}
		}
	}
	slices.SortStableFunc(orders, func(a, b Order) int { return b.At.Compare(a.At.Time) })
	return orders
}
