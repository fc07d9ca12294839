package enforce

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestAdoptionRestartsNoPod(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Hold)
	all := []manifest{deployment("web", 2), {kind: "StatefulSet", name: "db"}, {kind: "DaemonSet", name: "agent"}}
	for _, m := range all {
		s.apply(m.labelled(unlabelled))
	}
	before := s.waitPods(5)
	for _, m := range all {
		s.apply(m)
	}
	for _, action := range []contract.Action{contract.Hold, contract.Run} {
		s.setAction(action)
		s.wait("all are ready", func() bool {
			return s.reported("Deployment/web").Ready && s.reported("StatefulSet/db").Ready && s.reported("DaemonSet/agent").Ready
		})
	}
	if after := s.pods(); !slices.EqualFunc(before, after, func(a, b corev1.Pod) bool { return a.UID == b.UID && b.DeletionTimestamp == nil }) {
		t.Fatal("the pods changed")
	}
	for _, m := range all {
		s.is(m.kind+"/"+m.name, "metadata generation", "1")
	}
}

func TestLabellingTheOnlyRunningCopyOnAStandbyIsRefused(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.verdict.Standby, s.verdict.Active = true, []string{"there"}
	s.publish()
	s.apply(deployment("web", 1).labelled(unlabelled))
	s.refused(deployment("web", 1), "only copy", "there", "kubectl baton switch")
	s.is("Deployment/web", replicas, "1")

	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web", Running: true})
	s.publish()
	s.apply(deployment("web", 1))
	s.is("Deployment/web", replicas, "0")
}

func TestAnUnknownGroupParksWhatIsNewAndLeavesWhatRuns(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("old", 1).labelled(unlabelled))
	typo := "baton.dev/group: xGROUP" // Only this test's group is one edit away.
	s.apply(deployment("old", 2).labelled(typo))
	s.is("Deployment/old", replicas, "2")
	s.mentions(s.kubectl(deployment("new", 1).labelled(typo).String(), "create", "-f-"), "no FailoverGroup x"+s.name, "the nearest name is "+s.name)
	s.is("Deployment/new", replicas, "0")

	s.kubectl("", "label", "--overwrite", "deployment/new", "baton.dev/group="+s.name)
	s.is("Deployment/new", replicas, "1")
}

func TestABadAnnotationIsRefusedWithItsForm(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	for _, value := range []string{"three", "-1", ""} {
		s.refused(deployment("web", 1).annotated(fmt.Sprintf("baton.dev/active-replicas: %q", value)), "baton.dev/active-replicas", "whole number")
	}
	s.refused(deployment("web", 1).labelled(`baton.dev/group: ""`), "must name a FailoverGroup")
}

func TestOnlyListedNamespacesJoinAndAffectAGroup(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 1))
	s.verdict.Rules.Namespaces = []string{"another"}
	s.setAction(contract.Park)
	s.refused(deployment("new", 1), "may not join", "spec.namespaces")
	s.wait("a proof without it", func() bool { return s.report().Stopped && s.problem("NamespaceNotAllowed") != "" })
	s.apply(deployment("web", 2))
	s.is("Deployment/web", replicas, "2")
	if r := s.report(); len(r.Workloads) > 0 || r.StopTime > 0 {
		t.Fatalf("an outsider affects the group: %+v", r)
	}
}

func TestOnlyTopLevelWorkloadsAreParked(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	web, cron := deployment("web", 2), yearly("cron")
	web.podLabels, cron.podLabels = "baton.dev/group: GROUP", "baton.dev/group: GROUP"
	s.apply(web, cron, yaml(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: GROUP, labels: {baton.dev/group: GROUP}}, spec: {ports: [{port: 80}]}}`))
	set := "ReplicaSet/" + s.waitPods(2)[0].OwnerReferences[0].Name
	s.kubectl("", "create", "job", "once", "--from=cronjob/cron")
	s.setAction(contract.Park)
	s.waitStopped()
	s.is("Job/once", record, absent)
	s.apply(web)
	s.setAction(contract.Run)
	s.waitPods(2)
	s.becomes(set, replicas, "2")
	if r := s.report(); len(r.Workloads) != 2 || s.problem("CannotPark") != "" {
		t.Fatalf("want two workloads and no problem: %+v", r)
	}
}

func TestTheLabelOnAnUnsupportedKindChangesNothingAndClaimsNothing(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(yaml(`{apiVersion: v1, kind: ReplicationController, metadata: {name: old, namespace: GROUP, labels: {baton.dev/group: GROUP}},
		spec: {replicas: 1, template: {metadata: {labels: {app: old}}, spec: {containers: [{name: app, image: app}]}}}}`), deployment("web", 1))
	s.publish()
	s.wait("a report of the Deployment alone", func() bool {
		r := s.report()
		return r.Stopped && len(r.Workloads) == 1 && r.Workloads[0].Key == s.key("Deployment/web")
	})
	s.is("ReplicationController/old", replicas, "1")
	s.is("ReplicationController/old", record, absent)
}

func TestAStatefulSetThatWouldLoseItsVolumesIsRefused(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	db := manifest{kind: "StatefulSet", name: "db", spec: "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"}
	s.refused(db, "whenScaled", "delete its volumes")
	s.apply(manifest{kind: "StatefulSet", name: "db"})
	s.refused(db, "whenScaled", "Retain")
}

func TestObserveChangesNothingAndRestoresNothing(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(deployment("asleep", 1))
	s.verdict.Rules.Observe = true
	s.lease(-time.Second, 0)
	s.publish()
	s.apply(deployment("web", 1))
	s.wait("the report", func() bool {
		r := s.report()
		return r.Stopped && slices.Equal(r.WouldPark, []string{s.key("Deployment/web")}) && s.reported("Deployment/web").Ready
	})
	s.is("Deployment/web", "metadata generation", "1")

	s.verdict.Lease = nil
	s.setAction(contract.Run)
	s.apply(deployment("asleep", 2))
	s.is("Deployment/asleep", replicas, "0")
}

func TestFailoverManagersManifestsWorkUnchanged(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Name = "failovermanager"
	s.publish()
	const label = "failovermanager: enabled"
	s.apply(
		deployment("readme", 0).labelled(label).annotated(`failovermanager/active-replicas: "2", failovermanager/inactive-replicas: "0"`),
		deployment("code", 1).labelled(label).annotated(`failovermanager/active-min-replicas: "3", failovermanager/inactive-max-replicas: "1"`),
		deployment("alone", 1).labelled(label),
		yearly("cron").labelled(label).annotated(`failovermanager/active-suspend: "False", failovermanager/inactive-suspend: "True"`),
	)
	s.waitPods(6)
	s.setAction(contract.Park)
	s.wait("the proof", func() bool { return s.report().Stopped })
	s.is("Deployment/readme", replicas, "0")
	s.is("CronJob/cron", suspend, "true")
	s.becomes("Deployment/code", replicas, "1")
	s.is("Deployment/alone", replicas, "1")

	// With both labels it must still be admitted only once.
	s.kubectl("", "label", "deployment/readme", "baton.dev/group=failovermanager")
	s.setAction(contract.Run)
	s.becomes("CronJob/cron", suspend, "false")
	s.waitPods(6)
}
