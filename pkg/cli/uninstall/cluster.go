package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/view"
)

// Cluster is a cluster to remove Baton from, with its state as last read.
type Cluster struct {
	// Context is the cluster's name in the kubeconfig.
	Context string
	// Wake is true if its parked workloads are to be restored.
	Wake bool

	api client.Client
	// fleet is nil if the cluster has no Fleet.
	fleet  *v1alpha1.Fleet
	groups []v1alpha1.FailoverGroup
	seats  seat.State
	// deleted has the groups that this run has deleted, so that they can be put back.
	deleted []v1alpha1.FailoverGroup
}

// Inspect reads a cluster, in which Baton may be partly or wholly gone.
func Inspect(ctx context.Context, name string, api client.Client) (*Cluster, error) {
	c := &Cluster{Context: name, api: api}
	return c, c.read(ctx)
}

// wrap prefixes an error with the cluster's context. It returns nil for nil.
func (c *Cluster) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.Context, err)
}

// ignoreGone drops the error for an object, or a whole kind, that does not exist.
func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

func (c *Cluster) read(ctx context.Context) (err error) {
	var fleets v1alpha1.FleetList
	var groups v1alpha1.FailoverGroupList
	if err = cmp.Or(ignoreGone(c.api.List(ctx, &fleets)), ignoreGone(c.api.List(ctx, &groups))); err == nil {
		c.fleet, c.groups = view.FleetInUse(fleets.Items), groups.Items
		c.seats, err = readSeats(ctx, c.api)
	}
	return c.wrap(err)
}

func readSeats(ctx context.Context, api client.Client) (seat.State, error) {
	var object corev1.ConfigMap
	if err := api.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: store.ConfigMapName}, &object); err != nil {
		return seat.State{}, ignoreGone(err)
	}
	var document member.Document
	data, err := store.DataOf(&object)
	if err == nil && len(data) > 0 {
		document, err = member.Decode[member.Document](data)
	}
	if err != nil {
		return seat.State{}, fmt.Errorf("cannot read the votes, so removal may not be safe; use the plugin of the installed release: %w", err)
	}
	return document.Seats, nil
}

// Member returns the cluster's name in the fleet. It is empty if Baton has never run there.
func (c *Cluster) Member() string {
	if c.fleet == nil {
		return c.seats.Self.Name()
	}
	return cmp.Or(c.fleet.Status.Self, c.seats.Self.Name())
}

// ActiveGroups names the groups for which the cluster holds a seat.
func (c *Cluster) ActiveGroups() []string {
	var groups []string
	for _, h := range c.seats.Holdings {
		if isEnforced(h.Seat) {
			groups = append(groups, h.Seat.Group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// isEnforced is false for the seat of a group in mode Observe, which stops nothing.
// Such a seat's group has a suffix that no object's name can have.
func isEnforced(s seat.Seat) bool { return len(validation.IsDNS1123Subdomain(s.Group)) == 0 }
