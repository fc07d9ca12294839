package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/sandbox"
)

func TestFailover(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{})
	eu, us, ap := f.Cluster("eu"), f.Cluster("us"), f.Cluster("ap")
	f.start(group, "clusters: [eu, us, ap]")
	// The pods use their whole grace, so only the voters' hold prevents an overlap.
	ledger := workload{kind: "StatefulSet", name: "ledger", group: group, replicas: 1, podAnnotations: `sandbox.baton.dev/stop-seconds: "600"`}
	billing := rareCronJob(group, "billing")
	f.must(f.ApplyYAML(f.ctx, ledger.String()+billing.String()))
	running := func(f fleet, active string) {
		f.t.Helper()
		f.awaitRunning(group, active, 3)
		for _, c := range f.Clusters() {
			if !c.Killed() {
				f.awaitSuspended(c, group, "billing", c.Name != active)
			}
		}
	}
	running(f, "eu")

	f.run("the active stays while it and a standby reach each other only through the third", func(f fleet) {
		f.forbidOverlap(group)
		check := f.expectSamePods("eu", group)
		f.Cut(eu, us)
		observeFor(failoverTime)
		check()
		f.Heal()
		f.CutOneWay(us, eu)
		observeFor(failoverTime)
		check()
		f.Heal()
	})

	f.run("a cut-off active parks before the standby starts, and rejoins as a standby", func(f fleet) {
		f.forbidOverlap(group)
		f.Isolate(eu)
		f.must(eu.AwaitPhase(f.ctx, group, "Lapsed"))
		f.awaitCondition("eu", group, "FailoverReady", "NoQuorum", "ap, us")
		running(f, "us")
		f.awaitFleetMember(us, "eu", "Down")
		check := f.expectSamePods("us", group)
		observeFor(4 * time.Second) // By then memberlist has stopped gossiping to eu, which must rejoin by itself.
		f.Heal()
		f.must(eu.AwaitPhase(f.ctx, group, "Standby"))
		f.awaitFit("us", group, "eu")
		check()
	})

	f.run("a killed active is replaced, and every survivor says since when and why", func(f fleet) {
		f.forbidOverlap(group)
		us.Kill()
		killed := time.Now()
		f.awaitRestored("eu", group)
		f.t.Logf("restored %.1f s after the kill; the hold is %.1f s", time.Since(killed).Seconds(), hold.Seconds())
		running(f, "eu")
		for _, c := range []*sandbox.Cluster{eu, ap} {
			f.awaitGroup(c.Name, group, "the move", func(s v1alpha1.FailoverGroupStatus) bool {
				return slices.Equal(s.Active, []string{"eu"}) && len(s.History) == 3 && s.Since != nil && s.Since.After(killed)
			})
			f.kubectlPrints(c.Name, "", []string{"get", "failovergroups"}, "ACTIVE", "SINCE", "WHY", "us stopped renewing its lease")
		}
		f.kubectlPrints("ap", "", []string{"get", "events", "--field-selector=reason=Moved"}, "us is active: eu stopped renewing its lease")
	})
}
