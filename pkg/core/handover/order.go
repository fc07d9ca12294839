package handover

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/core/order"
)

// Vet checks an order for this group against what is known now, and fills in
// what the directive needs. The error is for the operator.
func (g *Group) Vet(r order.Request, d *order.Directive) error {
	if !g.Stepped() {
		return errors.New("Baton has only just read the group; give the order again") //nolint:staticcheck // Baton is a name.
	}
	if g.followsDNSAlone() {
		return errors.New("with no Fleet, DNS alone moves this group; change the DNS record")
	}
	d.After = g.LatestMove()
	if r.Cluster != "" && r.Action != order.Park && !g.spec.lists(r.Cluster) {
		return fmt.Errorf("%s is not one of the group's clusters: %s", r.Cluster, Some(g.clusterNames))
	}
	switch r.Action {
	case order.Switch:
		return g.vetSwitch(r, d)
	case order.Force:
		return g.vetForce(r, d)
	case order.Park:
		if g.spec.Rules.Observe {
			return errors.New("the group is in Observe mode, which parks nothing")
		}
		if slices.Contains(g.verdict.Active, r.Cluster) {
			return fmt.Errorf("%s is active; switch the group away first", r.Cluster)
		}
	case order.Drain, order.Pause, order.Resume, order.Reset:
	}
	return nil
}

func (g *Group) vetSwitch(r order.Request, d *order.Directive) error {
	target, active := g.cluster(r.Cluster), g.verdict.Active
	switch {
	case g.spec.FollowDNS:
		return errors.New("the group follows DNS; change the DNS record")
	case !g.won:
		return errors.New("the group has not been decided yet")
	case g.env.Orders.Force != nil:
		return errors.New("the group is forced; it can be switched once a quorum is back")
	case g.missing != nil && !g.running() && g.countFilled() <= len(g.held):
		last := g.lastHolder()
		return fmt.Errorf("%s. %s", g.withoutQuorum(), QuorumAdvice(g.spec.Name, g.self, last, g.peer(last).live(), g.missing))
	case r.Cluster == g.self && g.phase == Lapsed:
		return fmt.Errorf("%s has stopped the group because it cannot renew its lease, and starts it again when it can", g.self)
	case g.filledBy(r.Cluster) >= 0:
		return fmt.Errorf("%s is already active", r.Cluster)
	case g.Stuck(r.From) != "":
		return errors.New(g.Stuck(r.From))
	case !target.Live:
		return fmt.Errorf("%s is unreachable, or lacks the group", r.Cluster)
	case !fit(target):
		return fmt.Errorf("%s is not fit: %s", r.Cluster, strings.Join(slices.Concat(target.Unhealthy, target.Unfit), "; "))
	case r.From != "" && !slices.Contains(active, r.From):
		return fmt.Errorf("%s is not active", r.From)
	case r.From == "" && len(active) > 1:
		return fmt.Errorf("say which active to replace: %s", Some(active))
	case r.From == "" && len(active) == 1:
		d.From = active[0]
	}
	return nil
}

// SwitchOver says that a switch has nothing left to ask for: the group has moved,
// or the handover has not begun in time. Its result may still be open.
func (g *Group) SwitchOver(d order.Directive) bool {
	begun := slices.ContainsFunc(g.places, func(p place) bool {
		return p.handover != nil && p.handover.To == d.Cluster || !p.kept && g.env.Now < p.FreeAt
	})
	moved := g.LatestMove() > d.After || g.filledBy(d.Cluster) >= 0 || g.TakenBack(d.ID) != ""
	return moved || !begun && g.env.Wall.Sub(d.At) > order.SwitchTimeout
}

func (g *Group) vetForce(r order.Request, d *order.Directive) error {
	switch {
	case r.Cluster != g.self:
		return fmt.Errorf("this is %s; place a Force order in the cluster that is to run", g.self)
	case r.Term != g.Term():
		return fmt.Errorf("the group has moved since the order was written: the order is for term %d, but the group's status.term is %d", r.Term, g.Term())
	case g.running():
		return fmt.Errorf("%s runs the group now, so there is nothing to force. If it loses its lease and stops, give the order again", g.self)
	case g.mine >= 0:
		d.Seat = g.mine
		return nil
	}
	d.Seat = slices.IndexFunc(g.places[:g.seats], func(p place) bool { return !p.kept || p.Pinned })
	if d.Seat < 0 {
		return fmt.Errorf("%s is still renewing its lease, so it runs the group; switch the group instead", g.places[0].holder)
	}
	if p := g.places[d.Seat]; g.missing == nil && !p.Pinned && g.won {
		return errors.New("a quorum is reachable, so force is not needed; switch the group instead")
	}
	return nil
}
