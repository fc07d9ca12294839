package handover

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/core/order"
)

// OverruleHint ends the refusal of a Switch or a Drain for what a rehearsal has shown. A drill, which has no such flag, drops it.
const OverruleHint = ". Mend that, or overrule it with --skip-rehearsal"

// OrderView answers questions about operators' orders for one group, as of its last step. This file
// validates new orders. progress.go has the facts from which package member tells how far one has got.
type OrderView struct {
	reporter
	// moveRecorded says that the history has the move that gave this cluster its seat.
	moveRecorded bool
	// request is this cluster's open request for a rehearsal, or empty.
	request string
	// pending is this cluster's open Request, or zero. stored is the one that the other clusters may still hear of.
	pending, stored Request
	// applied has the requests that this cluster has carried out. Its state shows each one only once that is stored.
	applied Applied
}

// Validate checks an order for this group against what is known now, and fills in
// what the directive needs. The error is for the operator.
func (o OrderView) Validate(r order.Request, d *order.Directive) error {
	if o.state.Phase == "" {
		return errors.New("Baton has only just read the group; give the order again") //nolint:staticcheck // Baton is a name.
	}
	if o.dnsOnly() {
		return errors.New("with no Fleet, DNS alone moves this group; change the DNS record")
	}
	d.After = o.history.latest().Number
	if r.Cluster != "" && r.Action != order.Park && !o.spec.lists(r.Cluster) {
		return fmt.Errorf("%s is not one of the group's clusters: %s", r.Cluster, ListFew(o.clusterNames))
	}
	switch r.Action {
	case order.Switch:
		return o.validateSwitch(r, d)
	case order.Force:
		return o.validateForce(r, d)
	case order.Park:
		if o.spec.Rules.Observe {
			return errors.New("the group is in Observe mode, which parks nothing")
		}
		if slices.Contains(o.active, r.Cluster) {
			return fmt.Errorf("%s is active; switch the group away first", r.Cluster)
		}
	case order.Drain, order.Pause, order.Resume, order.Reset, order.Retry, order.Skip, order.AcceptLoss, order.Rejoin:
	}
	return nil
}

func (o OrderView) validateSwitch(r order.Request, d *order.Directive) error {
	target, active := o.plan.cluster(r.Cluster), o.active
	target.Unfit = withoutCannotStart(target.Unfit)
	state, _ := o.stateOf(r.Cluster)
	switch {
	case o.spec.FollowDNS:
		return errors.New("the group follows DNS; change the DNS record")
	case !o.seats.won:
		return errors.New("the group has not been decided yet")
	case o.env.Orders.Force != nil:
		return errors.New("the group is forced; it can be switched once a quorum is back")
	case o.seats.missingVoters != nil && !o.seats.running && o.seats.countFilled() <= len(o.seats.held):
		last := o.seats.lastWinner()
		return fmt.Errorf("%s. %s", o.withoutQuorum(), NoQuorumHint(o.spec.Name, o.self, last, o.peers.get(last).live(), o.seats.missingVoters))
	case r.Cluster == o.self && o.state.Phase == Lapsed:
		return fmt.Errorf("%s has stopped the group because it cannot renew its lease, and starts it again when it can", o.self)
	case o.seats.fills(r.Cluster):
		return fmt.Errorf("%s is already active", r.Cluster)
	case state.Data.Loss != Loss{}:
		return errors.New(state.Blocked.Message)
	case o.stuck(r.From) != "":
		return errors.New(o.stuck(r.From))
	case !target.Live:
		return fmt.Errorf("%s is unreachable, or lacks the group", r.Cluster)
	case !fit(target):
		return fmt.Errorf("%s is not fit: %s", r.Cluster, strings.Join(slices.Concat(target.Unhealthy, target.Unfit), "; "))
	case state.whyCannotStart() != "" && !r.SkipRehearsal:
		return fmt.Errorf("%s may be unable to start the group, so nothing was stopped: %s%s", r.Cluster, state.whyCannotStart(), OverruleHint)
	case r.From != "" && !slices.Contains(active, r.From):
		return fmt.Errorf("%s is not active", r.From)
	case r.From == "" && len(active) > 1:
		return fmt.Errorf("say which active to replace: %s", ListFew(active))
	case r.From == "" && len(active) == 1:
		d.From = active[0]
	}
	return nil
}

func (o OrderView) validateForce(r order.Request, d *order.Directive) error {
	switch {
	case r.Cluster != o.self:
		return fmt.Errorf("this is %s; place a Force order in the cluster that is to run", o.self)
	case r.Term != o.seats.term():
		return fmt.Errorf("the group has moved since the order was written: the order is for term %d, but the group's status.term is %d", r.Term, o.seats.term())
	case o.seats.running:
		return fmt.Errorf("%s runs the group now, so there is nothing to force. If it loses its lease and stops, give the order again", o.self)
	case o.seats.mine >= 0:
		d.Seat = o.seats.mine
		return nil
	}
	d.Seat = slices.IndexFunc(o.seats.allowed(), func(s seatState) bool { return !s.renewing || s.Pinned })
	if d.Seat < 0 {
		return fmt.Errorf("%s is still renewing its lease, so it runs the group; switch the group instead", o.seats.all[0].holder)
	}
	if s := o.seats.all[d.Seat]; o.seats.missingVoters == nil && !s.Pinned && o.seats.won {
		return errors.New("a quorum is reachable, so force is not needed; switch the group instead")
	}
	return nil
}
