package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
)

// memberCommand makes cmd call change for the member that its argument names, and save the keys and the Fleet.
// change returns the text that tells the user what to do next.
func memberCommand(cmd *cobra.Command, change func(*install.Tree, *v1alpha1.Member) (string, error)) *cobra.Command {
	var flags treeFlags
	flags.addTo(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = firstArgOnly(flags.completeMembers)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		tree, err := install.Open(flags.dir, flags.keys)
		if err != nil {
			return err
		}
		member, err := tree.Member(args[0])
		if err != nil {
			return err
		}
		next, err := change(tree, member)
		if err != nil {
			return err
		}
		changed, err := tree.SaveCertificates()
		if err := listChanges(cmd.OutOrStdout(), changed, err); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "\n%s\n", next)
		return nil
	}
	return cmd
}

func renewCommand() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use:     "renew WITNESS",
		Short:   "Write a new certificate for a witness",
		Example: "  kubectl baton renew tiebreak",
	}, func(tree *install.Tree, m *v1alpha1.Member) (string, error) {
		return fmt.Sprintf("Copy what is in %s to the witness. It needs no restart.", tree.KeyPath(*m)), tree.Renew(m)
	})
}

func rotateCACommand() *cobra.Command {
	var caFile, finish string
	cmd := &cobra.Command{
		Use:   "rotate-ca MEMBER",
		Short: "Replace a member's CA, in two steps",
		Long: `Add a new CA for a member to the Fleet. Once the member uses it, run this again with --finish to drop the old one.
It writes files, and reaches no cluster.`,
		Example: "  kubectl baton rotate-ca eu\n  kubectl baton rotate-ca eu --finish tls.crt",
	}
	cmd.Flags().StringVar(&caFile, "ca-file", "", "`file` with the new CA's certificate, for a member that brings its own")
	cmd.Flags().StringVar(&finish, "finish", "", "drop the old CA; the `file` holds the certificate that the member now uses, and - is standard input")
	cmd.MarkFlagsMutuallyExclusive("ca-file", "finish")
	return memberCommand(cmd, func(tree *install.Tree, m *v1alpha1.Member) (string, error) {
		apply := fmt.Sprintf("Give %s to every cluster and witness.", tree.FleetFile())
		if cmd.Flags().Changed("finish") {
			if finish == "" {
				return "", errors.New("--finish needs the file of the certificate that the member now uses")
			}
			inUse, err := readText(cmd, finish)
			if err != nil {
				return "", err
			}
			return apply, tree.DropOldCAs(m, inUse)
		}
		ca, err := readCAFile(cmd, caFile)
		if err == nil {
			err = tree.AddCA(m, ca)
		}
		return fmt.Sprintf("1. %s\n2. Only then, %s", apply, rotationSteps(tree, *m)), err
	})
}

func rotationSteps(tree *install.Tree, m v1alpha1.Member) string {
	key, finish := tree.KeyPath(m), fmt.Sprintf("kubectl baton rotate-ca %s --finish", m.Name)
	switch {
	case key == "":
		return fmt.Sprintf("give %s a certificate from the new CA, and restart Baton there.\n3. With that certificate: %s tls.crt", m.Name, finish)
	case m.Witness:
		return fmt.Sprintf("copy what is in %s to the witness, and restart it.\n3. %s %s", key, finish, shellWord(filepath.Join(key, "tls.crt")))
	}
	return fmt.Sprintf(`move %[1]s to the new CA:
     %[2]s apply -f %[3]s
     %[2]s delete secret baton-identity
     %[2]s wait --for create secret/baton-identity
     %[2]s rollout restart deployment/baton
     %[2]s rollout status deployment/baton
3. %[2]s get secret baton-identity -o 'jsonpath={.data.tls\.crt}' | %[4]s -`,
		m.Name, fmt.Sprintf("kubectl --context %s -n %s", m.Name, install.Namespace), shellWord(key), finish)
}
