// Command kubectl-baton is the kubectl plugin for Baton.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/baton-k8s/baton/pkg/cli"
	"github.com/baton-k8s/baton/pkg/policy"
)

func main() {
	policy.ServeIfWorker()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// After the first interrupt, a second one ends a command that is waiting for its input.
	context.AfterFunc(ctx, stop)
	root := cli.New(genericclioptions.NewConfigFlags(true))
	// kubectl completes a plugin's arguments by running the program of this name.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	os.Exit(cli.Execute(ctx, root))
}
