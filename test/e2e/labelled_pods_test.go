package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// denyByPolicy has every cluster refuse some requests in a group's namespace, and returns once eu refuses probe, a dry run.
func (f fleet) denyByPolicy(group, rule, valid, message, probe string) {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiVersions: [v1], %s}]}, validations: [{expression: %q, message: %q}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {
  policyName: %[1]s, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}
`, group, rule, valid, message)))
	f.await("the policy to apply", func() error {
		if out, _ := f.kubectl("eu", "", strings.Fields(probe+" --dry-run=server -n "+group)...); !strings.Contains(out, message) {
			return errors.New(out)
		}
		return nil
	})
}

func TestEveryLabelledPodRunsInOneCluster(t *testing.T) {
	f := newFleet(t, twoClustersAndWitness)
	f.runConcurrently(map[string]func(fleet){
		"the label on pods alone is enough, whoever owns them": func(f fleet) {
			const group = "pods"
			f.must(f.ApplyYAML(f.ctx, groupYAML(group)))
			f.must(f.AwaitActive(f.ctx, group, "eu"))
			f.awaitFit("us", group, "us")
			f.forbidOverlap(group)
			app := deployment(group, 2)
			app.unlabelled, app.labelsPods = true, true
			f.must(f.ApplyYAML(f.ctx, app.String()+operatorYAML(group, group, 2)))
			f.awaitRunning(group, "eu", 4)
			for _, to := range []string{"us", "eu"} {
				f.awaitFit(to, group, to)
				f.succeeds(f.startSwitch(to, group, to), "is active in "+to)
				f.awaitRunning(group, to, 4)
			}
		},
		"a policy that refuses the park is named, and the pods move all the same": func(f fleet) {
			const group = "two-replicas"
			f.start(group)
			f.forbidOverlap(group)
			f.denyByPolicy(group, "apiGroups: [apps], operations: [CREATE, UPDATE], resources: [deployments]", "object.spec.replicas >= 2", "run at least two replicas",
				"create deployment probe --image=app")
			for _, move := range [][2]string{{"eu", "us"}, {"us", "eu"}} {
				f.switchTo(group, move[1])
				f.awaitRunning(group, move[1], 2)
				f.awaitCondition(move[0], group, "Enforced", "CannotPark", "run at least two replicas")
			}
		},
		"a switch whose pods cannot be deleted fails with the cause, and the holder runs the group again": func(f fleet) {
			const group = "undeletable"
			f.start(group, "stopTimeout: 2s")
			f.forbidOverlap(group)
			f.denyByPolicy(group, "apiGroups: [''], operations: [DELETE], resources: [pods]", "!has(oldObject.metadata.labels.app)", "pods stay", "delete pods --selector=app")
			f.awaitFit("us", group, "us")
			f.fails(f.startSwitch("us", group, "us"), "cannot be deleted", "pods stay")
			f.awaitRunning(group, "eu", 2)
		},
		"a workload that is relabelled on the new active first waits for the old one": func(f fleet) {
			const group, other = "relabelled", "relabelled-b"
			f.start(group)
			f.must(f.ApplyYAML(f.ctx, strings.Replace(groupYAML(other, "clusters: [us, eu]"), "namespaces: ["+other, "namespaces: ["+group, 1)))
			f.must(f.AwaitActive(f.ctx, other, "us"))
			f.forbidOverlap(group)
			relabel := strings.Fields("label --overwrite -n " + group + " deployment/app baton.dev/group=" + other)
			f.await("eu to refuse to park the only copy", func() error {
				if out, _ := f.kubectl("eu", "", append(relabel, "--dry-run=server")...); !strings.Contains(out, "Relabel it on the active first") {
					return errors.New(out)
				}
				return nil
			})
			f.kubectlPrints("us", "", relabel)
			f.awaitCondition("us", other, "Enforced", "LabelsDiffer", "group "+group)
			f.await("eu to accept the label", func() error { _, err := f.kubectl("eu", "", relabel...); return err })
			f.must(f.Cluster("us").AwaitPods(f.ctx, group, 2))
		},
		"a quota with no room for the guards makes a standby unfit": func(f fleet) {
			const group = "quota"
			f.must(f.ApplyYAML(f.ctx, groupYAML(group)))
			f.must(f.AwaitActive(f.ctx, group, "eu"))
			f.must(f.ApplyYAML(f.ctx, strings.Replace(deployment(group, 2).String(), "image: app", "image: app, resources: {requests: {memory: 100Mi}}", 1)))
			f.awaitRunning(group, "eu", 2)
			f.must(f.Cluster("us").ApplyYAML(f.ctx, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: exact, namespace: quota}, spec: {hard: {requests.memory: 200Mi}}}`))
			f.awaitCondition("us", group, "Guarded", "CannotGuard", "ResourceQuota quota/exact")
			f.awaitCondition("eu", group, "FailoverReady", "NoFitStandby", "")
			f.fails(f.startPlugin("eu", "", "switch "+group+" --to us"), "us is not fit", "requests.memory by 32Mi")
		},
	})
}
