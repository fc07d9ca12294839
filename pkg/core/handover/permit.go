package handover

import (
	"cmp"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Permit returns what the group's guards are told, as of the last step. It says
// false for an observed group, which has none.
//
// A holder's pods may run for as long as it has validity, also while it hands
// over: the sweeper stops them then, and the seat waits for that.
func (g *Group) Permit() (contract.Permit, bool) {
	own, now := g.own(), g.env.Now
	p := contract.Permit{Group: g.spec.Name}
	switch {
	case g.phase == Forced: // A lease too, so that no guard is left disarmed when the order ends.
		p.TTL, p.Claim.Term = g.spec.TTL, g.Term()
		p.Lease = contract.Lease{RunUntil: now.Add(p.TTL), StopBy: now.Add(p.TTL + g.stopTime(own))}
	case own.Mine:
		p.TTL, p.Pinned = own.Holding.TTL, own.pinned()
		p.Lease = contract.Lease{RunUntil: own.RunUntil, StopBy: own.StopBy}
		p.Claim = contract.Claim{Holder: string(own.Holding.Base.Holder), Seat: g.mine, Term: own.Holding.Base.Term}
	case g.deleted:
		return p, !g.spec.Rules.Observe
	}
	p.Reason = cmp.Or(g.verdict.Reason, "this cluster cannot renew its lease")
	return p, !g.spec.Rules.Observe
}
