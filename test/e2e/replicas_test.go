package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// TestNoNeedlessMove breaks one thing after another around a group that must not notice.
func TestNoNeedlessMove(t *testing.T) {
	const group = "payments"
	f := newFleet(t, pair)
	eu, witness := f.Cluster("eu"), f.Witness("tiebreak")
	f.start(group, "ttl: 10s") // The default.
	f.neverTwo(group)
	outlast := func() { time.Sleep(seat.Hold(10*time.Second, grace) + 2*time.Second) }
	calm := func(name string, test func(f fleet)) {
		f.run(name, func(f fleet) {
			check := f.undisturbed("eu", group)
			test(f)
			f.Heal()
			f.awaitCondition("eu", group, "FailoverReady", "FitStandby", "us")
			check()
			f.awaitGroup("eu", group, "no move", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.History) == 1 })
		})
	}

	calm("D3: the active's API server is down", func(f fleet) {
		eu.StopAPIServer()
		outlast()
		f.awaitGroup("us", group, "eu to be active and unfit", func(s v1alpha1.FailoverGroupStatus) bool {
			return slices.Equal(s.Active, []string{"eu"}) && s.Clusters[0].Name == "eu" && len(s.Clusters[0].Unfit) > 0 && len(s.Clusters[0].Unhealthy) == 0 &&
				s.Clusters[0].Checks[0].Name == "apiserver" && s.Clusters[0].Checks[0].Result == "Fail"
		})
		if r := must(sandbox.ReadRenewals(f.ctx, eu.Replicas()...)); r.Lapses > 0 {
			f.t.Errorf("%g leases lapsed", r.Lapses)
		}
		f.must(eu.StartAPIServer(f.ctx))
	})

	calm("M4: the speaker reaches only its API server, and hands over to the other replica", func(f fleet) {
		old := f.speaker(eu)
		f.Isolate(old)
		eu.CutReplicas()
		f.awaitOtherSpeaker(eu, old)
		f.awaitMetric(old, 1, "baton_replica_cut_off")
		f.awaitMetric(old, 0, "baton_peer_reachable", "peer=us", "replica="+old.Name)
		f.awaitMetric(f.speaker(eu), 1, "baton_peer_reachable", "peer=us")
		outlast()
		if !old.Ready() {
			f.t.Error("the replica failed a probe because its peers were unreachable")
		}
	})

	calm("the speaker is frozen for longer than the lease", func(f fleet) {
		old := f.speaker(eu)
		old.Pause()
		f.awaitOtherSpeaker(eu, old)
		time.Sleep(8 * time.Second)
		old.Resume()
		f.must(old.AwaitReady(f.ctx))
		f.awaitMetric(old, 0, "baton_speaker")
	})

	calm("the speaker's gossip dies under its webhook, and so does the witness", func(f fleet) {
		old := f.speaker(eu)
		old.Gossip.Kill()
		f.awaitOtherSpeaker(eu, old)
		witness.Kill()
		outlast()
		f.awaitFleetMember(eu, "tiebreak", "Down")
		f.must(errors.Join(old.Start(), witness.Start(f.ctx), old.AwaitReady(f.ctx)))
	})

	calm("M5: all replicas roll at once and certificates rotate, and no admission fails", func(f fleet) {
		rolling, rolled := context.WithCancel(f.ctx)
		defer rolled()
		var rolls, writers errgroup.Group
		for _, c := range f.Clusters() {
			rolls.Go(func() error {
				return errors.Join(c.RotateCertificates(), c.RollingRestart(f.ctx), c.RotateCertificates())
			})
			writers.Go(func() error {
				app := deployment(group, 2)
				for n := 0; rolling.Err() == nil; n++ {
					app.annotations = fmt.Sprintf("n: '%d'", n)
					if err := c.ApplyYAML(f.ctx, app.String()); err != nil {
						return fmt.Errorf("write %d in %s: %w", n, c.Name, err)
					}
					time.Sleep(100 * time.Millisecond)
				}
				return nil
			})
		}
		f.must(errors.Join(witness.RotateIdentity(), rolls.Wait()))
		time.Sleep(ttl)
		rolled()
		f.must(writers.Wait())
	})
}

func TestInterruptedHandovers(t *testing.T) {
	const group = "payments"
	f := newFleet(t, pair)
	f.start(group)
	slow := deployment(group, 2)
	slow.podAnnotations = `sandbox.baton.dev/stop-seconds: "600"`
	f.must(f.ApplyYAML(f.ctx, slow.String()))
	f.awaitRunning(group, "eu", 2)
	f.neverTwo(group)

	from, to, moves := f.Cluster("eu"), f.Cluster("us"), 1
	restart := func(f fleet, processes ...*sandbox.Process) {
		for _, p := range processes {
			p.Kill()
		}
		for _, p := range processes {
			f.must(p.Start())
		}
	}
	all := func(c *sandbox.Cluster) (processes []*sandbox.Process) {
		for _, r := range c.Replicas() {
			processes = append(processes, r.Gossip, r.Webhook)
		}
		return processes
	}
	for _, step := range []struct {
		name string
		kill func(f fleet)
	}{
		{"the old speaker's gossip, while the pods stop", func(f fleet) {
			f.must(from.AwaitPhase(f.ctx, group, "Stopping"))
			restart(f, f.speaker(from).Gossip)
		}},
		{"all of Baton in the old cluster, while the pods stop", func(f fleet) {
			f.must(from.AwaitPhase(f.ctx, group, "Stopping"))
			restart(f, all(from)...)
		}},
		{"all of Baton in the new cluster, while it waits", func(f fleet) {
			f.must(from.AwaitPhase(f.ctx, group, "Stopping"))
			restart(f, all(to)...)
		}},
		{"all of Baton everywhere, as the seat changes hands", func(f fleet) {
			f.must(from.AwaitPods(f.ctx, group, 0))
			restart(f, slices.Concat(all(from), all(to), []*sandbox.Process{f.Witness("tiebreak").Gossip})...)
		}},
		{"the old cluster's other replica, for good, so that the seat must lapse", func(f fleet) {
			for _, r := range from.Replicas() {
				if r != f.speaker(from) {
					r.Kill()
				}
			}
		}},
	} {
		f.run("D8: a handover carries on after killing "+step.name, func(f fleet) {
			f.awaitFit(to.Name, group, to.Name)
			f.awaitFit(from.Name, group, to.Name)
			order := f.order(to.Name, "action: Switch, group: payments, cluster: "+to.Name)
			step.kill(f)
			f.awaitRunning(group, to.Name, 2)
			f.awaitOrder(to.Name, order, v1alpha1.OrderDone)
			moves++
			for _, c := range f.Clusters() {
				f.awaitGroup(c.Name, group, "the whole history", func(s v1alpha1.FailoverGroupStatus) bool {
					return len(s.History) == moves && s.History[0].To == to.Name && s.History[0].Cause == "Order"
				})
			}
			from, to = to, from
		})
	}
}

func (f fleet) speaker(c *sandbox.Cluster) *sandbox.Replica {
	f.t.Helper()
	r, err := c.Speaker(f.ctx)
	f.must(err)
	return r
}

func (f fleet) awaitOtherSpeaker(c *sandbox.Cluster, old *sandbox.Replica) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, "the other replica to speak", func(context.Context) error {
		if f.speaker(c) == old {
			return errors.New(old.Name + " still does")
		}
		return nil
	}))
}

// awaitMetric waits until the series of a replica's gossip with the given labels add up to want.
func (f fleet) awaitMetric(r *sandbox.Replica, want float64, name string, labels ...string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, fmt.Sprintf("%s%v to be %v", name, labels, want), func(ctx context.Context) error {
		metrics, err := r.Gossip.Metrics(ctx)
		if got, ok := metrics.Sum(name, labels...); err == nil && (!ok || got != want) {
			err = fmt.Errorf("it is %v; found: %v", got, ok)
		}
		return err
	}))
}
