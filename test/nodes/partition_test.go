//go:build nodes

package nodes_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/nodes"
	"github.com/baton-k8s/baton/test/nodes/ledger"
)

// partition cuts us off and leaves its API server up, so that its kubelet and its guards both have pods to stop.
func partition(s *scenario) {
	inUS := func(name string) *v1alpha1.FailoverGroup { return group(name, s.US, s.AP, s.EU) }
	g := inUS("partition")
	apps, bystander := []app{exitsOnTerm(g), ignoresTerm(g)}, exitsOnTerm(group("bystander", s.EU, s.US, s.AP))
	hooked := withPreStopHook(inUS("graceful"))
	guarded, unguarded := slowToStop(inUS("slow-guarded")), slowToStop(inUS("slow-unguarded"))
	unguarded.Annotations = map[string]string{optOut: "false"}
	all := append([]app{hooked, guarded, unguarded}, apps...)
	s.deploy(append(all, bystander)...)

	start := time.Now()
	s.must(s.US.Cut(s.Context()))
	// These terminations begin with the whole grace, and a kubelet never shortens one.
	for _, a := range []app{guarded, unguarded} {
		s.must(s.US.Client.DeleteAllOf(s.Context(), &corev1.Pod{}, client.InNamespace(a.Namespace), client.MatchingLabels(a.Spec.Template.Labels)))
	}
	s.subtest("the kubelet runs preStop and sends STOPSIGNAL", func(s *scenario) { s.requireStoppedByKubelet(start, s.US, s.AP, hooked) })
	s.subtest("a guard kills at the deadline", func(s *scenario) {
		s.awaitMoved(start, s.US, s.AP, guarded)
		if run := s.Ledger.Runs(guarded.Name)[0]; len(run.SIGTERMs) != 1 || run.Last.At.Sub(start) >= slowGrace {
			s.Errorf("%s should get the kubelet's SIGTERM alone, and be killed before its grace ends:%s", guarded.Name, ledger.Runs{run})
		}
	})
	s.subtest("the voters wait for the whole grace of a pod with no guard", func(s *scenario) {
		s.awaitMoved(start, s.US, s.AP, unguarded)
		if run := s.Ledger.Runs(unguarded.Name)[0]; run.Last.At.Sub(start) < slowGrace-time.Second {
			s.Errorf("%s did not use its grace, so this shows nothing:%s", unguarded.Name, ledger.Runs{run})
		}
	})
	s.awaitMoved(start, s.US, s.AP, apps...)
	s.requireSIGTERM(s.US.Name, apps...)

	s.must(s.Heal(s.Context()))
	s.awaitBaton()
	s.Log("Healed:")
	s.awaitMoved(start, s.US, s.AP, all...)
	s.requireUndisturbed(bystander)
}

const slowGrace = 20 * time.Second

// slowToStop returns an app that ignores SIGTERM, and has a grace far above its group's stopTimeout.
func slowToStop(g *v1alpha1.FailoverGroup) app {
	g.Spec.StopTimeout = &metav1.Duration{Duration: 3 * time.Second}
	a := ignoresTerm(g)
	a.pod().TerminationGracePeriodSeconds = new(int64(slowGrace.Seconds()))
	return a
}

// withPreStopHook returns an app that has seven pods with the default grace, a STOPSIGNAL, and a preStop hook
// that writes to the ledger until after a guard would have sent SIGTERM.
func withPreStopHook(g *v1alpha1.FailoverGroup) app {
	a := exitsOnTerm(g)
	a.Spec.Replicas, a.pod().TerminationGracePeriodSeconds = new(int32(7)), new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	c := &a.pod().Containers[0]
	hook := append([]string{"/ledger"}, nodes.Args(hookOf(a), "-exit-after=11s")...)
	c.Image, c.Lifecycle = nodes.StopSignalImage, &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: hook}}}
	return a
}

func hookOf(a app) string { return a.Name + "-hook" }

// requireStoppedByKubelet requires that each pod of withPreStopHook finished its hook, and then got its STOPSIGNAL and no SIGTERM.
func (s *scenario) requireStoppedByKubelet(start time.Time, from, to *nodes.Cluster, a app) {
	s.awaitMoved(start, from, to, a)
	runs, hooks := s.Ledger.Runs(a.Name).In(from.Name), s.Ledger.Runs(hookOf(a)).In(from.Name)
	if pods := int(*a.Spec.Replicas); len(runs) != pods || len(hooks) != pods {
		s.Fatalf("Each of %d pods should run once, and so should its hook:%s\nThe hooks:%s", pods, runs, hooks)
	}
	s.Logf("The hooks began from %v to %v after the cut", between(start, hooks[0].First.At), between(start, hooks[len(hooks)-1].First.At))
	for i, run := range runs {
		if len(run.SIGTERMs) > 0 || run.Last.Event != ledger.SIGUSR1 {
			s.Errorf("%s got %d SIGTERM, and its last line is %q", run.Pod, len(run.SIGTERMs), run.Last.Event)
		}
		if hook := hooks[i]; len(hook.SIGTERMs) > 0 || hook.Last.Event != ledger.Exit {
			s.Errorf("The hook of %s was cut short after %v", hook.Pod, between(hook.First.At, hook.Last.At))
		}
	}
}
