package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/policy"
)

const (
	pollInterval = 250 * time.Millisecond
	// answerTimeout is how long Baton has to take an order up. It outlasts a change of speaker.
	answerTimeout = time.Minute
	// answerNotice is when the user is told of that wait.
	answerNotice = 3 * time.Second
	// keptOrders is how many finished orders of the CLI's own stay, as a record.
	keptOrders = 20
)

// ownOrders marks the orders that the CLI may delete.
var ownOrders = map[string]string{"app.kubernetes.io/created-by": "kubectl-baton"}

// operator places orders in one cluster, and tells the user what becomes of them.
type operator struct {
	api         client.Client
	out, errOut io.Writer
	timeout     time.Duration
	// placed is when the order was, and said has the steps shown since.
	placed time.Time
	said   []string
}

// orderCommand completes a command that places an order.
func orderCommand(c cluster, cmd *cobra.Command, run func(ctx context.Context, o *operator, args []string) error) *cobra.Command {
	var o operator
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "How long to wait for the order to finish; 0 is no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if o.timeout < 0 {
			return errors.New("--timeout is negative")
		}
		if slices.Contains(args, "") {
			return errors.New("a name is empty")
		}
		if o.api, err = c.client(); err != nil {
			return err
		}
		o.out, o.errOut = cmd.OutOrStdout(), cmd.ErrOrStderr()
		return run(cmd.Context(), &o, args)
	}
	return cmd
}

// step shows a step once, with the time since the order was placed.
func (o *operator) step(format string, args ...any) {
	if text := policy.Clip(fmt.Sprintf(format, args...)); !slices.Contains(o.said, text) {
		o.said = append(o.said, text)
		fmt.Fprintf(o.out, "%6.1fs  %s\n", time.Since(o.placed).Seconds(), text)
	}
}

func (o *operator) group(ctx context.Context, name string) (*v1alpha1.FailoverGroup, error) {
	return getGroup(ctx, o.api, name)
}

// A watcher is shown an order that Baton has accepted, and says whether the wait is over.
type watcher func(ctx context.Context, s v1alpha1.FailoverOrderStatus) (over bool, err error)

// untilDone shows what an order waits for, and then what it did.
func (o *operator) untilDone(_ context.Context, s v1alpha1.FailoverOrderStatus) (bool, error) {
	if s.Message != "" {
		o.step("%s", s.Message)
	}
	return s.Phase == v1alpha1.OrderDone, nil
}

// place creates an order, and calls watch until that says that it is over or the order fails.
func (o *operator) place(ctx context.Context, spec v1alpha1.FailoverOrderSpec, watch watcher) error {
	order := &v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.ToLower(string(spec.Action)) + "-", Labels: ownOrders}, Spec: spec}
	if err := o.api.Create(ctx, order); err != nil {
		return err
	}
	o.placed = time.Now()
	err := o.await(ctx, order, watch)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if gaveUp, ok := errors.AsType[gaveUpError](err); ok {
		return o.withdraw(ctx, order, gaveUp)
	}
	if err := o.tidy(ctx, order); err != nil {
		fmt.Fprintln(o.errOut, "Warning: cannot delete finished orders:", plain.Text(err.Error()))
	}
	return err
}

// gaveUpError says why the wait ended before the order did.
type gaveUpError string

func (e gaveUpError) Error() string { return string(e) }

func (o *operator) await(ctx context.Context, order *v1alpha1.FailoverOrder, watch watcher) error {
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	for tick := time.Tick(pollInterval); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return gaveUpError("interrupted")
			}
			return gaveUpError("timed out after " + o.timeout.String())
		}
		var fresh v1alpha1.FailoverOrder
		switch err := o.api.Get(ctx, client.ObjectKeyFromObject(order), &fresh); {
		case apierrors.IsNotFound(err):
			return fmt.Errorf("order %s was deleted, which undoes nothing; see kubectl get failovergroups", order.Name)
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return gaveUpError(err.Error())
		case err != nil:
			o.outage(ctx)
			continue
		}
		switch order.Status = fresh.Status; order.Status.Phase {
		case "":
			if waited := time.Since(o.placed); waited > answerTimeout {
				return gaveUpError("Baton has not answered for " + answerTimeout.String() + ", so it may not be running in this cluster")
			} else if waited > answerNotice {
				o.step("Baton has not taken the order up. If it is down here, interrupt this and ask another cluster, with --context")
			}
		case v1alpha1.OrderFailed:
			return errors.New(printable(order.Status.Message))
		default:
			if over, err := watch(ctx, order.Status); over || err != nil {
				return err
			}
		}
	}
}

func (o *operator) outage(ctx context.Context) {
	if ctx.Err() == nil {
		o.step("this cluster's API server does not answer; still trying")
	}
}

// withdraw deletes an order that Baton has not taken up, which would otherwise act
// whenever Baton comes back. Baton marks an order before it acts, so the deletion
// fails if it has begun.
func (o *operator) withdraw(ctx context.Context, order *v1alpha1.FailoverOrder, why error) error {
	switch err := o.api.Delete(ctx, order, client.Preconditions{ResourceVersion: &order.ResourceVersion}); {
	case err == nil:
		return fmt.Errorf("%w. The order was withdrawn before Baton took it up", why)
	case apierrors.IsConflict(err), order.Status.Phase != "":
		return fmt.Errorf("%w. The order goes on; see kubectl get failoverorder %s", why, order.Name)
	default:
		return fmt.Errorf("%w. Order %s may still be carried out, as it cannot be withdrawn: %w", why, order.Name, err)
	}
}

// tidy deletes the CLI's finished orders, all but the latest. A dry run is no record of anything.
func (o *operator) tidy(ctx context.Context, latest *v1alpha1.FailoverOrder) error {
	if latest.Spec.DryRun {
		return client.IgnoreNotFound(o.api.Delete(ctx, latest))
	}
	var list v1alpha1.FailoverOrderList
	if err := o.api.List(ctx, &list, client.MatchingLabels(ownOrders)); err != nil {
		return err
	}
	finished := slices.DeleteFunc(list.Items, func(order v1alpha1.FailoverOrder) bool {
		return order.Name == latest.Name || order.Status.Phase != v1alpha1.OrderDone && order.Status.Phase != v1alpha1.OrderFailed
	})
	slices.SortFunc(finished, func(a, b v1alpha1.FailoverOrder) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := keptOrders - 1; i < len(finished); i++ {
		if err := o.api.Delete(ctx, &finished[i]); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// carryOut places an order, waits until it is done, and then says what it means.
func (o *operator) carryOut(ctx context.Context, spec v1alpha1.FailoverOrderSpec, format string, args ...any) error {
	if err := o.place(ctx, spec, o.untilDone); err != nil {
		return err
	}
	_, err := fmt.Fprintf(o.out, format+"\n", args...)
	return err
}
