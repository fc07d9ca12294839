package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitReach waits until a cluster's Fleet says whether it reaches a member.
func awaitReach(t *testing.T, c *sandbox.Cluster, member string, want bool) {
	t.Helper()
	must(t, host.Wait(t.Context(), fmt.Sprintf("%s reaching %s to be %t", c.Name, member, want), func(ctx context.Context) error {
		var fleet v1alpha1.Fleet
		if err := c.Client.Get(ctx, client.ObjectKey{Name: sandbox.FleetName}, &fleet); err != nil {
			return err
		}
		for _, m := range fleet.Status.Members {
			if m.Name == member && (m.State == "Reachable") == want {
				return nil
			}
		}
		return fmt.Errorf("the members are %+v", fleet.Status.Members)
	}))
}

func TestFaultsAndObservers(t *testing.T) {
	s := sandbox.New(t, sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"tiebreak"}})
	ctx, eu := t.Context(), s.Cluster("eu")

	t.Run("a cut separates two members until it heals", func(t *testing.T) {
		awaitReach(t, eu, "tiebreak", true)
		heal := s.Cut(eu, s.Witness("tiebreak"))
		awaitReach(t, eu, "tiebreak", false)
		awaitReach(t, eu, "us", true)
		heal()
		awaitReach(t, eu, "tiebreak", true)
	})

	t.Run("the overlap watch sees pods in two clusters", func(t *testing.T) {
		for _, c := range s.Clusters() {
			must(t, c.Client.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "twice"},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			}))
		}
		if err := s.WatchOverlap(ctx, "default", 1)(); err == nil || !strings.Contains(err.Error(), "[eu us]") {
			t.Errorf("with a limit of 1: %v, want both clusters named", err)
		}
		must(t, s.WatchOverlap(ctx, "default", 2)())
	})

	snapshot := filepath.Join(t.TempDir(), "snapshot")
	must(t, eu.Snapshot(snapshot))

	t.Run("a rolling restart leaves only new replicas", func(t *testing.T) {
		old := eu.Replicas()
		must(t, errors.Join(eu.RotateCertificates(), eu.RollingRestart(ctx)))
		leader, err := eu.Leader(ctx)
		must(t, err)
		if len(eu.Replicas()) != 2 || old[0].Gossip.Running() || old[1].Webhook.Running() {
			t.Errorf("%d replicas, or an old one runs", len(eu.Replicas()))
		}
		metrics, err := leader.Gossip.Metrics(ctx)
		must(t, err)
		if goroutines, _ := metrics.Sum("go_goroutines"); goroutines == 0 {
			t.Error("the leader's metrics have no go_goroutines")
		}
	})

	t.Run("a restored cluster runs today's replicas", func(t *testing.T) {
		must(t, eu.Restore(ctx, snapshot))
		must(t, eu.AwaitPods(ctx, "baton-system", 2))
		_, err := eu.Leader(ctx)
		must(t, err)
	})

	t.Run("a rebuilt cluster is empty and can rejoin", func(t *testing.T) {
		must(t, eu.Rebuild(ctx))
		must(t, eu.AwaitPods(ctx, "default", 0))
		must(t, s.ApplyFleet(ctx))
		awaitReach(t, eu, "us", true)
	})
}
