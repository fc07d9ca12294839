package member

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// orders is this replica's copy of the fleet's directives.
type orders struct {
	directives order.Book
	receipts   order.Receipts
	// rehearsing has, by ID, the orders that wait for a rehearsal or lately did.
	rehearsing map[string]rehearsalWait
	// storedOrders are those in the store, as last read or written. Only they are gossiped (O1).
	storedOrders []order.Directive
	// A change of the directives is first unsaved, then being saved, and then unpublished.
	ordersUnsaved, ordersSaving, ordersUnpublished bool
}

// settleTime is how long a new leader listens to gossip before it trusts its view enough to act on orders.
const settleTime = 1500 * time.Millisecond

// HandlesOrders reports whether this replica should accept orders and report on them now.
func (m *Replica) HandlesOrders(now clock.Time) bool {
	return m.node.Voting(now) && now.Sub(m.leadingSince) >= settleTime
}

// Order accepts an operator's order, and records it in the history of each group that it concerns. The error is for the operator.
func (m *Replica) Order(wall time.Time, r order.Request) error {
	if err := m.accept(wall, r); err != nil || r.DryRun || r.Drill.Back {
		return err
	}
	accepted := handover.NewAcceptedOrder(r, m.name, wall)
	for _, g := range m.sorted {
		if !g.Deleted() && g.RecordOrder(r.Group, accepted) {
			m.markDirty(g)
		}
	}
	return nil
}

func (m *Replica) accept(wall time.Time, r order.Request) error {
	if !m.leading {
		return errors.New("another of Baton's replicas took over just then, and nothing was done; give the order again")
	}
	for _, name := range append([]string{r.Cluster, r.From}, r.Voters...) {
		if name != "" && !slices.Contains(m.fleet.Members, name) {
			return fmt.Errorf("the Fleet has no member %s", name)
		}
	}
	d := order.Directive{ID: r.ID, Action: r.Action, Group: r.Group, Cluster: r.Cluster, From: r.From, Voters: r.Voters, By: m.name, At: wall.UTC()}
	d.SkipRehearsal, d.Drill = r.SkipRehearsal, r.Drill
	if r.Group != "" || r.Action != order.Drain && r.Action != order.Resume {
		g := m.existing(r.Group)
		if g == nil {
			return fmt.Errorf("this cluster has no group %s", r.Group)
		}
		if r.Action.IsRequest() {
			m.markDirty(g)
			return g.Request(r)
		}
		if err := g.Orders().Validate(r, &d); err != nil {
			return err
		}
	}
	if err := m.checkRehearsals(r); err != nil {
		return err
	}
	if r.DryRun {
		return nil
	}
	switch r.Action {
	case order.Reset:
		g := m.existing(r.Group)
		g.resetAt = 0
		m.reset(g)
		return nil
	case order.Resume:
		m.resume(d)
	case order.Switch, order.Drain, order.Pause, order.Park, order.Force:
		if err := m.directives.CheckLimit(d); err != nil {
			return err
		}
		m.directives.Place(d)
	case order.Retry, order.Skip, order.AcceptLoss, order.Rejoin:
	}
	m.ordersChanged()
	return nil
}

// resumable returns the subjects on which a Resume order ends what is in effect.
func resumable(group, cluster string) []order.Directive {
	if group == "" {
		return []order.Directive{{Action: order.Drain, Cluster: cluster}}
	}
	return []order.Directive{{Action: order.Pause, Group: group}, {Action: order.Force, Group: group}}
}

// resume places an ended directive on each subject, which also outranks those that have not been heard of yet (O3).
func (m *Replica) resume(d order.Directive) {
	for _, subject := range resumable(d.Group, d.Cluster) {
		ended := d
		ended.Action, ended.Ended = subject.Action, true
		if old, known := m.directives.Latest(subject); known {
			ended.Cluster = old.Cluster
		}
		if m.directives.CheckLimit(ended) == nil {
			m.directives.Place(ended)
		}
	}
}

func (m *Replica) reset(g *group) {
	if g.ResetAttempts() {
		m.markDirty(g)
	}
}

// existing returns the group of a name whose object exists, or nil.
func (m *Replica) existing(name string) *group {
	for g := range m.named(name) {
		if !g.Deleted() {
			return g
		}
	}
	return nil
}

// HearOrders takes the directives that another member has stored.
func (m *Replica) HearOrders(from string, directives []order.Directive) {
	if len(directives) == 0 {
		return
	}
	m.receipts.Record(from, directives)
	if m.statusChanged = true; m.directives.Merge(directives...) {
		m.ordersChanged()
	}
}

// ordersChanged has a change of the directives stored, and acted on.
func (m *Replica) ordersChanged() {
	m.ordersUnsaved = true
	m.markAllDirty()
	m.node.RequestWrite()
}

func (m *Replica) end(d order.Directive) {
	m.directives.End(d)
	m.ordersChanged()
}

// finishOrders ends the directives that have had their effect on a group.
func (m *Replica) finishOrders(g *group, orders order.Effect) {
	if orders.Force != nil && g.Orders().ForceWon() {
		m.end(*orders.Force)
	}
	if s := orders.Switch; s != nil && s.By == m.name && g.Orders().SwitchOver(*s) {
		m.end(*s)
	}
}
