package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// completionTimeout keeps a dead cluster from freezing the shell.
const completionTimeout = 3 * time.Second

// tidyName returns what a typed name of a group or a member must mean.
func tidyName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// memberName is a flag's value.
type memberName string

func (m *memberName) String() string { return string(*m) }
func (*memberName) Type() string     { return "cluster" }

func (m *memberName) Set(text string) error {
	*m = memberName(tidyName(text))
	return nil
}

// complete has the shell complete a command's arguments, which its Use names, and its flags.
func (c cluster) complete(cmd *cobra.Command) {
	switch {
	case strings.Contains(cmd.Use, "[GROUP...]"):
		cmd.ValidArgsFunction = c.offer(groupNames)
	case strings.Contains(cmd.Use, "GROUP"):
		cmd.ValidArgsFunction = onlyFirst(c.offer(groupNames))
	case strings.Contains(cmd.Use, "CLUSTER"):
		cmd.ValidArgsFunction = onlyFirst(c.offer(clusterNames))
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	clusters := forFlag(c.offer(clusterNames))
	for flag, offer := range map[string]cobra.CompletionFunc{
		"to": clusters, "from": clusters, "in": clusters, "drained": clusters, "context": forFlag(c.contexts),
		"output": cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, offer) // It fails for a flag that this command lacks.
	}
}

// forFlag offers also the names that are among the arguments.
func forFlag(offer cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return offer(cmd, nil, typed)
	}
}

func onlyFirst(offer cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(cmd, args, typed)
	}
}

func (c cluster) offer(list func(context.Context, client.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		api, err := c.clientWithin(completionTimeout)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return matching(list(cmd.Context(), api), args, typed)
	}
}

func (c cluster) contexts(_ *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.flags.ToRawKubeConfigLoader().RawConfig() // A broken one has none to offer.
	return matching(slices.Sorted(maps.Keys(config.Contexts)), given, typed)
}

func matching(names, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || slices.Contains(given, name)
	}), cobra.ShellCompDirectiveNoFileComp
}
