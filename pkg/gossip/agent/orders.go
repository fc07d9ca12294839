package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	// orderWriteTimeout bounds one write to an order, which an admission webhook may hold up.
	orderWriteTimeout = 3 * time.Second
	// markTimeout is how long an order that cannot be marked keeps the later ones waiting, if the cause may pass.
	markTimeout = 5 * time.Second
)

// acceptance is what became of this replica's attempt to accept an order.
type acceptance struct {
	// rehearsing says what the order waits for before it is marked, if anything. Later orders do not wait for it.
	rehearsing string
	firstTried clock.Time
	// given says that the order was marked, and then given to the Replica, which may have refused it.
	given   bool
	refusal error
	// markError is why the order could not be marked, once Baton has given up.
	markError error
}

// syncOrders accepts new orders, oldest first, and reports on those that are running. It is a job
// of its own, so that an order never waits for the status of a thousand groups.
func (c *Cluster) syncOrders(ctx context.Context) error {
	c.jobs.add(drillsJob) // Whatever concerns an order may concern a drill.
	c.mu.Lock()
	ready := c.member.HandlesOrders(clock.Now())
	c.mu.Unlock()
	var list v1alpha1.FailoverOrderList
	if err := c.cache.List(ctx, &list); err != nil || !ready {
		return err
	}
	orders := slices.DeleteFunc(list.Items, func(o v1alpha1.FailoverOrder) bool { return o.Status.Finished() })
	slices.SortFunc(orders, func(a, b v1alpha1.FailoverOrder) int { return byAge(&a, &b) })
	unfinished := make(map[types.UID]acceptance, len(orders))
	for i := range orders {
		unfinished[orders[i].UID] = c.accepted[orders[i].UID]
	}
	c.accepted = unfinished

	var failed error
	for i := 0; i < len(orders) && failed == nil; i++ { // A later order must not overtake one that will be tried again.
		failed = c.accept(ctx, &orders[i])
	}
	var writes errgroup.Group
	writes.SetLimit(maxWriters)
	for i := range orders {
		if result := c.progress(&orders[i]); result.Phase != "" {
			writes.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, orderWriteTimeout)
				defer cancel()
				return c.writer.Order(ctx, &orders[i], v1alpha1.FailoverOrderStatus{Phase: v1alpha1.OrderPhase(result.Phase), Message: result.Message})
			})
		}
	}
	return cmp.Or(writes.Wait(), failed)
}

// accept marks a new order and then gives it to the Replica, so that it acts at most once. A drill is left to syncDrills.
// It returns an error only if the order is to be tried again.
func (c *Cluster) accept(ctx context.Context, object *v1alpha1.FailoverOrder) error {
	a := c.accepted[object.UID]
	if object.Annotations[v1alpha1.AnnotationAccepted] != "" || a.given || a.markError != nil {
		return nil
	}
	defer func() { c.accepted[object.UID] = a }()
	if c.update(func(now clock.Time) { a.rehearsing = c.member.Rehearse(now, request(object)) }); a.rehearsing != "" {
		return nil
	}
	a.firstTried = cmp.Or(a.firstTried, clock.Now())
	switch err := c.mark(ctx, object); {
	case apierrors.IsNotFound(err):
	case err == nil:
		if a.given = true; object.Spec.Action != v1alpha1.ActionDrill {
			c.update(func(clock.Time) { a.refusal = c.member.Order(time.Now(), request(object)) })
		}
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), errors.Is(err, errMarkRemoved),
		clock.Now().Sub(a.firstTried) >= markTimeout:
		a.markError = err
	default:
		return err
	}
	return nil
}

var errMarkRemoved = errors.New("a mutating webhook or policy removes the annotation")

// mark annotates an order, and replaces object with the result.
func (c *Cluster) mark(ctx context.Context, object *v1alpha1.FailoverOrder) error {
	ctx, cancel := context.WithTimeout(ctx, orderWriteTimeout)
	defer cancel()
	marked := object.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, v1alpha1.AnnotationAccepted, string(object.UID))
	if err := c.writer.Client.Patch(ctx, marked, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	if *object = *marked; object.Annotations[v1alpha1.AnnotationAccepted] == "" {
		return errMarkRemoved
	}
	return nil
}

// progress returns what an order's status should say, or the zero Result for no change.
func (c *Cluster) progress(object *v1alpha1.FailoverOrder) order.Result {
	result, accepted := c.accepted[object.UID].result(object)
	if accepted && object.Spec.Action != v1alpha1.ActionDrill {
		c.update(func(now clock.Time) { result = c.member.Progress(now, request(object)) })
	}
	return result
}

// result reports whether an order was accepted, by this replica or an earlier leader, and otherwise what
// its status should say. A status is written only to the version of the order that it was made from, so
// one which says that the order is unmarked cannot reach a marked order.
func (a acceptance) result(object *v1alpha1.FailoverOrder) (_ order.Result, accepted bool) {
	switch mark := object.Annotations[v1alpha1.AnnotationAccepted]; {
	case mark == "" && a.markError != nil:
		return order.Result{Phase: order.Failed, Message: "nothing was done, as Baton cannot add the annotation " + v1alpha1.AnnotationAccepted +
			" to the order. Allow it to patch FailoverOrders, or give the order in another cluster. The cause: " + markCause(a.markError)}, false
	case mark == "" && a.rehearsing != "":
		return order.Result{Phase: order.Running, Message: a.rehearsing}, false
	case mark == "":
		return order.Result{}, false
	case mark != string(object.UID):
		return order.Result{Phase: order.Failed, Message: "this is a copy of an order that was carried out before; to repeat it, create it without the annotation " + v1alpha1.AnnotationAccepted}, false
	case a.refusal != nil:
		return order.Result{Phase: order.Failed, Message: a.refusal.Error()}, false
	default:
		return order.Result{}, true
	}
}

func markCause(err error) string {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered || errors.Is(err, errMarkRemoved) {
		return err.Error()
	}
	return "the API server did not answer in time"
}

func request(object *v1alpha1.FailoverOrder) order.Request {
	spec := object.Spec
	r := order.Request{ID: string(object.UID), Action: order.Action(spec.Action), Group: spec.Group, Cluster: string(spec.Cluster), From: string(spec.From), DryRun: spec.DryRun}
	r.SkipRehearsal, r.OrderedBy = spec.SkipRehearsal, spec.OrderedBy
	if object.Status.Phase == v1alpha1.OrderRunning {
		r.WaitingSince = object.CreationTimestamp.Add(time.Second) // The timestamp is rounded down.
	}
	if spec.Term != nil {
		r.Term = uint64(*spec.Term) //nolint:gosec // The CRD refuses a negative term.
	}
	if spec.Force != nil {
		r.Term = uint64(spec.Force.Term) //nolint:gosec // The CRD refuses a negative term.
		for _, name := range spec.Force.Voters {
			r.Voters = append(r.Voters, string(name))
		}
	}
	return r
}
