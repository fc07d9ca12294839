package handover

import (
	"cmp"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	keptOrders = 10
	// maxUserBytes bounds a user's name in gossip.
	maxUserBytes = 256
)

// AcceptedOrder says who gave an order. It is only shown to people. At is in milliseconds since the epoch.
type AcceptedOrder struct {
	ID        string `json:"id"`
	At        int64  `json:"at"`
	Action    string `json:"action"`
	Cluster   string `json:"cluster,omitempty"`
	OrderedBy string `json:"orderedBy,omitempty"`
	GivenIn   string `json:"givenIn"`
}

// NewAcceptedOrder returns the record of an order that the cluster self accepts now. A drill is recorded by its first switch.
func NewAcceptedOrder(r order.Request, self string, now time.Time) AcceptedOrder {
	o := AcceptedOrder{ID: r.ID, At: now.UnixMilli(), Action: string(r.Action), Cluster: r.Cluster, GivenIn: self}
	o.OrderedBy = strings.ToValidUTF8(r.OrderedBy[:min(len(r.OrderedBy), maxUserBytes)], "")
	if r.Drill.Stay > 0 {
		o.Action = "Drill"
	}
	return o
}

// RecordOrder adds an order to the history if it concerns the group, and reports whether it does.
// group is the one that the order names. An order that names none concerns the groups that list its cluster.
func (g *Group) RecordOrder(group string, o AcceptedOrder) bool {
	concerns := group == g.spec.Name || group == "" && g.spec.lists(o.Cluster)
	if concerns {
		g.history.addOrder(o)
	}
	return concerns
}

func (h *history) addOrder(o AcceptedOrder) {
	h.orders = insertOnce(h.orders, o, keptOrders, func(a, b AcceptedOrder) int { return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.ID, b.ID)) })
}
