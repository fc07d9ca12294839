package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	fmt.Println("\n1. Apply the same Deployment (3 pods), StatefulSet (2 pods) and CronJob to all three.")
	if err := s.ApplyYAML(ctx, workloads); err != nil {
		return err
	}
	if err := awaitOnly(ctx, s, "eu", "us", "ap"); err != nil {
		return err
	}
	fmt.Println("   eu runs them. In us and ap they are parked.")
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
	if err := awaitRunning(ctx, s.Cluster("us")); err != nil {
		return err
	}
	fmt.Printf("   %4.1f s: us has won the seat with ap's vote, and runs the workloads.\n", time.Since(start).Seconds())
	return awaitOnly(ctx, s, "us", "ap")
}

func heal(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n3. Heal the network.")
	s.Heal()
	if err := awaitOnly(ctx, s, "us", "eu", "ap"); err != nil {
		return err
	}
	fmt.Println("   eu is back as a standby. Nothing moves without need.")
	return nil
}

func failover(ctx context.Context, s *sandbox.Sandbox) error {
	fmt.Println("\n4. Failover: kill us, with its control plane and its Baton.")
	s.Cluster("us").Kill()
	start := time.Now()
	if err := awaitRunning(ctx, s.Cluster("eu")); err != nil {
		return err
	}
	fmt.Printf("   %4.1f s: eu has waited until us must have stopped, and runs the workloads.\n", time.Since(start).Seconds())
	return awaitOnly(ctx, s, "eu", "ap")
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
