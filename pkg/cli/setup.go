package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/cli/install"
)

// treeFlags name the two folders that init writes.
type treeFlags struct{ dir, keys string }

func (f *treeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "baton", "`folder` for what goes into Git")
	cmd.Flags().StringVar(&f.keys, "keys", "", "`folder` for private keys; default: --dir with -keys added")
}

func (f *treeFlags) open() (*install.Tree, error) { return install.Open(f.dir, f.keys) }

// members completes a member's name from fleet.yaml.
func (f *treeFlags) members(_ *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if tree, err := f.open(); err == nil {
		for _, m := range tree.Members() {
			names = append(names, string(m.Name))
		}
	}
	return matching(names, given, typed)
}

// listChanges prints what a save wrote, also if it then failed, and returns its error.
func listChanges(out io.Writer, changed []string, err error) error {
	for _, path := range changed {
		fmt.Fprintln(out, "Wrote", path)
	}
	if err == nil && len(changed) == 0 {
		fmt.Fprintln(out, "Nothing changed.")
	}
	return err
}

// readCAFile returns nothing only if no file is named.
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
