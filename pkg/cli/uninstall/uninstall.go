// Package uninstall removes Baton from clusters without stopping an active or starting a standby.
//
// [Inspect] reads a cluster (cluster.go), and [Check] refuses a removal that
// could stop work here or elsewhere (check.go). [Run] then has every seat pinned
// before it takes any voter away (remove.go), and wakes the parked workloads
// of those clusters whose operator asked for that (parked.go).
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
)

// Run removes Baton from the clusters. timeout bounds each wait. It may be run again after a failure.
func Run(ctx context.Context, out io.Writer, clusters []*Cluster, timeout time.Duration) error {
	// The operator may have thought for a long time.
	for _, c := range clusters {
		if err := c.read(ctx); err != nil {
			return c.blame(err)
		}
	}
	if err := Check(clusters); err != nil {
		return err
	}
	if err := endGroups(ctx, out, clusters, timeout); err != nil {
		back, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		for _, c := range clusters {
			if failed := c.restoreGroups(back); failed != nil {
				err = errors.Join(err, fmt.Errorf("apply the groups to %s again, as they could not be put back: %w", c.Context, failed))
			}
		}
		return fmt.Errorf("%w\nBaton stays installed, with its groups", err)
	}
	for _, c := range clusters {
		if err := c.remove(ctx, out, timeout); err != nil {
			return fmt.Errorf("%w\nNo standby can start, so it is safe to run this again", c.blame(err))
		}
	}
	return nil
}

// endGroups begins with the holders, so that a standby can still take over if a pin fails.
func endGroups(ctx context.Context, out io.Writer, clusters []*Cluster, timeout time.Duration) error {
	for _, held := range []bool{true, false} {
		for _, c := range clusters {
			for _, g := range c.groups {
				if slices.Contains(c.Holds(), g.Name) != held {
					continue
				}
				if err := c.api.Delete(ctx, &g); client.IgnoreNotFound(err) != nil {
					return c.blame(err)
				}
				c.deleted = append(c.deleted, g)
				fmt.Fprintf(out, "%s: deleted the group %s\n", c.Context, g.Name)
			}
		}
		for _, c := range clusters {
			if err := await(ctx, timeout, c.pinsPending); err != nil {
				return c.blame(err)
			}
		}
	}
	return confirmPins(ctx, out, clusters)
}

// confirmPins checks that each group which had a holder still has one, and that none is back.
func confirmPins(ctx context.Context, out io.Writer, clusters []*Cluster) error {
	var before, after []string
	for _, c := range clusters {
		before = append(before, c.Holds()...)
		if err := c.read(ctx); err != nil {
			return c.blame(err)
		}
		if len(c.groups) > 0 {
			return fmt.Errorf("%s: something has applied the group %s again; take Baton out of your GitOps first", c.Context, c.groups[0].Name)
		}
		after = append(after, c.Holds()...)
		for _, group := range c.Holds() {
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

func (c *Cluster) pinsPending(ctx context.Context) (string, error) {
	seats, err := readSeats(ctx, c.api)
	var groups []string
	for _, h := range seats.Holdings {
		if enforced(h.Seat) && !pinned(h) {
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
			err = c.giveBack(ctx, again, g.ManagedFields)
		}
		failures = append(failures, client.IgnoreAlreadyExists(err))
	}
	return errors.Join(failures...)
}

// await polls until pending returns nothing. Its text completes "gave up waiting for".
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
