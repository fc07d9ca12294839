package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/view"
)

// The exit codes, besides 0.
const (
	exitError   = 1
	exitFinding = 2
	exitStale   = 3
)

const exitCodes = `Exit codes:
  0  Nothing fails.
  1  The command could not be carried out.
  2  Something fails, or with --strict, gives a warning.
  3  The status is not known to be current.`

// An exitCodeError ends a command that ran to completion, but found something wrong.
type exitCodeError struct {
	code int
	text string
}

func (e exitCodeError) Error() string { return e.text }

// Execute runs a command line, prints any error, and returns the process's exit code.
func Execute(ctx context.Context, root *cobra.Command) int {
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	root.PrintErrln("Error:", plain.Text(err.Error()))
	if coded, ok := errors.AsType[exitCodeError](err); ok {
		return coded.code
	}
	return exitError
}

// staleError returns nil if the status is current, which an empty reason means.
func staleError(stale string) error {
	if stale != "" {
		return exitCodeError{exitStale, stale}
	}
	return nil
}

// findingsError returns the error that gives status and doctor their exit codes, or nil.
func findingsError(v view.View, findings []view.Finding, strict bool) error {
	count := map[view.Severity]int{}
	for _, f := range findings {
		count[f.Severity]++
	}
	if v.Stale == "" && (count[view.Failure] > 0 || strict && count[view.Warning] > 0) {
		return exitCodeError{exitFinding, plural(count[view.Failure], "failure") + " and " + plural(count[view.Warning], "warning")}
	}
	return staleError(v.Stale)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
