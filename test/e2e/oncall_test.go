package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// TestOnCall goes through a day on call: adoption, set-up faults, a drill and an incident.
func TestOnCall(t *testing.T) {
	const group = "payments"
	f := newFleet(t, twoClustersAndWitness)
	eu, us, witness := f.Cluster("eu"), f.Cluster("us"), f.Witness("tiebreak")
	f.start(group, "ttl: "+defaultTTL.String(), `drill: {schedule: "0 0 29 2 *"}`) // A metric needs the schedule.
	f.awaitCondition("us", group, "FailoverReady", "FitStandby", "us")

	f.run("roll replaces the pods that have no guard, within their disruption budget", fleet.rollAdopted)
	f.run("a standby shows the whole fleet", func(f fleet) {
		f.awaitPlugin("us", "status "+group, 0, `3 of 3 voters`, `eu +cluster +Reachable +all`, `tiebreak +witness +Reachable +all`,
			`payments +Running +eu +eu \(1/1 ready\) +us`, `payments +us +Standby +stopped`)
		f.awaitPlugin("us", "status -o json", 0, `"running": \[\s+"eu"\s+\]`, `"problems": \[\]`)
		f.awaitPlugin("us", "doctor", 0, `ok +webhook`, `ok +reach`, `ok +certificates +the first to expire`, `ok +guards`,
			`if eu died, us would start after about 15s at worst \(ttl 10s, and 2s for pods to stop\)`)
		f.awaitPlugin("us", "__complete switch pa", 0, `^payments\n:4`)
		f.awaitCompletion("us", "baton switch payments --to=", "eu\nus\n:4")
	})
	f.run("logs are JSON, and nothing is logged or written at rest", fleet.quietAtRest)
	f.run("rules and panels name only what is served", fleet.monitoringNamesExist)
	f.run("every panel has data in Prometheus", fleet.panelsHaveData)

	f.run("doctor finds set-up faults from either end", func(f fleet) {
		f.must(eu.ApplyYAML(f.ctx, workload{kind: "Deployment", name: "extra", group: group, replicas: 1}.String()))
		f.kubectlPrints("us", "", []string{"patch", "fg", group, "--type=merge", "-p", `{"spec": {"drainTimeout": "2h"}}`})
		f.CutDials(witness, us)
		for _, cluster := range []string{"eu", "us"} {
			f.awaitPlugin(cluster, "doctor", 2, `failure +workloads +payments: us lacks Deployment/payments/extra\n +-> Apply`,
				`warning +specs .* has a different group spec`, `tiebreak cannot reach us.*\n +-> Let TCP pass from tiebreak`)
		}
		f.Heal()
		f.kubectlPrints("eu", "", []string{"delete", "deployment", "extra", "-n", group})
		f.kubectlPrints("us", "", []string{"patch", "fg", group, "--type=merge", "-p", `{"spec": {"drainTimeout": "1h"}}`})
		us.CutWebhook()
		f.awaitPlugin("us", "doctor", 2, `failure +webhook +the API server cannot call the webhook`)
		f.Heal()
		f.awaitPlugin("us", "status --strict", 0)
	})

	f.run("a mistyped group is named from every cluster", fleet.mistypedGroup)
	f.run("a drill, and then the active dies", func(f fleet) {
		awaitWatch := f.watchStatus("eu")
		f.succeeds(f.startSwitch("eu", group, "us"))
		f.awaitPlugin("eu", "history", 0, `payments +eu +us +Order +(<1|\d+)s +[\d.]+m?s +an operator`)
		awaitWatch(`payments +Running +eu `, `payments +Running +us `)
		us.Kill()
		awaitWatch(`payments +FailingOver +us +us\? `, `us has not answered for \d+s\. eu takes over in \d+s`, `us +cluster +Down +unknown`, `Running +eu +eu \(1/1 ready\) +none .* us stopped renewing`)
		f.awaitPlugin("eu", "status", 2, `no member reaches us`, `one more loss ends the quorum`, `could not move now`, `1 failure and 0 warnings`)
		f.awaitPlugin("eu", "history", 0, `payments +us +eu +Lost +(1[4-9]|[2-5]\d|\dm\d+)s +[\d.]+s to [\dm.]+s +us stopped renewing`)
		f.awaitPlugin("us", "status", 1, `add --context`)

		eu.StopAPIServer()
		awaitWatch(`STALE`, `cannot be read`)
		for _, port := range []host.Port{eu.Replicas()[0].PagePort, eu.Replicas()[1].PagePort, witness.PagePort} {
			f.await("the page", func() error {
				text, err := host.Get(f.ctx, "http://"+port.Addr())
				return errors.Join(err, matchAll(text, `us → eu`, `Not heard from`, `cannot reach us`))
			})
		}
	})
}

// awaitCompletion asks the real kubectl, as a shell would.
func (f fleet) awaitCompletion(cluster, line, want string) {
	f.t.Helper()
	c, dir := f.Cluster(cluster), f.t.TempDir()
	for _, name := range []string{"kubectl-baton", "kubectl_complete-baton"} {
		f.must(os.Symlink(f.bin("kubectl-baton"), filepath.Join(dir, name)))
	}
	f.await("completion", func() error {
		cmd := exec.CommandContext(f.ctx, c.Tools.Kubectl, strings.Fields("__complete "+line)...)
		cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + dir, "PATH=" + dir}
		out, err := cmd.Output()
		return errors.Join(err, matchAll(string(out), "^"+want))
	})
}

// watchStatus starts status --watch. Each call of what it returns waits for output newer than the last call's.
func (f fleet) watchStatus(cluster string) (shows func(patterns ...string)) {
	file, seen := filepath.Join(f.t.TempDir(), "watch"), 0
	watch, err := host.Start(file, f.bin("kubectl-baton"), "status", "--watch", "--kubeconfig="+f.Cluster(cluster).Kubeconfig)
	f.must(err)
	f.t.Cleanup(watch.Kill)
	matches := func(patterns ...string) (length int) {
		f.t.Helper()
		f.await("the watch", func() error {
			text, err := os.ReadFile(file)
			length = len(text)
			return errors.Join(err, matchAll(string(text[seen:]), patterns...))
		})
		return length
	}
	matches(`GROUP`)
	return func(patterns ...string) { f.t.Helper(); seen = matches(patterns...) }
}

func (f fleet) quietAtRest() {
	state := func() (logs, versions string) {
		for _, p := range f.processes() {
			logs += must(p.Log())
		}
		for _, c := range f.Clusters() {
			out, err := f.kubectl(c.Name, "", "get", "fleets,failovergroups", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
			f.must(err)
			versions += out + " "
		}
		return logs, versions
	}
	// The last step's effects may still be arriving, so any one quiet period will do.
	f.await("a quiet period", func() error {
		logs, versions := state()
		observeFor(11 * time.Second) // That is longer than the checks' interval.
		if laterLogs, later := state(); laterLogs != logs || later != versions {
			return fmt.Errorf("%d bytes were logged, and the versions went from %s to %s", len(laterLogs)-len(logs), versions, later)
		}
		return nil
	})
	logs, _ := state()
	for line := range strings.Lines(logs) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			f.t.Errorf("this is no structured log line: %s", line)
		}
	}
}

func (f fleet) rollAdopted() {
	const group = "adopted"
	eu, app := f.Cluster("eu"), deployment(group, 2)
	app.kind = "StatefulSet" // Baton would replace a Deployment's pods by itself.
	app.podAnnotations = `sandbox.baton.dev/stop-seconds: "1"`
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, "ttl: "+defaultTTL.String(), "guard: false")))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	f.must(f.ApplyYAML(f.ctx, app.String()))
	f.awaitRunning(group, "eu", 2)
	f.must(f.checkPlugin("eu", "roll "+group, 1, `spec.guard set to false`))
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, "ttl: "+defaultTTL.String(), "guard: true")))
	f.awaitGroup("eu", group, "two rollable pods", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.Workloads.RollablePods) == 2 })
	f.awaitPlugin("us", "doctor", 2, `adopted: pods with no guard in eu: 2\n +-> In eu: kubectl baton roll adopted`)

	budget := func(unavailable int) {
		f.must(eu.ApplyYAML(f.ctx, fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict, namespace: %s},
  spec: {maxUnavailable: %d, selector: {matchLabels: {app: app}}}}`, group, unavailable)))
		f.kubectlPrints("eu", "", []string{"wait", "-n", group, "pdb/strict", "--timeout=3m", fmt.Sprint("--for=jsonpath={.status.disruptionsAllowed}=", unavailable)})
		f.kubectlPrints("eu", "", []string{"wait", "-n", group, "pdb/strict", "--timeout=3m", "--for=jsonpath={.status.expectedPods}=2"})
	}
	untouched := f.expectSamePods("eu", group)
	budget(0)
	f.awaitPlugin("eu", "roll "+group+" --timeout=4s", 1, `waiting to evict .*budget strict`, `timed out after 4s`)
	budget(2)
	f.must(f.checkPlugin("eu", "roll "+group+" --dry-run", 0, `(Would evict adopted/app-.*\n){2}Nothing was changed`))
	untouched()

	generation := func() string {
		return must(f.kubectl("eu", "", "get", "-n", group, "statefulset/app", "-o=jsonpath={.metadata.generation}"))
	}
	before := generation()
	f.must(f.checkPlugin("eu", "roll "+group+" --timeout=3m", 0, `(?s)evicted.*has 2 Ready pods.*evicted.*has 2 Ready pods`, `Replaced 2 pods. This cluster has 0 unguarded`))
	for _, pod := range must(eu.Pods(f.ctx, group)) {
		if pod.Labels["baton.dev/guarded"] != "true" || pod.Status.Phase != corev1.PodRunning {
			f.t.Errorf("%s is %s, with labels %v", pod.Name, pod.Status.Phase, pod.Labels)
		}
	}
	if generation() != before {
		f.t.Error("the StatefulSet was changed")
	}
}

func (f fleet) mistypedGroup() {
	typo := strings.Replace(workload{kind: "Deployment", name: "refunds", group: "payments", replicas: 1}.String(), "group: payments", "group: paymnets", 1)
	f.must(f.Cluster("eu").ApplyYAML(f.ctx, typo))
	for cluster, command := range map[string]string{"eu": "doctor", "us": "status"} {
		f.awaitPlugin(cluster, command, 2, `failure +groups +Deployment/payments/refunds is labelled for group paymnets, which does not exist in eu`, `nearest existing group is payments`)
	}
	f.kubectlPrints("eu", "", []string{"delete", "deployment", "refunds", "-n", "payments"})
	f.awaitPlugin("us", "status --strict", 0)
}
