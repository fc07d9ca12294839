//go:build nodes

package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/nodes"
	"github.com/baton-k8s/baton/test/nodes/ledger"
)

func plannedSwitch(s *scenario) {
	g := group("switch", s.EU, s.US, s.AP)
	apps := []app{exitsOnTerm(g), ignoresTerm(g)}
	// The guard of this app runs in its image, and so is stopped with its STOPSIGNAL.
	const grace = 90 * time.Second
	signalled := withUserOfImage(app{nodes.Deployment(restricted, g.Name, nodes.Template(g.Name+"-stopsignal")), g})
	signalled.pod().Containers[0].Image, signalled.pod().TerminationGracePeriodSeconds = nodes.StopSignalImage, new(int64(grace.Seconds()))
	s.deploy(append(apps, signalled)...)
	operated := s.deployAsOperator(g)
	apps = append(apps, operated)
	s.awaitGated(operated, s.US, s.AP)

	start := time.Now()
	out, err := s.AP.Kubectl(s.Context(), "baton", "switch", g.Name, "--to", "us")
	s.must(err)
	s.Log("\n" + out)
	s.awaitMoved(start, s.EU, s.US, append(apps, signalled)...)
	s.requireSIGTERM(s.EU.Name, apps...)
	if took := since(start); took >= grace {
		s.Errorf("The switch took %v, so a guard outlived its application", took)
	}
	s.awaitGated(operated, s.EU, s.AP)
}

// deployAsOperator makes a Deployment that Baton may not park, as something of an unknown kind controls it.
// Only its pod template has the label.
func (s *scenario) deployAsOperator(g *v1alpha1.FailoverGroup) app {
	s.Helper()
	a := app{nodes.Deployment(restricted, g.Name, nodes.Template(g.Name+"-operated")), g}
	a.Labels, a.Spec.Template.Labels = nil, map[string]string{"app": a.Name, nodes.GroupLabel: g.Name}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name}}
	s.created = append(s.created, owner)
	s.each(func(ctx context.Context, c *nodes.Cluster) error {
		owner, owned := owner.DeepCopy(), a.DeepCopy()
		if err := c.Client.Create(ctx, owner); err != nil {
			return err
		}
		owned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
		return c.Client.Create(ctx, owned)
	})
	s.awaitOnly(a, string(g.Spec.Clusters[0]))
	return a
}

// awaitGated waits until an app's pod is behind Baton's scheduling gate in each of the clusters.
func (s *scenario) awaitGated(a app, clusters ...*nodes.Cluster) {
	s.Helper()
	for _, c := range clusters {
		s.awaitOutput(c, "get pods -n "+a.Namespace+" -l app="+a.Name+",baton.dev/member-of -o jsonpath={.items[*].spec.schedulingGates}", "baton.dev/standby")
	}
}

// partitionWithoutAPIServer leaves only the guards to stop the pods, and kills one of the guards too.
// The app that has no guard shows that the ledger can detect an overlap.
func partitionWithoutAPIServer(s *scenario) {
	g := group("guarded", s.AP, s.EU, s.US)
	apps, unguarded := []app{exitsOnTerm(g), ignoresTerm(g)}, exitsOnTerm(group("unguarded", s.AP, s.EU, s.US))
	unguarded.group.Spec.Guard = new(false)
	charts := chartApps(g)
	s.deploy(slices.Concat(apps, charts, []app{unguarded})...)
	s.subtest("pods with the default AppArmor profile get a guard", func(s *scenario) { s.admitsAppArmor(s.AP, g) })

	s.AP.StopAPIServer()
	start := time.Now()
	s.must(s.AP.Cut(s.Context()))
	s.killGuard(s.AP, apps[1])
	s.awaitMoved(start, s.AP, s.EU, apps...)
	s.requireSIGTERM("ap", apps...)
	s.subtest("guards stop pods with the settings of public charts", func(s *scenario) {
		s.awaitMoved(start, s.AP, s.EU, charts...)
		s.requireStoppedByGuards(s.AP, charts...)
	})
	s.awaitOnly(unguarded, "ap", "eu")
	for _, a := range apps {
		before, after := s.Ledger.Runs(a.Name).In("ap").Last().Token, s.Ledger.Runs(a.Name).In("eu").First().Token
		if before != (ledger.Token{Cluster: "ap", Group: g.Name, Term: "1"}) || after.Cluster != "eu" || after.Term <= before.Term {
			s.Errorf("%s read %+v, and then %+v", a.Name, before, after)
		}
	}

	s.must(s.Heal(s.Context()))
	s.must(s.AP.StartAPIServer(s.Context()))
	s.awaitOnly(unguarded, "eu")
	longest, found := s.Ledger.Runs(unguarded.Name).Overlap()
	if !found {
		s.Fatalf("The ledger shows no overlap:%s", s.Ledger.Runs(unguarded.Name))
	}
	s.Logf("With no guard, %s ran in two clusters for %v", unguarded.Name, longest.Round(time.Millisecond))
	s.awaitBaton()
	s.requireNoRestart(start, s.AP, append(apps, charts...)...)
}

// batonKilled leaves the API server up, so that the Job's controller tries to replace the pod that its guard stopped.
func batonKilled(s *scenario) {
	g := group("no-baton", s.EU, s.US, s.AP)
	apps := []app{exitsOnTerm(g), ignoresTerm(g)}
	s.deploy(apps...)
	long := job(g, "no-baton-job", "-ignore-sigterm")
	s.create(long)
	s.awaitOnly(long, "eu")
	s.awaitOutput(s.EU, "get mutatingwebhookconfiguration baton-derived -o yaml", restricted+"/Job/"+long.Name)

	start := time.Now()
	s.must(s.EU.KillBaton(s.Context()))
	s.awaitMoved(start, s.EU, s.US, apps...)
	s.awaitOnly(long, "us")
	s.awaitOutput(s.EU, "describe -n "+restricted+" pod -l app="+apps[0].Name, "the application is held: Baton does not answer")
	s.awaitOutput(s.EU, "describe -n "+restricted+" job "+long.Name, "failed calling webhook")

	s.must(s.EU.RestartBaton(s.Context()))
	s.awaitBaton()
	s.requireNoRestart(start, s.EU, apps...)
	if overlap, found := s.Ledger.Runs(long.Name).Overlap(); found {
		s.Errorf("The Job ran in two clusters for %v:%s", overlap, s.Ledger.Runs(long.Name))
	}
}

// regionKilledAndUninstall leaves eu without Baton.
func regionKilledAndUninstall(s *scenario) {
	a, bystander := exitsOnTerm(group("region", s.AP, s.EU, s.US)), exitsOnTerm(group("survivor", s.EU, s.US, s.AP))
	bystander.group.Spec.TTL.Duration = defaultTTL
	s.deploy(a, bystander)
	s.created = nil

	start := time.Now()
	s.must(s.AP.Kill(s.Context()))
	s.awaitMoved(start, s.AP, s.EU, a)
	s.must(s.AP.Start(s.Context())) // Its kubelet starts the old pod again, long before Baton could park it.

	removed := time.Now()
	_, err := s.EU.Kubectl(s.Context(), "delete", "-k", s.Path("baton", "eu"), "--wait=false")
	s.must(err)
	s.await("Baton's containers to end", func(context.Context) error {
		if left, err := s.EU.Containers("baton-system"); err != nil || len(left) > 0 {
			return errors.Join(err, fmt.Errorf("%d run", len(left)))
		}
		return nil
	})
	s.Log("A bare kubectl delete ended Baton in", since(removed))
	time.Sleep(seat.Hold(bystander.group.Spec.TTL.Duration, 3*time.Second) + time.Second) // No failover could take longer.
	s.requireUndisturbed(bystander)
	s.awaitOutput(s.US, "get failovergroup "+bystander.group.Name, "may still run it")
	s.requireNoRestart(start, s.AP, a)
	if runs := s.Ledger.Runs(a.Name).StartedAfter(start); len(runs) != 1 || len(runs.Running()) != 1 {
		s.Errorf("%s was disturbed:%s", a.Name, runs)
	}
}

// requireNoRestart requires that the apps have not started in a cluster since start.
func (s *scenario) requireNoRestart(start time.Time, c *nodes.Cluster, apps ...app) {
	s.Helper()
	for _, w := range writers(apps...) {
		if runs := s.Ledger.Runs(w.GetName()).In(c.Name).StartedAfter(start); len(runs) > 0 {
			s.Errorf("%s started again in %s:%s", w, c.Name, runs)
		}
	}
}

// requireSIGTERM requires that the apps got SIGTERM before they ended in a cluster.
func (s *scenario) requireSIGTERM(cluster string, apps ...app) {
	s.Helper()
	for _, a := range apps {
		run := s.Ledger.Runs(a.Name).In(cluster)[0]
		if len(run.SIGTERMs) == 0 {
			s.Fatalf("%s got no SIGTERM in %s", a.Name, cluster)
		}
		s.Logf("%s ran on for %v after the first of %d SIGTERM", a.Name, between(run.SIGTERMs[0], run.Last.At), len(run.SIGTERMs))
	}
}
