package e2e

import (
	"strings"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// policies runs its steps in order, as each changes the policy of the one before.
func (f fleet) policies() {
	f.run("a policy replaces placement, and a change to it needs no restart", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["eu", "us"]`)))
		f.start("placed", "policy: pick", "damping: {minInterval: 0s}")
		f.forbidOverlap("placed")
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["us", "eu"]`)))
		f.awaitRunning("placed", "us", 2)
	})

	f.run("a policy extends health", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `unhealthy contains "the drill says so" if input.cluster.name == "us"`)))
		f.awaitRunning("placed", "eu", 2)
		f.kubectlPrints("us", "", []string{"get", "fg", "placed"}, "us is unhealthy: the drill says so")
	})

	f.run("a policy that fails at run time, passes a limit or is deleted moves nothing, and says why", func(f fleet) {
		check := f.expectSamePods("eu", "placed")
		for _, c := range []struct{ rules, cause string }{
			{`placement := [sprintf("%v", [1 / 0]) | input.group.name == "placed"] if input.group.name == "placed"`, "divide by zero"},
			{"placement := [\"us\"] if {\n\tinput.group.name == \"placed\"\n\tr := numbers.range(1, 1000)\n\tcount([1 | some a in r; some b in r; some c in r; a + b + c < 0]) == 0\n}", "the limit of 1s of CPU time"},
			{`placement := [concat(sprintf("%999999d", [0]), ["" | some _ in numbers.range(1, 9999)]) | input.group.name == "placed"]`, "the limit of 192 MiB of memory"},
		} {
			f.must(f.ApplyYAML(f.ctx, policyYAML("pick", c.rules)))
			f.awaitGroup("eu", "placed", "a policy error", func(s v1alpha1.FailoverGroupStatus) bool { return strings.Contains(s.Blocked, "policy fails") })
			f.awaitCondition("eu", "placed", "PolicyValid", "PolicyError", c.cause)
		}
		for _, c := range f.Clusters() {
			f.kubectlPrints(c.Name, "", []string{"delete", "failoverpolicy", "pick"})
			f.awaitCondition(c.Name, "placed", "PolicyValid", "PolicyError", "pick")
		}
		check()
	})

	f.run("clusterSelector picks the clusters, and one that matches nothing stops nothing", func(f fleet) {
		f.Cluster("us").Labels = map[string]string{"tier": "gold"}
		f.must(f.ApplyFleet(f.ctx))
		f.must(f.ApplyYAML(f.ctx, groupYAML("selected", "clusterSelector: {matchLabels: {tier: gold}}")+deployment("selected", 2).String()))
		f.awaitRunning("selected", "us", 2)
		check := f.expectSamePods("us", "selected")
		f.must(f.ApplyYAML(f.ctx, groupYAML("selected", "clusterSelector: {matchLabels: {tier: typo}}")))
		f.awaitCondition("us", "selected", "SpecValid", "Invalid", "matches none")
		f.awaitCondition("us", "selected", "FailoverReady", "NoClusters", "")
		check()
	})
}
