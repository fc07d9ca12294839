package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/view"
)

type historyReport struct {
	Version int          `json:"version"`
	Stale   string       `json:"stale,omitempty"`
	Moves   []view.Move  `json:"moves"`
	Orders  []view.Order `json:"orders"`
	// Waits are those of the moves that are under way.
	Waits []view.Wait `json:"waits,omitempty"`
}

func historyCommand(c cluster) *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "history [GROUP...]",
		Short: "List the latest moves and outages with their causes and durations, and who gave each order",
		Long: "List each group's latest moves, and the outages that ended with no move, the newest first.\n\n" +
			"TOOK runs from when the old cluster began to hand over, or last renewed its lease, until the new one was ready.\n" +
			"OUTAGE runs from when the old DestroyBeforeCreate pods were told to stop until the new ones were ready. For a cluster that died, it gives the bounds.\n" +
			"A second table has the latest orders, each with the user who gave it.\n" +
			"A third has the waves and steps of each group's latest move, or of every move of a group that you name.",
		Example: "  kubectl baton history\n  kubectl baton history payments -o json",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, snap, err := c.snapshot(cmd.Context(), args...)
			if err != nil {
				return err
			}
			v := snap.view()
			report := historyReport{view.Version, snap.stale, v.Moves(), v.Orders(), v.Waits()}
			if err := show(cmd.OutOrStdout(), output, report, func(s *screen) {
				report.draw(s)
				report.drawOrders(s)
				report.drawSteps(s, snap.now, len(args) > 0)
			}); err != nil {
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

func (r historyReport) drawOrders(s *screen) {
	var rows [][]cell
	for _, o := range r.Orders {
		rows = append(rows, cells(o.At.UTC().Format(time.RFC3339), o.Group, o.Action, o.Cluster, o.GivenIn, cmp.Or(o.OrderedBy, "not recorded")))
	}
	s.table("TIME|GROUP|ORDER|CLUSTER|GIVEN IN|BY", rows)
}

// drawSteps lists the steps of the moves that are under way, and of each group's latest move or of all.
func (r historyReport) drawSteps(s *screen, now time.Time, all bool) {
	var rows [][]cell
	underWay, listed := map[string][]v1alpha1.Step{}, map[string]bool{}
	for _, w := range r.Waits {
		underWay[w.Group] = w.Steps
		for _, step := range view.Steps(w.Steps, now) {
			rows = append(rows, stepCells(step, "under way", w.Group))
		}
	}
	for _, m := range r.Moves {
		if len(m.Outcome.Steps) == 0 || listed[m.Group] && !all {
			continue
		}
		listed[m.Group] = true
		for _, step := range view.Steps(m.Outcome.Steps, now) {
			if !slices.ContainsFunc(underWay[m.Group], func(other v1alpha1.Step) bool { return sameStep(other, step.Step) }) {
				rows = append(rows, stepCells(step, m.At.UTC().Format(time.RFC3339), m.Group))
			}
		}
	}
	s.table("MOVE|GROUP|"+stepsHeader, rows)
	for _, w := range r.Waits {
		drawWait(s, w)
	}
}
