package agent

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/policy"
)

// A replica starts to renew only after it has applied the resources, so that must never wait for a compiler.
func TestAPolicyIsCompiledInAJobWhileItsQuestionsWait(t *testing.T) {
	workers := policy.NewWorkers(0)
	defer workers.Close()
	c := &Cluster{
		engine: &engine{jobs: newJobQueue(nil)}, policies: policy.NewRegistry(workers), questions: map[string]map[string]member.Question{},
		groups: map[string]*group{"g": {object: &v1alpha1.FailoverGroup{Spec: v1alpha1.FailoverGroupSpec{Policy: "p"}}}},
	}
	defer c.jobs.queue.ShutDown()
	c.setPolicies([]v1alpha1.FailoverPolicy{{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.FailoverPolicySpec{Rego: "package baton"}}})
	if _, err := c.policies.Get("p"); !errors.Is(err, policy.ErrCompiling) || c.jobs.queue.Len() != 1 {
		t.Fatalf("got %v and %d jobs, want the policy left to one job", err, c.jobs.queue.Len())
	}

	q := member.Question{Key: "g"}
	q.Input.Group.Name = "g"
	c.askPolicy(q)
	if c.answerQuestions(t.Context(), "p"); len(c.questions["p"]) != 1 {
		t.Fatal("the question was answered before the policy was compiled")
	}
	c.groups["g"].object.Spec.Policy = "other"
	if c.redirectQuestion("p", "g"); len(c.questions["p"]) != 0 || len(c.questions["other"]) != 1 {
		t.Errorf("the question did not follow the group to its new policy: %v", c.questions)
	}
}
