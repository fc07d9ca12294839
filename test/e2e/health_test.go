package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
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
	f := newFleet(t, twoClustersAndWitness)
	eu, us, probe := f.Cluster("eu"), f.Cluster("us"), newProbe(t)

	f.runConcurrently(map[string]func(fleet){
		"a failing check moves the group once, however it flaps, and the move can be explained and replayed": func(f fleet) {
			f.start("flapping", probe.check("flapping"), "damping: {minInterval: 0s}")
			f.forbidOverlap("flapping")
			f.awaitFit("eu", "flapping", "us")
			failed := time.Now()
			probe.fail("flapping", "eu")
			f.awaitRestored("us", "flapping")
			f.t.Logf("restored %.1f s after the probe began to fail; the check's threshold is 2 runs, 1 s apart", time.Since(failed).Seconds())
			f.awaitRunning("flapping", "us", 2)
			f.succeeds(f.launch("us", "", f.bin("kubectl-baton"), "explain", "flapping"), "the database is down", "active and healthy")

			saved := filepath.Join(f.t.TempDir(), "group.yaml")
			f.must(os.WriteFile(saved, []byte(must(f.kubectl("eu", "", "get", "fg", "flapping", "-oyaml"))), 0o600))
			f.succeeds(f.launchPlugin("", "policy eval --input", saved), "Active: us")

			check := f.expectSamePods("us", "flapping")
			for range 2 {
				probe.fail("flapping")
				f.awaitFit("us", "flapping", "eu")
				probe.fail("flapping", "eu")
				f.awaitCondition("us", "flapping", "FailoverReady", "NoFitStandby", "")
			}
			check()
		},

		"a dependency that fails everywhere moves nothing, and raises the alarm": func(f fleet) {
			// The standby's own timer never fires, so it is always the last to notice.
			f.start("shared", fmt.Sprintf(`checks: [{name: app, clusters: [eu], interval: 1s, failureThreshold: 1, http: {url: "%[1]s/shared"}}, {name: app, interval: 10m, http: {url: "%[1]s/shared"}}]`, probe.url))
			check := f.expectSamePods("eu", "shared")
			f.awaitFit("eu", "shared", "us")
			probe.fail("shared", "eu", "us")
			f.awaitCondition("us", "shared", "Healthy", "Unhealthy", "the database is down")
			f.awaitCondition("eu", "shared", "FailoverReady", "NoFitStandby", "eu is unhealthy, and stays")
			f.awaitMetric(f.leader(eu), 0, "baton_group_healthy", "group=shared")
			f.await("the event, which is written after the status", func() error {
				return matchAll(must(f.kubectl("eu", "", "get", "events", "--field-selector=type=Warning,involvedObject.name=shared")), "Unhealthy")
			})
			observeFor(reactionTime)
			check()
		},

		"a shared dependency that the standby is the first to see recover moves nothing": func(f fleet) {
			spec := `checks: [{name: app, clusters: [us], interval: 1s, failureThreshold: 1, http: {url: "%[1]s/recovering"}}, {name: app, interval: 10m, failureThreshold: 1, http: {url: "%[1]s/recovering"}}]`
			f.start("recovering")
			check := f.expectSamePods("eu", "recovering")
			probe.fail("recovering", "eu", "us")
			for _, c := range []string{"us", "eu"} {
				f.must(f.Cluster(c).ApplyYAML(f.ctx, groupYAML("recovering", fmt.Sprintf(spec, probe.url))))
				f.awaitCondition("eu", "recovering", "FailoverReady", "NoFitStandby", "")
			}
			f.awaitCondition("us", "recovering", "Healthy", "Unhealthy", "")
			probe.fail("recovering")
			f.awaitFit("eu", "recovering", "us")
			observeFor(reactionTime)
			check()
		},

		"whatever Prometheus fails to say is Unknown, with the cause, and moves nothing": func(f fleet) {
			url, prometheus := startPrometheus(f.t)
			queries := map[string]string{
				"no_such_series": "no data", "vector(0) / 0": "NaN", "vector(1) / 0": "Inf", "rate(": "parse error",
				`label_replace(vector(1), "a", "1", "", "") or label_replace(vector(1), "a", "2", "", "")`: "2 series", "vector(1)": "refused",
			}
			var checks []string
			for query := range queries {
				checks = append(checks, fmt.Sprintf(`{name: q%d, clusters: [eu], when: Active, interval: 1s, failureThreshold: 1, prometheus: {url: %q, query: %q, min: 0.95}}`, len(checks), url, query))
			}
			f.start("unknown", "checks: ["+strings.Join(checks, ", ")+"]")
			check := f.expectSamePods("eu", "unknown")
			unknown := func(cause string) {
				f.awaitGroup("us", "unknown", "an Unknown check that says "+cause, func(s v1alpha1.FailoverGroupStatus) bool {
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
			observeFor(reactionTime)
			check()
		},

		"Observe reports what it would park and changes nothing, until it is enforced": func(f fleet) {
			f.must(f.ApplyYAML(f.ctx, groupYAML("watched", "mode: Observe")))
			f.must(f.AwaitActive(f.ctx, "watched", "eu"))
			f.must(us.AwaitPhase(f.ctx, "watched", "Standby"))
			f.must(us.ApplyYAML(f.ctx, deployment("watched", 1).String()))
			f.must(us.AwaitPods(f.ctx, "watched", 1))
			check := f.expectSamePods("us", "watched")
			f.awaitGroup("us", "watched", "what it would park", func(s v1alpha1.FailoverGroupStatus) bool {
				return s.Workloads != nil && slices.Equal(s.Workloads.WouldPark, []string{"Deployment/watched/app"})
			})
			f.must(f.ApplyYAML(f.ctx, groupYAML("watched", "mode: Enforce")))
			f.must(f.AwaitActive(f.ctx, "watched", "us"))
			check()
			f.applyFails("us", groupYAML("watched", "mode: Observe"), "cannot go back to Observe")
		},
	})

	// Each of these disturbs a whole cluster.
	f.run("workloads that never turn ready use up the attempts, which survive a restart", func(f fleet) {
		broken := deployment("unready", 1)
		broken.podAnnotations = `sandbox.baton.dev/ready: "false"`
		f.must(f.ApplyYAML(f.ctx, groupYAML("unready", "readyTimeout: 3s", "damping: {minInterval: 0s, attempts: 1}")+broken.String()))
		f.forbidOverlap("unready")
		attemptsSpent := func(s v1alpha1.FailoverGroupStatus) bool {
			return len(s.History) == 2 && s.History[0].To == "us" && *s.AttemptsLeft == 0 && strings.Contains(s.Blocked, "as often as damping.attempts allows (1)")
		}
		f.awaitGroup("eu", "unready", "one move, and no more", attemptsSpent)
		f.must(us.RollingRestart(f.ctx))
		f.awaitMetric(f.leader(us), 1, "baton_group_blocked", "group=unready", "reason=BudgetSpent")
		f.awaitGroup("us", "unready", "the same after a restart", attemptsSpent)

		// The repaired copy gets the default readyTimeout, as the short one may be too short on a busy machine.
		f.must(eu.ApplyYAML(f.ctx, groupYAML("unready", "damping: {minInterval: 0s, attempts: 1}")+deployment("unready", 1).String()))
		f.awaitOrder("eu", f.order("eu", "action: Reset, group: unready"), v1alpha1.OrderDone)
		f.awaitRunning("unready", "eu", 1)
	})

	f.run("a cluster where only host-network pods are ready loses its groups", func(f fleet) {
		f.start("cni", "checks: [{name: pods, interval: 1s, failureThreshold: 2, pods: {}}]")
		f.awaitFit("eu", "cni", "us")
		f.kubectlPrints("eu", "", []string{"run", "agent", "--image=agent", `--overrides={"spec": {"hostNetwork": true}}`})
		f.kubectlPrints("eu", "", []string{"run", "web", "--image=web"})
		for _, namespace := range []string{"default", "cni", "shared", "recovering", "unknown", "unready"} {
			f.kubectlPrints("eu", "", []string{"annotate", "pods", "-n" + namespace, "--field-selector=metadata.name!=agent", "sandbox.baton.dev/ready=false"})
		}
		f.awaitRunning("cni", "us", 2)
		f.kubectlPrints("us", "", []string{"get", "fg", "cni"}, "check pods failed")
		f.kubectlPrints("eu", "", []string{"delete", "pods", "agent", "web"})
	})

	f.run("a cluster whose API server is fine but whose nodes are not loses its groups", func(f fleet) {
		f.start("nodes", "clusters: [eu, us]", "checks: [{name: pods, disabled: true}, {name: nodes, interval: 1s, failureThreshold: 2, nodes: {}}]")
		f.awaitFit("eu", "nodes", "us")
		f.must(eu.SetNodesReady(f.ctx, false))
		f.must(us.AwaitPods(f.ctx, "nodes", 2))
		f.awaitGroup("us", "nodes", "the cause", func(s v1alpha1.FailoverGroupStatus) bool { return strings.Contains(s.Reason, "eu is unhealthy") })
		if got := *f.deployment("eu", "nodes").Spec.Replicas; got != 0 {
			f.t.Errorf("eu was left with %d replicas", got)
		}
	})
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
