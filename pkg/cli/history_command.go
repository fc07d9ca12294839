package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/view"
)

type historyReport struct {
	Version int         `json:"version"`
	Stale   string      `json:"stale,omitempty"`
	Moves   []view.Move `json:"moves"`
}

func historyCommand(c cluster) *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "history [GROUP...]",
		Short: "List the latest moves and outages, each with its cause and duration",
		Long: "List each group's latest moves, and the outages that ended with no move, the newest first.\n\n" +
			"TOOK runs from when the old cluster began to hand over, or last renewed its lease, until the new one was ready.\n" +
			"OUTAGE runs from when the old DestroyBeforeCreate pods were told to stop until the new ones were ready. For a cluster that died, it gives the bounds.",
		Example: "  kubectl baton history\n  kubectl baton history payments -o json",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, snap, err := c.snapshot(cmd.Context(), args...)
			if err != nil {
				return err
			}
			report := historyReport{view.Version, snap.stale, snap.view().Moves()}
			if err := show(cmd.OutOrStdout(), output, report, report.draw); err != nil {
				return err
			}
			return staleError(snap.stale)
		},
	}
	output.addTo(cmd)
	return cmd
}

func (r historyReport) draw(s *screen) {
	if r.Stale != "" {
		s.line(view.Failure, "STALE: later moves may be missing.")
	}
	var rows [][]cell
	for _, m := range r.Moves {
		rows = append(rows, cells(m.At.UTC().Format(time.RFC3339), m.Group, m.From, m.To, m.Cause, m.TookText(), m.OutageText(), m.WhyText()))
	}
	if s.table("TIME|GROUP|FROM|TO|CAUSE|TOOK|OUTAGE|WHY", rows); rows == nil {
		s.line("", "Nothing has moved yet.")
	}
}
