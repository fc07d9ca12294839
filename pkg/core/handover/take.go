package handover

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	// turn is how long each cluster in line leaves an empty seat to those ahead of it (L2).
	turn = 3 * time.Second
	// firstDecisionGrace is how long the first decision waits for a preferred cluster to become fit.
	// It covers the runs that a check with default settings needs to confirm a failure, and one more.
	firstDecisionGrace = 20 * time.Second
)

// taker decides which seat, if any, a cluster that holds none campaigns for.
type taker struct {
	*view
	plan *plan
}

// decide also reports whether this cluster asks a holder for its seat (L1). askedBefore is whether it did at the last step.
func (t taker) decide(recheck *recheck, askedBefore bool) decision {
	if t.forced() {
		return campaignFor(t.env.Orders.Force.Seat)
	}
	if t.env.Orders.Force != nil {
		return decision{}
	}
	if i := t.reclaimableSeat(); i >= 0 && t.unready == "" {
		return campaignFor(i)
	}
	if !t.seats.won && len(t.notReadyToDecide()) > 0 {
		return decision{}
	}
	// A standby's health counts only if it is newer than the news that an active is unhealthy.
	activeUnhealthy := slices.ContainsFunc(t.seats.all, func(s seatState) bool { return s.filled() && len(t.plan.cluster(s.holder).Unhealthy) > 0 })
	healthCurrent := !activeUnhealthy || recheck.done()
	if !t.plan.valid { // The request must not flicker while the policy is evaluated.
		return decision{asks: askedBefore && healthCurrent && t.plan.policyErr == nil}
	}
	if t.unready != "" || !t.spec.lists(t.self) {
		return decision{}
	}
	target, asks := t.assignedSeat(), healthCurrent
	if !t.plan.wants(t.self) {
		target, asks = t.neglectedSeat(), false
	}
	if by := t.barredBy(target); by != "" && (asks || target >= 0) {
		return decision{blocked: blockf(ReasonAwaiting, "%s may be running the group, and is not known to allow %d active clusters", by, t.seats.limit)}
	}
	if target < 0 || t.mustWait(t.seats.all[target]) {
		return decision{asks: asks}
	}
	if c := t.preferredButUnfit(); c != nil && t.env.Now < t.graceEnd() {
		why := ListFew(slices.Concat(c.Unhealthy, c.Unfit))
		return decision{blocked: blockf(ReasonAwaiting, "the first decision waits up to %s for %s to become fit: %s", firstDecisionGrace, c.Name, why)}
	}
	return decision{campaign: true, target: target, byPolicy: true, asks: asks}
}

// graceEnd returns when the first decision stops waiting for unfit clusters. It is zero if none is unfit.
func (t taker) graceEnd() clock.Time {
	if t.firstReadyAt == 0 || !slices.ContainsFunc(t.plan.clusters, func(c placement.Cluster) bool { return !fit(c) }) {
		return 0
	}
	return t.firstReadyAt.Add(firstDecisionGrace)
}

// preferredButUnfit returns a cluster that the first decision would choose before this one if it were fit, or nil.
// A new check has no history, so one slow answer makes a cluster unfit, and by default the group never moves back.
func (t taker) preferredButUnfit() *placement.Cluster {
	if t.plan.decided || t.spec.FollowDNS || t.plan.switching || t.plan.cluster(t.self).Running > 0 {
		return nil
	}
	for _, c := range t.plan.clusters {
		if c.Name == t.self {
			break
		}
		if rank, _ := t.plan.rank(c.Name, &t.seats); rank >= 0 && !fit(c) && !t.plan.wants(c.Name) && !t.env.Orders.Drains(c.Name) {
			return &c
		}
	}
	return nil
}

// barredBy names a cluster that may still run under a seat below target, and whose maxActive is
// unknown or does not allow target (L3). A target of -1 stands for any seat that may come free.
func (t taker) barredBy(target int) string {
	if target < 0 {
		target = t.seats.limit - 1
	}
	for _, s := range t.seats.all[:target] {
		name := s.winner()
		if name == "" || name == t.self || !s.renewing && t.env.Now >= s.FreeAt {
			continue
		}
		if other := t.peers.get(name); other == nil || other.present && other.MaxActive <= target {
			return name
		}
	}
	return ""
}

// mustWait reports whether a vacant seat is to be left alone for now. A pause stops a failover,
// but not a switch or a handover that has begun. A silent cluster that the seat was handed to gets
// one turn to be heard from, because a replica that has only just started has heard from nobody.
func (t taker) mustWait(s seatState) bool {
	h := s.handover
	if h == nil {
		return t.env.Orders.Pause != nil && !t.plan.switching
	}
	return h.To != "" && h.To != t.self && !t.peers.get(h.To).live() && t.env.Now.Sub(s.vacantSince) < turn
}

// notReadyToDecide names the clusters that the first decision waits for. It needs word from all
// of them, because the one that already runs the workloads must win.
func (v *view) notReadyToDecide() []string {
	var names []string
	for _, c := range v.spec.Clusters {
		if p := v.peers.get(c.Name); c.Name == v.self && v.unready != "" || c.Name != v.self && (!p.live() || p.Unready != "") {
			names = append(names, c.Name)
		}
	}
	return names
}

// assignedSeat pairs the wanted clusters with the vacant seats, the same way in every cluster,
// and returns this cluster's seat or -1.
func (t taker) assignedSeat() int {
	var promised []string
	var open []int
	for i, s := range t.seats.allowed() {
		switch {
		case s.filled():
		case s.handover != nil && t.plan.wants(s.handover.To) && !t.seats.fills(s.handover.To):
			if s.handover.To == t.self {
				return i
			}
			promised = append(promised, s.handover.To)
		default:
			open = append(open, i)
		}
	}
	for _, name := range t.plan.wanted {
		if at := t.seats.filledBy(name); at >= 0 && at < t.seats.limit || slices.Contains(promised, name) {
			continue
		}
		if len(open) == 0 {
			break
		}
		if name == t.self {
			return open[0]
		}
		open = open[1:]
	}
	return -1
}

// neglectedSeat returns a seat that has stayed vacant past this cluster's turn, or -1 (L2).
// That happens when clusters disagree on who should take it.
func (t taker) neglectedSeat() int {
	if t.spec.FollowDNS || t.seats.countFilled() >= len(t.plan.wanted) || t.env.Orders.Drains(t.self) {
		return -1
	}
	rank, _ := t.plan.rank(t.self, &t.seats)
	pickedByOther, disputed := false, false
	for _, p := range t.peers {
		if p.live() && p.PolicyDigest+p.Digest != t.spec.PolicyDigest+t.spec.Digest {
			disputed = true
			pickedByOther = pickedByOther || slices.Contains(p.Picks, t.self)
		}
	}
	if rank < 0 && pickedByOther {
		rank = len(t.plan.clusters)
	}
	if rank < 0 || !t.seats.won && !disputed {
		return -1
	}
	return slices.IndexFunc(t.seats.allowed(), func(s seatState) bool {
		since := max(s.vacantSince, s.FreeAt)
		if s.Base.Term == 0 { // The wanted cluster may be waiting for an unfit one, which is no neglect.
			since = max(since, t.graceEnd())
		}
		return !s.filled() && t.env.Now.Sub(since) >= turn*time.Duration(rank+1)
	})
}
