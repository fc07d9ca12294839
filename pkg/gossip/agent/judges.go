package agent

import (
	"context"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/gossip/dns"
)

func (c *Cluster) onReports(reports []contract.Report) {
	c.update(func(clock.Time) {
		for _, r := range reports {
			if r.Group == "" {
				c.missingGroups = r.MissingGroups
			}
			c.member.SetReport(r)
		}
	})
	for _, r := range reports {
		c.monitor.SetWorkloads(r.Group, r.Workloads)
	}
	c.wakeReport.raise()
}

func (c *Cluster) onHealth(name string, h placement.Health) {
	c.update(func(clock.Time) { c.member.SetHealth(name, h) })
}

func (c *Cluster) onDNS(name string, a dns.Answer) {
	c.update(func(clock.Time) {
		if g := c.groups[name]; g != nil {
			g.dnsError = a.Err
			c.member.SetDNS(name, a.ID)
		}
	})
	c.wakeReport.raise()
}

// askPolicy queues a question. Each policy has a worker of its own, so that a slow
// one delays only its own groups. It needs mu.
func (c *Cluster) askPolicy(ctx context.Context, q member.Question) {
	g := c.groups[q.Input.Group.Name]
	if g == nil {
		return
	}
	name := g.object.Spec.Policy
	if c.questions[name] == nil {
		c.questions[name] = map[string]member.Question{}
		go c.think(ctx, name)
	}
	c.questions[name][q.Key] = q
}

func (c *Cluster) think(ctx context.Context, name string) {
	for {
		q, ok := c.nextQuestion(name)
		if !ok {
			return
		}
		var result placement.Result
		p, err := c.policies.Get(name)
		if err == nil {
			result, err = p.Place(ctx, q.Input)
		}
		c.update(func(clock.Time) { c.member.Placed(q, result, err) })
	}
}

func (c *Cluster) nextQuestion(policy string) (member.Question, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, q := range c.questions[policy] {
		delete(c.questions[policy], key)
		return q, true
	}
	delete(c.questions, policy)
	return member.Question{}, false
}
