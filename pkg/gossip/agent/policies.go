package agent

import (
	"context"
	"maps"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

// compile brings the registry in line with the FailoverPolicies. It runs without mu, as a large policy takes a while.
func (c *Cluster) compile(policies []v1alpha1.FailoverPolicy) {
	old, sources := *c.sources.Load(), map[string]string{}
	for _, p := range policies {
		sources[p.Name] = p.Spec.Rego
		_ = c.policies.Set(p.Name, p.Spec.Rego) // Get returns the error to whoever uses the policy.
	}
	for name := range old {
		if _, ok := sources[name]; !ok {
			c.policies.Delete(name)
		}
	}
	if c.sources.Store(&sources); !maps.Equal(old, sources) {
		c.monitor.Reevaluate()
	}
}

// askPolicy queues a question, in place of the group's last one if that still waits. It needs mu.
func (c *Cluster) askPolicy(q member.Question) {
	g := c.groups[q.Input.Group.Name]
	if g == nil {
		return
	}
	name := g.object.Spec.Policy
	if c.questions[name] == nil {
		c.questions[name] = map[string]member.Question{}
	}
	c.questions[name][q.Key] = q
	c.jobs.addKey(policyJob, name)
}

// answerQuestions evaluates one policy. Each has a job of its own, so that a slow one delays only its own groups.
func (c *Cluster) answerQuestions(ctx context.Context, name string) time.Duration {
	for q, ok := c.nextQuestion(name); ok; q, ok = c.nextQuestion(name) {
		var result placement.Result
		p, err := c.policies.Get(name)
		if err == nil {
			result, err = p.Place(ctx, q.Input)
		}
		c.update(func(clock.Time) { c.member.SetPlacement(q, result, err) })
	}
	return 0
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
