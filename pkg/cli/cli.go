// Package cli holds the commands of kubectl baton.
//
// New lists them. The policy commands need no cluster, and read users' files
// through files.go. The others reach a cluster through the type cluster. Those that
// give orders place and follow them through orders.go; those that look read through
// survey.go, draw through screen.go and end as exit.go says. names.go has completion.
// doctor also reads objects of any kind, through metadata.go.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// New returns the root command. flags are kubectl's own, such as --context.
func New(flags *genericclioptions.ConfigFlags) *cobra.Command {
	root := &cobra.Command{
		Use:          "kubectl-baton",
		Short:        "Inspect and move Baton's groups, and try policies",
		Example:      "  kubectl baton status --context us    # In an incident, start here. Flags go after the command.",
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl baton"},
		SilenceUsage: true, SilenceErrors: true,
	}
	policy := &cobra.Command{
		Use:   "policy",
		Short: "Test and evaluate policies, with no cluster",
		// Without these, cobra would answer a misspelt command with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	policy.AddCommand(policyTestCommand(), policyEvalCommand())

	under := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	inCluster := func(makers ...func(cluster) *cobra.Command) (commands []*cobra.Command) {
		for _, newCommand := range makers {
			command := newCommand(cluster{flags})
			flags.AddFlags(command.Flags())
			cluster{flags}.complete(command)
			commands = append(commands, forgiving(command))
		}
		return commands
	}
	under("See the fleet", inCluster(statusCommand, historyCommand, doctorCommand, explainCommand)...)
	under("Act on groups", inCluster(switchCommand, drainCommand, pauseCommand, resumeCommand, parkCommand, resetCommand, forceCommand, rollCommand)...)
	under("Set up and maintain", initCommand(), installCommand(), renewCommand(), rotateCACommand(), uninstallCommand(), policy)
	root.AddCommand(versionCommand())
	return root
}

// forgiving tidies a command's arguments, which are all names, and adds the next step to its commonest errors.
func forgiving(cmd *cobra.Command) *cobra.Command {
	check, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if check != nil {
			err = check(cmd, args)
		}
		if err = cmp.Or(err, cmd.ValidateRequiredFlags()); err != nil {
			return fmt.Errorf("%w\nUsage: kubectl baton %s", err, cmd.Use)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, name := range args {
			args[i] = tidyName(name)
		}
		err := run(cmd, args)
		if _, unreachable := errors.AsType[*url.Error](err); unreachable && cmd.Context().Err() == nil {
			return fmt.Errorf("%w\nIf this cluster is down, any other knows the whole fleet: add --context", err)
		} else if meta.IsNoMatchError(err) {
			return fmt.Errorf("this cluster does not have Baton installed: %w", err)
		}
		return err
	}
	return cmd
}

// cluster is the one that kubectl's flags name.
type cluster struct {
	flags *genericclioptions.ConfigFlags
}

// requestTimeout applies without --request-timeout. It outlasts those of Baton's webhooks.
const requestTimeout = 15 * time.Second

func (c cluster) client() (client.Client, error) { return c.clientWithin(requestTimeout) }

func (c cluster) config(timeout time.Duration) (*rest.Config, error) {
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// Each command paces itself, and the client's own limit would slow it.
	config.Timeout, config.QPS = cmp.Or(config.Timeout, timeout), -1
	return config, nil
}

func (c cluster) clientWithin(timeout time.Duration) (client.Client, error) {
	config, err := c.config(timeout)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), kubescheme.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}
