package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/drill"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/gossip/status"
)

// syncDrills advances the drills that syncOrders has marked, orders those that are scheduled, and deletes old reports.
func (c *Cluster) syncDrills(ctx context.Context) error {
	var list v1alpha1.FailoverOrderList
	if err := c.cache.List(ctx, &list); err != nil {
		return err
	}
	var drills []*v1alpha1.FailoverOrder
	for i := range list.Items {
		if list.Items[i].Spec.Action == v1alpha1.ActionDrill {
			drills = append(drills, &list.Items[i])
		}
	}
	slices.SortFunc(drills, func(a, b *v1alpha1.FailoverOrder) int { return byAge(a, b) })

	var writes errgroup.Group
	writes.SetLimit(maxWriters)
	write := func(f func(context.Context) error) {
		writes.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, orderWriteTimeout)
			defer cancel()
			return f(ctx)
		})
	}
	underWay := map[string]string{}
	for _, o := range drills {
		if o.Status.Finished() {
			c.recordDrill(o)
			continue
		}
		older := underWay[o.Spec.Group]
		if underWay[o.Spec.Group] = cmp.Or(older, o.Name); o.Annotations[v1alpha1.AnnotationAccepted] == string(o.UID) {
			write(func(ctx context.Context) error { return c.syncDrill(ctx, o, older) })
		}
	}
	for _, g := range c.scheduledGroups() {
		write(func(ctx context.Context) error { return c.orderDrill(ctx, g, underWay) })
	}
	for _, o := range drill.Surplus(drills) {
		write(func(ctx context.Context) error {
			return c.writer.Client.Delete(ctx, o, client.Preconditions{UID: &o.UID})
		})
	}
	return writes.Wait()
}

// syncDrill advances one drill. older names an earlier one of the same group that is unfinished, if any.
func (c *Cluster) syncDrill(ctx context.Context, object *v1alpha1.FailoverOrder, older string) (err error) {
	var next v1alpha1.FailoverOrderStatus
	var place *order.Request
	advance := func(now clock.Time) {
		next, place = object.Status, nil
		if f, known := c.drillFacts(now, object.Spec.Group, older); known {
			next, place = drill.Advance(object, f, switches{c.member, now})
		}
	}
	if c.update(advance); place != nil {
		// The cache may lack a write by which the drill has failed, or the order was deleted.
		var stored v1alpha1.FailoverOrder
		if err := c.writer.Client.Get(ctx, client.ObjectKeyFromObject(object), &stored); err != nil || stored.ResourceVersion != object.ResourceVersion {
			return err
		}
		c.update(func(now clock.Time) {
			if advance(now); place != nil {
				err = c.member.Order(time.Now(), *place)
			}
		})
	}
	return cmp.Or(err, c.writer.Order(ctx, object, next))
}

// drillFacts returns false while this replica cannot tell. It needs mu.
func (c *Cluster) drillFacts(now clock.Time, name, older string) (f drill.Facts, known bool) {
	f.Now, f.OlderDrill = time.Now(), older
	if known = c.member.HandlesOrders(now); !known || c.groups[name] == nil {
		return f, known
	}
	g := c.coreGroup(name)
	if g.Phase() == "" {
		return f, false
	}
	f.Status, f.Orders, f.Switching, f.SilentVoters = g.Status(), c.member.Effect(name), g.Orders().Switching(), c.member.SilentVoters()
	if f.Moves = status.Moves(f.History); !f.DNSOnly {
		f.Unready = g.State().Unready
	}
	return f, true
}

// recordDrill passes a drill on to the group's history if it passed, unless it was of an earlier group of that name.
func (c *Cluster) recordDrill(o *v1alpha1.FailoverOrder) {
	record := o.Status.Drill
	if o.Status.Phase != v1alpha1.OrderDone || record == nil || len(record.Steps) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if g, end := c.groups[o.Spec.Group], record.Steps[len(record.Steps)-1].EndedAt; g != nil && end != nil && end.After(g.object.CreationTimestamp.Time) {
		c.member.RecordDrill(o.Spec.Group, handover.PassedDrill{Cluster: string(o.Spec.Cluster), At: end.Unix()})
	}
}

func (c *Cluster) scheduledGroups() []*group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.groups)), func(g *group) bool { return g.object.Spec.Drill == nil })
}

// orderDrill creates a group's scheduled drill, if one is due. underWay names, by group, an unfinished drill.
func (c *Cluster) orderDrill(ctx context.Context, g *group, underWay map[string]string) error {
	var object *v1alpha1.FailoverOrder
	c.mu.Lock()
	slot := g.drills.Slot(time.Now())
	if slot.After(g.drilledSlot) && g.object.Spec.FollowDNS == nil {
		if f, known := c.drillFacts(clock.Now(), g.object.Name, underWay[g.object.Name]); known {
			object = g.drills.Order(slot, f)
		}
	}
	c.mu.Unlock()
	if object == nil {
		return nil
	}
	err := client.IgnoreAlreadyExists(c.writer.Client.Create(ctx, object))
	if err == nil {
		g.drilledSlot = slot
	}
	return err
}

// drillSchedule reads a group's spec.drill. old is the schedule that the group had.
func drillSchedule(object *v1alpha1.FailoverGroup, old drill.Schedule) (drill.Schedule, error) {
	if object.Spec.Drill == nil {
		return drill.Schedule{}, nil
	}
	return drill.NewSchedule(*object.Spec.Drill, cmp.Or(old.Since, object.Status.DrillsScheduledAt.Time, time.Now().Truncate(time.Second)))
}

// switches answers a drill's questions from the Replica. It needs mu.
type switches struct {
	member *member.Replica
	now    clock.Time
}

func (s switches) Rehearse(r order.Request) string       { return s.member.Rehearse(s.now, r) }
func (s switches) Progress(r order.Request) order.Result { return s.member.Progress(s.now, r) }

func (s switches) Validate(r order.Request) error {
	r.DryRun = true
	return s.member.Order(time.Time{}, r)
}
