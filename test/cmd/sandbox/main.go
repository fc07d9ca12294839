// Command sandbox runs three Kubernetes clusters with Baton on this machine,
// and breaks them on request. CONTRIBUTING.md is its manual.
//
// `up` leaves a server behind (server.go), which owns every process and the
// network between them. The other commands ask it over a socket in .sandbox/
// (client.go). `demo` runs a sandbox of its own (demo.go).
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/test/sandbox"
)

// Paths are relative to the working directory, so that each directory can have
// its own sandbox, and so that the socket's path is short enough.
const (
	dir        = ".sandbox"
	socket     = dir + "/control.sock"
	kubeconfig = dir + "/kubeconfig"
	serverLog  = dir + "/sandbox.log"
)

// An action is a command that the server carries out. It answers with the status table.
type action struct {
	name, summary string
	onCluster     bool
	do            func(context.Context, *sandbox.Sandbox, *sandbox.Cluster) error
}

var actions = []action{
	{"status", "Show each cluster's view", false, func(context.Context, *sandbox.Sandbox, *sandbox.Cluster) error {
		return nil
	}},
	{"kill", "Cut a cluster's power", true, func(_ context.Context, _ *sandbox.Sandbox, c *sandbox.Cluster) error {
		c.Kill()
		return nil
	}},
	{"start", "Start a killed cluster", true, func(ctx context.Context, _ *sandbox.Sandbox, c *sandbox.Cluster) error {
		return c.Start(ctx)
	}},
	{"cut", "Cut a cluster off from the others", true, func(_ context.Context, s *sandbox.Sandbox, c *sandbox.Cluster) error {
		s.Isolate(c)
		return nil
	}},
	{"heal", "End every cut", false, func(_ context.Context, s *sandbox.Sandbox, _ *sandbox.Cluster) error {
		s.Heal()
		return nil
	}},
	{"stop-apiserver", "Stop a cluster's API server", true, func(_ context.Context, _ *sandbox.Sandbox, c *sandbox.Cluster) error {
		c.StopAPIServer()
		return nil
	}},
	{"start-apiserver", "Start it again", true, func(ctx context.Context, _ *sandbox.Sandbox, c *sandbox.Cluster) error {
		if c.Killed() {
			return fmt.Errorf("%[1]s is killed: use `start %[1]s`", c.Name)
		}
		return c.StartAPIServer(ctx)
	}},
}

func main() {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "sandbox", Short: "Run clusters eu, us and ap with Baton on this machine",
		SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	add := func(name, summary string, run func(context.Context) error) {
		root.AddCommand(&cobra.Command{
			Use: name, Short: summary, Hidden: summary == "", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
		})
	}
	add("up", "Start the clusters, with group payments active in eu", up)
	for _, a := range actions {
		if !a.onCluster {
			add(a.name, a.summary, func(ctx context.Context) error { return ask(ctx, a.name, "") })
			continue
		}
		root.AddCommand(&cobra.Command{
			Use: a.name + " CLUSTER", Short: a.summary,
			RunE: func(cmd *cobra.Command, args []string) error {
				if len(args) != 1 {
					return fmt.Errorf("name one cluster, as in `sandbox %s eu`", a.name)
				}
				return ask(cmd.Context(), a.name, args[0])
			},
		})
	}
	add("down", "Stop everything and remove "+dir, down)
	add("demo", "Show a partition and a failover, in a sandbox of its own", demo)
	add("serve", "", serve)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
