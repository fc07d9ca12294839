package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
)

// firstInitHelp is the error for an init that has neither arguments nor an earlier run to go by.
const firstInitHelp = `%s has no cluster yet. To start a fleet, init needs:
  - Baton's image, in a registry that the clusters can pull from
  - each cluster's name, and the address at which the others will reach it (default port: 7946)
  - a third member, so that it can fail over: a cluster, or a witness on any small host
For example:
  kubectl baton init --image registry.example.com/baton:dev \
    eu=baton.eu.example.com us=baton.us.example.com --witness tiebreak=vm.example.com
If the fleet's files are in another folder, name it with --dir`

type initOptions struct {
	treeFlags
	image, caFile        string
	witnesses, providers []string
	// each holds the flags that apply to every member named.
	each install.Change
}

func initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init [NAME=HOST[:PORT]]...",
		Short: "Write the files that install a fleet",
		Long: `Write a folder for each cluster and witness, the Fleet, and each member's own CA. It reaches no cluster.
It also writes the Helm chart, the alerts, the dashboard and a role for operators, and prints the firewall rules that each cluster needs.

Run it again to add a member, change one or upgrade. It remembers earlier runs, and never replaces a member's CA.
The flags for the provider, the Service and the issuer apply to the clusters that you name with them.`,
		Example: `  kubectl baton init --image registry.example.com/baton:dev \
    eu=baton.eu.example.com us=baton.us.example.com --witness tiebreak=vm.example.com
  kubectl baton init --provider eu=gke,us=eks
  kubectl baton init eu us --service-type Internal`,
		RunE: o.run,
	}
	o.addTo(cmd)
	f := cmd.Flags()
	f.StringVar(&o.image, "image", "", "Baton's `image`, with a tag or digest; required the first time")
	f.StringArrayVar(&o.witnesses, "witness", nil, "a witness, as `NAME=HOST[:PORT]`")
	f.StringSliceVar(&o.providers, "provider", nil, "`[NAME=]PROVIDER` of one cluster, or of all that you name: "+strings.Join(install.Providers(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(install.Providers(), cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	f.StringVar(&o.each.ServiceType, "service-type", "", "`type` of the mesh's Service: LoadBalancer (default), Internal, NodePort or ClusterIP")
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
	tree, err := install.Open(o.dir, o.keys)
	if err != nil {
		return err
	}
	if len(tree.Members())+len(members) == 0 {
		return fmt.Errorf(firstInitHelp, tree.FleetFile())
	}
	if cmd.Flags().Changed("image") {
		tree.SetImage(o.image)
	}
	named, installed := map[string]bool{}, tree.Balancers()
	for i, member := range members {
		change := o.each
		change.Name, change.Address, _ = strings.Cut(member, "=")
		change.Witness = i >= len(clusters)
		if named[install.NormalizeName(change.Name)] {
			return fmt.Errorf("%s is named twice", change.Name)
		}
		named[install.NormalizeName(change.Name)] = true
		if err := tree.Set(change); err != nil {
			return err
		}
	}
	if err := o.setProviders(tree, clusters); err != nil {
		return err
	}
	changed, err := tree.Save(release)
	if err := listChanges(cmd.OutOrStdout(), changed, err); err != nil {
		return err
	}
	warnOfNewBalancers(cmd.OutOrStdout(), installed, tree.Balancers())
	if err := printFirewalls(cmd.OutOrStdout(), tree); err != nil {
		return err
	}
	o.printNextSteps(cmd.OutOrStdout(), tree)
	return nil
}

// setProviders applies --provider. A value with no cluster's name is for each of the named clusters.
func (o *initOptions) setProviders(tree *install.Tree, named []string) error {
	given := map[string]string{}
	for _, value := range o.providers {
		targets, provider := named, value
		if name, after, found := strings.Cut(value, "="); found {
			targets, provider = []string{name}, after
		}
		if provider = install.NormalizeName(provider); provider == "" || len(targets) == 0 {
			return fmt.Errorf("--provider %q needs a cluster and a provider, as in --provider eu=gke", value)
		}
		for _, target := range targets {
			name, _, _ := strings.Cut(target, "=")
			m, err := tree.Member(name)
			if err != nil {
				return err
			}
			switch earlier := given[string(m.Name)]; {
			case m.Witness:
				return fmt.Errorf("%s is a witness, and only a cluster has a provider", m.Name)
			case earlier != "" && earlier != provider:
				return fmt.Errorf("%s is given two providers, %s and %s", m.Name, earlier, provider)
			}
			given[string(m.Name)] = provider
			if err := tree.Set(install.Change{Name: name, Provider: provider}); err != nil {
				return err
			}
		}
	}
	return nil
}

// warnOfNewBalancers names the clusters whose provider now asks for another load balancer than in the last run.
func warnOfNewBalancers(out io.Writer, before, after map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if before[name] != after[name] {
			fmt.Fprintf(out, "\n%s: Its load balancer changes, and may get another address. If Baton is installed there, first move its groups away\n"+
				"and delete its Service %s/baton-mesh.\n", name, install.Namespace)
		}
	}
}

func printFirewalls(out io.Writer, tree *install.Tree) error {
	fmt.Fprint(out, "\nThe firewalls must allow:\n")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  CLUSTER\tPROVIDER\tPORT\tFROM\tTO")
	advice := map[string]string{}
	for _, m := range tree.Members() {
		if m.Witness {
			continue
		}
		firewall, err := tree.Firewall(m)
		if err != nil {
			return err
		}
		for _, r := range firewall.Rules {
			fmt.Fprintf(table, "  %s\t%s\t%s %d\t%s\t%s\n", m.Name, firewall.Provider, r.Protocol, r.Port, r.From, r.To)
		}
		if firewall.Advice != "" {
			advice[firewall.Provider] = firewall.Advice
		}
	}
	for _, provider := range slices.Sorted(maps.Keys(advice)) {
		fmt.Fprintf(table, "%s: %s\n", provider, advice[provider])
	}
	return table.Flush()
}

func (o *initOptions) printNextSteps(out io.Writer, tree *install.Tree) {
	fmt.Fprintf(out, "\nCommit %s. Keep %s secret, and out of Git.\n", tree.Dir, tree.Keys)
	var clusters []string
	for _, m := range tree.Members() {
		if m.Witness {
			printWitnessSteps(out, tree, m)
			continue
		}
		clusters = append(clusters, string(m.Name))
		if tree.KeyPath(m) == "" && !tree.HasIssuer(m) {
			fmt.Fprintf(out, "\n%s: The key of its CA is not in %s. Only a new or rebuilt cluster needs it.\n", m.Name, tree.Keys)
		}
	}
	fmt.Fprintf(out, "\nInstall or upgrade the clusters. Write NAME=CONTEXT for one whose kubeconfig context has another name:\n")
	fmt.Fprintf(out, "  kubectl baton install %s%s\n", strings.Join(clusters, " "), o.arguments())
	fmt.Fprintf(out, "\nOptional, in each cluster:\n  kubectl apply -f %s  # for the Prometheus operator and Grafana\n", shellWord(tree.Path("monitoring.yaml")))
	fmt.Fprintf(out, "  kubectl apply -f %s    # lets the group that it names give every order\n", shellWord(tree.Path("operator.yaml")))
	fmt.Fprintf(out, "  kubectl apply -f %s        # lets a team move only its own groups\n", shellWord(tree.Path("team.yaml")))
	if len(tree.Members()) < 3 {
		fmt.Fprintln(out, "\nFailing over from a dead cluster takes three members. Add a cluster, or a --witness.")
	}
}

func printWitnessSteps(out io.Writer, tree *install.Tree, m v1alpha1.Member) {
	files := shellWord(tree.FleetFile()) + " " + shellWord(tree.Path(string(m.Name))) + "/*"
	if key := tree.KeyPath(m); key != "" {
		files += " " + shellWord(key)
	} else {
		fmt.Fprintf(out, "\n%s: The key of its CA is not in %s. A new host also needs a folder identity, with tls.crt and tls.key.\n", m.Name, tree.Keys)
	}
	host, port, _ := net.SplitHostPort(m.Address)
	fmt.Fprintf(out, "\nOpen TCP port %s of the witness %s, and start it. The program gossip is in a release's baton-witness archive:\n", port, m.Name)
	// scp needs an IPv6 address in brackets, and ssh needs it without.
	fmt.Fprintf(out, "  scp -rp gossip %s %s\n  ssh -t %s sudo sh install.sh\n", files, shellWord(net.JoinHostPort(host, "")), host)
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes a path for a POSIX shell or PowerShell.
func shellWord(path string) string {
	if path = filepath.ToSlash(path); plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
