package enforce

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestNoMembersPodRunsWithoutTheLease")
	seeds     = flag.Uint64("seeds", 3, "how many seeds it runs")
)

// A model is what the test knows of its namespace without asking Baton. Each pod has its workload's name
// as its app label, and a name that begins with "member" says that the user put that workload in the group.
type model struct {
	*fixture
	random *rand.Rand
	// live holds the members that exist, and made counts the names used.
	live []manifest
	made int
	// allow ends the policy that refuses to park, and is nil while there is none.
	allow func()
}

func isMember(p *corev1.Pod) bool { return strings.HasPrefix(p.Labels["app"], "member") }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// TestNoMembersPodRunsWithoutTheLease mixes owners, labels, refusals and verdicts at random. From each proof until the group
// may run again, a watch must see no member's pod that could run. A seed replays the steps, though not the controllers' timing.
func TestNoMembersPodRunsWithoutTheLease(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{fixture: newFixture(t, contract.Run), random: rand.New(rand.NewPCG(seed, 0))}
			if m.random.IntN(2) == 0 {
				m.guard()
			}
			m.apply(deployment("bystander", 1).labelled(unlabelled))
			bystander := m.waitPods(1)[0]
			for range 3 {
				m.steps(4)
				m.awaitRunning()
				m.stop()
				end := m.forbidPods()
				m.steps(4)
				m.publish() // A second proof leaves the controllers time to act on those steps.
				m.waitProof()
				end()
				m.activate()
			}
			m.awaitRunning()
			if now := m.get("Pod/" + bystander.Name); now.GetResourceVersion() != bystander.ResourceVersion {
				t.Errorf("the unlabelled pod was touched: %v", now.Object["metadata"])
			}
		})
	}
}

func (m *model) steps(n int) {
	for range n {
		if len(m.live) == 0 {
			m.create()
			continue
		}
		i := m.random.IntN(len(m.live))
		w := m.live[i]
		switch step := pick(m.random, "create", "create", "create", "delete pods", "scale", "unlabel", "delete", "orphan", "policy"); step {
		case "create":
			m.create()
		case "delete pods":
			m.Log(step, w.name)
			if w.kind != "Pod" && w.kind != "Job" {
				m.kubectl("", "delete", "pods", "--wait=false", "--selector=app="+w.name)
			}
		case "scale":
			m.Log(step, w.name)
			_, _ = m.try("", "scale", w.kind, w.name, fmt.Sprint("--replicas=", 1+m.random.IntN(2))) // Not every kind has replicas.
		case "unlabel":
			m.Log(step, w.name)
			if w.kind == "Pod" {
				_, _ = m.try("", "label", "pod", w.name, "baton.dev/group-") // A move may have ended it.
			} else if w.labels, w.podLabels = unlabelled, ""; w.kind != "ReplicationController" && w.kind != "Job" && m.tryApply(w) == nil {
				m.Fatalf("%s left its group by accident", w.name)
			}
		case "delete", "orphan":
			m.Log(step, w.name)
			m.awaitLabels(w)
			m.kubectl("", "delete", w.kind, w.name, "--ignore-not-found", "--wait=false", "--cascade="+map[string]string{"delete": "background", "orphan": "orphan"}[step])
			m.live = slices.Delete(m.live, i, i+1)
		case "policy":
			if m.Log(step, m.allow == nil); m.allow == nil {
				m.allow = m.demandReplicas()
			} else {
				m.allow()
				m.allow = nil
			}
		}
	}
}

// create applies a member. Admission may refuse it, which is as safe as holding it.
func (m *model) create() {
	m.made++
	w := manifest{kind: pick(m.random, "Deployment", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "ReplicationController", "Pod"), name: fmt.Sprint("member-", m.made)}
	w.podAnnotations = entries(longJob, pick(m.random, "", `sandbox.baton.dev/stop-seconds: "2"`), pick(m.random, "", "", `baton.dev/guard: "false"`))
	w.podAnnotations = w.podAnnotations[1 : len(w.podAnnotations)-1]
	switch {
	case w.kind == "Pod":
		w = barePod(w.name)
	case w.kind == "ReplicationController" || m.random.IntN(2) == 0:
		w = w.byTemplate()
	}
	switch m.random.IntN(4) {
	case 0:
		w = m.operated(w)
	case 1:
		if w.kind != "Pod" {
			w.annotations = `baton.dev/park: "false"`
		}
	}
	err := m.tryApply(w)
	if m.Logf("create %s %s, labels {%s} and {%s}, annotations {%s}, owned %t: %v", w.kind, w.name, w.labels, w.podLabels, w.annotations, w.owner != "", err); err == nil {
		m.live = append(m.live, w)
	} else if !strings.Contains(err.Error(), "never-zero") && !strings.Contains(err.Error(), "may not run in this cluster") {
		m.Fatal(err)
	}
}

// awaitLabels waits for Baton to label the ReplicaSets that a Deployment would leave behind.
func (m *model) awaitLabels(w manifest) {
	if w.kind != "Deployment" || w.podLabels != "" {
		return
	}
	m.wait("the label on the ReplicaSets of "+w.name, func() bool {
		out := m.kubectl("", "get", "replicasets", "--selector=!baton.dev/member-of,app="+w.name, "-o=jsonpath={.items[*].spec.replicas}")
		return strings.Trim(out, "0 ") == ""
	})
}

// awaitRunning requires that nothing stays held: each member that is not batch work has a pod, and no pod is gated.
func (m *model) awaitRunning() {
	m.waitGated(0)
	for _, w := range m.live {
		if w.kind != "Pod" && w.kind != "Job" {
			m.wait(w.name+" runs", func() bool { return len(m.podsOf(w.name)) > 0 })
		}
	}
}

// stop takes the lease away, while the user goes on working.
func (m *model) stop() {
	how := pick(m.random, "handover", "drain", "lapse")
	switch m.Log(how); how {
	case "drain":
		m.verdict.DrainUntil = time.Now().Add(2 * time.Second)
	case "lapse":
		m.lease(0, 5*time.Second)
	}
	m.setAction(contract.Park)
	m.steps(2)
	m.waitProof()
}

func (m *model) waitProof() {
	m.wait("the proof", func() bool { r := m.report(); return r.Stopped && r.Seq == m.verdict.Seq })
}

// forbidPods fails the test if a member has a pod that could run, now or before end is called.
func (m *model) forbidPods() (end func()) {
	watch, err := plane.Clientset.CoreV1().Pods(m.name).Watch(m.Context(), metav1.ListOptions{})
	m.must(err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range watch.ResultChan() {
			if p, ok := event.Object.(*corev1.Pod); ok && isMember(p) && mayRun(p) {
				m.Errorf("pod %s can run, though the group was proven stopped", p.Name)
			}
		}
	}()
	end = func() { watch.Stop(); <-done }
	m.Cleanup(end)
	m.verdict.DrainUntil = time.Time{}
	m.standby()
	return end
}
