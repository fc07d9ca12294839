package handover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

const (
	// confirmTimeout is how long a holder whose pods are gone waits for the other
	// replicas, before it lets the seat lapse instead of releasing it (H5).
	confirmTimeout = 3 * time.Second
	// secondChoice is how long a holder waits for the cluster that its policy
	// names, before it settles for another that asks.
	secondChoice = 5 * time.Second
	// stagger lets the holder of a lower seat announce that it goes first.
	stagger = 2 * time.Second
	// shrinkTimeout is how long a holder beyond maxActive may wait for a lower
	// seat, after that seat's last holder has had time to lapse.
	shrinkTimeout = 10 * time.Second
)

// leaving is a holder's progress in giving its seat up.
type leaving struct {
	// Each is when its state began, or zero.
	unwantedSince, yieldingSince, beyondSince, stoppedSince clock.Time
	// write stored that the seat is given up, and proof numbers the verdict that
	// followed the other replicas' confirmation.
	write, proof uint64
	// retaking says that it cannot stop its pods for an order, and so wins the seat anew (H8).
	retaking bool
	// draining says that the last step saw the handover wait for running Jobs.
	draining bool
	// campaigned is the policy's input when this cluster last campaigned.
	campaigned placement.Input
}

// since keeps *t at the time when cond became true, and returns how long ago that was.
func (g *Group) since(t *clock.Time, cond bool) time.Duration {
	switch {
	case !cond:
		*t = 0
		return 0
	case *t == 0:
		*t = g.env.Now
	}
	return g.env.Now.Sub(*t)
}

// stay is a holder's step. It returns a lower seat to campaign for, or -1.
func (g *Group) stay() int {
	if g.own().Holding.Leaving {
		g.stop()
		return -1
	}
	g.write, g.proof, g.stoppedSince = 0, 0, 0
	if g.running() {
		g.record()
		g.refill()
		for _, i := range g.held {
			if i > g.mine || g.places[i].Holding.Leaving { // It runs under the lower seat now, so no pod need stop.
				g.node.Leave(g.seat(i))
				g.node.Revoke(g.env.Now, g.seat(i))
			}
		}
	}
	h, leave := g.reason()
	g.yields = leave && g.canStop()
	if waited := g.since(&g.yieldingSince, g.yields); g.yields && (!h.Cause.damped() || h.To == "" || g.myTurn(waited)) {
		g.leave(h)
		return -1
	}
	if g.mine >= g.seats && !g.deleted {
		return slices.IndexFunc(g.places[:g.seats], func(p place) bool { return !p.filled() })
	}
	return -1
}

// canStop says whether a handover could finish. One that cannot must not begin.
func (g *Group) canStop() bool {
	if g.node.Voting(g.env.Now) && (g.env.Enforcing || g.deleted) {
		return true
	}
	g.block(ReasonCannotStop, "%s should give the group up, but cannot stop its pods: %s", g.self, g.unready)
	return false
}

// reason says whether to give the seat up, and why (L1).
func (g *Group) reason() (Handover, bool) {
	orders, own := g.env.Orders, g.own()
	if g.deleted {
		return Handover{Cause: CauseOrder, Message: "it is no longer observed"}, g.spec.Rules.Observe
	}
	if f := orders.Force; f != nil {
		return Handover{To: f.Cluster, Cause: CauseForce, Message: "an operator forced it onto " + f.Cluster}, f.Cluster != g.self && f.Seat == g.mine
	}
	if g.since(&g.beyondSince, g.mine >= g.seats) > shrinkTimeout+seat.Hold(own.Holding.TTL, own.Holding.Stop) {
		return Handover{Cause: CausePolicy, Message: fmt.Sprintf("maxActive is %d", g.seats)}, true
	}
	if !g.advised {
		g.lookWanted = g.lookNumber != 0
		return Handover{}, false
	}
	unwanted := !slices.Contains(g.wanted, g.self)
	waited := g.since(&g.unwantedSince, unwanted)
	if !unwanted || orders.Pause != nil && g.ordered.To == "" {
		return Handover{}, false
	}
	h := g.ordered
	if h.Cause == "" {
		h = g.policyReason()
	}
	// An unlisted holder stays until there is somewhere to go: a selector that matches nothing stops nothing.
	if h.To == "" && g.countFilled() > len(g.wanted) && (len(g.wanted) > 0 || g.spec.lists(g.self)) {
		return h, g.spare()
	}
	if h.To = g.successor(h, waited); h.To == "" {
		return h, false
	}
	return h, !h.Cause.damped() || g.undamped(h.Cause) && (h.Cause != CauseUnhealthy || g.stillUnhealthy())
}

func (g *Group) policyReason() Handover {
	if unhealthy := g.cluster(g.self).Unhealthy; len(unhealthy) > 0 && len(g.wanted) > 0 {
		return Handover{Cause: CauseUnhealthy, Message: g.self + " is unhealthy: " + strings.Join(unhealthy, "; ")}
	}
	if !g.spec.lists(g.self) {
		return Handover{Cause: CauseOrder, Message: g.self + " is no longer one of the group's clusters"}
	}
	_, why := g.rank(g.self)
	for _, name := range g.wanted {
		if g.filledBy(name) < 0 {
			_, why = g.rank(name)
			return Handover{Cause: CausePolicy, Message: "the policy prefers " + name + ": " + why}
		}
	}
	return Handover{Cause: CausePolicy, Message: "the policy stopped it: " + why}
}

// spare says whether this holder is one too many. The highest unwanted seats go.
func (g *Group) spare() bool {
	above := 0
	for _, p := range g.places[g.mine+1:] {
		if p.filled() && !slices.Contains(g.wanted, p.holder) {
			above++
		}
	}
	return above < g.countFilled()-len(g.wanted)
}

// successor returns the live cluster that asks for the seat, or "".
func (g *Group) successor(h Handover, waited time.Duration) string {
	// Only a switch names its cluster, which may have become unfit since the order was accepted.
	onlyIfFit := h.Cause == CauseUnhealthy || h.To != ""
	asks := func(name string) bool {
		p := g.peer(name)
		return p.live() && p.Asks && g.filledBy(name) < 0 && !slices.Contains(g.env.Orders.Drained, name) && (!onlyIfFit || fit(g.cluster(name)))
	}
	for _, name := range g.wanted {
		if asks(name) && (h.To == "" || h.To == name) {
			return name
		}
	}
	if h.To == "" && !g.spec.FollowDNS && waited >= secondChoice {
		for _, r := range g.result.Ranking {
			if r.Eligible && asks(r.Cluster) {
				return r.Cluster
			}
		}
	}
	if waited >= secondChoice {
		g.block(ReasonNoSuccessor, "%s, but no fit cluster offers to take over", h.Message)
	}
	return ""
}

// myTurn lets one seat move at a time. A move lasts until the new holder is ready, or has failed.
func (g *Group) myTurn(waited time.Duration) bool {
	for i, p := range g.places[:g.seats] {
		other := g.peer(p.holder)
		kept := p.filled() && other.live()
		switch {
		case i == g.mine:
		case !p.filled() && p.Base.Term > 0 && len(g.wanted) >= g.seats,
			kept && other.Yields && i < g.mine,
			kept && other.Phase != Active && !other.Yields && len(other.Health.Unhealthy) == 0:
			g.block(ReasonOneAtATime, "another of the group's actives is handing over first")
			return false
		}
	}
	return waited >= stagger*time.Duration(min(g.mine, 1))
}

func (g *Group) leave(h Handover) {
	h.Seat, h.Since, h.Began = g.mine, g.own().Holding.Base.Since, g.env.Wall.Unix()
	h.StoppingAt = g.env.Wall.UnixMilli()
	g.memory.Handover, g.draining = h, false
	g.unwantedSince, g.yieldingSince, g.beyondSince = 0, 0, 0
	for _, i := range g.held {
		g.node.Leave(g.seat(i))
	}
}

// stop is H5. The seat is given up and that is stored, so the verdict is Park.
// It is released once the other replicas say the same, and after that the pods
// are seen to be gone.
func (g *Group) stop() {
	if g.write == 0 {
		g.write = g.node.Stored()
	}
	if g.proof == 0 && g.env.Replicas.Confirmed(g.tenure(), g.write) {
		g.proof = g.renumber()
	}
	parked := g.parkSeq != 0 && g.report.Seq >= g.parkSeq && g.env.Enforcing
	stopped := parked && g.report.Stopped
	if parked && g.draining != g.report.Draining {
		g.draining, g.memory.Handover.StoppingAt = g.report.Draining, g.env.Wall.UnixMilli()
	}
	switch {
	case parked && g.report.CannotStop != "" && !g.spec.Rules.Observe:
		g.stuck, g.stoppedSince = true, 0
		if h := &g.memory.Handover; h.Order != "" && g.env.Orders.Force == nil {
			g.retaking, h.CannotStop = true, g.report.CannotStop
		}
		g.block(ReasonCannotStop, "%s cannot stop its pods, and no other cluster starts until they are gone: %s", g.self, g.report.CannotStop)
	case g.deleted && g.spec.Rules.Observe, stopped && g.proof != 0 && g.report.Seq >= g.proof:
		g.end(g.node.Release, true)
	case g.since(&g.stoppedSince, stopped && g.proof == 0) >= confirmTimeout, parked && g.report.Overdue:
		g.end(g.node.Revoke, stopped)
	case !g.env.Enforcing:
		g.block(ReasonCannotStop, "%s gave the group up, but cannot stop its pods: its webhook is not reporting", g.self)
	case parked && g.report.Waiting != "":
		g.block(ReasonStopping, "%s is stopping: %s", g.self, g.report.Waiting)
	}
}

// Stuck returns why a cluster that gave its seat up cannot stop its pods, if waiting will not help.
// It returns "" otherwise. With no name, it speaks of any cluster.
func (g *Group) Stuck(cluster string) string {
	for _, p := range g.places {
		switch other := g.peer(p.holder); {
		case p.handover == nil || cluster != "" && cluster != p.holder:
		case p.Mine && g.stuck:
			return g.blocked.Message
		case other.live() && other.Stuck:
			return other.Blocked.Message
		}
	}
	return ""
}

func (g *Group) end(how func(clock.Time, seat.Seat), stopped bool) {
	for _, i := range g.held {
		how(g.env.Now, g.seat(i))
	}
	g.memory.Handover.Order, g.memory.Handover.CannotStop = "", "" // Only H8 needs them.
	g.memory.Handover.Skipped = g.skippedSince(g.memory.Handover.Began * 1000)
	// A holder that never recorded its move has not passed on the fate of the one before.
	if g.memory.Handover.Stopped = stopped && g.inherited(); stopped {
		g.memory.Handover.StoppedAt = g.env.Wall.UnixMilli()
	}
	g.write, g.proof, g.stoppedSince = 0, 0, 0
	g.look()
}
