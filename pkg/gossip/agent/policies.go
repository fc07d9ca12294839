package agent

import (
	"context"
	"errors"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// workerNice makes the processes that run users' Rego yield the CPU to renewals, which need very little of it.
// With a much higher value, a worker on a busy machine would take seconds over an ordinary policy.
const workerNice = 2

// setPolicies queues the FailoverPolicies that changed. It waits for none of them, so that a policy
// that is slow to compile delays neither a change to a group nor the first renewal after a restart.
func (c *Cluster) setPolicies(policies []v1alpha1.FailoverPolicy) {
	sources := map[string]string{}
	for _, p := range policies {
		sources[p.Name] = p.Spec.Rego
	}
	for _, name := range c.policies.SetSources(sources) {
		c.jobs.addKey(compileJob, name)
	}
}

// compilePolicy compiles a policy that changed, and has the groups take up the result.
func (c *Cluster) compilePolicy(ctx context.Context, name string) time.Duration {
	retryAfter := c.policies.Compile(ctx, name)
	c.jobs.add(resourcesJob)
	c.jobs.addKey(policyJob, name)
	c.monitor.ReevaluatePolicy(name)
	return retryAfter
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

// redirectQuestion passes a waiting question from a group's former policy to its present one. It needs mu.
func (c *Cluster) redirectQuestion(formerPolicy, key string) {
	if q, waiting := c.questions[formerPolicy][key]; waiting {
		delete(c.questions[formerPolicy], key)
		c.askPolicy(q)
	}
}

// answerQuestions evaluates one policy. Each has a job of its own, so that a slow one delays only its own groups.
func (c *Cluster) answerQuestions(ctx context.Context, name string) time.Duration {
	if _, err := c.policies.Get(name); errors.Is(err, policy.ErrCompiling) {
		return 0 // The questions wait, and compilePolicy adds this job again.
	}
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
