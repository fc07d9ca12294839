package enforce

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestLeavingAGroupIsADeliberateStep(t *testing.T) {
	for name, action := range map[string]contract.Action{"on a standby": contract.Park, "on the active": contract.Run} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t, action)
			all := []manifest{deployment("own", 1), deployment("template", 1).byTemplate(), s.operated(deployment("operated", 1)), s.operated(deployment("both", 1).byTemplate())}
			for _, m := range all {
				s.apply(m)
			}
			for _, m := range all {
				m.labels, m.podLabels = unlabelled, ""
				s.refused(m, "removes it from group "+s.name, "baton.dev/leave=true")
				s.refused(m.labelled("baton.dev/group: GROUP-typo"), "there is no FailoverGroup "+s.name+"-typo")
				s.apply(m.annotated(leave))
			}
			s.wait("no pod is Baton's any more", func() bool {
				pods := s.allPods()
				return len(pods) == len(all) && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Labels["baton.dev/member-of"] != "" || !mayRun(&p) })
			})
			s.setAction(contract.Park)
			s.wait("a proof without them", func() bool { r := s.report(); return r.Stopped && len(r.Workloads) == 0 })
			s.waitPods(len(all))
		})
	}
}

// otherGroup returns a second group for the same namespace. GROUP in its manifests still means the first.
func (s *fixture) otherGroup() *fixture {
	other := *s
	other.verdict.Name += "-b"
	return &other
}

func TestARelabelledWorkloadWaitsUntilItsOldGroupHasStoppedIt(t *testing.T) {
	for name, operated := range map[string]bool{"parked": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newFixture(t, contract.Park)
			b, web := a.otherGroup(), deployment("web", 1)
			a.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web", Running: true})
			a.standby()
			b.activate()
			if operated {
				web = a.operated(web)
			}
			a.apply(web)
			a.apply(web.labelled("baton.dev/group: GROUP-b"))
			waits := func() {
				a.Helper()
				b.publish()
				b.wait("it waits", func() bool { return strings.Contains(b.problem("LabelsDiffer"), "group "+a.name) })
				if pods := a.pods(); len(pods) > 0 {
					t.Fatalf("pod %s runs", pods[0].Name)
				}
			}
			waits()
			if !operated { // A cluster that does not report may still be running it.
				a.verdict.Remote = nil
				a.publish()
				waits()
			}
			a.setRemote(contract.Remote{Active: true})
			a.publish()
			a.waitPods(1)
		})
	}
}

func TestTheOldGroupReportsARelabelledWorkloadUntilItsPodsAreGone(t *testing.T) {
	t.Parallel()
	a := newFixture(t, contract.Run)
	b := a.otherGroup()
	b.standby()
	web := deployment("web", 1).pods(slowToStop)
	web.podSpec = "terminationGracePeriodSeconds: 600"
	a.apply(web)
	a.waitPods(1)
	web.labels = "baton.dev/group: GROUP-b"
	a.refused(web, "only copy", "Relabel it on the active first")

	b.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web"})
	b.publish()
	a.apply(web)
	a.waitTerminating(1)
	b.wait("the new group has it", func() bool { return b.reported("Deployment/web").Key != "" })
	a.publish()
	if !a.reported("Deployment/web").Running {
		t.Fatalf("its old group reports %+v", a.report())
	}
	a.exit()
	a.wait("the old group lets go", func() bool { return len(a.report().Workloads) == 0 })
}

// waitLabelled waits until Baton's label is on so many objects of a kind.
func (s *fixture) waitLabelled(kind string, n int) {
	s.Helper()
	s.wait("Baton's label on the "+kind, func() bool {
		return len(strings.Fields(s.kubectl("", "get", kind, "--selector=baton.dev/member-of", "-oname"))) == n
	})
}

func TestOrphanedAndTerminatingPodsAreStoppedAndAwaitedAfterARestart(t *testing.T) {
	s := newFixture(t, contract.Run)
	adopted, deleted := manifest{kind: "StatefulSet", name: "adopted"}, deployment("deleted", 1).pods(slowToStop)
	deleted.podSpec = "terminationGracePeriodSeconds: 600"
	s.apply(adopted.labelled(unlabelled), deleted, deployment("web", 2))
	s.waitPods(4)
	s.apply(adopted)
	s.waitLabelled("pods", 4)
	s.waitLabelled("replicasets", 2)
	s.restartReplicas(func() {
		s.kubectl("", "delete", "--cascade=orphan", "statefulset/adopted", "deployment/web")
		s.kubectl("", "delete", "deployment/deleted")
	})
	s.wait("the orphans run on", func() bool { return s.reported("StatefulSet/adopted").Running && len(s.podsOf("web")) == 2 })
	s.standby()
	s.waitTerminating(1)
	s.waitGated(2) // The orphaned ReplicaSet has replaced its pods.
	s.waitWaiting(s.key("Deployment/deleted") + " has not exited")
	s.deletePods("--selector=app=deleted", "--force")
	s.waitStopped()
}

func TestThePodsOfADeletedWorkloadCountThoughAPolicyKeepsBatonsLabelOffThem(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	db := manifest{kind: "StatefulSet", name: "db"}
	s.apply(db.labelled(unlabelled))
	s.waitPods(1)
	s.forbid("no-new-labels", `apiGroups: [''], operations: [UPDATE], resources: [pods]`, "object.metadata.labels == oldObject.metadata.labels", "label", "pod", "db-0", "a=b")
	s.apply(db)
	s.wait("it is known", func() bool { return s.reported("StatefulSet/db").Ready })
	s.kubectl("", "delete", "--cascade=orphan", "statefulset/db")
	s.standby()
	s.waitStopped()
}
