package handover

import (
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	// askAgain is how often a policy that reads the time, or that failed, is asked again.
	askAgain = 2 * time.Second
	// staleSwitch ends a switch whose own cluster is not there to end it.
	staleSwitch = 10 * time.Minute
)

// Question asks the group's policy for a placement. Answer it with Placed.
type Question struct {
	Number uint64
	Input  placement.Input
}

// advice is the policy's say, and what the orders make of it.
type advice struct {
	question Question
	askedAt  clock.Time
	unsent   bool
	// changed numbers the latest question whose facts differ from those before, and
	// answered the latest that was answered. An answer to older facts moves nothing.
	changed, answered uint64
	result            placement.Result
	policyErr         error

	// clusters are as of this step.
	clusters []placement.Cluster
	fitSince map[string]clock.Time
	// wanted should hold the seats. It is valid only if advised.
	wanted  []string
	advised bool
	// ordered explains wanted where an order, or DNS, overruled the policy about this cluster.
	ordered Handover
}

func (a *advice) forgetQuestion() { a.question.Input = placement.Input{} }

// Question returns a question for the policy, if there is a new one.
func (g *Group) Question() (Question, bool) {
	unsent := g.unsent
	g.unsent = false
	return g.question, unsent
}

// Thinking says that the policy has yet to answer about the present facts.
func (g *Group) Thinking() bool {
	return g.env.Speaking && !g.followsDNSAlone() && g.answered < g.changed
}

// Placed takes in the policy's answer.
func (g *Group) Placed(number uint64, result placement.Result, err error) {
	if number > g.answered && number <= g.question.Number {
		g.answered, g.result, g.policyErr = number, result, err
		g.inputs++
	}
}

func (g *Group) consult() {
	g.gather()
	group := placement.Group{Name: g.spec.Name, MaxActive: g.seats, Decided: g.won && !g.adopting(), FailbackAfter: int(g.spec.FailbackAfter / time.Second)}
	old := g.question.Input
	news := old.Group != group || len(old.History) != len(g.history) || len(g.history) > 0 && old.History[0] != g.history[0].input() ||
		!slices.EqualFunc(old.Clusters, g.clusters, func(a, b placement.Cluster) bool { return sameFacts(a, b, group.FailbackAfter) })
	again := (g.spec.PolicyReadsNow || g.policyErr != nil) && g.answered == g.question.Number && g.env.Now.Sub(g.askedAt) >= askAgain
	if news || again {
		g.question.Number++
		g.question.Input = placement.Input{
			Version: placement.Version, Now: g.env.Wall.UnixNano(), Self: g.self, Group: group,
			Clusters: slices.Clone(g.clusters), History: make([]placement.Move, len(g.history)),
		}
		for i, m := range g.history {
			g.question.Input.History[i] = m.input()
		}
		g.askedAt, g.unsent = g.env.Now, true
	}
	if news {
		g.changed = g.question.Number
	}
	g.wanted, g.advised = g.result.Active, g.answered >= g.changed && g.policyErr == nil
	g.overrule()
}

func sameFacts(a, b placement.Cluster, failback int) bool {
	return a.Name == b.Name && a.Live == b.Live && a.Active == b.Active && a.Failures == b.Failures && a.Running == b.Running &&
		(a.FitFor >= failback) == (b.FitFor >= failback) &&
		slices.Equal(a.Unhealthy, b.Unhealthy) && slices.Equal(a.Unfit, b.Unfit) && maps.Equal(a.Labels, b.Labels)
}

// gather describes each cluster for the policy.
func (g *Group) gather() {
	if g.fitSince == nil {
		g.fitSince = map[string]clock.Time{}
	}
	g.clusters = g.clusters[:0]
	for _, listed := range g.spec.Clusters {
		c := g.describe(listed)
		if since, was := g.fitSince[c.Name]; !fit(c) {
			delete(g.fitSince, c.Name)
		} else if was {
			c.FitFor = int(g.env.Now.Sub(since) / time.Second)
		} else {
			g.fitSince[c.Name] = g.env.Now
		}
		g.clusters = append(g.clusters, c)
	}
}

func (g *Group) describe(listed Cluster) placement.Cluster {
	c := placement.Cluster{Name: listed.Name, Labels: listed.Labels, Failures: g.failures(listed.Name)}
	other := g.peer(c.Name)
	var s State
	switch {
	case c.Name == g.self:
		c.Live, c.Running, s.Unready = true, g.runs, g.unready
		if g.health != nil {
			s.Health = *g.health
		}
	case other != nil:
		c.Live, c.Running, s.Unready, s.Health = other.live(), other.running, other.Unready, other.Health
	}
	c.Unhealthy, c.Unfit = s.Health.Unhealthy, s.Health.Unfit
	if s.Unready != "" && !s.Health.Pending {
		c.Unfit = append(slices.Clip(c.Unfit), s.Unready)
	}
	if slices.Contains(g.env.Orders.Drained, c.Name) {
		c.Unfit = append(slices.Clip(c.Unfit), "it is drained")
	}
	for _, p := range g.places {
		switch {
		case p.handover != nil:
			c.Active = c.Active || p.handover.To == c.Name
		case p.holder != c.Name:
		case p.kept:
			c.Active, c.Live = true, true
		case c.Name != g.self && (!other.live() || other.claims(p.Base)):
			c.Active, c.Live = true, false // It went silent. One that says that it lapsed is just a standby.
		}
	}
	return c
}

func fit(c placement.Cluster) bool { return c.Live && len(c.Unhealthy) == 0 && len(c.Unfit) == 0 }

func (g *Group) cluster(name string) placement.Cluster {
	for _, c := range g.clusters {
		if c.Name == name {
			return c
		}
	}
	return placement.Cluster{}
}

// overrule lets DNS, drains and a switch amend the policy's answer. Orders work
// even while the policy is broken.
func (g *Group) overrule() {
	g.ordered = Handover{}
	if g.spec.FollowDNS {
		g.wanted, g.advised = nil, g.dns != ""
		if g.spec.lists(g.dns) {
			g.wanted = []string{g.dns}
		}
		if g.advised && g.dns != g.self {
			g.ordered = Handover{Cause: CauseDNS, Message: "DNS leads to " + g.dns}
		}
	}
	for _, drained := range g.env.Orders.Drained {
		if drained == g.self && g.keptDespite(g.env.Orders.Drain) {
			g.block(ReasonCannotStop, "%s is drained, but runs the group again as it could not stop its pods: %s. Mend that, then drain it again", g.self, g.memory.Handover.CannotStop)
			continue
		}
		if !g.advised && g.policyErr != nil && g.filledBy(drained) >= 0 {
			g.assumeHolders()
		}
		if i := slices.Index(g.wanted, drained); i >= 0 {
			if to := g.substitute(); to != "" {
				g.wanted = slices.Replace(slices.Clone(g.wanted), i, i+1, to)
			}
		}
		if drained == g.self {
			g.ordered = Handover{Cause: CauseOrder, Message: "an operator drained " + drained, Order: g.env.Orders.Drain.ID}
		}
	}
	if s := g.switching(); s != nil && g.switchable(s) {
		g.assumeHolders()
		g.wanted = slices.DeleteFunc(g.wanted, func(c string) bool { return c == s.From || c == s.Cluster })
		g.wanted = append([]string{s.Cluster}, g.wanted...)[:min(len(g.wanted)+1, g.seats)]
		if s.From == g.self {
			g.ordered = Handover{To: s.Cluster, Cause: CauseOrder, Message: "an operator switched it to " + s.Cluster, Order: s.ID}
		}
	}
}

// switchable says that a switch's target could take the group over, from the cluster that it names or in an empty seat.
func (g *Group) switchable(s *order.Directive) bool {
	room := g.filledBy(s.From) >= 0 || g.countFilled() < g.seats
	return room && g.cluster(s.Cluster).Live && g.filledBy(s.Cluster) < 0 && !slices.Contains(g.env.Orders.Drained, s.Cluster) && !g.keptDespite(s)
}

// keptDespite says that this cluster took its seat back after giving it up for the order, which it does not try again (H8).
func (g *Group) keptDespite(d *order.Directive) bool {
	return g.filledBy(g.self) >= 0 && g.memory.Handover.abandoned(d.ID)
}

func (g *Group) assumeHolders() {
	g.wanted, g.advised = nil, true
	for _, p := range g.places {
		if p.filled() && !slices.Contains(g.wanted, p.holder) {
			g.wanted = append(g.wanted, p.holder)
		}
	}
}

// substitute returns the best fit cluster that is not wanted yet, or "".
func (g *Group) substitute() string {
	free := func(name string) bool { return fit(g.cluster(name)) && !slices.Contains(g.wanted, name) }
	for _, c := range g.clusters {
		if c.Active && free(c.Name) {
			return c.Name
		}
	}
	for _, r := range g.result.Ranking {
		if free(r.Cluster) {
			return r.Cluster
		}
	}
	for _, c := range g.clusters {
		if free(c.Name) {
			return c.Name
		}
	}
	return ""
}

// switching returns the switch order, if no move has answered it yet.
func (g *Group) switching() *order.Directive {
	s := g.env.Orders.Switch
	if s == nil || g.LatestMove() > s.After || g.env.Wall.Sub(s.At) > staleSwitch {
		return nil
	}
	return s
}

// rank returns a cluster's place among the policy's eligible clusters that keep
// no seat, or -1, and the policy's reason.
func (g *Group) rank(name string) (int, string) {
	ahead := 0
	for _, r := range g.result.Ranking {
		switch {
		case r.Cluster == name && r.Eligible:
			return ahead, r.Reason
		case r.Cluster == name:
			return -1, r.Reason
		case r.Eligible && g.filledBy(r.Cluster) < 0:
			ahead++
		}
	}
	return -1, ""
}
