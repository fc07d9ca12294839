package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/sandbox"
)

func TestTwoClustersWithNoWitness(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us"}})
	eu, us, probe := f.Cluster("eu"), f.Cluster("us"), newProbe(t)
	f.start(group, probe.check(group), "damping: {minInterval: 0s}")

	f.run("clusters whose policies name each other report it, and one runs", func(f fleet) {
		f.must(eu.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["us"]`)))
		f.must(us.ApplyYAML(f.ctx, policyYAML("pick", `placement := ["eu"]`)))
		f.must(f.ApplyYAML(f.ctx, groupYAML("disputed", "policy: pick")+deployment("disputed", 1).String()))
		f.forbidOverlap("disputed")
		f.awaitCondition("eu", "disputed", "InSync", "Differs", "us has a different policy")
		g := f.awaitGroup("eu", "disputed", "an active", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.Active) == 1 })
		f.awaitRunning("disputed", g.Status.Active[0], 1)
	})

	f.run("a cluster that allows two actives does not get them", func(f fleet) {
		check := f.expectSamePods("eu", group)
		f.forbidOverlap(group)
		f.must(us.ApplyYAML(f.ctx, groupYAML(group, probe.check(group), "damping: {minInterval: 0s}", "maxActive: 2")))
		f.awaitCondition("us", group, "InSync", "Differs", "eu has a different group spec")
		observeFor(ttl)
		check()
		f.must(us.ApplyYAML(f.ctx, groupYAML(group, probe.check(group), "damping: {minInterval: 0s}")))
	})

	f.run("the active stays when the standby dies", func(f fleet) {
		check := f.expectSamePods("eu", group)
		us.Kill()
		observeFor(failoverTime)
		check()
		f.must(us.Start(f.ctx))
	})

	f.run("the standby takes over from an active that is unhealthy but reachable", func(f fleet) {
		f.forbidOverlap(group)
		probe.fail(group, "eu")
		f.awaitRunning(group, "us", 2)
		probe.fail(group)
	})

	f.run("when the active dies the standby waits for force and says so", func(f fleet) {
		f.forbidOverlap(group)
		us.Kill()
		observeFor(failoverTime)
		f.awaitCondition("eu", group, "FailoverReady", "NoQuorum", "It last ran in us, and eu cannot tell whether it still runs there")
		f.must(eu.AwaitPods(f.ctx, group, 0))
		g, err := eu.Group(f.ctx, group)
		f.must(err)

		force := func(stopped bool, term int64) string {
			return fmt.Sprintf("action: Force, group: %s, cluster: eu, force: {othersAreStopped: %v, term: %d}", group, stopped, term)
		}
		f.applyFails("eu", "{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: unconfirmed}, spec: {"+force(false, g.Status.Term)+"}}", "the one way to get two actives")
		f.contains(f.awaitOrder("eu", f.order("eu", force(true, g.Status.Term-1)), v1alpha1.OrderFailed), "status.term")
		order := f.order("eu", force(true, g.Status.Term))
		f.must(eu.AwaitPhase(f.ctx, group, "Forced"))
		f.must(eu.AwaitPods(f.ctx, group, 2))

		check := f.expectSamePods("eu", group)
		f.must(us.Start(f.ctx))
		f.awaitOrder("eu", order, v1alpha1.OrderDone)
		f.must(us.AwaitPhase(f.ctx, group, "Standby"))
		check()
	})
}

func TestChangingMembers(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{Witnesses: []string{"tiebreak"}, Voters: []string{"eu", "us", "tiebreak"}})
	eu, us, ap := f.Cluster("eu"), f.Cluster("us"), f.Cluster("ap")
	f.start(group, "clusters: [eu, ap, us]")
	f.forbidOverlap(group)
	manifests := groupYAML(group, "clusters: [eu, ap, us]") + deployment(group, 2).String()
	backup := t.TempDir() + "/etcd"

	f.run("maxActive 2 runs two, and going back to 1 stops one", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, groupYAML("both", "maxActive: 2")+deployment("both", 1).String()))
		stop := f.WatchOverlap(f.ctx, "both", 2)
		f.must(errors.Join(eu.AwaitPods(f.ctx, "both", 1), us.AwaitPods(f.ctx, "both", 1), ap.AwaitPhase(f.ctx, "both", "Standby")))
		f.kubectlPrints("ap", "", []string{"get", "fg", "both"}, "eu,us")
		check := f.expectSamePods("eu", "both")
		f.must(f.ApplyYAML(f.ctx, groupYAML("both", "maxActive: 1")))
		check()
		f.must(stop())
	})

	f.run("a member that does not vote takes over", func(f fleet) {
		f.must(eu.Snapshot(backup))
		f.awaitFit("ap", group, "ap")
		eu.Kill()
		f.awaitRunning(group, "ap", 2)
		f.must(eu.Start(f.ctx))
		f.awaitRunning(group, "ap", 2)
	})

	f.run("a cluster restored from when it was active rejoins as a standby, and as a new voter", func(f fleet) {
		check := f.expectSamePods("ap", group)
		f.switchTo("both", "ap") // eu's store moves on from the backup, and the others see that.
		before := f.storeConfigMap(eu)
		f.must(eu.Restore(f.ctx, backup))
		f.must(eu.AwaitPhase(f.ctx, group, "Standby"))
		f.awaitVoters(ap, false)
		f.awaitVoters(ap, true)
		if f.storeConfigMap(eu).UID != before.UID {
			f.t.Error("the restore did not keep the store's UID, so this test shows nothing about snapshots")
		}
		check()
	})

	f.run("a cluster rebuilt from nothing rejoins as a standby, and the voters change under the active", func(f fleet) {
		check := f.expectSamePods("ap", group)
		f.must(us.Rebuild(f.ctx))
		f.SetVoters("eu", "us", "ap")
		f.must(f.ApplyFleet(f.ctx))
		f.must(us.ApplyYAML(f.ctx, manifests))
		f.must(us.AwaitPhase(f.ctx, group, "Standby"))
		f.awaitVoters(ap, false)
		f.awaitVoters(ap, true)
		check()
	})

	f.run("the new voters alone are enough to fail over", func(f fleet) {
		f.Witness("tiebreak").Kill()
		f.awaitFit("eu", group, "eu")
		ap.Kill()
		f.awaitRunning(group, "eu", 2)
	})

	f.run("a corrupt store is refused with its cause, and is not overwritten", func(f fleet) {
		damaged := f.storeConfigMap(us)
		for key := range damaged.BinaryData {
			damaged.BinaryData[key] = damaged.BinaryData[key][:len(damaged.BinaryData[key])/2]
		}
		f.must(us.Client.Update(f.ctx, damaged))
		f.awaitFleet(us, "the cause", func(s v1alpha1.FleetStatus) bool {
			c := meta.FindStatusCondition(s.Conditions, "StoreValid")
			return c != nil && c.Reason == "StoreError" && strings.Contains(c.Message, "unreadable")
		})
		if f.storeConfigMap(us).ResourceVersion != damaged.ResourceVersion {
			f.t.Error("the damaged store was written to")
		}
	})
}

func (f fleet) storeConfigMap(c *sandbox.Cluster) *corev1.ConfigMap {
	f.t.Helper()
	store := &corev1.ConfigMap{}
	f.must(c.Client.Get(f.ctx, client.ObjectKey{Namespace: controlplane.Namespace, Name: "baton-store"}, store))
	return store
}

func (f fleet) awaitVoters(c *sandbox.Cluster, settled bool) {
	f.t.Helper()
	f.awaitFleet(c, fmt.Sprint("VotersSettled to be ", settled), func(s v1alpha1.FleetStatus) bool {
		return meta.IsStatusConditionTrue(s.Conditions, "VotersSettled") == settled
	})
}

// TestABlackHoleAndLongMessagesDelayNoRenewal does not run beside the others, as it needs the CPU.
func TestABlackHoleAndLongMessagesDelayNoRenewal(t *testing.T) {
	const groups = 200
	f := fleet{sandbox.New(t, twoClustersAndWitness), t, t.Context()}
	eu, probe := f.Cluster("eu"), newProbe(t)
	var manifests strings.Builder
	for i := range groups {
		fmt.Fprintf(&manifests, "---\n{apiVersion: baton.dev/v1alpha1, kind: FailoverGroup, metadata: {name: g%d}, spec: {namespaces: [default], %s}}\n", i, probe.check("shared"))
	}
	f.must(f.ApplyYAML(f.ctx, manifests.String()))
	awaitAll := func(cluster *sandbox.Cluster, what string, check func(v1alpha1.FailoverGroupStatus) bool) {
		for i := range groups {
			f.awaitGroup(cluster.Name, fmt.Sprint("g", i), fmt.Sprintf("g%d to be %s", i, what), check)
		}
	}
	awaitAll(eu, "active", func(s v1alpha1.FailoverGroupStatus) bool { return s.Phase == "Active" })

	leader := f.leader(eu)
	goroutines := func() float64 {
		count, _ := must(leader.Gossip.Metrics(f.ctx)).Sum("go_goroutines")
		return count
	}
	before := goroutines()
	f.Isolate(f.Witness("tiebreak"))
	probe.fail("shared", "eu", "us")
	awaitAll(f.Cluster("us"), "known to be unhealthy in eu", func(s v1alpha1.FailoverGroupStatus) bool { return meta.IsStatusConditionFalse(s.Conditions, "Healthy") })
	observeFor(defaultTTL + time.Second)

	awaitAll(eu, "active still", func(s v1alpha1.FailoverGroupStatus) bool { return s.Phase == "Active" && len(s.History) == 1 })
	if r := must(sandbox.ReadRenewals(f.ctx, leader)); r.Lapses > 0 || r.Longest > 5 {
		t.Errorf("%g leases lapsed, and renewals were up to %g s apart", r.Lapses, r.Longest)
	}
	if after := goroutines(); after > before+50 {
		t.Errorf("work piled up behind the black hole: %v goroutines became %v", before, after)
	}
}
