package cli

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// newPrompt returns a function that asks a question. The answer is trimmed and in lower case, and empty at the end of the input.
func newPrompt(cmd *cobra.Command) func(question string) string {
	answers := bufio.NewScanner(cmd.InOrStdin())
	return func(question string) string {
		fmt.Fprint(cmd.OutOrStdout(), question)
		answers.Scan()
		return strings.ToLower(strings.TrimSpace(answers.Text()))
	}
}
