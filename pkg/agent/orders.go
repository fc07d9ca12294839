package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/fleet"
	"github.com/baton-k8s/baton/pkg/order"
)

// acceptedAnnotation holds the UID that an order had when it was accepted. Unlike
// status it survives a backup, so a restored order is not carried out again.
const acceptedAnnotation = "baton.dev/accepted"

// acceptance is what became of an order that this replica accepted.
type acceptance struct {
	// write stores it. err is why it was refused.
	write uint64
	err   error
}

// settleTime is how long a new speaker listens before it trusts its view enough to act on orders.
const settleTime = 1500 * time.Millisecond

// takeOrders runs apart from report, so that an order never waits for the status of a thousand groups.
func (c *Cluster) takeOrders(ctx context.Context) error {
	return c.keepWriting(ctx, c.wakeOrders, "cannot carry out an order", c.carryOut)
}

// carryOut accepts new orders, oldest first, and reports on those that are running.
func (c *Cluster) carryOut(ctx context.Context) error {
	c.mu.Lock()
	settled := c.speaking && clock.Now().Sub(c.speakingSince) >= settleTime
	c.mu.Unlock()
	var orders v1alpha1.FailoverOrderList
	if err := c.cache.List(ctx, &orders); err != nil || !settled {
		return err
	}
	slices.SortFunc(orders.Items, func(a, b v1alpha1.FailoverOrder) int { return byAge(&a, &b) })
	for i := range orders.Items {
		object := &orders.Items[i]
		if object.Status.Phase == v1alpha1.OrderDone || object.Status.Phase == v1alpha1.OrderFailed {
			c.mu.Lock()
			delete(c.accepted, object.UID)
			c.mu.Unlock()
			continue
		}
		if object.Annotations[acceptedAnnotation] == "" {
			var err error
			if object, err = c.accept(ctx, object); err != nil {
				return err
			}
		}
		if s, known := c.progress(object); known {
			if err := c.writer.Order(ctx, object, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// accept marks an order and then gives it to the Member, so that it acts at most once.
func (c *Cluster) accept(ctx context.Context, old *v1alpha1.FailoverOrder) (*v1alpha1.FailoverOrder, error) {
	object := old.DeepCopy()
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, acceptedAnnotation, string(object.UID))
	if err := c.writer.Client.Patch(ctx, object, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})); err != nil {
		return nil, err
	}
	c.update(func(clock.Time) {
		r := request(object)
		var a acceptance
		for _, name := range append([]string{r.Cluster, r.From}, r.Voters...) {
			if name != "" && fleet.Member(c.fleet, name) == nil {
				a.err = fmt.Errorf("the Fleet has no member %s", name)
			}
		}
		if !c.speaking {
			a.err = errors.New("the speaker changed; place the order again")
		}
		if a.err == nil {
			a.write, a.err = c.member.Order(time.Now(), r)
		}
		c.accepted[object.UID] = a
	})
	return object, nil
}

// progress says false while the order is not stored yet.
func (c *Cluster) progress(object *v1alpha1.FailoverOrder) (s v1alpha1.FailoverOrderStatus, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, done := c.accepted[object.UID], false
	switch {
	case object.Annotations[acceptedAnnotation] != string(object.UID):
		a.err = errors.New("this is a copy of an order that was carried out before; to repeat it, create it without the annotation " + acceptedAnnotation)
	case a.err != nil:
	case !c.speaking || a.write > c.member.Node().Stored():
		return s, false
	default:
		done, s.Message, a.err = c.member.Progress(request(object))
	}
	switch {
	case a.err != nil:
		s.Phase, s.Message = v1alpha1.OrderFailed, a.err.Error()
	case done:
		s.Phase = v1alpha1.OrderDone
	default:
		s.Phase = v1alpha1.OrderRunning
	}
	return s, true
}

func request(object *v1alpha1.FailoverOrder) order.Request {
	spec := object.Spec
	r := order.Request{ID: string(object.UID), Action: order.Action(spec.Action), Group: spec.Group, Cluster: string(spec.Cluster), From: string(spec.From)}
	r.DryRun = spec.DryRun
	if spec.Force != nil {
		r.Term = uint64(spec.Force.Term) //nolint:gosec // The CRD refuses a negative term.
		for _, name := range spec.Force.Voters {
			r.Voters = append(r.Voters, string(name))
		}
	}
	return r
}
