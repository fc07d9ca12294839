package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/policy"
)

func policyTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test FILE...",
		Short: "Check policies as admission does, and run their Rego tests",
		Long: `Check policies as admission does, and run their Rego tests.

A policy is a .rego file in package baton, or a FailoverPolicy in YAML. Any other
.rego file holds tests: rules named test_*. A directory stands for the .rego and
YAML files under it. With several policies, tests go with the one in their
directory. With none, they test the built-in policy.`,
		Example: "  kubectl baton policy test policy.yaml policy_test.rego",
		Args:    cobra.MinimumNArgs(1),
		RunE:    testPolicies,
	}
}

type suite struct {
	policy policy.File
	dir    string
	tests  []policy.File
}

func testPolicies(cmd *cobra.Command, args []string) error {
	workers := policy.NewWorkers(0)
	defer workers.Close()
	suites, err := readSuites(cmd, workers, args)
	if err != nil {
		return err
	}
	out, failures := cmd.OutOrStdout(), 0
	for _, s := range suites {
		results, err := workers.Test(cmd.Context(), s.policy.Source, s.tests)
		if err != nil {
			failures++
			fmt.Fprintf(out, "FAIL  %s\n      %s\n", s.policy.Name, strings.ReplaceAll(err.Error(), "\n", "\n      "))
			continue
		}
		fmt.Fprintf(out, "ok    %s is valid\n", s.policy.Name)
		if len(s.tests) > 0 && len(results) == 0 {
			failures++
			fmt.Fprintf(out, "FAIL  %s is neither in package baton nor has a rule named test_*\n", s.tests[0].Name)
		}
		for _, result := range results {
			if result.Failure != nil {
				failures++
				fmt.Fprintf(out, "FAIL  %s: %v\n", result.Name, result.Failure)
			} else {
				fmt.Fprintf(out, "ok    %s\n", result.Name)
			}
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d failed", failures)
	}
	return nil
}

func readSuites(cmd *cobra.Command, workers *policy.Workers, args []string) ([]suite, error) {
	var suites []suite
	var tests []policy.File
	var seen []string
	for _, arg := range args {
		names, err := filesUnder(arg)
		if err != nil {
			return nil, err
		}
		found := false
		for _, name := range names {
			if slices.Contains(seen, name) {
				found = true
				continue
			}
			seen = append(seen, name)
			files, err := readRego(cmd, name)
			if err != nil {
				return nil, err
			}
			for _, file := range files {
				found = true
				isPolicy, err := workers.IsPolicy(cmd.Context(), file)
				if err != nil {
					return nil, err
				}
				if isPolicy || !isRego(name) {
					suites = append(suites, suite{policy: file, dir: filepath.Dir(name)})
				} else {
					tests = append(tests, file)
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%s holds no Rego and no FailoverPolicy", arg)
		}
	}
	return assignTests(suites, tests)
}

func assignTests(suites []suite, tests []policy.File) ([]suite, error) {
	if len(suites) == 0 {
		suites = []suite{{policy: policy.File{Name: "the built-in policy", Source: "package baton"}}}
	}
	for _, test := range tests {
		var owners []*suite
		for i := range suites {
			if len(suites) == 1 || suites[i].dir == filepath.Dir(test.Name) {
				owners = append(owners, &suites[i])
			}
		}
		if len(owners) != 1 {
			return nil, errors.New("cannot tell which policy " + test.Name + " tests; give one policy at a time, or a directory for each. Only a policy may be in package baton")
		}
		owners[0].tests = append(owners[0].tests, test)
	}
	return suites, nil
}

// filesUnder returns the Rego and YAML files in a directory. For anything else it returns the path itself.
func filesUnder(root string) (names []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{filepath.Clean(root)}, nil // Reading it reports any error.
	}
	err = filepath.WalkDir(root+string(filepath.Separator), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && slices.Contains([]string{".rego", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(name))) {
			names = append(names, name)
		}
		return err
	})
	return names, err
}
