package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/sandbox"
)

// TestNoNeedlessMove breaks one thing after another around a group that must neither move nor restart.
func TestNoNeedlessMove(t *testing.T) {
	const group = "payments"
	f := newFleet(t, twoClustersAndWitness)
	eu, witness := f.Cluster("eu"), f.Witness("tiebreak")
	f.start(group, "ttl: "+defaultTTL.String())
	f.forbidOverlap(group)
	longerThanFailover := seat.Hold(defaultTTL, grace) + 2*time.Second
	runWithNoMove := func(name string, test func(f fleet)) {
		f.run(name, func(f fleet) {
			check := f.expectSamePods("eu", group)
			test(f)
			f.Heal()
			f.awaitCondition("eu", group, "FailoverReady", "FitStandby", "us")
			check()
			f.awaitGroup("eu", group, "no move", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.History) == 1 })
		})
	}

	runWithNoMove("the active's API server is down", func(f fleet) {
		eu.StopAPIServer()
		observeFor(longerThanFailover)
		f.awaitGroup("us", group, "eu to be active and unfit", func(s v1alpha1.FailoverGroupStatus) bool {
			return slices.Equal(s.Active, []string{"eu"}) && s.Clusters[0].Name == "eu" && len(s.Clusters[0].Unfit) > 0 && len(s.Clusters[0].Unhealthy) == 0 &&
				s.Clusters[0].Checks[0].Name == "apiserver" && s.Clusters[0].Checks[0].Result == "Fail"
		})
		if r := must(sandbox.ReadRenewals(f.ctx, eu.Replicas()...)); r.Lapses > 0 {
			f.t.Errorf("%g leases lapsed", r.Lapses)
		}
		f.must(eu.StartAPIServer(f.ctx))
	})

	runWithNoMove("the leader reaches only its API server, and hands over to the other replica", func(f fleet) {
		old := f.leader(eu)
		f.Isolate(old)
		eu.CutReplicas()
		f.awaitOtherLeader(eu, old)
		f.awaitMetric(old, 1, "baton_replica_cut_off")
		f.awaitMetric(old, 0, "baton_peer_reachable", "peer=us", "replica="+old.Name)
		f.awaitMetric(f.leader(eu), 1, "baton_peer_reachable", "peer=us")
		observeFor(longerThanFailover)
		if !old.Ready() {
			f.t.Error("the replica failed a probe because its peers were unreachable")
		}
	})

	runWithNoMove("the leader is frozen for longer than the lease", func(f fleet) {
		old := f.leader(eu)
		old.Pause()
		frozen := time.Now()
		f.awaitOtherLeader(eu, old)
		observeFor(defaultTTL + 2*time.Second - time.Since(frozen))
		old.Resume()
		f.must(old.AwaitReady(f.ctx))
		f.awaitMetric(old, 0, "baton_speaker")
	})

	runWithNoMove("the leader's gossip dies under its webhook, and so does the witness", func(f fleet) {
		old := f.leader(eu)
		old.Gossip.Kill()
		f.awaitOtherLeader(eu, old)
		witness.Kill()
		observeFor(longerThanFailover)
		f.awaitFleetMember(eu, "tiebreak", "Down")
		f.must(errors.Join(old.Start(), witness.Start(f.ctx), old.AwaitReady(f.ctx)))
	})

	runWithNoMove("all replicas roll at once and certificates rotate, and no admission fails", func(f fleet) {
		stopWriting := f.keepWriting(deployment(group, 2))
		var rolls errgroup.Group
		for _, c := range f.Clusters() {
			rolls.Go(func() error {
				return errors.Join(c.RotateCertificates(), c.RollingRestart(f.ctx), c.RotateCertificates())
			})
		}
		f.must(errors.Join(witness.RotateIdentity(), rolls.Wait()))
		observeFor(ttl)
		stopWriting()
	})
}

func TestInterruptedHandovers(t *testing.T) {
	const group = "payments"
	f := newFleet(t, twoClustersAndWitness)
	f.start(group)
	slow := deployment(group, 2)
	slow.podAnnotations = `sandbox.baton.dev/stop-seconds: "600"`
	f.must(f.ApplyYAML(f.ctx, slow.String()))
	f.awaitRunning(group, "eu", 2)
	f.forbidOverlap(group)

	from, to, moves := f.Cluster("eu"), f.Cluster("us"), 1
	restart := func(f fleet, processes ...*sandbox.Process) {
		for _, p := range processes {
			p.Kill()
		}
		for _, p := range processes {
			f.must(p.Start())
		}
	}
	orderSwitch := func(f fleet, group string) (order string) {
		f.awaitFit(to.Name, group, to.Name)
		f.awaitFit(from.Name, group, to.Name)
		return f.order(to.Name, "action: Switch, group: "+group+", cluster: "+to.Name)
	}
	awaitSwitched := func(f fleet, group, order string, pods, moves int) {
		f.awaitRunning(group, to.Name, pods)
		f.awaitOrder(to.Name, order, v1alpha1.OrderDone)
		for _, c := range f.Clusters() {
			f.awaitGroup(c.Name, group, "the whole history", func(s v1alpha1.FailoverGroupStatus) bool {
				return len(s.History) == moves && s.History[0].To == to.Name && s.History[0].Cause == "Order"
			})
		}
	}
	all := func(c *sandbox.Cluster) (processes []*sandbox.Process) {
		for _, r := range c.Replicas() {
			processes = append(processes, r.Gossip, r.Webhook)
		}
		return processes
	}
	// The old cluster takes a group back if its pods are gone and the new one does not answer. So this
	// case has a group of its own, whose pod stays until Baton is back.
	f.run("a handover carries on after killing all of Baton in the new cluster, while it waits", func(f fleet) {
		const group = "waiting"
		f.startSlowToStop(group)
		f.forbidOverlap(group)
		order := orderSwitch(f, group)
		release := f.awaitHalfWay(from.Name, group)
		restart(f, all(to)...)
		f.must(to.AwaitReady(f.ctx))
		// The group's status may be from before the restart, but the metrics of a new process cannot be.
		f.await("a new leader that reaches "+from.Name, func() error {
			metrics, err := f.leader(to).Gossip.Metrics(f.ctx)
			leads, _ := metrics.Sum("baton_speaker")
			if reaches, _ := metrics.Sum("baton_peer_reachable", "peer="+from.Name); err == nil && (leads == 0 || reaches == 0) {
				err = fmt.Errorf("baton_speaker is %g, and baton_peer_reachable is %g", leads, reaches)
			}
			return err
		})
		f.awaitFit(from.Name, group, to.Name)
		release()
		awaitSwitched(f, group, order, 1, 2)
	})

	for _, step := range []struct {
		name string
		kill func(f fleet)
	}{
		{"the old leader's gossip, while the pods stop", func(f fleet) {
			f.must(from.AwaitPhase(f.ctx, group, "Stopping"))
			restart(f, f.leader(from).Gossip)
		}},
		{"all of Baton in the old cluster, while the pods stop", func(f fleet) {
			f.must(from.AwaitPhase(f.ctx, group, "Stopping"))
			restart(f, all(from)...)
		}},
		{"all of Baton everywhere, as the seat changes hands", func(f fleet) {
			f.must(from.AwaitPods(f.ctx, group, 0))
			restart(f, slices.Concat(all(from), all(to), []*sandbox.Process{f.Witness("tiebreak").Gossip})...)
		}},
		{"the old cluster's other replica, for good, so that the seat must lapse", func(f fleet) {
			for _, r := range from.Replicas() {
				if r != f.leader(from) {
					r.Kill()
				}
			}
		}},
	} {
		f.run("a handover carries on after killing "+step.name, func(f fleet) {
			order := orderSwitch(f, group)
			step.kill(f)
			moves++
			awaitSwitched(f, group, order, 2, moves)
			from, to = to, from
		})
	}
}
