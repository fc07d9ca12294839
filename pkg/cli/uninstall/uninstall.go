// Package uninstall removes Baton from clusters without stopping an active or starting a standby.
//
// [Inspect] reads a cluster (cluster.go), and [Check] refuses a removal that could stop
// work here or elsewhere (check.go). [Run] deletes the groups, upon which the voters pin
// each seat: they promise never to give it to another cluster. Only then does Run remove
// Baton (remove.go), and restore parked workloads where the user asked for that (parked.go).
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Run removes Baton from the clusters. timeout bounds each wait. It may be run again after a failure.
func Run(ctx context.Context, out io.Writer, clusters []*Cluster, timeout time.Duration) error {
	// The clusters may have changed while the user answered the questions.
	for _, c := range clusters {
		if err := c.read(ctx); err != nil {
			return err
		}
	}
	if err := Check(clusters); err != nil {
		return err
	}
	if err := deleteGroups(ctx, out, clusters, timeout); err != nil {
		undoCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		for _, c := range clusters {
			if failed := c.restoreGroups(undoCtx); failed != nil {
				err = errors.Join(err, fmt.Errorf("apply the groups to %s again, as they could not be put back: %w", c.Context, failed))
			}
		}
		return fmt.Errorf("%w\nBaton stays installed, with its groups", err)
	}
	for _, c := range clusters {
		if err := c.remove(ctx, out, timeout); err != nil {
			return fmt.Errorf("%w\nNo standby can start, so it is safe to run this again", c.wrap(err))
		}
	}
	return nil
}

// deleteGroups deletes each group in its active first, and waits for the pins. A standby
// keeps the group until then, so that it can still take over if a pin fails.
func deleteGroups(ctx context.Context, out io.Writer, clusters []*Cluster, timeout time.Duration) error {
	for _, active := range []bool{true, false} {
		for _, c := range clusters {
			for _, g := range c.groups {
				if slices.Contains(c.ActiveGroups(), g.Name) != active {
					continue
				}
				if err := c.api.Delete(ctx, &g); client.IgnoreNotFound(err) != nil {
					return c.wrap(err)
				}
				c.deleted = append(c.deleted, g)
				fmt.Fprintf(out, "%s: deleted the group %s\n", c.Context, g.Name)
			}
		}
		for _, c := range clusters {
			if err := await(ctx, timeout, c.pinsPending); err != nil {
				return c.wrap(err)
			}
		}
	}
	return confirmPins(ctx, out, clusters)
}

// confirmPins checks that each group which had an active still has one, and that no group has been applied again.
func confirmPins(ctx context.Context, out io.Writer, clusters []*Cluster) error {
	var before, after []string
	for _, c := range clusters {
		before = append(before, c.ActiveGroups()...)
		if err := c.read(ctx); err != nil {
			return err
		}
		if len(c.groups) > 0 {
			return fmt.Errorf("%s: something has applied the group %s again; take Baton out of your GitOps first", c.Context, c.groups[0].Name)
		}
		after = append(after, c.ActiveGroups()...)
		for _, group := range c.ActiveGroups() {
			fmt.Fprintf(out, "%s: the voters keep %s here, so no standby can start it\n", c.Context, group)
		}
	}
	for _, group := range before {
		if !slices.Contains(after, group) {
			return fmt.Errorf("%s began to move meanwhile; try again once it has settled", group)
		}
	}
	return nil
}

// pinsPending describes the seats that are not pinned yet. It is empty if all are.
func (c *Cluster) pinsPending(ctx context.Context) (string, error) {
	seats, err := readSeats(ctx, c.api)
	var groups []string
	for _, h := range seats.Holdings {
		if isEnforced(h.Seat) && (h.Pin != seat.PinGranted || h.Leaving) {
			groups = append(groups, h.Seat.Group)
		}
	}
	if len(groups) == 0 {
		return "", err
	}
	return "the voters to agree that no standby may start " + strings.Join(groups, ", ") + "; Baton must be running here, and reach half of them", nil
}

func (c *Cluster) restoreGroups(ctx context.Context) error {
	var failures []error
	for _, g := range c.deleted {
		again := &v1alpha1.FailoverGroup{ObjectMeta: metav1.ObjectMeta{Name: g.Name, Labels: g.Labels, Annotations: g.Annotations}, Spec: g.Spec}
		err := c.api.Create(ctx, again)
		if err == nil {
			err = c.restoreFieldManagers(ctx, again, g.ManagedFields)
		}
		failures = append(failures, client.IgnoreAlreadyExists(err))
	}
	return errors.Join(failures...)
}

// await polls until pending returns an empty string. Any other result says what is still awaited, for the error on a timeout.
func await(ctx context.Context, timeout time.Duration, pending func(context.Context) (string, error)) error {
	var what string
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		now, err := pending(ctx)
		if err == nil {
			what = now
		}
		return now == "" && err == nil, err
	})
	if what != "" && errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("gave up after %s waiting for %s", timeout, what)
	}
	return err
}
