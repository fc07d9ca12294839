package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// TestWorkloadsAndPolicies has the cases that need real gossip. test/enforce has those that need only a verdict.
func TestWorkloadsAndPolicies(t *testing.T) {
	f := newFleet(t, twoClustersAndWitness)
	f.runConcurrently(map[string]func(fleet){
		"the only running copy cannot be labelled on a standby, and is adopted after a switch":           fleet.labelOnStandby,
		"a new group goes to the cluster that runs its workloads, and does not restart their only pod":   fleet.adoptRunningWorkload,
		"what only the active knows reaches the standby, and a handover names the Job that it waits for": fleet.carryStateOver,
		"policies": fleet.policies,
	})
	f.run("a StatefulSet that predates Baton and would lose its volumes has its pods held", func(f fleet) {
		const group = "volumes"
		f.start(group)
		old := workload{kind: "StatefulSet", name: "old", group: group, replicas: 1, spec: []string{"persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"}}
		f.withoutWebhook("us", group, func() { f.kubectlPrints("us", old.String(), []string{"apply", "-f-"}) })
		f.awaitCondition("us", group, "Enforced", "CannotPark", "StatefulSet/volumes/old")
		f.must(f.Cluster("us").AwaitPods(f.ctx, group, 0))
		f.kubectlPrints("us", "", strings.Fields("-n volumes get statefulset old -o jsonpath=replicas={.spec.replicas}"), "replicas=1")
	})
	f.run("at rest Baton writes nothing but the leader's Lease", fleet.noWritesAtRest)
	f.run("with Baton down, its own pods are admitted, and labelled workloads are not", func(f fleet) {
		for _, r := range f.Cluster("eu").Replicas() {
			r.Kill()
		}
		f.kubectlPrints("eu", "", []string{"run", "-nbaton-system", "replacement", "--image=baton", "--dry-run=server", "--overrides=" + restrictedPod})
		f.applyFails("eu", deployment("carry", 9).String(), "failed calling webhook")
	})
}

func (f fleet) labelOnStandby() {
	f.must(f.ApplyYAML(f.ctx, groupYAML("late-label")))
	f.must(f.Cluster("us").AwaitPhase(f.ctx, "late-label", "Standby"))
	app := deployment("late-label", 1)
	app.unlabelled = true
	f.kubectlPrints("us", app.String(), []string{"apply", "-f-"})
	f.must(f.Cluster("us").AwaitPods(f.ctx, "late-label", 1))
	pods := f.podIDs("us", "late-label")
	app.unlabelled = false
	f.applyFails("us", app.String(), "would park the only copy", "switch")
	f.switchTo("late-label", "us")
	f.kubectlPrints("us", app.String(), []string{"apply", "-f-"})
	f.awaitRunning("late-label", "us", 1)
	if now := f.podIDs("us", "late-label"); now != pods {
		f.t.Errorf("adoption restarted the pods: %s became %s", pods, now)
	}
}

func (f fleet) adoptRunningWorkload() {
	app := deployment("adopted", 1)
	app.unlabelled = true
	f.kubectlPrints("us", "", []string{"create", "namespace", "adopted"})
	f.kubectlPrints("us", app.String(), []string{"apply", "-f-"})
	f.must(f.Cluster("us").AwaitPods(f.ctx, "adopted", 1))
	check := f.expectSamePods("us", "adopted")
	f.kubectlPrints("us", "", []string{"label", "-nadopted", "deployment/app", "baton.dev/group=adopted"})
	f.must(f.Cluster("eu").ApplyYAML(f.ctx, groupYAML("adopted", "clusters: [eu, us]")))
	f.awaitCondition("eu", "adopted", "FailoverReady", "AwaitingClusters", "us (it is unreachable, or lacks the group)")
	f.must(f.ApplyYAML(f.ctx, groupYAML("adopted", "clusters: [eu, us]")))
	f.must(f.AwaitActive(f.ctx, "adopted", "us"))
	f.kubectlPrints("us", "", []string{"get", "fg", "adopted"}, "us already runs its workloads")
	check()
}

func (f fleet) carryStateOver() {
	const group = "carry"
	scaled := strings.Replace(deployment(group, 1).String(), "  replicas: 1\n", "", 1) + `---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: app, namespace: carry},
 spec: {minReplicas: 1, maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}}}
`
	job := func(name string, seconds int) string {
		return fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: carry, labels: {baton.dev/group: carry}},
 spec: {template: {metadata: {annotations: {sandbox.baton.dev/run-seconds: "%d"}}, spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}
`, name, seconds)
	}
	f.must(f.ApplyYAML(f.ctx, groupYAML(group)))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	f.must(f.ApplyYAML(f.ctx, scaled+workload{kind: "Deployment", name: "halted", group: group, replicas: 2}.String()+job("done", 0)+job("long", 3600)))
	f.kubectlPrints("eu", "", []string{"scale", "-ncarry", "deployment/app", "--replicas=4"})
	f.kubectlPrints("eu", "", []string{"scale", "-ncarry", "deployment/halted", "--replicas=0"})
	f.awaitRunning(group, "eu", 5)
	f.forbidOverlap(group)

	f.awaitFit("us", group, "us")
	order := f.order("us", "action: Switch, group: carry, cluster: us")
	f.awaitCondition("us", group, "FailoverReady", "Stopping", "long")
	f.kubectlPrints("eu", "", []string{"annotate", "pods", "-ncarry", "-ljob-name=long", "--overwrite", "sandbox.baton.dev/run-seconds=0"})
	f.awaitOrder("us", order, v1alpha1.OrderDone)
	f.awaitRunning(group, "us", 4)
	f.kubectlPrints("us", "", []string{"get", "-ncarry", "deployment/app", "deployment/halted", "job/done", "job/long", "-ojsonpath={range .items[*]}{.spec.replicas}{.spec.suspend} {end}"}, "4 0 true true")
	f.awaitScaleAdmission("eu", group)
	f.kubectlPrints("eu", "", []string{"scale", "-ncarry", "deployment/app", "--replicas=5"}, "parked because the group is active in us")
}

func (f fleet) noWritesAtRest() {
	// The last changes of earlier tests may still be written, so any one period with no writes will do.
	f.must(host.Wait(f.ctx, "a period with no writes", func(context.Context) error {
		before := f.writeCounts()
		observeFor(4 * time.Second)
		if after := f.writeCounts(); after != before {
			return fmt.Errorf("the writes went from\n%s\nto\n%s", before, after)
		}
		return nil
	}))
}

// restrictedPod meets the Pod Security level of Baton's namespace.
const restrictedPod = `{"spec": {"serviceAccountName": "baton", "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
	"containers": [{"name": "c", "image": "baton", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`

// writeCounts returns the API servers' own counts of writes to the kinds that Baton may write, Leases aside.
func (f fleet) writeCounts() string {
	f.t.Helper()
	line := regexp.MustCompile(`(?m)^apiserver_request_total\{.*dry_run="".*resource="(deployments|statefulsets|cronjobs|configmaps|events|failover\w+|fleets|mutatingwebhookconfigurations)".*verb="(APPLY|PATCH|POST|PUT|DELETE)".*$`)
	var counts []string
	for _, c := range f.Clusters() {
		metrics, err := c.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(f.ctx)
		f.must(err)
		counts = append(counts, line.FindAllString(string(metrics), -1)...)
	}
	if len(counts) == 0 {
		f.t.Fatal("the API servers' metrics show no writes at all")
	}
	return strings.Join(counts, "\n")
}

// withoutWebhook makes changes that admission never sees, like those from before Baton was installed.
func (f fleet) withoutWebhook(cluster, group string, change func()) {
	f.t.Helper()
	selectByLabel := func(value string) {
		patch := fmt.Sprintf(`[{"op": "replace", "path": "/webhooks/0/objectSelector/matchExpressions/0/key", "value": %q}]`, value)
		f.kubectlPrints(cluster, "", []string{"patch", "mutatingwebhookconfiguration/baton", "--type=json", "-p", patch})
	}
	awaitRefusals := func(want bool) {
		bad := deployment(group, 1)
		bad.annotations = "baton.dev/active-replicas: three"
		f.must(host.Wait(f.ctx, "the API server to notice", func(context.Context) error {
			if out, err := f.kubectl(cluster, bad.String(), "apply", "--dry-run=server", "-f-"); (err != nil) != want {
				return fmt.Errorf("kubectl said %q", out)
			}
			return nil
		}))
	}
	selectByLabel("unused")
	awaitRefusals(false)
	change()
	selectByLabel("baton.dev/group")
	awaitRefusals(true)
}
