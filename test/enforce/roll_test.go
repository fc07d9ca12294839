package enforce

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/controlplane"
)

// unguardedOf counts an app's pods that have no guard and are not being deleted.
func (s *fixture) unguardedOf(app string) int {
	return len(slices.DeleteFunc(s.podsOf(app), func(p corev1.Pod) bool { return inject.ReadGuardStatus(&p).Armed() }))
}

func TestPodsThatPredateTheLabelAreReplacedOnlyWhereThatIsHarmless(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	all := []manifest{deployment("budgeted", 2), deployment("single", 1), {kind: "StatefulSet", name: "set", spec: "replicas: 2"}, deployment("web", 2)}
	for _, m := range all {
		s.apply(m.labelled(unlabelled))
	}
	s.apply(yaml(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: GROUP}, spec: {minAvailable: 2, selector: {matchLabels: {app: budgeted}}}}`))
	s.waitPods(7)
	for _, m := range all {
		want := "kubectl baton roll"
		if m.name == "budgeted" || m.name == "web" {
			want = "Baton will replace them one at a time"
		}
		s.mentions(s.kubectl("", "label", m.kind, m.name, "baton.dev/group="+s.name), want)
	}
	s.wait("web is replaced", func() bool {
		if !slices.ContainsFunc(s.podsOf("web"), func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning }) {
			t.Fatal("web has no running pod")
		}
		return s.unguardedOf("web") == 0
	})
	s.waitGuards(5, 5)
	s.kubectl("", "delete", "poddisruptionbudget", "all")
	s.waitGuards(3, 3)
	if single, set := s.unguardedOf("single"), s.unguardedOf("set"); single != 1 || set != 2 {
		t.Errorf("%d and %d pods were left, want 1 and 2", single, set)
	}
}

func TestAReplacementThatIsNotReadyEndsTheRollAndMovesNothing(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	// Each new pod is unready until the test says otherwise.
	all := []manifest{deployment("first", 2), deployment("second", 2)}
	makeReady := func(pods int) {
		s.waitPods(pods)
		s.kubectl("", "annotate", "pods", "--selector=app", "--overwrite", controlplane.AnnotationReady+"=true") // A rehearsal pod may go at any moment.
	}
	for i := range all {
		all[i].podAnnotations = controlplane.AnnotationReady + `: "false"`
		s.apply(all[i].labelled(unlabelled))
	}
	makeReady(4)
	s.apply(all[0], all[1])
	s.waitGuards(3, 3)
	s.waitPods(4)
	s.wait("the group counts as ready", func() bool { return s.reported("Deployment/first").Ready && s.reported("Deployment/second").Ready })

	// This takes the guard controller many passes, in which it must evict no more.
	s.apply(manifest{kind: "Deployment", name: "clock", podSpec: "nodeSelector: {node: none}"})
	s.guardStatus("clock")
	s.kubectl("", "patch", "pod", s.podsOf("clock")[0].Name, "--subresource=status", "--type=merge", "-p",
		`{"status": {"initContainerStatuses": [{"name": "baton-guard", "image": "baton", "started": false, "state": {"running": {}}}]}}`)
	s.waitGuards(3, 3, "its guard holds it")
	s.kubectl("", "delete", "deployment", "clock", "--cascade=foreground")
	makeReady(4)
	s.waitGuards(2, 2)
}

func TestNoPodIsReplacedUntilARehearsalShowsThatAGuardedOneWouldStart(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.apply(deployment("web", 2).labelled(unlabelled))
	s.waitPods(2)
	allow := s.refuseOtherImages()
	s.apply(deployment("web", 2))
	s.waitGuards(2, 0, s.key("Deployment/web")+" are not replaced", "only-our-images")
	allow()
	s.waitGuards(0, 0)
}
