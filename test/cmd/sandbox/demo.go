package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

//go:embed workloads.yaml
var workloads string

// What workloads.yaml holds.
const (
	namespace = "billing"
	pods      = 5
)

// account is what the Deployment needs beside workloads.yaml.
const account = `{apiVersion: v1, kind: Namespace, metadata: {name: billing}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: consumer, namespace: billing}}`

func demo(ctx context.Context) (err error) {
	defer host.Shutdown()
	dir, err := os.MkdirTemp("", "baton-demo-")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nThe logs are in %s", err, dir)
		} else {
			err = errors.Join(ctx.Err(), os.RemoveAll(dir))
		}
	}()
	s, err := start(ctx, dir, payments+"  ttl: 5s\n")
	if err != nil {
		return err
	}
	defer s.Stop()

	overlap := s.WatchOverlap(ctx, namespace, 1)
	for _, step := range []func(context.Context, *sandbox.Sandbox) error{deploy, partition, heal, failover} {
		err := step(ctx, s)
		if ctx.Err() == nil {
			fmt.Printf("\n%s", s.Status(ctx))
		}
		if err != nil {
			return errors.Join(err, overlap(), s.Crashed())
		}
	}
	if err := errors.Join(overlap(), s.Crashed()); err != nil {
		return err
	}
	fmt.Println("\nAn observer outside Baton polled the clusters throughout, and never found pods in two at once.")
	fmt.Println("To break things yourself, run bin/sandbox up; CONTRIBUTING.md has the commands.")
	return nil
}

func deploy(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n1. Apply the same StatefulSet (2 pods), Deployment (3 pods, in a later wave) and CronJob to all three.")
	fmt.Println("   By mistake, the Deployment's ServiceAccount is left out in us.")
	for _, name := range []string{"eu", "ap"} {
		if err := s.Cluster(name).ApplyYAML(ctx, account); err != nil {
			return err
		}
	}
	if err := s.ApplyYAML(ctx, workloads); err != nil {
		return err
	}
	if err := awaitOnly(ctx, s, "eu", "us", "ap"); err != nil {
		return err
	}
	fmt.Println("   eu runs them. In us and ap they are parked, and each rehearses them without running them.")
	for _, want := range [][2]string{{"us", "Failed"}, {"ap", "Passed"}} {
		rehearsal, err := awaitRehearsal(ctx, s, want[0], want[1])
		if err != nil {
			return err
		}
		fmt.Printf("   The rehearsal in %s: %s.\n", want[0], rehearsal.Outcome)
		for _, f := range rehearsal.Findings {
			fmt.Printf("     %s: %s\n", f.Workload, f.Message)
		}
	}
	return nil
}

func partition(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n2. Partition: cut eu off. It is alive, but nobody can tell it to stop.")
	s.Isolate(s.Cluster("eu"))
	start := time.Now()
	if err := awaitParked(ctx, s.Cluster("eu")); err != nil {
		return err
	}
	fmt.Printf("   %4.1f s: eu could not renew its seat, and has parked itself.\n", time.Since(start).Seconds())
	if err := awaitRunning(ctx, s.Cluster("ap")); err != nil {
		return err
	}
	fmt.Printf("   %4.1f s: ap, the standby that passed, has won the seat with us's vote and runs the workloads.\n", time.Since(start).Seconds())
	steps, err := awaitSteps(ctx, s.Cluster("ap"))
	if err != nil {
		return err
	}
	fmt.Println("   It started the Deployment only once the StatefulSet was ready:")
	for _, step := range steps {
		fmt.Printf("     %s, from %.1f s to %.1f s\n", step.Name, step.StartedAt.Sub(start).Seconds(), step.EndedAt.Sub(start).Seconds())
	}
	return awaitOnly(ctx, s, "ap", "us")
}

func heal(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n3. Heal the network.")
	s.Heal()
	if err := awaitOnly(ctx, s, "ap", "eu", "us"); err != nil {
		return err
	}
	fmt.Println("   eu is back as a standby. Nothing moves without need.")
	_, err := awaitRehearsal(ctx, s, "eu", "Passed")
	return err
}

func failover(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n4. Failover: kill ap, with its control plane and its Baton.")
	s.Cluster("ap").Kill()
	start := time.Now()
	if err := awaitRunning(ctx, s.Cluster("eu")); err != nil {
		return err
	}
	fmt.Printf("   %4.1f s: eu has waited until ap must have stopped, and runs the workloads.\n", time.Since(start).Seconds())
	return awaitOnly(ctx, s, "eu", "us")
}

// awaitRehearsal waits until every cluster has heard that a standby's rehearsal has an outcome.
func awaitRehearsal(ctx context.Context, s *sandbox.Sandbox, standby, outcome string) (rehearsal *v1alpha1.Rehearsal, err error) {
	err = host.Wait(ctx, "the rehearsal in "+standby, func(ctx context.Context) error {
		for _, c := range s.Clusters() {
			g, err := c.Group(ctx, "payments")
			if err != nil {
				return err
			}
			i := slices.IndexFunc(g.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
				return c.Name == standby && c.Rehearsal != nil && c.Rehearsal.Outcome == outcome
			})
			if i < 0 {
				return fmt.Errorf("%s does not show it as %s", c.Name, outcome)
			}
			rehearsal = g.Status.Clusters[i].Rehearsal
		}
		return nil
	})
	return rehearsal, err
}

// awaitSteps returns the steps of the move to a cluster, once it has ended both waves.
func awaitSteps(ctx context.Context, c *sandbox.Cluster) ([]v1alpha1.Step, error) {
	var steps []v1alpha1.Step
	err := host.Wait(ctx, "the waves in "+c.Name, func(ctx context.Context) error {
		g, err := c.Group(ctx, "payments")
		if err != nil {
			return err
		}
		if history := g.Status.History; len(history) > 0 && history[0].To == c.Name {
			steps = history[0].Outcome.Steps
		}
		if len(steps) != 2 || steps[1].EndedAt == nil {
			return fmt.Errorf("its steps are %v", steps)
		}
		return nil
	})
	return steps, err
}

// awaitOnly waits until the active runs the workloads, and the standbys know it and have them parked.
func awaitOnly(ctx context.Context, s *sandbox.Sandbox, active string, standbys ...string) error {
	if err := awaitRunning(ctx, s.Cluster(active)); err != nil {
		return err
	}
	if err := s.AwaitActive(ctx, "payments", active); err != nil {
		return err
	}
	for _, name := range standbys {
		if err := awaitParked(ctx, s.Cluster(name)); err != nil {
			return err
		}
	}
	return awaitStandby(ctx, s, active, standbys...)
}

func awaitRunning(ctx context.Context, c *sandbox.Cluster) error { return await(ctx, c, pods, false) }
func awaitParked(ctx context.Context, c *sandbox.Cluster) error  { return await(ctx, c, 0, true) }

func await(ctx context.Context, c *sandbox.Cluster, pods int, suspended bool) error {
	if err := c.AwaitPods(ctx, namespace, pods); err != nil {
		return err
	}
	return host.Wait(ctx, "the CronJob in "+c.Name, func(ctx context.Context) error {
		var cronJob batchv1.CronJob
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "invoices"}, &cronJob); err != nil {
			return err
		}
		if got := cronJob.Spec.Suspend != nil && *cronJob.Spec.Suspend; got != suspended {
			return fmt.Errorf("suspend is %t", got)
		}
		return nil
	})
}
