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
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/policy"
)

const (
	pollInterval = 250 * time.Millisecond
	// acceptTimeout is how long Baton has to accept an order. It is longer than a change of leader takes.
	acceptTimeout = time.Minute
	// slowAfter is how long a step may take before the user is told what it waits for.
	slowAfter = 3 * time.Second
	// keptOrders is how many of the CLI's own finished orders are kept as a record.
	keptOrders = 20
)

// ownOrderLabels mark the orders that the CLI created, and may therefore delete. Drills lack them, as Baton prunes those.
var ownOrderLabels = map[string]string{"app.kubernetes.io/created-by": "kubectl-baton"}

// A session is one run of a command that acts on a cluster and prints its progress.
type session struct {
	api         client.Client
	out, errOut io.Writer
	timeout     time.Duration
	// started is when the order was created or the roll began. printed has the steps shown since.
	started time.Time
	printed []string
}

// sessionCommand gives cmd the flag --timeout, and makes it call run with a connected session.
func sessionCommand(c cluster, cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	var s session
	cmd.Flags().DurationVar(&s.timeout, "timeout", 0, "How long to wait for the order to finish; 0 is no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.timeout < 0 {
			return errors.New("--timeout is negative")
		}
		if slices.Contains(args, "") {
			return errors.New("a name is empty")
		}
		if s.api, err = c.client(); err != nil {
			return err
		}
		s.out, s.errOut = cmd.OutOrStdout(), cmd.ErrOrStderr()
		return run(cmd.Context(), &s, args)
	}
	return cmd
}

// step prints a line of progress with the time elapsed, unless the same line was printed before.
func (s *session) step(format string, args ...any) {
	if text := policy.Clip(fmt.Sprintf(format, args...)); !slices.Contains(s.printed, text) {
		s.printed = append(s.printed, text)
		fmt.Fprintf(s.out, "%6.1fs  %s\n", time.Since(s.started).Seconds(), text)
	}
}

// An orderWatcher is called with each status of an order that Baton has accepted, and says whether the wait is over.
type orderWatcher func(ctx context.Context, status v1alpha1.FailoverOrderStatus) (over bool, err error)

// submit creates an order, and follows it until watch says that the wait is over, or the order fails.
func (s *session) submit(ctx context.Context, spec v1alpha1.FailoverOrderSpec, watch orderWatcher) error {
	order := &v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.ToLower(string(spec.Action)) + "-", Labels: ownOrderLabels}, Spec: spec}
	return s.place(ctx, order, watch)
}

// place is submit for a whole order, whose status it keeps current.
func (s *session) place(ctx context.Context, order *v1alpha1.FailoverOrder, watch orderWatcher) error {
	// With the user's name in it, the order does not depend on Baton's webhook.
	var user authenticationv1.SelfSubjectReview
	if err := s.api.Create(ctx, &user); err != nil {
		return fmt.Errorf("cannot ask the API server who you are: %w", err)
	}
	order.Spec.OrderedBy = user.Status.UserInfo.Username
	if err := s.api.Create(ctx, order); err != nil {
		return err
	}
	s.started = time.Now()
	err := s.await(ctx, order, watch)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if gaveUp, ok := errors.AsType[gaveUpError](err); ok {
		return s.withdraw(ctx, order, gaveUp)
	}
	if err := s.pruneOrders(ctx, order); err != nil {
		fmt.Fprintln(s.errOut, "Warning: cannot delete finished orders:", plain.Text(err.Error()))
	}
	return err
}

// gaveUpError says why the wait ended before the order did.
type gaveUpError string

func (e gaveUpError) Error() string { return string(e) }

// withTimeout applies --timeout to a context.
func (s *session) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.timeout)
}

// whyEnded says why a context from withTimeout has ended.
func (s *session) whyEnded(ctx context.Context) gaveUpError {
	if errors.Is(ctx.Err(), context.Canceled) {
		return "interrupted"
	}
	return gaveUpError("timed out after " + s.timeout.String())
}

// await polls the order, and keeps order.Status current.
func (s *session) await(ctx context.Context, order *v1alpha1.FailoverOrder, watch orderWatcher) error {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	err := wait.PollUntilContextCancel(ctx, pollInterval, false, func(ctx context.Context) (bool, error) {
		var fresh v1alpha1.FailoverOrder
		switch err := s.api.Get(ctx, client.ObjectKeyFromObject(order), &fresh); {
		case apierrors.IsNotFound(err):
			return false, fmt.Errorf("order %s was deleted, which undoes nothing; see kubectl get failovergroups", order.Name)
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return false, gaveUpError(err.Error())
		case err != nil:
			s.noteAPIDown(ctx)
			return false, nil
		}
		if order.Status = fresh.Status; fresh.Annotations[v1alpha1.AnnotationAccepted] == "" {
			order.ResourceVersion = fresh.ResourceVersion // It can still be withdrawn while it waits for a rehearsal.
		}
		switch waited := time.Since(s.started); {
		case order.Status.Phase == v1alpha1.OrderFailed:
			return false, errors.New(printable(order.Status.Message))
		case order.Status.Phase != "":
			return watch(ctx, order.Status)
		case waited > acceptTimeout:
			return false, gaveUpError("Baton has not answered for " + acceptTimeout.String() + ", so it may not be running in this cluster")
		case waited > slowAfter:
			s.step("Baton has not taken the order up. If it is down here, interrupt this and ask another cluster, with --context")
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return s.whyEnded(ctx)
	}
	return err
}

// noteAPIDown tells the user that a request failed, unless the command is ending anyway.
func (s *session) noteAPIDown(ctx context.Context) {
	if ctx.Err() == nil {
		s.step("this cluster's API server does not answer; still trying")
	}
}

// withdraw deletes an order that Baton has not accepted, which would otherwise take effect
// whenever Baton comes back. Baton updates an order before it acts on it, so the
// deletion's precondition fails if Baton has begun.
func (s *session) withdraw(ctx context.Context, order *v1alpha1.FailoverOrder, why error) error {
	switch err := s.api.Delete(ctx, order, client.Preconditions{ResourceVersion: &order.ResourceVersion}); {
	case err == nil:
		return fmt.Errorf("%w. The order was withdrawn before Baton took it up", why)
	case apierrors.IsConflict(err), order.Status.Phase != "":
		return fmt.Errorf("%w. The order goes on; see kubectl get failoverorder %s", why, order.Name)
	default:
		return fmt.Errorf("%w. Order %s may still be carried out, as it cannot be withdrawn: %w", why, order.Name, err)
	}
}

// pruneOrders deletes the CLI's finished orders, except the newest keptOrders and those that the user
// could not have given. A dry run's order is deleted at once.
func (s *session) pruneOrders(ctx context.Context, latest *v1alpha1.FailoverOrder) error {
	if latest.Spec.DryRun {
		return client.IgnoreNotFound(s.api.Delete(ctx, latest))
	}
	var list v1alpha1.FailoverOrderList
	if err := s.api.List(ctx, &list, client.MatchingLabels(ownOrderLabels)); err != nil {
		return err
	}
	finished := slices.DeleteFunc(list.Items, func(order v1alpha1.FailoverOrder) bool {
		return order.Name == latest.Name || !order.Status.Finished()
	})
	slices.SortFunc(finished, func(a, b v1alpha1.FailoverOrder) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := keptOrders - 1; i < len(finished); i++ {
		if err := s.api.Delete(ctx, &finished[i]); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

// submitAndReport creates an order, prints its messages until it is done, and then prints the formatted one.
func (s *session) submitAndReport(ctx context.Context, spec v1alpha1.FailoverOrderSpec, format string, args ...any) error {
	err := s.submit(ctx, spec, func(_ context.Context, status v1alpha1.FailoverOrderStatus) (bool, error) {
		if status.Message != "" {
			s.step("%s", status.Message)
		}
		return status.Phase == v1alpha1.OrderDone, nil
	})
	if err == nil {
		_, err = fmt.Fprintf(s.out, format+"\n", args...)
	}
	return err
}
