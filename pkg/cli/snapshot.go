package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/view"
)

// leaderTimeout is how long to wait for a renewal of the leader's Lease. It is longer than a change of leader takes.
const leaderTimeout = leader.LeaseDuration + 3*leader.RenewInterval

// A snapshot is Baton's resources as read from one cluster.
type snapshot struct {
	// fleet is nil if the cluster has none.
	fleet  *v1alpha1.Fleet
	groups []v1alpha1.FailoverGroup
	// stale says why the status may be out of date. It is empty if the status is current.
	stale string
	// now is the time by the leader's clock. It is zero if the status is stale.
	now time.Time
}

func (s snapshot) view() view.View {
	v := view.New(s.fleet, s.groups, s.now)
	v.Stale = s.stale
	return v
}

func (c cluster) snapshot(ctx context.Context, groups ...string) (client.Client, snapshot, error) {
	api, err := c.client()
	if err != nil {
		return nil, snapshot{}, err
	}
	s, err := readSnapshot(ctx, api, groups...)
	return api, s, err
}

// readSnapshot reads the Fleet and the named groups, or all groups if none is named.
func readSnapshot(ctx context.Context, api client.Client, names ...string) (s snapshot, err error) {
	if s, err = awaitLeader(ctx, api); err != nil {
		return s, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		group, err := getGroup(ctx, api, name)
		if err != nil {
			return s, err
		}
		s.groups = append(s.groups, *group)
	}
	if len(names) == 0 {
		var list v1alpha1.FailoverGroupList
		err = api.List(ctx, &list)
		s.groups = list.Items
	}
	return s, err
}

// awaitLeader returns a snapshot with no groups, once the replica that wrote the Fleet's status is
// seen to renew the leader's Lease. If that is not seen in time, the snapshot is marked as stale.
// Baton writes nothing else while nothing changes, and watching for a renewal needs no clocks to agree.
func awaitLeader(ctx context.Context, api client.Client) (s snapshot, err error) {
	var first *coordinationv1.LeaseSpec
	began := time.Now()
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (done bool, err error) {
		timedOut := time.Since(began) > leaderTimeout
		if s.fleet, err = getFleet(ctx, api); err != nil {
			return false, err
		}
		var lease coordinationv1.Lease
		err = api.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: leader.LeaseName}, &lease)
		first = cmp.Or(first, &lease.Spec)
		holder, renewTime := ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.RenewTime
		renewed := holder != "" && renewTime != nil && !renewTime.Equal(first.RenewTime)
		switch {
		case apierrors.IsNotFound(err):
			s.stale = "Baton does not run in this cluster, so any status here is out of date"
		case apierrors.IsForbidden(err):
			s.stale = "the status may be out of date: to tell, you need to be allowed to get Lease " + install.Namespace + "/" + leader.LeaseName
		case err != nil:
			return false, err
		case renewed && (s.fleet == nil || s.fleet.Status.Speaker == holder):
			s.now = renewTime.Time
		case !timedOut:
			return false, nil
		case renewed:
			s.stale = "Baton runs in this cluster but is not writing status, so that is out of date"
		case renewTime != nil:
			s.stale = "Baton has been silent in this cluster for " + duration.HumanDuration(max(time.Since(renewTime.Time), leaderTimeout)) + ", so the status is out of date"
		default:
			s.stale = "Baton is silent in this cluster, so the status is out of date"
		}
		return true, nil
	})
	return s, err
}

// getFleet returns the Fleet that Baton uses, or nil.
func getFleet(ctx context.Context, api client.Client) (*v1alpha1.Fleet, error) {
	var list v1alpha1.FleetList
	err := api.List(ctx, &list)
	return view.FleetInUse(list.Items), err
}

// getGroup reads a group. If it does not exist, the error names those that do.
func getGroup(ctx context.Context, api client.Client, name string) (*v1alpha1.FailoverGroup, error) {
	if name == "" {
		return nil, errors.New("a name is empty")
	}
	var group v1alpha1.FailoverGroup
	err := api.Get(ctx, client.ObjectKey{Name: name}, &group)
	if apierrors.IsNotFound(err) {
		if names := groupNames(ctx, api); len(names) > 0 {
			err = fmt.Errorf("%w; this cluster has %s", err, policy.Clip(handover.ListFew(names)))
		}
	}
	return &group, err
}

// getCertificate reads one of Baton's cert-manager Certificates. The result is never nil.
func getCertificate(ctx context.Context, api client.Client, name string) (*unstructured.Unstructured, error) {
	certificate := &unstructured.Unstructured{}
	certificate.SetAPIVersion("cert-manager.io/v1")
	certificate.SetKind("Certificate")
	return certificate, api.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: name}, certificate)
}

// groupNames and clusterNames are for hints and completion, so they return nothing on an error.
func groupNames(ctx context.Context, api client.Client) (names []string) {
	var list v1alpha1.FailoverGroupList
	_ = api.List(ctx, &list)
	for _, g := range list.Items {
		names = append(names, g.Name)
	}
	return names
}

func clusterNames(ctx context.Context, api client.Client) (names []string) {
	if fleet, _ := getFleet(ctx, api); fleet != nil {
		for _, m := range fleet.Spec.Members {
			if !m.Witness {
				names = append(names, string(m.Name))
			}
		}
	}
	return names
}
