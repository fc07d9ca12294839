package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/sandbox"
)

var (
	chaosFaults = flag.Int("faults", 8, "how many faults TestChaos injects")
	chaosSeed   = flag.Uint64("seed", 1, "which faults TestChaos injects")
)

// fault breaks something in cluster c, or between c and other, and returns what heals it.
type fault struct {
	name   string
	inject func(f fleet, c, other *sandbox.Cluster) (heal func())
}

var (
	// A fault of the network may come together with one of a replica.
	networkFaults = []fault{
		{"cut off", func(f fleet, c, _ *sandbox.Cluster) func() { return f.Isolate(c) }},
		{"cut off", func(f fleet, c, _ *sandbox.Cluster) func() { return f.Isolate(c) }},
		{"cut one link of", func(f fleet, c, other *sandbox.Cluster) func() { return f.Cut(c, other) }},
		{"cut one direction of a link of", func(f fleet, c, other *sandbox.Cluster) func() { return f.CutOneWay(other, c) }},
		{"cut the webhook of", func(_ fleet, c, _ *sandbox.Cluster) func() { return c.CutWebhook() }},
		{"order a switch away from", func(f fleet, _, other *sandbox.Cluster) func() {
			f.order(other.Name, "action: Switch, group: payments, cluster: "+other.Name)
			return func() {}
		}},
	}
	replicaFaults = []fault{
		{"kill the leader's gossip in", func(f fleet, c, _ *sandbox.Cluster) func() { return f.kill(f.leader(c).Gossip) }},
		{"kill the leader's webhook in", func(f fleet, c, _ *sandbox.Cluster) func() { return f.kill(f.leader(c).Webhook) }},
		{"freeze the leader of", func(f fleet, c, _ *sandbox.Cluster) func() {
			r := f.leader(c)
			r.Pause()
			return r.Resume
		}},
		{"cut off the leader of", func(f fleet, c, _ *sandbox.Cluster) func() { return f.Isolate(f.leader(c)) }},
		{"take the API server from the leader of", func(f fleet, c, _ *sandbox.Cluster) func() { return f.leader(c).CutAPIServer() }},
		{"cut the link between the replicas of", func(_ fleet, c, _ *sandbox.Cluster) func() { return c.CutReplicas() }},
	}
	// Each of these faults comes alone. With a second fault, nothing in the cluster could stop its pods.
	clusterFaults = []fault{
		{"kill", func(f fleet, c, _ *sandbox.Cluster) func() {
			c.Kill()
			return func() { f.must(c.Start(f.ctx)) }
		}},
		{"stop the API server of", func(f fleet, c, _ *sandbox.Cluster) func() {
			c.StopAPIServer()
			// A kubelet stops no deleted pod until its watch's back-off ends, up to two minutes after the outage.
			// Only a guard could stop one meanwhile, and a sandbox runs none, so the kubelets are restarted.
			// The no-api-server scenario of test/nodes has real guards meet that case.
			return func() {
				c.StopControllers()
				f.must(c.Restart(f.ctx))
			}
		}},
		{"roll Baton in", func(f fleet, c, _ *sandbox.Cluster) func() {
			f.must(c.RollingRestart(f.ctx))
			return func() {}
		}},
	}
)

// TestChaos injects seeded faults, most of them in the active cluster, while an
// observer outside Baton watches where pods exist. After each, what Baton reports must agree
// with what the observer saw. `make chaos` runs more.
func TestChaos(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{})
	f.must(f.ApplyYAML(f.ctx, groupYAML(group)))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	slow := deployment(group, 2)
	slow.podAnnotations = `sandbox.baton.dev/stop-seconds: "600"`
	f.must(f.ApplyYAML(f.ctx, slow.String()))
	f.must(f.ApplyYAML(f.ctx, workload{kind: "CronJob", name: "tick", group: group, spec: []string{`schedule: "* * * * *"`, "successfulJobsHistoryLimit: 20"}}.String()))
	f.forbidOverlap(group)

	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	pick := func(faults []fault) fault { return faults[random.IntN(len(faults))] }
	active, moves := f.awaitSettled(group)
	injected, audit := 0, f.newAudit(group)
	for injected < *chaosFaults {
		faults := []fault{pick(networkFaults), pick(replicaFaults)}
		if random.IntN(4) == 0 {
			faults = []fault{pick(clusterFaults)}
		}
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		var heals []func()
		for _, fault := range faults {
			clusters := f.Clusters()
			at := slices.IndexFunc(clusters, func(c *sandbox.Cluster) bool { return c.Name == active })
			if random.IntN(4) == 0 {
				at = random.IntN(len(clusters))
			}
			c, other := clusters[at], clusters[(at+1+random.IntN(len(clusters)-1))%len(clusters)]
			injected++
			t.Logf("%s fault %d, with %s active: %s %s (other: %s)", time.Now().Format(time.TimeOnly), injected, active, fault.name, c.Name, other.Name)
			heals = append(heals, fault.inject(f, c, other))
			observeFor(time.Duration(random.Int64N(int64(2 * time.Second))))
		}
		observeFor(time.Duration(random.Int64N(int64(hold * 3 / 2))))
		for _, heal := range heals {
			heal()
		}
		active, moves = f.awaitSettled(group)
		audit.check(f.Clusters()[injected%len(f.Clusters())].Name, active, faults[0].name == "kill")
	}
	t.Logf("seed %d: %d faults and %d moves; compared %d outages, %d orders and %d cron slots", *chaosSeed, injected, moves-1, audit.outages, audit.orders, audit.slots)
}

func (f fleet) kill(p *sandbox.Process) (heal func()) {
	p.Kill()
	return func() { f.must(p.Start()) }
}

// awaitSettled waits until every cluster names the same active, which runs the group.
func (f fleet) awaitSettled(group string) (active string, moves int64) {
	f.t.Helper()
	f.await("the fleet to settle", func() error {
		var seen []string
		for _, c := range f.Clusters() {
			g, err := c.Group(f.ctx, group)
			if err = errors.Join(err, c.AwaitReady(f.ctx)); err != nil {
				return err
			}
			pods, err := c.Pods(f.ctx, group)
			if s := g.Status; err != nil || !settled(c.Name, s, len(pods)) {
				return errors.Join(err, fmt.Errorf("%s is %s with %d pods, and names %v", c.Name, s.Phase, len(pods), s.Active))
			}
			active, moves = g.Status.Active[0], g.Status.History[0].Number
			seen = append(seen, active)
		}
		if len(slices.Compact(seen)) > 1 {
			return fmt.Errorf("the clusters name %v", seen)
		}
		return nil
	})
	return active, moves
}

func settled(cluster string, s v1alpha1.FailoverGroupStatus, pods int) bool {
	if len(s.Active) != 1 || len(s.History) == 0 {
		return false
	}
	if s.Active[0] == cluster {
		return s.Phase == "Active" && pods == 2
	}
	return s.Phase == "Standby" && pods == 0
}
