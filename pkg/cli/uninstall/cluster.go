package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

// Cluster is one to remove Baton from, as it was last read.
type Cluster struct {
	// Context is its name in the kubeconfig.
	Context string
	// Wake asks that its parked workloads be restored.
	Wake bool

	api     client.Client
	fleet   *v1alpha1.Fleet // nil if it has none in use
	groups  []v1alpha1.FailoverGroup
	seats   seat.State
	deleted []v1alpha1.FailoverGroup
}

// Inspect reads a cluster, in which Baton may be partly or wholly gone.
func Inspect(ctx context.Context, name string, config *rest.Config) (*Cluster, error) {
	c, scheme := &Cluster{Context: name}, runtime.NewScheme()
	err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
	if err == nil {
		config = rest.CopyConfig(config)
		config.QPS = -1 // Requests go one at a time.
		// Else controller-runtime prints a stack trace, to ask for its global logger.
		config.WarningHandlerWithContext = rest.NoWarnings{}
		quiet := logr.FromSlogHandler(slog.DiscardHandler)
		c.api, err = client.New(config, client.Options{Scheme: scheme, FieldOwner: "kubectl-baton", Log: quiet})
	}
	if err == nil {
		err = c.read(ctx)
	}
	return c, c.blame(err)
}

func (c *Cluster) blame(err error) error {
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
	if err := cmp.Or(ignoreGone(c.api.List(ctx, &fleets)), ignoreGone(c.api.List(ctx, &groups))); err != nil {
		return err
	}
	c.fleet, c.groups = nil, groups.Items
	for _, f := range fleets.Items {
		if c.fleet == nil || f.Status.Self != "" {
			c.fleet = &f
		}
	}
	c.seats, err = readSeats(ctx, c.api)
	return err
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

// Member is its name in the fleet, or empty if Baton has not run in it.
func (c *Cluster) Member() string {
	if c.fleet == nil {
		return c.seats.Self.Name()
	}
	return cmp.Or(c.fleet.Status.Self, c.seats.Self.Name())
}

// Holds names the groups of which it holds a seat.
func (c *Cluster) Holds() []string {
	var groups []string
	for _, h := range c.seats.Holdings {
		if enforced(h.Seat) {
			groups = append(groups, h.Seat.Group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// enforced is false for an observed group's seat, which stops nothing. Its key is no object's name.
func enforced(s seat.Seat) bool { return len(validation.IsDNS1123Subdomain(s.Group)) == 0 }

func pinned(h seat.Holding) bool { return h.Pin == seat.PinGranted && !h.Leaving }
