package enforce

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestAWorkloadThatAPolicyKeepsFromBeingParkedHasItsPodsHeld(t *testing.T) {
	for name, guarded := range map[string]bool{"guarded": true, "with no guard": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t, contract.Run)
			if guarded {
				s.guard()
			}
			s.apply(deployment("web", 2))
			s.waitPods(2)
			s.demandReplicas()
			s.standby()
			s.waitStopped()
			s.waitGated(2)
			s.mentions(s.problem("CannotPark"), "never-zero", "deletes its pods instead")
			if s.reported("Deployment/web").Running {
				t.Error("it is reported as running")
			}

			s.apply(deployment("web", 3)) // The standby still takes updates.
			s.refused(deployment("new", 1), "never-zero")
			s.apply(deployment("new", 1).annotated(`baton.dev/park: "false"`))
			s.waitGated(4)
			s.waitStopped()
			s.activate()
			s.waitPods(4)
			if s.guardStatus("web").Armed() != guarded {
				t.Errorf("a released pod is seen as %+v", s.guardStatus("web"))
			}
		})
	}
}

func TestALapseStopsThePodsOfAWorkloadThatCannotBeParked(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("refused", 1), s.operated(deployment("operated", 1)), barePod("bare"))
	s.waitPods(3)
	s.demandReplicas()
	s.lease(0, time.Minute)
	s.publish()
	s.waitPods(0)
	s.waitGated(2)
	s.activate()
	s.waitPods(2)
}

func TestAHandoverWhosePodsCannotBeDeletedSaysWhyAndIsNotProven(t *testing.T) {
	for name, m := range map[string]manifest{"parked": deployment("web", 1), "held": deployment("web", 1).annotated(`baton.dev/park: "false"`)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t, contract.Run)
			s.apply(m)
			pod := s.waitPods(1)[0]
			allow := s.forbid("keep-pods", `apiGroups: [''], operations: [DELETE], resources: [pods]`, "false", "delete", "pod", pod.Name)
			s.verdict.Rules.StopTimeout = time.Second
			s.setAction(contract.Park)
			s.wait("the cause", func() bool {
				r := s.report()
				if r.Stopped || r.Overdue {
					t.Fatalf("the seat could move: %+v", r)
				}
				return strings.Contains(r.CannotStop, "keep-pods")
			})
			allow()
			s.waitStopped()
		})
	}
}

func TestAStatefulSetThatWouldLoseItsVolumesCanHaveItsPodsHeldAndKeepsThem(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(yaml(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: GROUP}, spec: {
			capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}, claimRef: {namespace: GROUP, name: data-db-0}}}`),
		manifest{kind: "StatefulSet", name: "db", annotations: `baton.dev/park: "false"`, spec: `persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
			volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`})
	claim := func() string {
		out, _ := s.try("", "get", "pvc", "data-db-0", "-o=jsonpath={.metadata.uid} {.metadata.deletionTimestamp} {.metadata.ownerReferences}")
		return out
	}
	s.wait("its pod", func() bool { return len(s.pods()) == 1 })
	before := claim()
	s.standby()
	s.waitStopped()
	s.waitGated(1)
	s.is("StatefulSet/db", replicas, "1")
	if after := claim(); after != before || strings.Contains(after, "not found") {
		t.Errorf("its claim was %q, and is %q", before, after)
	}
}
