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
	"github.com/baton-k8s/baton/test/sandbox"
)

var (
	apply    = []string{"apply", "-f-"}
	applySSA = []string{"apply", "--server-side", "-f-"}
)

// pair is the commonest fleet.
var pair = sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"tiebreak"}}

func TestWorkloads(t *testing.T) {
	f := newFleet(t, pair)

	f.run("W1: what was applied while parked is what runs, however often it is parked", func(f fleet) {
		f.start("w1")
		f.neverTwo("w1")
		f.must(f.ApplyYAML(f.ctx, deployment("w1", 5).String()))
		for _, to := range []string{"us", "eu", "us"} {
			f.switchTo("w1", to)
			f.awaitRunning("w1", to, 5)
		}
	})

	f.run("W2: server-side apply has no conflict and no diff after a park or a restore", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, groupYAML("w2")))
		f.must(f.AwaitActive(f.ctx, "w2", "eu"))
		for i, to := range []string{"", "us", "eu"} {
			if to != "" {
				f.switchTo("w2", to)
				f.awaitRunning("w2", to, i+1)
			}
			manifest := deployment("w2", i+2).String()
			for _, c := range f.Clusters() {
				f.says(c.Name, manifest, applySSA)
				f.awaitRollout(c.Name, "w2")
				f.says(c.Name, manifest, []string{"diff", "--server-side", "-f-"})
			}
		}
		f.awaitRunning("w2", "eu", 4)
	})

	f.run("W3: scaling a standby starts nothing, says why, and counts after a takeover", func(f fleet) {
		f.start("w3")
		f.neverTwo("w3")
		f.awaitScaleEntry("us", "w3")
		f.says("us", "", []string{"scale", "-nw3", "deployment/app", "--replicas=5"}, "parked because the group is active in eu")
		f.awaitRunning("w3", "eu", 2)
		f.switchTo("w3", "us")
		f.awaitRunning("w3", "us", 5)
	})

	f.run("W7: a StatefulSet that would lose its volumes is refused, and one that predates Baton has its pods held", func(f fleet) {
		safe := workload{kind: "StatefulSet", name: "db", group: "w7", replicas: 1}
		risky := safe
		risky.spec = []string{"persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"}
		f.start("w7")
		f.refuses("us", risky.String(), "whenScaled")
		f.says("us", safe.String(), apply)
		f.refuses("us", risky.String(), "whenScaled")

		risky.name = "old"
		f.withoutWebhook("us", func() { f.says("us", risky.String(), apply) })
		f.awaitCondition("us", "w7", "Enforced", "CannotPark", "StatefulSet/w7/old")
		f.must(f.Cluster("us").AwaitPods(f.ctx, "w7", 0))
		f.says("us", "", strings.Fields("-n w7 get statefulset old -o jsonpath=replicas={.spec.replicas}"), "replicas=1")
	})

	f.run("W10: an unknown group parks only what is new, and bad annotations are refused", func(f fleet) {
		f.says("eu", "", []string{"create", "namespace", "w10"})
		old := workload{kind: "Deployment", name: "old", group: "w10", replicas: 1, unlabelled: true}
		f.says("eu", old.String(), apply)
		f.must(f.Cluster("eu").AwaitPods(f.ctx, "w10", 1))
		pods := f.podIDs("eu", "w10")
		old.unlabelled = false
		f.says("eu", old.String()+deployment("w10", 2).String(), apply, "there is no FailoverGroup w10", "the nearest name is w1")
		if got := *f.deployment("eu", "w10").Spec.Replicas; got != 0 || f.podIDs("eu", "w10") != pods {
			f.t.Errorf("the new Deployment has %d replicas, and the pods are %s", got, f.podIDs("eu", "w10"))
		}
		floored := deployment("w1", 1)
		for _, bad := range []string{"three", "-1", ""} {
			floored.annotations = fmt.Sprintf("baton.dev/active-replicas: %q", bad)
			f.refuses("us", floored.String(), "baton.dev/active-replicas", "must be")
		}
		floored.annotations = `baton.dev/active-replicas: " 3"`
		f.says("us", floored.String(), apply)
		f.awaitRunning("w1", "us", 3)
	})

	f.run("W16: the only running copy cannot be labelled on a standby", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, groupYAML("w16")))
		f.must(f.Cluster("us").AwaitPhase(f.ctx, "w16", "Standby"))
		app := deployment("w16", 1)
		app.unlabelled = true
		f.says("us", app.String(), apply)
		f.must(f.Cluster("us").AwaitPods(f.ctx, "w16", 1))
		pods := f.podIDs("us", "w16")
		app.unlabelled = false
		f.refuses("us", app.String(), "would park the only copy", "switch")
		f.switchTo("w16", "us")
		f.says("us", app.String(), apply)
		f.awaitRunning("w16", "us", 1)
		if now := f.podIDs("us", "w16"); now != pods {
			f.t.Errorf("adoption restarted the pods: %s became %s", pods, now)
		}
	})

	f.run("a new group goes to the cluster that runs its workloads, and does not restart their only pod", func(f fleet) {
		app := deployment("adopted", 1)
		app.unlabelled = true
		f.says("us", "", []string{"create", "namespace", "adopted"})
		f.says("us", app.String(), apply)
		f.must(f.Cluster("us").AwaitPods(f.ctx, "adopted", 1))
		check := f.undisturbed("us", "adopted")
		f.says("us", "", []string{"label", "-nadopted", "deployment/app", "baton.dev/group=adopted"})
		f.must(f.Cluster("eu").ApplyYAML(f.ctx, groupYAML("adopted", "clusters: [eu, us]")))
		f.awaitCondition("eu", "adopted", "FailoverReady", "AwaitingClusters", "us (it is unreachable, or lacks the group)")
		f.must(f.ApplyYAML(f.ctx, groupYAML("adopted", "clusters: [eu, us]")))
		f.must(f.AwaitActive(f.ctx, "adopted", "us"))
		f.says("us", "", []string{"get", "fg", "adopted"}, "us already runs its workloads")
		check()
	})

	f.run("W17: a parked workload that is recreated from its own YAML keeps its count", func(f fleet) {
		f.start("w17")
		saved, err := f.kubectl("us", "", "get", "-nw17", "deployment/app", "-oyaml")
		f.must(err)
		f.says("us", "", []string{"delete", "-nw17", "deployment/app"})
		f.says("us", regexp.MustCompile(`(?m)^  resourceVersion: .*\n`).ReplaceAllString(saved, ""), []string{"create", "-f-"})
		f.switchTo("w17", "us")
		f.awaitRunning("w17", "us", 2)
	})

	f.run("W4, W5, J4 and J6: what only the active knows crosses over, and a running Job is waited for by name", func(f fleet) {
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
		f.says("eu", "", []string{"scale", "-ncarry", "deployment/app", "--replicas=4"})
		f.says("eu", "", []string{"scale", "-ncarry", "deployment/halted", "--replicas=0"})
		f.awaitRunning(group, "eu", 5)
		f.neverTwo(group)

		f.awaitFit("us", group, "us")
		order := f.order("us", "action: Switch, group: carry, cluster: us")
		f.awaitCondition("us", group, "FailoverReady", "Stopping", "long")
		f.says("eu", "", []string{"annotate", "pods", "-ncarry", "-ljob-name=long", "--overwrite", "sandbox.baton.dev/run-seconds=0"})
		f.awaitOrder("us", order, v1alpha1.OrderDone)
		f.awaitRunning(group, "us", 4)
		f.says("us", "", []string{"get", "-ncarry", "deployment/app", "deployment/halted", "job/done", "job/long", "-ojsonpath={range .items[*]}{.spec.replicas}{.spec.suspend} {end}"}, "4 0 true true")
	})

	f.run("at rest Baton writes nothing but the speaker's Lease", func(f fleet) {
		// A writer that never rests fails this; the last changes of the tests above do not.
		f.must(host.Wait(f.ctx, "a spell with no writes", func(context.Context) error {
			before := f.writes()
			time.Sleep(4 * time.Second)
			if after := f.writes(); after != before {
				return fmt.Errorf("the writes went from\n%s\nto\n%s", before, after)
			}
			return nil
		}))
	})

	f.run("W12: with Baton down, only labelled workloads are refused", func(f fleet) {
		for _, r := range f.Cluster("eu").Replicas() {
			r.Kill()
		}
		plain := workload{kind: "Deployment", name: "plain", group: "w1", replicas: 1, unlabelled: true}
		f.says("eu", plain.String(), apply)
		f.says("eu", "", []string{"scale", "-nw1", "deployment/plain", "--replicas=2"})
		f.must(f.Cluster("eu").AwaitPods(f.ctx, "w1", 2))
		f.says("eu", "", []string{"run", "-nbaton-system", "replacement", "--image=baton", "--dry-run=server", "--overrides=" + restricted})
		f.refuses("eu", deployment("w1", 9).String(), "failed calling webhook")
	})
}

const restricted = `{"spec": {"serviceAccountName": "baton", "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
	"containers": [{"name": "c", "image": "baton", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`

// writes returns the API servers' own counts of writes to the kinds that Baton may write, Leases aside.
func (f fleet) writes() string {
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

// awaitScaleEntry waits until the API server sends a namespace's scale requests to Baton, which asks for that once it has a workload there.
func (f fleet) awaitScaleEntry(cluster, group string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, "the webhook to cover /scale", func(context.Context) error {
		out, err := f.kubectl(cluster, "", "scale", "-n"+group, "deployment/app", "--replicas=7", "--dry-run=server")
		if err == nil && !strings.Contains(out, "parked") {
			err = fmt.Errorf("kubectl said %q", out)
		}
		return err
	}))
}

// withoutWebhook makes changes that admission never sees, as those from before Baton was installed.
func (f fleet) withoutWebhook(cluster string, change func()) {
	f.t.Helper()
	policy := func(value string) {
		patch := fmt.Sprintf(`[{"op": "replace", "path": "/webhooks/0/objectSelector/matchExpressions/0/key", "value": %q}]`, value)
		f.says(cluster, "", []string{"patch", "mutatingwebhookconfiguration/baton", "--type=json", "-p", patch})
	}
	admitted := func(want bool) {
		bad := deployment("w7", 1)
		bad.annotations = "baton.dev/active-replicas: three"
		f.must(host.Wait(f.ctx, "the API server to notice", func(context.Context) error {
			if out, err := f.kubectl(cluster, bad.String(), "apply", "--dry-run=server", "-f-"); (err != nil) != want {
				return fmt.Errorf("kubectl said %q", out)
			}
			return nil
		}))
	}
	policy("unused")
	admitted(false)
	change()
	policy("baton.dev/group")
	admitted(true)
}

func policyYAML(name, rules string) string {
	return fmt.Sprintf("---\n{apiVersion: baton.dev/v1alpha1, kind: FailoverPolicy, metadata: {name: %s}, spec: {rego: %q}}\n", name, "package baton\n\n"+rules+"\n")
}

func TestPolicies(t *testing.T) {
	f := newFleet(t, pair)

	f.run("D11: a bad policy is refused at apply, with its line and cause", func(f fleet) {
		for rules, cause := range map[string]string{
			`unhealthy contains "x" if input.cheks.a.value < 1`:                       "input.cheks",
			`unhealthy contains "x" if http.send({"method": "GET", "url": "x"}).body`: "http.send",
			`unhealthy contains "x" if time.now_ns() > 0`:                             "time.now_ns",
			`unhealthy[msg] { msg := "x" }`:                                           "if",
			`placement := 7`:                                                          "placement",
		} {
			f.refuses("eu", policyYAML("bad", rules), "line 3", cause)
		}
	})

	f.run("a policy replaces placement, and a change to it needs no restart", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["eu", "us"]`)))
		f.start("placed", "policy: pick", "damping: {minInterval: 0s}")
		f.neverTwo("placed")
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["us", "eu"]`)))
		f.awaitRunning("placed", "us", 2)
	})

	f.run("a policy extends health", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, policyYAML("pick", `unhealthy contains "the drill says so" if input.cluster.name == "us"`)))
		f.awaitRunning("placed", "eu", 2)
		f.says("us", "", []string{"get", "fg", "placed"}, "us is unhealthy: the drill says so")
	})

	f.run("D11: a policy that fails at run time, never ends or is deleted moves nothing, and says why", func(f fleet) {
		check := f.undisturbed("eu", "placed")
		for _, c := range []struct{ rules, cause string }{
			{`placement := [sprintf("%v", [1 / 0]) | input.group.name == "placed"] if input.group.name == "placed"`, "divide by zero"},
			{"placement := [\"us\"] if {\n\tinput.group.name == \"placed\"\n\tr := numbers.range(1, 1000)\n\tcount([1 | some a in r; some b in r; some c in r; a + b + c < 0]) == 0\n}", "line"},
		} {
			f.must(f.ApplyYAML(f.ctx, policyYAML("pick", c.rules)))
			f.awaitGroup("eu", "placed", "a policy error", func(s v1alpha1.FailoverGroupStatus) bool { return strings.Contains(s.Blocked, "policy fails") })
			f.awaitCondition("eu", "placed", "PolicyValid", "PolicyError", c.cause)
		}
		for _, c := range f.Clusters() {
			f.says(c.Name, "", []string{"delete", "failoverpolicy", "pick"})
			f.awaitCondition(c.Name, "placed", "PolicyValid", "PolicyError", "pick")
		}
		check()
	})

	f.run("clusterSelector picks the clusters, and one that matches nothing stops nothing", func(f fleet) {
		f.Cluster("us").Labels = map[string]string{"tier": "gold"}
		f.must(f.ApplyFleet(f.ctx))
		f.must(f.ApplyYAML(f.ctx, groupYAML("selected", "clusterSelector: {matchLabels: {tier: gold}}")+deployment("selected", 2).String()))
		f.awaitRunning("selected", "us", 2)
		check := f.undisturbed("us", "selected")
		f.must(f.ApplyYAML(f.ctx, groupYAML("selected", "clusterSelector: {matchLabels: {tier: typo}}")))
		f.awaitCondition("us", "selected", "SpecValid", "Invalid", "matches none")
		f.awaitCondition("us", "selected", "FailoverReady", "NoClusters", "")
		check()
	})
}
