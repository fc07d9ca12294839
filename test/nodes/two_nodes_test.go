//go:build nodes

package nodes_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/test/nodes"
)

// twoNodes gives us a second node, which runs no replica of Baton, and has both nodes enforce NetworkPolicies.
func twoNodes(s *scenario) {
	noFalseReport := s.watchForClosedPort(s.US)
	second, err := s.US.StartSecondNode(s.Context())
	s.must(err)
	s.must(s.US.EnforcePolicies(s.Context()))
	for _, part := range []struct {
		name  string
		steps func(*scenario, *nodes.Node)
	}{
		{"new-node", func(s *scenario, second *nodes.Node) { s.awaitProbe(second, corev1.PodSucceeded); noFalseReport(s) }},
		{"lease-ends", leaseEndsOnOtherNode},
		{"node-cut", nodeCutFromBaton},
		{"default-deny", defaultDeny},
		{"own-policy", batonsOwnPolicy},
		{"closed-port", closedPort},
		{"node-down", nodeDown},
	} {
		if !s.run(part.name, func(t *testing.T) { runScenario(t, s.Fleet, func(s *scenario) { part.steps(s, second) }) }) {
			return
		}
	}
	s.must(s.US.KillSecondNode(s.Context()))
	s.kubectl(s.US, "delete", "node", second.Name)
}

func (s *scenario) kubectl(c *nodes.Cluster, args ...string) {
	s.Helper()
	_, err := c.Kubectl(s.Context(), args...)
	s.must(err)
}

// avoiding keeps an app's pods off one node. The other clusters run it anywhere.
func avoiding(n *nodes.Node, a app) app {
	a.pod().Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: []string{n.Name}},
		}}},
	}}}
	return a
}

// requireGuardedWithoutBaton requires that the apps run with their guards on a node, and that Baton does not.
func (s *scenario) requireGuardedWithoutBaton(n *nodes.Node, apps ...app) {
	s.Helper()
	for _, a := range apps {
		s.requireAlwaysGuarded(a)
		_, err := n.Container(a.Namespace, s.Ledger.Runs(a.Name).Last().Pod, "baton-guard")
		s.must(err)
	}
	pods, err := s.US.BatonPods(s.Context())
	s.must(err)
	for _, pod := range pods {
		if pod.Spec.NodeName == n.Name {
			s.Fatalf("%s runs on %s, so this shows nothing", pod.Name, n.Name)
		}
	}
}

// awaitRenewals waits until an app has run for two of its group's leases, so that its guard must have had further answers.
func (s *scenario) awaitRenewals(a app) {
	s.Helper()
	s.await(a.Name+" to outlast its first lease", func(context.Context) error {
		if runs := s.Ledger.Runs(a.Name); runs.Last().At.Sub(runs.First().At) < 2*a.group.Spec.TTL.Duration {
			return fmt.Errorf("its runs are:%s", runs)
		}
		return nil
	})
	s.requireUndisturbed(a)
}

// leaseEndsOnOtherNode cuts us off and stops its API server, so that only the guards on the second node can stop the pods.
func leaseEndsOnOtherNode(s *scenario, second *nodes.Node) {
	g := group("far", s.US, s.EU, s.AP)
	apps := []app{avoiding(s.US.Node, exitsOnTerm(g)), avoiding(s.US.Node, ignoresTerm(g))}
	s.deploy(apps...)
	s.requireGuardedWithoutBaton(second, apps...)
	s.awaitRenewals(apps[0])

	s.US.StopAPIServer()
	start := time.Now()
	s.must(s.US.Cut(s.Context()))
	s.awaitMoved(start, s.US, s.EU, apps...)
	s.requireSIGTERM(s.US.Name, apps...)

	s.must(s.Heal(s.Context()))
	s.must(s.US.StartAPIServer(s.Context()))
	s.awaitBaton()
	s.requireNoRestart(start, s.US, apps...)
}

// nodeCutFromBaton cuts the second node from Baton and the API server, and moves the group at once.
// The kubelet never hears that its pods are deleted, so only their guards can stop them.
func nodeCutFromBaton(s *scenario, second *nodes.Node) {
	g := group("stranded", s.US, s.EU, s.AP)
	apps := []app{avoiding(s.US.Node, exitsOnTerm(g)), avoiding(s.US.Node, ignoresTerm(g))}
	s.deploy(apps...)
	s.requireGuardedWithoutBaton(second, apps...)

	start := time.Now()
	s.must(s.US.CutBetweenNodes(s.Context()))
	out, err := s.AP.Kubectl(s.Context(), "baton", "switch", g.Name, "--to", s.EU.Name)
	s.must(err)
	s.Log("\n" + out)
	s.awaitMoved(start, s.US, s.EU, apps...)
	s.requireSIGTERM(s.US.Name, apps...)

	s.must(s.Heal(s.Context()))
	s.await("the kubelet to remove the pods", func(context.Context) error {
		for _, a := range apps {
			if _, err := second.Container(a.Namespace, s.Ledger.Runs(a.Name)[0].Pod, "baton-guard"); err == nil {
				return fmt.Errorf("%s still has its guard", a.Name)
			}
		}
		return nil
	})
	s.requireNoRestart(start, s.US, apps...)
}
