package handover

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Env is what a step knows from outside the group.
type Env struct {
	Now  clock.Time
	Wall time.Time
	// Leader says that this replica decides for its cluster. A follower only derives its verdict.
	Leader bool
	// Enforcing says that this replica's webhook process is connected.
	Enforcing bool
	// Removed says that Baton is being removed from this cluster, and may be unable to write.
	Removed bool
	Orders  order.Effect
	// Confirmed reports whether each of the cluster's other replicas has dropped a tenure, whose end was stored by the given write.
	Confirmed func(t Tenure, write uint64) bool
}

// wallAt converts a time on the lease clock to the wall clock.
func (e *Env) wallAt(t clock.Time) time.Time { return e.Wall.Add(t.Sub(e.Now)) }

// view is the fleet as this replica sees it in one step. The parts of a Group only read it.
type view struct {
	// self is this cluster's name, and id its identity as a voter.
	self string
	id   seat.MemberID
	spec Spec
	// clusterNames are the names in spec.Clusters.
	clusterNames []string
	// deleted says that this cluster has no FailoverGroup object for the group.
	deleted bool
	env     Env
	peers   peers
	seats   seatTable
	// leadsDatabases says that this cluster runs the group, with the primary of some database.
	leadsDatabases bool
	// firstReadyAt is when every cluster was first seen ready for the first decision, or zero.
	firstReadyAt clock.Time
	// unready is why this cluster could not take a seat, whatever its checks say, or is empty.
	unready string
}

// forced reports whether a Force order makes this cluster run the group.
func (v *view) forced() bool {
	f := v.env.Orders.Force
	return f != nil && f.Cluster == v.self && !v.deleted
}

// dnsOnly reports whether DNS alone decides, because there is no Fleet to vote.
func (v *view) dnsOnly() bool { return v.spec.FollowDNS && v.spec.NoFleet && v.seats.mine < 0 }

// longestTTL returns the longer of this cluster's ttl and another's, as their specs may differ.
func (v *view) longestTTL(cluster string) time.Duration {
	if p := v.peers.get(cluster); p != nil {
		return max(v.spec.TTL, p.TTL)
	}
	return v.spec.TTL
}

// stopwatch holds the time at which a condition became true, and zero while it is false.
type stopwatch clock.Time

// elapsed takes the condition's present value, and returns for how long it has been true.
func (s *stopwatch) elapsed(now clock.Time, condition bool) time.Duration {
	switch {
	case !condition:
		*s = 0
		return 0
	case *s == 0:
		*s = stopwatch(now)
	}
	return now.Sub(clock.Time(*s))
}
