package member

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/handover"
	"github.com/baton-k8s/baton/pkg/order"
)

// Order accepts an operator's order, on the speaker. It returns the write that
// will store it. The error is for the operator.
func (m *Member) Order(wall time.Time, r order.Request) (write uint64, err error) {
	d := order.Directive{ID: r.ID, Action: r.Action, Group: r.Group, Cluster: r.Cluster, From: r.From, Voters: r.Voters, By: m.name, At: wall.UTC()}
	var g *group
	if r.Group != "" || r.Action != order.Drain && r.Action != order.Resume {
		if g = m.existing(r.Group); g == nil {
			return 0, fmt.Errorf("this cluster has no group %s", r.Group)
		}
		if err := g.Vet(r, &d); err != nil {
			return 0, err
		}
	}
	if r.DryRun {
		return 0, nil
	}
	switch r.Action {
	case order.Reset:
		g.Reset()
	case order.Resume:
		d.Ended, d.Action = true, order.Drain
		if g != nil {
			d.Action = order.Pause
			if force := m.book.Effect(r.Group, m.name).Force; force != nil {
				m.book.End(*force)
			}
		}
		m.book.Place(d)
	case order.Switch, order.Drain, order.Pause, order.Park, order.Force:
		if err := m.book.Room(d); err != nil {
			return 0, err
		}
		m.book.Place(d)
	}
	return m.ordered(), nil
}

func (m *Member) existing(name string) *group {
	for g := range m.named(name) {
		if !g.Deleted() {
			return g
		}
	}
	return nil
}

func (m *Member) ordered() (write uint64) {
	m.ordersChanged = true
	m.markAll()
	return m.node.Touch()
}

func (m *Member) finishOrders(g *group, orders order.Effect) {
	if g.ForceWon() {
		m.book.End(*orders.Force)
		m.ordered()
	}
	if s := orders.Switch; s != nil && s.By == m.name && g.SwitchOver(*s) {
		m.book.End(*s)
		m.ordered()
	}
}

// Progress says how far an accepted order has got. An error means that it failed.
func (m *Member) Progress(r order.Request) (done bool, message string, err error) {
	if r.DryRun { // It is not stored, so this may not be the speaker that vetted it.
		_, err := m.Order(time.Time{}, r)
		return true, r.Cluster + " could take the group over; nothing was changed", err
	}
	if r.Action == order.Reset || r.Action == order.Resume {
		return true, "done", nil
	}
	d, ok := m.book.Latest(order.Directive{Action: r.Action, Group: r.Group, Cluster: r.Cluster})
	if !ok || d.ID != r.ID {
		return false, "", errors.New("it is not in effect: a later order replaced it, or it was restored from a backup")
	}
	if r.Action == order.Drain {
		return m.drainProgress(r.Cluster)
	}
	g := m.existing(r.Group)
	if g == nil {
		return false, "", fmt.Errorf("group %s was deleted", r.Group)
	}
	status := g.Status()
	switch r.Action {
	case order.Switch:
		return switchProgress(d, status, g.Stuck(d.From))
	case order.Force:
		if !d.Ended {
			return false, r.Cluster + " runs the group without a quorum", nil
		}
		if !slices.Contains(status.Active, r.Cluster) {
			return false, "", errors.New("a Resume order, or a lower maxActive, ended it")
		}
		return true, r.Cluster + " has won the seat from a quorum", nil
	default:
		return true, "in effect", nil
	}
}

func switchProgress(d order.Directive, s handover.Status, stuck string) (bool, string, error) {
	i := slices.IndexFunc(s.History, func(move handover.Move) bool { return move.Number == d.After+1 })
	switch {
	case i >= 0 && s.History[i].To == d.Cluster:
		return true, d.Cluster + " is active", nil
	case i >= 0:
		return false, "", fmt.Errorf("the group went to %s instead: %s", s.History[i].To, s.History[i].Message)
	case stuck != "":
		return false, "", errors.New(stuck)
	case d.Ended && s.Blocked.Message != "":
		return false, "", fmt.Errorf("the handover did not begin: %s", s.Blocked.Message)
	case d.Ended:
		return false, "", fmt.Errorf("the handover did not begin within %s", order.SwitchTimeout)
	case s.Blocked.Message != "" && s.Blocked.Reason != handover.ReasonPaused:
		return false, s.Blocked.Message, nil
	default:
		return false, "handing over to " + d.Cluster, nil
	}
}

func (m *Member) drainProgress(cluster string) (bool, string, error) {
	var left []string
	for _, g := range m.sorted {
		if v := g.Verdict(); v != nil && slices.Contains(v.Active, cluster) {
			name := g.Name()
			if stuck := g.Stuck(cluster); stuck != "" {
				return false, "", fmt.Errorf("the drain stays in effect, but group %s cannot move: %s", name, stuck)
			}
			if why := g.Status().Blocked.Message; why != "" {
				name += " (" + why + ")"
			}
			left = append(left, name)
		}
	}
	if len(left) > 0 {
		return false, cluster + " still runs " + handover.Some(left), nil
	}
	return true, cluster + " runs no group", nil
}
