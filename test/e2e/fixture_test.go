package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// Groups in these tests have a short lease, and pods a short grace, to keep the suite quick.
const (
	ttl   = 6 * time.Second
	grace = 2 * time.Second
	// defaultTTL is for groups that must ride out restarts of Baton.
	defaultTTL = 10 * time.Second
	// reactionTime is longer than Baton or a controller takes to act on what it already knows.
	reactionTime = 3 * time.Second
)

var (
	// hold is how long the voters keep the seat for an active that does not answer.
	hold = seat.Hold(ttl, grace)
	// failoverTime is longer than any failover needs.
	failoverTime = hold + reactionTime
)

// twoClustersAndWitness is the fleet of most tests.
var twoClustersAndWitness = sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"tiebreak"}}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard()) // Otherwise controller-runtime prints a stack trace to ask for one.
	os.Exit(m.Run())
}

// fleet is a sandbox whose methods fail the test instead of returning errors.
// Each group has a namespace of its own name.
type fleet struct {
	*sandbox.Sandbox
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is the test's.
}

func newFleet(t *testing.T, options sandbox.Options) fleet {
	t.Helper()
	t.Parallel()
	return fleet{sandbox.New(t, options), t, t.Context()}
}

// run runs a subtest on the same sandbox, and ends the test if it fails.
func (f fleet) run(name string, test func(f fleet)) {
	f.t.Helper()
	if !f.t.Run(name, func(t *testing.T) { test(fleet{f.Sandbox, t, t.Context()}) }) {
		f.t.FailNow()
	}
}

// runConcurrently runs subtests at the same time, as they mostly wait, and ends the test if one fails.
func (f fleet) runConcurrently(tests map[string]func(f fleet)) {
	f.t.Helper()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { f.t.Run(name, func(t *testing.T) { test(fleet{f.Sandbox, t, t.Context()}) }) })
	}
	if running.Wait(); f.t.Failed() {
		f.t.FailNow()
	}
}

func (f fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v\n%s", err, f.Status(f.ctx))
	}
}

// start applies a group and a Deployment of two pods everywhere, and waits until eu runs them.
func (f fleet) start(group string, spec ...string) {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, spec...)))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	f.must(f.ApplyYAML(f.ctx, deployment(group, 2).String()))
	f.awaitRunning(group, "eu", 2)
}

// awaitRunning waits until a cluster is active with so many Ready pods, and every other live one is a standby with none.
func (f fleet) awaitRunning(group, active string, pods int) {
	f.t.Helper()
	f.must(f.Cluster(active).AwaitPods(f.ctx, group, pods))
	f.must(f.AwaitActive(f.ctx, group, active))
	for _, c := range f.Clusters() {
		if c.Name != active && !c.Killed() {
			f.must(c.AwaitPods(f.ctx, group, 0))
		}
	}
}

// forbidOverlap fails the test if the group has pods in two clusters at once before it ends, or before stop is called.
func (f fleet) forbidOverlap(group string) (stop func()) {
	check := f.WatchOverlap(context.WithoutCancel(f.ctx), group, 1)
	stop = func() {
		if err := check(); err != nil {
			f.t.Error(err)
		}
	}
	f.t.Cleanup(stop)
	return stop
}

// podIDs returns the names, UIDs and deletion times of a group's pods, so that a restart changes it.
func (f fleet) podIDs(cluster, group string) string {
	f.t.Helper()
	pods, err := f.Cluster(cluster).Pods(f.ctx, group)
	f.must(err)
	var ids []string
	for _, p := range pods {
		ids = append(ids, fmt.Sprint(p.Name, p.UID, p.DeletionTimestamp))
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// expectSamePods returns a check that the cluster still has the pods that it has now, and that the others have none.
func (f fleet) expectSamePods(cluster, group string) (check func()) {
	f.t.Helper()
	before := f.podIDs(cluster, group)
	if before == "" {
		f.t.Fatalf("%s has no pods of %s to watch", cluster, group)
	}
	return func() {
		f.t.Helper()
		if after := f.podIDs(cluster, group); after != before {
			f.must(fmt.Errorf("the pods in %s changed:\nbefore: %s\nafter:  %s", cluster, before, after))
		}
		f.awaitRunning(group, cluster, strings.Count(before, " ")+1)
	}
}

// observeFor is the only sleep in this package. It is for a test that claims that nothing happens for a
// time, and that checks so afterwards. Every other test waits for a condition.
func observeFor(d time.Duration) { time.Sleep(d) }

func (f fleet) deployment(cluster, group string) *appsv1.Deployment {
	f.t.Helper()
	d := &appsv1.Deployment{}
	f.must(f.Cluster(cluster).Client.Get(f.ctx, client.ObjectKey{Namespace: group, Name: "app"}, d))
	return d
}

// order places an order, whose spec is the inside of a YAML map, and returns its name.
func (f fleet) order(cluster, spec string) string {
	f.t.Helper()
	name := fmt.Sprintf("order-%d", time.Now().UnixNano())
	f.must(f.Cluster(cluster).ApplyYAML(f.ctx, fmt.Sprintf("{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: %s}, spec: {%s}}", name, spec)))
	return name
}

// awaitOrder waits until an order has the phase, and returns its message.
func (f fleet) awaitOrder(cluster, name string, phase v1alpha1.OrderPhase) string {
	f.t.Helper()
	var o v1alpha1.FailoverOrder
	f.must(host.Wait(f.ctx, "the order to be "+string(phase), func(ctx context.Context) error {
		err := f.Cluster(cluster).Client.Get(ctx, client.ObjectKey{Name: name}, &o)
		if err == nil && o.Status.Phase != phase {
			err = fmt.Errorf("it is %+v", o.Status)
		}
		return err
	}))
	return o.Status.Message
}

// switchTo hands a group over, once the cluster is fit to take it.
func (f fleet) switchTo(group, cluster string) {
	f.t.Helper()
	f.awaitFit(cluster, group, cluster)
	f.awaitOrder(cluster, f.order(cluster, fmt.Sprintf("action: Switch, group: %s, cluster: %s", group, cluster)), v1alpha1.OrderDone)
}

func (f fleet) leader(c *sandbox.Cluster) *sandbox.Replica {
	f.t.Helper()
	r, err := c.Leader(f.ctx)
	f.must(err)
	return r
}

// must is for calls that can fail only if the machine is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// keepWriting updates a workload in every cluster ten times a second, until stop is called. The test fails if a write does.
func (f fleet) keepWriting(w workload) (stop func()) {
	writing, cancel := context.WithCancel(f.ctx)
	var writers errgroup.Group
	for _, c := range f.Clusters() {
		writers.Go(func() error {
			w, pace := w, time.Tick(100*time.Millisecond)
			for n := 0; writing.Err() == nil; n++ {
				w.annotations = fmt.Sprintf("write: '%d'", n)
				if err := c.ApplyYAML(f.ctx, w.String()); err != nil {
					return fmt.Errorf("write %d in %s: %w", n, c.Name, err)
				}
				<-pace
			}
			return nil
		})
	}
	return func() {
		f.t.Helper()
		cancel()
		f.must(writers.Wait())
	}
}
