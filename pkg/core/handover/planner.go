package handover

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	// askAgainAfter is how often a policy that reads the time, or that failed, is asked again.
	askAgainAfter = 2 * time.Second
	// switchExpiry ends a Switch order if the cluster that accepted it is not there to end it.
	switchExpiry = 10 * time.Minute
)

// Question asks the group's policy for a placement. Pass the answer to Group.SetAnswer.
type Question struct {
	Number uint64
	Input  placement.Input
}

// plan says which clusters should be active.
type plan struct {
	// clusters is how the policy is shown the group's clusters.
	clusters []placement.Cluster
	// decided says that the first decision is over.
	decided bool
	// result and policyErr are the policy's latest answer.
	result    placement.Result
	policyErr error
	// factsChanged numbers the latest question whose facts differ from those of the one before.
	factsChanged uint64
	// wanted is the policy's choice as orders and DNS amend it. It means nothing unless valid.
	wanted []string
	valid  bool
	// override explains wanted where an order or DNS overruled the policy about this cluster.
	override Handover
	// switching says that a Switch order awaits its move.
	switching bool
}

// cluster returns the named cluster, or the zero Cluster.
func (p *plan) cluster(name string) placement.Cluster {
	if i := slices.IndexFunc(p.clusters, func(c placement.Cluster) bool { return c.Name == name }); i >= 0 {
		return p.clusters[i]
	}
	return placement.Cluster{}
}

func (p *plan) wants(cluster string) bool { return slices.Contains(p.wanted, cluster) }

// rank counts the eligible clusters without a seat that the policy puts ahead of the named one,
// or is -1 if that is not eligible. reason is the policy's.
func (p *plan) rank(name string, seats *seatTable) (ahead int, reason string) {
	for _, r := range p.result.Ranking {
		switch {
		case r.Cluster == name && r.Eligible:
			return ahead, r.Reason
		case r.Cluster == name:
			return -1, r.Reason
		case r.Eligible && !seats.fills(r.Cluster):
			ahead++
		}
	}
	return -1, ""
}

// bestEligible returns the policy's best eligible cluster that passes the test, or "".
func (p *plan) bestEligible(test func(name string) bool) string {
	for _, r := range p.result.Ranking {
		if r.Eligible && test(r.Cluster) {
			return r.Cluster
		}
	}
	return ""
}

// planner keeps the plan up to date. The policy runs elsewhere and answers later, so questions
// are numbered, and an answer about outdated facts moves nothing.
type planner struct {
	plan
	question Question
	askedAt  clock.Time
	// answered numbers the latest question that was answered.
	answered uint64
	fitFor   map[string]stopwatch
}

func (p *planner) outdated() bool { return p.answered < p.factsChanged }

// setAnswer reports false for an answer that a later one has overtaken.
func (p *planner) setAnswer(number uint64, result placement.Result, err error) bool {
	if number <= p.answered || number > p.question.Number {
		return false
	}
	p.answered, p.result, p.policyErr = number, result, err
	return true
}

// ask poses a new question if the facts have changed, and resets the plan to the policy's latest answer.
func (p *planner) ask(v *view, l *local, own *State, h *history, decided bool) {
	now := v.env.Now
	if p.fitFor == nil {
		p.fitFor = map[string]stopwatch{}
	}
	p.clusters, p.decided = p.clusters[:0], decided
	for _, listed := range v.spec.Clusters {
		c, watch := describeCluster(v, l, own, h, listed), p.fitFor[listed.Name]
		c.FitFor = int(watch.elapsed(now, fit(c)) / time.Second)
		p.clusters, p.fitFor[c.Name] = append(p.clusters, c), watch
	}
	group := placement.Group{Name: v.spec.Name, MaxActive: v.seats.limit, Decided: decided, FailbackAfter: int(v.spec.FailbackAfter / time.Second)}
	if inStay(v, h.latest()) {
		group.FailbackAfter = 0
	}
	old := p.question.Input
	changed := old.Group != group || len(old.History) != len(h.moves) || len(h.moves) > 0 && old.History[0] != h.latest().forPolicy() ||
		!slices.EqualFunc(old.Clusters, p.clusters, func(a, b placement.Cluster) bool { return sameFacts(a, b, group.FailbackAfter) })
	again := (v.spec.PolicyReadsTime || p.policyErr != nil) && p.answered == p.question.Number && now.Sub(p.askedAt) >= askAgainAfter
	if changed || again {
		p.question.Number++
		p.question.Input = placement.Input{
			Version: placement.Version, Now: v.env.Wall.UnixNano(), Self: v.self, Group: group,
			Clusters: slices.Clone(p.clusters), History: make([]placement.Move, len(h.moves)),
		}
		for i, m := range h.moves {
			p.question.Input.History[i] = m.forPolicy()
		}
		p.askedAt = now
	}
	if changed {
		p.factsChanged = p.question.Number
	}
	p.wanted, p.valid, p.override = p.result.Active, !p.outdated() && p.policyErr == nil, Handover{}
}

// sameFacts compares two descriptions of a cluster. FitFor counts only when it crosses failbackAfter.
func sameFacts(a, b placement.Cluster, failbackAfter int) bool {
	return a.Name == b.Name && a.Live == b.Live && a.Active == b.Active && a.Failures == b.Failures && a.Running == b.Running && a.Rehearsal == b.Rehearsal &&
		(a.FitFor >= failbackAfter) == (b.FitFor >= failbackAfter) &&
		slices.Equal(a.Unhealthy, b.Unhealthy) && slices.Equal(a.Unfit, b.Unfit) && maps.Equal(a.Labels, b.Labels)
}

func fit(c placement.Cluster) bool { return c.Live && len(c.Unhealthy) == 0 && len(c.Unfit) == 0 }

// describeCluster returns a cluster as the policy sees it, but for FitFor. own is what this cluster gossips.
func describeCluster(v *view, l *local, own *State, h *history, listed Cluster) placement.Cluster {
	c := placement.Cluster{Name: listed.Name, Labels: listed.Labels, Failures: h.failuresOf(listed.Name)}
	other := v.peers.get(c.Name)
	var health placement.Health
	var unready string
	state := &State{}
	switch {
	case c.Name == v.self:
		c.Live, c.Running, unready, health, state = true, l.running, v.unready, l.lastHealth(), own
	case other != nil:
		c.Live, c.Running, unready, health, state = other.live(), other.running, other.Unready, other.Health, &other.State
	}
	c.Unhealthy, c.Unfit = health.Unhealthy, health.Unfit
	if unready != "" && !health.Pending {
		c.Unfit = append(slices.Clip(c.Unfit), unready)
	}
	if c.Rehearsal = string(cmp.Or(state.Rehearsal.Outcome, contract.Unknown)); state.whyCannotStart() != "" {
		if c.Rehearsal = string(contract.Failed); !v.skipsRehearsal(c.Name) {
			c.Unfit = append(slices.Clip(c.Unfit), cannotStart+state.whyCannotStart())
		}
	}
	if why := v.whyCannotFollow(other); why != "" {
		c.Unfit = append(slices.Clip(c.Unfit), why)
	}
	if v.env.Orders.Drains(c.Name) {
		c.Unfit = append(slices.Clip(c.Unfit), "it is drained")
	}
	for _, s := range v.seats.all {
		switch {
		case s.handover != nil:
			c.Active = c.Active || s.handover.To == c.Name
		case s.holder != c.Name:
		case s.renewing:
			c.Active, c.Live = true, true
		case c.Name != v.self && (!other.live() || other.claims(s.Base)):
			c.Active, c.Live = true, false // The holder went silent. One that says that it lapsed is just a standby.
		}
	}
	return c
}

// applyOrders lets DNS, drains and a switch amend the policy's answer. Orders work even while the
// policy is broken. last is this cluster's latest handover.
func (p *plan) applyOrders(v *view, dns string, latestMove uint64, last Handover) (blocked Block) {
	orders, seats := &v.env.Orders, &v.seats
	if v.spec.FollowDNS {
		p.wanted, p.valid = nil, dns != ""
		if v.spec.lists(dns) {
			p.wanted = []string{dns}
		}
		if p.valid && dns != v.self {
			p.override = Handover{Cause: CauseDNS, Message: "DNS leads to " + dns}
		}
	}
	// A holder that took its seat back after giving it up for an order does not try that order again (H8).
	tookBack := func(d *order.Directive) bool { return seats.fills(v.self) && last.abandoned(d.ID) }
	for _, drained := range orders.Drained {
		if drained == v.self && tookBack(orders.Drain) {
			blocked = blockf(ReasonCannotStop, "%s is drained, but runs the group again as it could not stop its pods: %s. Mend that, then drain it again", v.self, last.CannotStop)
			continue
		}
		if !p.valid && p.policyErr != nil && seats.fills(drained) {
			p.wantHolders(seats)
		}
		if i := slices.Index(p.wanted, drained); i >= 0 {
			if to := p.substitute(); to != "" {
				p.wanted = slices.Replace(slices.Clone(p.wanted), i, i+1, to)
			}
		}
		if drained == v.self {
			p.override = Handover{Cause: CauseOrder, Message: "an operator drained " + drained, Order: orders.Drain.ID}
		}
	}
	s := orders.Switch
	if p.switching = s != nil && latestMove <= s.After && v.env.Wall.Sub(s.At) <= switchExpiry; !p.switching {
		return blocked
	}
	room := seats.fills(s.From) || seats.countFilled() < seats.limit
	if room && p.cluster(s.Cluster).Live && !seats.fills(s.Cluster) && !orders.Drains(s.Cluster) && !tookBack(s) {
		p.wantHolders(seats)
		p.wanted = slices.DeleteFunc(p.wanted, func(c string) bool { return c == s.From || c == s.Cluster })
		p.wanted = append([]string{s.Cluster}, p.wanted...)[:min(len(p.wanted)+1, seats.limit)]
		if s.From == v.self {
			p.override = Handover{To: s.Cluster, Cause: CauseOrder, Message: switchMessage(s), Order: s.ID}
		}
	}
	return blocked
}

// wantHolders replaces the policy's answer with the clusters that are active now.
func (p *plan) wantHolders(seats *seatTable) {
	p.wanted, p.valid = nil, true
	for _, s := range seats.all {
		if s.filled() {
			p.wanted = appendName(p.wanted, s.holder)
		}
	}
}

// substitute returns the best fit cluster that is not wanted yet, or "". An active one comes
// first, then the policy's ranking, and then the order of the spec.
func (p *plan) substitute() string {
	free := func(name string) bool { return fit(p.cluster(name)) && !p.wants(name) }
	for _, c := range p.clusters {
		if c.Active && free(c.Name) {
			return c.Name
		}
	}
	for _, r := range p.result.Ranking {
		if free(r.Cluster) {
			return r.Cluster
		}
	}
	for _, c := range p.clusters {
		if free(c.Name) {
			return c.Name
		}
	}
	return ""
}
