package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/cli/install"
)

const defaultDir = "baton"

// treeFlags name the two folders that init writes.
type treeFlags struct{ dir, keys string }

func (f *treeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", defaultDir, "`folder` for what goes into Git")
	cmd.Flags().StringVar(&f.keys, "keys", "", "`folder` for private keys; default: --dir with -keys added")
}

// arguments repeats the flags that differ from their defaults, for a command that is suggested to the user.
func (f *treeFlags) arguments() (text string) {
	if f.dir != defaultDir {
		text = " --dir " + shellWord(f.dir)
	}
	if f.keys != "" {
		text += " --keys " + shellWord(f.keys)
	}
	return text
}

func (f *treeFlags) completeMembers(_ *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if tree, err := install.Open(f.dir, f.keys); err == nil {
		for _, m := range tree.Members() {
			names = append(names, string(m.Name))
		}
	}
	return matching(names, given, typed)
}

// listChanges prints the files that a save wrote, even if the save then failed, and returns the save's error.
func listChanges(out io.Writer, changed []install.Written, err error) error {
	for _, file := range changed {
		fmt.Fprintln(out, "Wrote", file.Path)
		if file.Backup != "" {
			fmt.Fprintf(out, "Kept the earlier %s as %s, as it may have edits of yours.\n", file.Path, file.Backup)
		}
	}
	if err == nil && len(changed) == 0 {
		fmt.Fprintln(out, "Nothing changed.")
	}
	return err
}

// readCAFile returns an empty string only if name is empty.
func readCAFile(cmd *cobra.Command, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	text, err := readText(cmd, name)
	if err == nil && len(text) == 0 {
		err = fmt.Errorf("%s is empty", name)
	}
	return string(text), err
}
