//go:build nodes

package nodes_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/nodes"
)

// optOut is the annotation that turns a workload's guard off.
const optOut = "baton.dev/guard"

const shortTTL, defaultTTL = 5 * time.Second, 10 * time.Second

// A scenario is one test on the shared fleet. created has the objects to delete after it.
type scenario struct {
	testing.TB
	*nodes.Fleet
	// run is the test's Run. It is nil in a benchmark.
	run     func(name string, test func(*testing.T)) bool
	created []client.Object
}

// runScenario runs a scenario, and then deletes what it made from the clusters that
// are up. A failed one is left as it is.
func runScenario(t *testing.T, fleet *nodes.Fleet, steps func(*scenario)) {
	s := &scenario{TB: t, Fleet: fleet, run: t.Run}
	defer func() {
		if t.Failed() {
			t.Log(fleet.Describe(t.Context()))
		}
	}()
	if steps(s); t.Failed() {
		return
	}
	for _, object := range slices.Backward(s.created) {
		s.each(func(ctx context.Context, c *nodes.Cluster) error {
			if !c.APIServerUp() {
				return nil
			}
			return client.IgnoreNotFound(c.Client.Delete(ctx, clone(object), client.PropagationPolicy(metav1.DeletePropagationBackground)))
		})
	}
}

// subtest runs checks as a subtest, so that a failure names the behaviour and hides no other.
func (s *scenario) subtest(name string, check func(*scenario)) {
	s.run(name, func(t *testing.T) { check(&scenario{TB: t, Fleet: s.Fleet, run: t.Run}) })
}

func clone(object client.Object) client.Object {
	copied, _ := object.DeepCopyObject().(client.Object) // A copy has the type of its original.
	return copied
}

func (s *scenario) must(err error) {
	s.Helper()
	must(s.TB, err)
}

func (s *scenario) each(do func(context.Context, *nodes.Cluster) error) {
	s.Helper()
	s.must(s.Each(s.Context(), do))
}

func (s *scenario) await(what string, check func(context.Context) error) {
	s.Helper()
	s.must(host.Wait(s.Context(), what, check))
}

// create makes the objects in every cluster.
func (s *scenario) create(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		s.created = append(s.created, object)
		s.each(func(ctx context.Context, c *nodes.Cluster) error { return c.Client.Create(ctx, clone(object)) })
	}
}

// group returns a group with a short ttl, which prefers the clusters in that order.
// It is not rehearsed, as three nodes share the machine, and starting more pods would delay what the scenarios time.
func group(name string, clusters ...*nodes.Cluster) *v1alpha1.FailoverGroup {
	g := &v1alpha1.FailoverGroup{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.FailoverGroupSpec{Namespaces: []string{restricted, plain}, TTL: &metav1.Duration{Duration: shortTTL}, Rehearse: new(false)},
	}
	for _, c := range clusters {
		g.Spec.Clusters = append(g.Spec.Clusters, v1alpha1.MemberName(c.Name))
	}
	return g
}

// An app is a Deployment of the ledger's program. Its name is its name in the ledger.
type app struct {
	*appsv1.Deployment
	group *v1alpha1.FailoverGroup
}

func (a app) optedOut() bool { return a.group.Spec.Guard != nil || a.Annotations[optOut] == "false" }

// pod is the spec of the app's pods, for a scenario to change before it deploys the app.
func (a app) pod() *corev1.PodSpec { return &a.Spec.Template.Spec }

// named is an app, or another workload whose name is its name in the ledger.
type named interface{ GetName() string }

// exitsOnTerm returns an app that exits on SIGTERM, and runs as a named user under the restricted level.
func exitsOnTerm(g *v1alpha1.FailoverGroup) app {
	return app{nodes.Deployment(restricted, g.Name, nodes.Template(g.Name+"-exits")), g}
}

// ignoresTerm returns an app that ignores SIGTERM, and runs as root.
func ignoresTerm(g *v1alpha1.FailoverGroup) app {
	return app{nodes.Deployment(plain, g.Name, nodes.AsRoot(nodes.Template(g.Name+"-ignores", "-ignore-sigterm"))), g}
}

// deploy creates the apps and their groups, and waits until each runs in its group's first cluster.
func (s *scenario) deploy(apps ...app) {
	s.Helper()
	for _, a := range apps {
		if !slices.Contains(s.created, client.Object(a.group)) {
			s.create(a.group)
		}
	}
	for _, a := range apps {
		s.awaitGroup(a.group, 0)
	}
	for _, a := range apps {
		s.create(a.Deployment)
	}
	for _, a := range apps {
		for _, w := range writers(a) {
			s.awaitOnly(w, string(a.group.Spec.Clusters[0]))
		}
	}
	for _, a := range apps {
		s.awaitGroup(a.group, 1)
		if guarded := s.Ledger.Runs(a.Name)[0].First.Token.Term != ""; guarded == a.optedOut() {
			s.Fatalf("%s has a guard: %t", a.Name, guarded)
		}
	}
}

// awaitOutput runs kubectl until it prints all the texts.
func (s *scenario) awaitOutput(c *nodes.Cluster, command string, texts ...string) {
	s.Helper()
	s.await(fmt.Sprintf("kubectl %s in %s to print %q", command, c.Name, texts), func(ctx context.Context) error {
		out, err := c.Kubectl(ctx, strings.Fields(command)...)
		if err == nil && slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
			time.Sleep(500 * time.Millisecond) // kubectl is costly to start.
			return fmt.Errorf("it prints:\n%s", out)
		}
		return err
	})
}

// awaitGroup waits until every cluster says that the group is active in its
// first, and that one has at least so many workloads, all of them ready.
func (s *scenario) awaitGroup(g *v1alpha1.FailoverGroup, workloads int32) {
	s.Helper()
	active := string(g.Spec.Clusters[0])
	s.await("group "+g.Name, func(ctx context.Context) error {
		for _, c := range s.Clusters() {
			var now v1alpha1.FailoverGroup
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(g), &now); err != nil {
				return err
			}
			w := now.Status.Workloads
			ready := now.Status.Phase == "Active" && (workloads == 0 || w != nil && w.Total >= workloads && w.Ready == w.Total)
			if now.Status.ActiveNames != active || c.Name == active && !ready {
				return fmt.Errorf("it is %s, active in %q, with workloads %+v", now.Status.Phase, now.Status.ActiveNames, w)
			}
		}
		return nil
	})
}

// awaitOnly waits until the ledger shows the app running in those clusters, given sorted, and no other.
func (s *scenario) awaitOnly(a named, clusters ...string) {
	s.Helper()
	s.await(fmt.Sprint(a.GetName(), " to run in ", clusters), func(context.Context) error {
		if runs := s.Ledger.Runs(a.GetName()); !slices.Equal(runs.Running().Clusters(), clusters) {
			return fmt.Errorf("its runs are:%s", runs)
		}
		return nil
	})
}

// awaitMoved waits until the apps run in one cluster only, and requires that they never ran in two at once.
func (s *scenario) awaitMoved(start time.Time, from, to *nodes.Cluster, apps ...app) {
	s.Helper()
	for _, w := range writers(apps...) {
		s.awaitOnly(w, to.Name)
		runs := s.Ledger.Runs(w.GetName())
		if longest, found := runs.Overlap(); found {
			s.Fatalf("%s ran in two clusters for %v:%s", w, longest, runs)
		}
		s.Logf("%s: last line in %s after %v, first in %s after %v", w,
			from.Name, between(start, runs.In(from.Name).Last().At), to.Name, between(start, runs.In(to.Name).StartedAfter(start).First().At))
	}
}

// requireUndisturbed requires that each app's first process still runs, was never signalled, and is the only one that it has had.
func (s *scenario) requireUndisturbed(apps ...app) {
	s.Helper()
	start := time.Now()
	for _, a := range apps {
		s.await("a line from "+a.Name, func(context.Context) error {
			if runs := s.Ledger.Runs(a.Name); len(runs.WroteAfter(start)) == 0 {
				return fmt.Errorf("its runs are:%s", runs)
			}
			return nil
		})
		if runs := s.Ledger.Runs(a.Name); len(runs) != 1 || len(runs[0].SIGTERMs) > 0 {
			s.Fatalf("%s was disturbed:%s", a.Name, runs)
		}
	}
}

func (s *scenario) awaitBaton() {
	s.Helper()
	s.each(func(ctx context.Context, c *nodes.Cluster) error { return c.AwaitBaton(ctx) })
}
