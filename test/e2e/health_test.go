package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/tools"
)

// probe is a user's probe service, which fails for the clusters that a test names.
type probe struct {
	url     string
	mu      sync.Mutex
	failing map[string][]string
}

func newProbe(t *testing.T) *probe {
	t.Helper()
	p := &probe{failing: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if slices.Contains(p.failing[r.URL.Path], r.Header.Get("Baton-Cluster")) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"message": "the database is down%s"}`, strings.Repeat(", and it says so at length", 500))
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// check is a line of a group's spec. It fails after two runs, a second apart.
func (p *probe) check(path string) string {
	return fmt.Sprintf(`checks: [{name: app, interval: 1s, failureThreshold: 2, successThreshold: 1, http: {url: "%s/%s"}}]`, p.url, path)
}

func (p *probe) fail(path string, clusters ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failing["/"+path] = clusters
}

func TestHealth(t *testing.T) {
	f := newFleet(t, pair)
	eu, us, probe := f.Cluster("eu"), f.Cluster("us"), newProbe(t)

	f.run("D5: a failing check moves the group once, however it flaps, and the move can be explained and replayed", func(f fleet) {
		f.start("d5", probe.check("d5"), "damping: {minInterval: 0s}")
		f.neverTwo("d5")
		f.awaitFit("eu", "d5", "us")
		failed := time.Now()
		probe.fail("d5", "eu")
		f.awaitRestored("us", "d5")
		f.t.Logf("restored %.1f s after the probe began to fail; the check's threshold is 2 runs, 1 s apart", time.Since(failed).Seconds())
		f.awaitRunning("d5", "us", 2)
		f.contains(f.baton("explain", "d5", "--kubeconfig", us.Kubeconfig), "the database is down", "active and healthy")

		saved := filepath.Join(f.t.TempDir(), "group.yaml")
		f.must(os.WriteFile(saved, []byte(must(f.kubectl("eu", "", "get", "fg", "d5", "-oyaml"))), 0o600))
		f.contains(f.baton("policy", "eval", "--input", saved), "Active: us")

		check := f.undisturbed("us", "d5")
		for range 2 {
			probe.fail("d5")
			f.awaitFit("us", "d5", "eu")
			probe.fail("d5", "eu")
			f.awaitCondition("us", "d5", "FailoverReady", "NoFitStandby", "")
		}
		check()
	})

	f.run("D1: a dependency that fails everywhere moves nothing, and raises the alarm", func(f fleet) {
		// The standby's own timer never fires, so it is always the last to notice.
		f.start("d1", fmt.Sprintf(`checks: [{name: app, clusters: [eu], interval: 1s, failureThreshold: 1, http: {url: "%[1]s/d1"}}, {name: app, interval: 10m, http: {url: "%[1]s/d1"}}]`, probe.url))
		check := f.undisturbed("eu", "d1")
		f.awaitFit("eu", "d1", "us")
		probe.fail("d1", "eu", "us")
		f.awaitCondition("us", "d1", "Healthy", "Unhealthy", "the database is down")
		f.awaitCondition("eu", "d1", "FailoverReady", "NoFitStandby", "eu is unhealthy, and stays")
		f.awaitMetric(f.speaker(eu), 0, "baton_group_healthy", "group=d1")
		f.says("eu", "", []string{"get", "events", "--field-selector=type=Warning,involvedObject.name=d1"}, "Unhealthy")
		time.Sleep(3 * time.Second)
		check()
	})

	f.run("D1: nor does it when the standby is the first to see it recover", func(f fleet) {
		spec := `checks: [{name: app, clusters: [us], interval: 1s, failureThreshold: 1, http: {url: "%[1]s/back"}}, {name: app, interval: 10m, failureThreshold: 1, http: {url: "%[1]s/back"}}]`
		f.start("back")
		check := f.undisturbed("eu", "back")
		probe.fail("back", "eu", "us")
		for _, c := range []string{"us", "eu"} {
			f.must(f.Cluster(c).ApplyYAML(f.ctx, groupYAML("back", fmt.Sprintf(spec, probe.url))))
			f.awaitCondition("eu", "back", "FailoverReady", "NoFitStandby", "")
		}
		f.awaitCondition("us", "back", "Healthy", "Unhealthy", "")
		probe.fail("back")
		f.awaitFit("eu", "back", "us")
		time.Sleep(3 * time.Second)
		check()
	})

	f.run("D2: whatever Prometheus fails to say is Unknown, with the cause, and moves nothing", func(f fleet) {
		url, prometheus := startPrometheus(f.t)
		queries := map[string]string{
			"no_such_series": "no data", "vector(0) / 0": "NaN", "vector(1) / 0": "Inf", "rate(": "parse error",
			`label_replace(vector(1), "a", "1", "", "") or label_replace(vector(1), "a", "2", "", "")`: "2 series", "vector(1)": "refused",
		}
		var checks []string
		for query := range queries {
			checks = append(checks, fmt.Sprintf(`{name: q%d, clusters: [eu], when: Active, interval: 1s, failureThreshold: 1, prometheus: {url: %q, query: %q, min: 0.95}}`, len(checks), url, query))
		}
		f.start("d2", "checks: ["+strings.Join(checks, ", ")+"]")
		check := f.undisturbed("eu", "d2")
		unknown := func(cause string) {
			f.awaitGroup("us", "d2", "an Unknown check that says "+cause, func(s v1alpha1.FailoverGroupStatus) bool {
				return len(s.Clusters) == 2 && len(s.Clusters[0].Unhealthy) == 0 && slices.ContainsFunc(s.Clusters[0].Checks, func(c v1alpha1.CheckStatus) bool {
					return c.Result == "Unknown" && strings.Contains(c.Message, cause)
				})
			})
		}
		for query, cause := range queries {
			if query != "vector(1)" {
				unknown(cause)
			}
		}
		prometheus.Kill()
		unknown(queries["vector(1)"])
		time.Sleep(3 * time.Second)
		check()
	})

	f.run("D6 and D8: workloads that never turn ready use up the attempts, which survive a restart", func(f fleet) {
		broken := deployment("d6", 1)
		broken.podAnnotations = `sandbox.baton.dev/ready: "false"`
		f.must(f.ApplyYAML(f.ctx, groupYAML("d6", "readyTimeout: 3s", "damping: {minInterval: 0s, attempts: 2}")+broken.String()))
		f.neverTwo("d6")
		spent := func(s v1alpha1.FailoverGroupStatus) bool {
			return len(s.History) == 3 && s.History[1].To == "us" && s.History[0].To == "eu" && *s.AttemptsLeft == 0 && strings.Contains(s.Blocked, "already moved the group 2 times")
		}
		f.awaitGroup("us", "d6", "a move there and back, and no more", spent)
		f.must(eu.RollingRestart(f.ctx))
		f.awaitMetric(f.speaker(eu), 1, "baton_group_blocked", "group=d6", "reason=BudgetSpent")
		f.awaitGroup("eu", "d6", "the same after a restart", spent)

		// The mended copy must not have to beat the short timeout.
		f.must(us.ApplyYAML(f.ctx, groupYAML("d6", "damping: {minInterval: 0s, attempts: 2}")+deployment("d6", 1).String()))
		f.awaitOrder("us", f.order("us", "action: Reset, group: d6"), v1alpha1.OrderDone)
		f.awaitRunning("d6", "us", 1)
	})

	f.run("Observe reports what it would park and changes nothing, until it is enforced", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, groupYAML("watched", "mode: Observe")))
		f.must(f.AwaitActive(f.ctx, "watched", "eu"))
		f.must(us.AwaitPhase(f.ctx, "watched", "Standby"))
		f.must(us.ApplyYAML(f.ctx, deployment("watched", 1).String()))
		f.must(us.AwaitPods(f.ctx, "watched", 1))
		check := f.undisturbed("us", "watched")
		f.awaitGroup("us", "watched", "what it would park", func(s v1alpha1.FailoverGroupStatus) bool {
			return s.Workloads != nil && slices.Equal(s.Workloads.WouldPark, []string{"Deployment/watched/app"})
		})
		f.must(f.ApplyYAML(f.ctx, groupYAML("watched", "mode: Enforce")))
		f.must(f.AwaitActive(f.ctx, "watched", "us"))
		check()
		f.refuses("us", groupYAML("watched", "mode: Observe"), "cannot go back to Observe")
	})

	f.run("D4: a cluster where only host-network pods are ready loses its groups", func(f fleet) {
		f.start("cni", "checks: [{name: pods, interval: 1s, failureThreshold: 2, pods: {}}]")
		f.awaitFit("eu", "cni", "us")
		f.says("eu", "", []string{"run", "agent", "--image=agent", `--overrides={"spec": {"hostNetwork": true}}`})
		f.says("eu", "", []string{"run", "web", "--image=web"})
		for _, namespace := range []string{"default", "cni", "d1", "back", "d2"} {
			f.says("eu", "", []string{"annotate", "pods", "-n" + namespace, "--field-selector=metadata.name!=agent", "sandbox.baton.dev/ready=false"})
		}
		f.awaitRunning("cni", "us", 2)
		f.says("us", "", []string{"get", "fg", "cni"}, "check pods failed")
		f.says("eu", "", []string{"delete", "pods", "agent", "web"})
	})

	f.run("D4: a cluster whose API server is fine but whose nodes are not loses its groups", func(f fleet) {
		f.start("d4", "clusters: [eu, us]", "checks: [{name: pods, disabled: true}, {name: nodes, interval: 1s, failureThreshold: 2, nodes: {}}]")
		f.awaitFit("eu", "d4", "us")
		f.must(eu.SetNodesReady(f.ctx, false))
		f.must(us.AwaitPods(f.ctx, "d4", 2))
		f.awaitGroup("us", "d4", "the cause", func(s v1alpha1.FailoverGroupStatus) bool { return strings.Contains(s.Reason, "eu is unhealthy") })
		if got := *f.deployment("eu", "d4").Spec.Replicas; got != 0 {
			f.t.Errorf("eu was left with %d replicas", got)
		}
	})
}

// baton runs bin/kubectl-baton.
func (f fleet) baton(args ...string) string {
	f.t.Helper()
	out, err := exec.CommandContext(f.ctx, "../../bin/kubectl-baton", args...).CombinedOutput()
	if err != nil {
		f.t.Fatalf("kubectl baton %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func startPrometheus(t *testing.T) (url string, process *host.Process) {
	t.Helper()
	program, dir := tools.Optional(t, "prometheus"), t.TempDir()
	var port host.Port
	if err := host.Claim(&port); err != nil {
		t.Fatal(err)
	}
	process = must(host.Start(dir+"/log", program, "--web.listen-address="+port.Addr(), "--config.file="+os.DevNull, "--storage.tsdb.path="+dir))
	t.Cleanup(process.Kill)
	url = "http://" + port.Addr()
	if err := process.Await(t.Context(), host.Answers(url+"/-/ready")); err != nil {
		t.Fatal(err)
	}
	return url, process
}
