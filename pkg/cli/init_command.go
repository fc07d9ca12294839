package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/cli/install"
)

type initOptions struct {
	treeFlags
	image, caFile string
	witnesses     []string
	each          install.Change
}

func initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init [NAME=HOST[:PORT]]...",
		Short: "Write the files that install a fleet",
		Long: `Write a folder for each cluster and witness, the Fleet, and each member's own CA. It reaches no cluster.

Run it again to add a member, change one or upgrade. It remembers earlier runs, and never replaces a member's CA.
The flags for the Service and the issuer apply to the clusters that you name with them.`,
		Example: `  kubectl baton init --image registry.example.com/baton:dev \
    eu=baton.eu.example.com us=baton.us.example.com --witness tiebreak=vm.example.com
  kubectl baton init eu --service-annotation networking.gke.io/load-balancer-type=Internal`,
		RunE: o.run,
	}
	o.addTo(cmd)
	f := cmd.Flags()
	f.StringVar(&o.image, "image", "", "Baton's `image`, with a tag or digest; required the first time")
	f.StringArrayVar(&o.witnesses, "witness", nil, "a witness, as `NAME=HOST[:PORT]`")
	f.StringVar(&o.each.ServiceType, "service-type", "", "`type` of the mesh's Service: LoadBalancer (default), NodePort or ClusterIP")
	f.StringArrayVar(&o.each.ServiceAnnotations, "service-annotation", nil, "`KEY=VALUE` for the mesh's Service, or KEY- to remove one")
	f.StringVar(&o.each.Issuer, "issuer", "", "your own cert-manager issuer for one cluster, as `KIND[.GROUP]/NAME`")
	f.StringVar(&o.caFile, "ca-file", "", "`file` with the CA certificate of one member that brings its own; - is standard input")
	return cmd
}

func (o *initOptions) run(cmd *cobra.Command, clusters []string) (err error) {
	members := slices.Concat(clusters, o.witnesses)
	if len(clusters) == 0 && (o.each.ServiceType != "" || len(o.each.ServiceAnnotations) > 0) {
		return errors.New("name the clusters whose Service should change")
	}
	if len(members) != 1 && (o.caFile != "" || o.each.Issuer != "") {
		return errors.New("--issuer and --ca-file take one member at a time, as each needs a CA of its own")
	}
	if o.each.CABundle, err = readCAFile(cmd, o.caFile); err != nil {
		return err
	}
	tree, err := o.open()
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("image") {
		tree.SetImage(o.image)
	}
	named := map[string]bool{}
	for i, member := range members {
		change := o.each
		change.Name, change.Address, _ = strings.Cut(member, "=")
		change.Witness = i >= len(clusters)
		if named[install.Normal(change.Name)] {
			return fmt.Errorf("%s is named twice", change.Name)
		}
		named[install.Normal(change.Name)] = true
		if err := tree.Set(change); err != nil {
			return err
		}
	}
	changed, err := tree.Save()
	if err := listChanges(cmd.OutOrStdout(), changed, err); err != nil {
		return err
	}
	printNextSteps(cmd.OutOrStdout(), tree)
	return nil
}

func printNextSteps(out io.Writer, tree *install.Tree) {
	fmt.Fprintf(out, "\nCommit %s. Keep %s secret, and out of Git.\n", tree.Dir, tree.Keys)
	for _, m := range tree.Members() {
		dir, key := filepath.Join(tree.Dir, string(m.Name)), tree.KeyPath(m)
		if m.Witness {
			fmt.Fprintf(out, "\nThe witness %s needs %s, %s and its identity", m.Name, dir, tree.FleetFile())
			if key != "" {
				fmt.Fprint(out, ", ", key)
			}
			fmt.Fprintln(out, ". See docs/witness.md.")
			continue
		}
		kubectl := "  kubectl --context " + string(m.Name)
		fmt.Fprintf(out, "\nIn %s:\n", m.Name)
		fmt.Fprintln(out, kubectl, "apply -k", shellWord(dir))
		if key != "" && !tree.HasIssuer(m) {
			fmt.Fprintln(out, kubectl, "apply -f", shellWord(key))
		} else if !tree.HasIssuer(m) {
			fmt.Fprintf(out, "  # The key of its CA is not in %s. Only a new or rebuilt cluster needs it.\n", tree.Keys)
		}
		fmt.Fprintln(out, kubectl, "wait --for condition=Established crd/fleets.baton.dev")
		fmt.Fprintln(out, kubectl, "apply -f", shellWord(tree.FleetFile()))
	}
	if len(tree.Members()) < 3 {
		fmt.Fprintln(out, "\nFailing over from a dead cluster takes three members. Add a cluster, or a --witness.")
	}
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes a path for a POSIX shell or PowerShell.
func shellWord(path string) string {
	if path = filepath.ToSlash(path); plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
