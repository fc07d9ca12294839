//go:build nodes

package nodes_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/baton-k8s/baton/test/nodes"
	"github.com/baton-k8s/baton/test/tools"
)

var keep = flag.Bool("keep", false, "keep the clusters up after the tests, until interrupted")

// The namespaces of the applications.
const (
	restricted = "restricted" // enforces the Pod Security level of that name
	plain      = "plain"
	firewalled = "firewalled" // cannot reach Baton in one scenario
)

const namespaces = `
apiVersion: v1
kind: Namespace
metadata:
  name: restricted
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata: {name: plain}
---
{apiVersion: v1, kind: Namespace, metadata: {name: firewalled}}
`

func TestMain(m *testing.M) {
	if err := nodes.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	log.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// TestNodes runs the scenarios in turn on one fleet. Each makes its own groups
// and repairs what it broke, so any can run alone.
func TestNodes(t *testing.T) {
	fleet := install(t, nodes.Options{})
	for _, s := range []struct {
		name  string
		steps func(*scenario)
	}{
		{"switch", plannedSwitch},
		{"rehearsal", rehearsal},
		{"partition", partition},
		{"upgrade-and-new-cas", upgrade},
		{"no-api-server", partitionWithoutAPIServer},
		{"baton-killed", batonKilled},
		{"outage", outage},
		{tools.KubeRouterScenario, twoNodes},
		{"region-killed-and-uninstall", regionKilledAndUninstall},
	} {
		if !t.Run(s.name, func(t *testing.T) { runScenario(t, fleet, s.steps) }) {
			break // The fleet may be broken.
		}
	}
}

func install(t testing.TB, options nodes.Options) *nodes.Fleet {
	start := time.Now()
	fleet, err := nodes.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() {
		if *keep {
			fleet.Keep()
		}
		must(t, fleet.Stop())
		if t.Failed() {
			t.Log("The logs are in", fleet.Logs)
		} else {
			must(t, os.RemoveAll(fleet.Logs))
		}
	})
	t.Log("The clusters with cert-manager came up in", since(start))

	start = time.Now()
	must(t, fleet.Each(t.Context(), func(ctx context.Context, c *nodes.Cluster) error { return c.Apply(ctx, namespaces) }))
	if _, err := fleet.Install(t.Context()); err != nil {
		t.Fatal(err, "\n", fleet.Describe(t.Context()))
	}
	t.Log("Baton was installed in", since(start))
	return fleet
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func since(start time.Time) time.Duration { return between(start, time.Now()) }

func between(start, end time.Time) time.Duration { return end.Sub(start).Round(10 * time.Millisecond) }
