package enforce

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// The Job never changes after it starts, so only reading the namespace again can bring it back.
func TestAWorkloadThatJoinsLateBringsBackWhatWasPruned(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	billing := yearly("billing").pods(longJob)
	s.apply(deployment("web", 0), billing.labelled(unlabelled))
	s.kubectl("", "create", "job", "by-hand", "--from=cronjob/billing")
	s.waitPods(1)
	time.Sleep(22 * time.Second) // The cache prunes what belongs to no workload within 20 s.

	s.apply(billing)
	s.wait("it joins", func() bool { return s.reported("CronJob/billing").Running })
	s.setAction(contract.Park)
	s.waitStopped()
}

// This test is not parallel, as it changes the stop time of every group.
func TestTheStopTimeCoversTheWritesOfAllGroups(t *testing.T) {
	large, small, guarded := newFixture(t, contract.Park), newFixture(t, contract.Run), newFixture(t, contract.Run)
	guarded.guard()
	small.apply(deployment("web", 0))
	large.apply(deployment("workers", 15000))
	stopTime := func() time.Duration { return small.report().StopTime }
	small.wait("time to delete 15,000 pods", func() bool { return stopTime() >= 5*time.Minute })
	guarded.apply(deployment("web", 0))
	guarded.wait("only the grace where guards stop every pod", func() bool { return guarded.report().StopTime == 30*time.Second })

	large.verdict.Rules.Guard = true
	large.publish()
	small.wait("no time for pods that have guards", func() bool { return stopTime() < time.Minute })
	large.kubectl("", "delete", "deployment/workers")
}

// With thousands of Deployments to scale down, their controller may take minutes to reach a ReplicaSet.
func TestAParkedWorkloadStartsNoNewPodThoughItWantsNoGuard(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(manifest{kind: "ReplicaSet", name: "web", spec: "replicas: 1"})
	pod := `{apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: app}]}, metadata: {name: late,
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true, uid: ` + string(s.get("ReplicaSet/web").GetUID()) + `}]}}`
	s.mentions(s.kubectl(pod, "create", "--dry-run=server", "-f-"), "waits behind the scheduling gate")
}
