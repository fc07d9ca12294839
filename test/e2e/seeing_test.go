package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// TestSeeing goes through a day on call: adoption, set-up faults, a drill and an incident.
func TestSeeing(t *testing.T) {
	const group = "payments"
	f := newFleet(t, pair)
	eu, us, witness := f.Cluster("eu"), f.Cluster("us"), f.Witness("tiebreak")
	f.start(group, "ttl: 10s")
	f.awaitCondition("us", group, "FailoverReady", "FitStandby", "us")

	f.run("roll", fleet.rollAdopted)
	f.run("a standby shows the whole fleet", func(f fleet) {
		f.sees("us", "status "+group, 0, `3 of 3 voters`, `eu +cluster +Reachable +all`, `tiebreak +witness +Reachable +all`,
			`payments +Running +eu +eu \(1/1 ready\) +us`, `payments +us +Standby +stopped`)
		f.sees("us", "status -o json", 0, `"running": \[\s+"eu"\s+\]`, `"problems": \[\]`)
		f.sees("us", "doctor", 0, `ok +webhook`, `ok +reach`, `ok +certificates +the first to expire`, `ok +guards`,
			`if eu died, us would start after about 15s at worst \(ttl 10s, and 2s for pods to stop\)`)
		f.sees("us", "__complete switch pa", 0, `^payments\n:4`)
		f.completes("us", "baton switch payments --to=", "eu\nus\n:4")
	})
	f.run("logs are JSON, and nothing is logged or written at rest", fleet.quietAtRest)
	f.run("rules and panels name only what is served", fleet.monitoringNamesExist)
	f.run("every panel has data in Prometheus", fleet.panelsHaveData)

	f.run("W11: doctor finds set-up faults from either end", func(f fleet) {
		f.must(eu.ApplyYAML(f.ctx, workload{kind: "Deployment", name: "extra", group: group, replicas: 1}.String()))
		f.says("us", "", []string{"patch", "fg", group, "--type=merge", "-p", `{"spec": {"drainTimeout": "2h"}}`})
		f.CutDials(witness, us)
		for _, cluster := range []string{"eu", "us"} {
			f.sees(cluster, "doctor", 2, `failure +workloads +payments: us lacks Deployment/payments/extra\n +-> Apply`,
				`warning +specs .* has a different group spec`, `tiebreak cannot reach us.*\n +-> Let TCP pass from tiebreak`)
		}
		f.Heal()
		f.says("eu", "", []string{"delete", "deployment", "extra", "-n", group})
		f.says("us", "", []string{"patch", "fg", group, "--type=merge", "-p", `{"spec": {"drainTimeout": "1h"}}`})
		us.CutWebhook()
		f.sees("us", "doctor", 2, `failure +webhook +the API server cannot call the webhook`)
		f.Heal()
		f.sees("us", "status --strict", 0)
	})

	f.run("a mistyped group is named from every cluster", fleet.mistypedGroup)
	f.run("a drill, and then the active dies", func(f fleet) {
		watched := f.watchStatus("eu")
		f.succeeds(f.startSwitch("eu", group, "us"))
		f.sees("eu", "history", 0, `payments +eu +us +Order +(<1|\d+)s +[\d.]+m?s +an operator`)
		watched(`payments +Running +eu `, `payments +Running +us `)
		us.Kill()
		watched(`payments +FailingOver +us +us\? `, `us has not answered for \d+s\. eu takes over in \d+s`, `us +cluster +Down +unknown`, `Running +eu +eu \(1/1 ready\) +none .* us stopped renewing`)
		f.sees("eu", "status", 2, `no member reaches us`, `one more loss ends the quorum`, `could not move now`, `1 failure and 0 warnings`)
		f.sees("eu", "history", 0, `payments +us +eu +Lost +(1[4-9]|[2-5]\d|\dm\d+)s +[\d.]+s to [\dm.]+s +us stopped renewing`)
		f.sees("us", "status", 1, `add --context`)

		eu.StopAPIServer()
		watched(`STALE`, `cannot be read`)
		for _, port := range []host.Port{eu.Replicas()[0].PagePort, eu.Replicas()[1].PagePort, witness.PagePort} {
			f.await("the page", func() error {
				text, err := host.Get(f.ctx, "http://"+port.Addr())
				return errors.Join(err, lacks(text, `us → eu`, `Not heard from`, `cannot reach us`))
			})
		}
	})
}

func lacks(text string, patterns ...string) error {
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("%q does not match:\n%s", pattern, text)
		}
	}
	return nil
}

// ends runs a command line of the plugin, and fails unless it has the exit code and matches each pattern.
func (f fleet) ends(cluster, line string, code int, patterns ...string) error {
	out, err := f.launch(cluster, "", f.bin("kubectl-baton"), strings.Fields(line)...)()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != code || !ok && (err != nil || code != 0) {
		return errors.Join(fmt.Errorf("want exit code %d:\n%s", code, out), errors.Unwrap(err))
	}
	return lacks(out, patterns...)
}

// sees waits until a command that only reads ends so.
func (f fleet) sees(cluster, line string, code int, patterns ...string) {
	f.t.Helper()
	f.await(line+" in "+cluster, func() error { return f.ends(cluster, line, code, patterns...) })
}

// completes asks the real kubectl, as a shell would.
func (f fleet) completes(cluster, line, want string) {
	f.t.Helper()
	c, dir := f.Cluster(cluster), f.t.TempDir()
	for _, name := range []string{"kubectl-baton", "kubectl_complete-baton"} {
		f.must(os.Symlink(f.bin("kubectl-baton"), filepath.Join(dir, name)))
	}
	f.await("completion", func() error {
		cmd := exec.CommandContext(f.ctx, c.Tools.Kubectl, strings.Fields("__complete "+line)...)
		cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + dir, "PATH=" + dir}
		out, err := cmd.Output()
		return errors.Join(err, lacks(string(out), "^"+want))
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
			return errors.Join(err, lacks(string(text[seen:]), patterns...))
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
	// The last step's effects may still be arriving, so any one quiet spell will do.
	f.await("a quiet spell", func() error {
		logs, versions := state()
		time.Sleep(11 * time.Second) // It outlasts the checks' interval.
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
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, "ttl: 10s", "guard: false")))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	f.must(f.ApplyYAML(f.ctx, app.String()))
	f.awaitRunning(group, "eu", 2)
	f.must(f.ends("eu", "roll "+group, 1, `spec.guard set to false`))
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, "ttl: 10s", "guard: true")))
	f.awaitGroup("eu", group, "two rollable pods", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.Workloads.RollablePods) == 2 })
	f.sees("us", "doctor", 2, `adopted: pods with no guard in eu: 2\n +-> In eu: kubectl baton roll adopted`)

	budget := func(unavailable int) {
		f.must(eu.ApplyYAML(f.ctx, fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict, namespace: %s},
  spec: {maxUnavailable: %d, selector: {matchLabels: {app: app}}}}`, group, unavailable)))
		f.says("eu", "", []string{"wait", "-n", group, "pdb/strict", "--timeout=3m", fmt.Sprint("--for=jsonpath={.status.disruptionsAllowed}=", unavailable)})
		f.says("eu", "", []string{"wait", "-n", group, "pdb/strict", "--timeout=3m", "--for=jsonpath={.status.expectedPods}=2"})
	}
	untouched := f.undisturbed("eu", group)
	budget(0)
	f.sees("eu", "roll "+group+" --timeout=4s", 1, `waiting to evict .*budget strict`, `timed out after 4s`)
	budget(2)
	f.must(f.ends("eu", "roll "+group+" --dry-run", 0, `(Would evict adopted/app-.*\n){2}Nothing was changed`))
	untouched()

	generation := func() string {
		return must(f.kubectl("eu", "", "get", "-n", group, "statefulset/app", "-o=jsonpath={.metadata.generation}"))
	}
	before := generation()
	f.must(f.ends("eu", "roll "+group+" --timeout=3m", 0, `(?s)evicted.*has 2 Ready pods.*evicted.*has 2 Ready pods`, `Replaced 2 pods. This cluster has 0 unguarded`))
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
		f.sees(cluster, command, 2, `failure +groups +Deployment/payments/refunds is labelled for group paymnets, which does not exist in eu`, `nearest existing group is payments`)
	}
	f.says("eu", "", []string{"delete", "deployment", "refunds", "-n", "payments"})
	f.sees("us", "status --strict", 0)
}
