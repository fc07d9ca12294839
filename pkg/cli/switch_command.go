package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/view"
)

func switchCommand(c cluster) *cobra.Command {
	spec := v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionSwitch}
	cmd := orderCommand(c, &cobra.Command{
		Use:     "switch GROUP --to CLUSTER",
		Short:   "Hand a group over to another cluster, and show how that goes",
		Example: "  kubectl baton switch payments --to us --dry-run\n  kubectl baton switch payments --to us",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, o *operator, args []string) error {
		group, err := o.group(ctx, args[0])
		if err != nil {
			return err
		}
		if c := meta.FindStatusCondition(group.Status.Conditions, status.WorkloadsMatch); c != nil && c.Status == metav1.ConditionFalse {
			fmt.Fprintln(o.errOut, "Warning:", policy.Clip(c.Message))
		}
		if spec.Group = group.Name; spec.DryRun {
			from := cmp.Or(string(spec.From), policy.Clip(group.Status.ActiveNames), "nowhere")
			return o.carryOut(ctx, spec, "%s is fit, and would take %s over from %s. Nothing was changed.", spec.Cluster, group.Name, from)
		}
		s := switching{operator: o, spec: spec}
		s.ranBefore = slices.ContainsFunc(view.RunningWithoutSeat(&group.Status), func(c v1alpha1.ClusterStatus) bool { return c.Name == string(spec.Cluster) })
		if history := group.Status.History; len(history) > 0 {
			s.after = history[0].Number
		}
		return o.place(ctx, spec, s.watch)
	})
	memberFlag(cmd, &spec.Cluster, "to", "The cluster that is to take the group over")
	cmd.Flags().Var((*memberName)(&spec.From), "from", "The active to replace, if there are several")
	cmd.Flags().BoolVar(&spec.DryRun, "dry-run", false, "Only say whether the switch would be accepted")
	return cmd
}

// switching follows a switch in the group's status, which is much the same in every cluster.
type switching struct {
	*operator
	spec v1alpha1.FailoverOrderSpec
	// after numbers the last move before the order.
	after int64
	// ranBefore says that the target ran DestroyBeforeCreate workloads without a seat when the order was placed.
	ranBefore bool
}

func (s switching) watch(ctx context.Context, order v1alpha1.FailoverOrderStatus) (bool, error) {
	to := string(s.spec.Cluster)
	s.step("handing over to %s", to)
	group, err := s.group(ctx, s.spec.Group)
	if apierrors.IsNotFound(err) {
		return false, err
	} else if err != nil {
		s.outage(ctx)
		return false, nil
	}
	history := group.Status.History
	i := slices.IndexFunc(history, func(m v1alpha1.Move) bool { return m.Number > s.after && m.To == to })
	if i < 0 {
		for _, c := range group.Status.Clusters {
			if c.Phase == string(handover.Stopping) {
				s.step("%s is stopping the group", c.Name)
			}
		}
		if order.Phase == v1alpha1.OrderRunning {
			s.step("%s", order.Message)
		}
		return false, nil
	}
	move := history[i]
	s.show(move)
	switch {
	case order.Phase == v1alpha1.OrderRunning: // Only the order says whether the switch succeeded.
		if move.Outcome.ReadyAt == nil && time.Since(move.At.Time) > answerNotice {
			s.step("%s", order.Message)
		}
		return false, nil
	case move.Outcome.Complete:
		return true, s.summarize(group, move)
	}
	if j := slices.IndexFunc(history[:i], func(m v1alpha1.Move) bool { return m.Seat == move.Seat }); j >= 0 {
		return false, fmt.Errorf("the group moved on before the switch was complete: %s", describeMove(history[j]))
	}
	return false, nil
}

func (s switching) show(m v1alpha1.Move) {
	if m.Outcome.StoppedAt != nil {
		s.step("%s has stopped all pods that must not run twice", m.From)
	}
	s.step("%s has taken over, and is starting", m.To)
	if m.Outcome.ReadyAt != nil {
		s.step("%s is ready", m.To)
	}
	if m.Outcome.Overlap != nil {
		s.step("%s parked its CreateBeforeDestroy workloads", m.From)
	}
}

func (s switching) summarize(group *v1alpha1.FailoverGroup, m v1alpha1.Move) error {
	var old v1alpha1.ClusterStatus
	if i := slices.IndexFunc(group.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Name == m.From }); i >= 0 {
		old = group.Status.Clusters[i]
	}
	outage, overlap, o := "none", "none", m.Outcome
	if text := view.NewMove(group.Name, m).OutageText(); text != "" {
		outage = fmt.Sprintf("%s, from when %s's pods were told to stop until %s's were ready", text, m.From, m.To)
	} else if m.UnknownUntil != nil {
		outage = "unknown, as " + m.From + " never confirmed that it stopped"
	}
	var running, silent []string
	for _, c := range view.RunningWithoutSeat(&group.Status) {
		if c.Silent {
			silent = append(silent, c.Name)
		} else {
			running = append(running, c.Name)
		}
	}
	switch {
	case len(running) > 0:
		overlap = "it goes on, as DestroyBeforeCreate workloads still run on the standby " + handover.Some(running)
	case len(silent) > 0:
		overlap = "unknown, as DestroyBeforeCreate workloads ran in " + handover.Some(silent) + " when last heard from"
	case s.ranBefore:
		overlap = fmt.Sprintf("until %s stopped, as %s already ran DestroyBeforeCreate workloads", m.From, m.To)
	case o.Overlap != nil:
		overlap = fmt.Sprintf("%s, from when %s started until %s parked", seconds(o.Overlap.Duration), m.To, m.From)
	case len(old.LeftRunning) > 0:
		overlap = "it goes on"
	}
	fmt.Fprintf(s.out, "\n%s is active in %s.\n", group.Name, m.To)
	table := newTable(s.out)
	fmt.Fprintf(table, "Outage:\t%s\nOverlap:\t%s\nSkipped slots:\t%s\n", policy.Clip(outage), policy.Clip(overlap), cmp.Or(printable(o.Skipped), "none"))
	for _, c := range group.Status.Clusters {
		if halted := slices.Concat(slices.Collect(maps.Values(view.Halted(c)))...); c.Name == m.To && halted != nil {
			fmt.Fprintf(table, "Kept stopped:\t%s, as that was stopped on purpose\n", printable(handover.Some(slices.Sorted(slices.Values(halted)))))
		}
	}
	if len(old.LeftRunning) > 0 {
		fmt.Fprintf(table, "Left running:\t%s\n", policy.Clip(strings.Join(old.LeftRunning, ", ")))
		if !slices.Contains(running, m.From) {
			running = append(running, m.From)
		}
	}
	if group.Spec.Mode != v1alpha1.ModeObserve { // A group that only observes parks nothing.
		for _, name := range running {
			fmt.Fprintf(table, "To stop that:\tkubectl baton park %s --in %s\n", group.Name, policy.Clip(name))
		}
	}
	return table.Flush()
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }
