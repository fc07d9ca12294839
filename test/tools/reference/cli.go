package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/baton-k8s/baton/pkg/cli"
)

func writeCLI(out io.Writer) {
	flags := genericclioptions.NewConfigFlags(false)
	flags.CacheDir = new("~/.kube/cache") // The real default has this user's home in it.
	standard := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags.AddFlags(standard)
	root := cli.New(flags)
	root.InitDefaultCompletionCmd()
	commands := commandsUnder(root)

	fmt.Fprintf(out, notice, "the commands in pkg/cli")
	fmt.Fprint(out, "# CLI reference\n\nEach command prints the same with `--help`. See also the [exit codes](monitoring.md#in-scripts) and [permissions](monitoring.md#permissions).\n")
	writeHeader(out, "Command", "What it does")
	for _, cmd := range commands {
		writeRow(out, fmt.Sprintf("[`%s`](#%s)", title(cmd), strings.ReplaceAll(title(cmd), " ", "-")), prose(cmd.Short))
	}
	for _, cmd := range commands {
		writeCommand(out, cmd, standard)
	}
	fmt.Fprint(out, "\n## Standard flags\n\nThese are kubectl's own.\n")
	writeFlags(out, list(standard))
}

// commandsUnder returns the commands that have no subcommands. Cobra's completion counts as one, not as one for each shell.
func commandsUnder(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		switch {
		case !cmd.IsAvailableCommand():
		case cmd.HasSubCommands() && cmd.Name() != "completion":
			commands = append(commands, commandsUnder(cmd)...)
		default:
			commands = append(commands, cmd)
		}
	}
	return commands
}

func title(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().CommandPath()+" ")
}

func writeCommand(out io.Writer, cmd *cobra.Command, standard *pflag.FlagSet) {
	// Help is laid out for a terminal, so it stays as it is.
	help := cmd.UseLine() + "\n\n" + strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short))
	if cmd.HasSubCommands() {
		help += "\n\nCommands:"
		for _, sub := range cmd.Commands() {
			help += " " + sub.Name()
		}
	}
	if cmd.HasExample() {
		help += "\n\nExamples:\n" + cmd.Example
	}
	fmt.Fprintf(out, "\n## %s\n\n```text\n%s\n```\n", title(cmd), help)

	var own []*pflag.Flag
	var shared []string
	for _, flag := range list(cmd.Flags()) {
		if same := standard.Lookup(flag.Name); same != nil && same.Usage == flag.Usage {
			shared = append(shared, code("--"+flag.Name))
		} else {
			own = append(own, flag)
		}
	}
	if len(own) > 0 {
		writeFlags(out, own)
	}
	if len(shared) == len(list(standard)) {
		fmt.Fprint(out, "\nIt takes the [standard flags](#standard-flags).\n")
	} else if len(shared) > 0 {
		fmt.Fprintf(out, "\nOf the [standard flags](#standard-flags) it takes %s.\n", strings.Join(shared, ", "))
	}
}

func list(set *pflag.FlagSet) (flags []*pflag.Flag) {
	set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			flags = append(flags, flag)
		}
	})
	return flags
}

func writeFlags(out io.Writer, flags []*pflag.Flag) {
	writeHeader(out, "Flag", "Default", "Meaning")
	for _, flag := range flags {
		argument, usage := pflag.UnquoteUsage(flag)
		name, defaultValue := strings.TrimSpace("--"+flag.Name+" "+argument), flag.DefValue
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if slices.Contains([]string{"false", "0", "0s", "[]"}, defaultValue) {
			defaultValue = ""
		}
		writeRow(out, code(name), code(defaultValue), prose(usage))
	}
}
