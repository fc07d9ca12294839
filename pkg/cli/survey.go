package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/view"
)

const (
	// pulseTimeout outlasts a change of speaker.
	pulseTimeout = leader.LeaseDuration + 3*leader.RenewInterval
)

// A reading is what one cluster's API server has of Baton.
type reading struct {
	// fleet may be nil.
	fleet  *v1alpha1.Fleet
	groups []v1alpha1.FailoverGroup
	// stale says why the status may not be current.
	stale string
	// now is the time by the clock of Baton's speaker, unless the status is stale.
	now time.Time
}

func (r reading) view() view.View {
	v := view.New(r.fleet, r.groups).CountDown(r.now)
	v.Stale = r.stale
	return v
}

// survey reads the Fleet and the named groups, or all of them.
func survey(ctx context.Context, api client.Client, names ...string) (r reading, err error) {
	if r, err = pulse(ctx, api); err != nil {
		return r, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		group, err := getGroup(ctx, api, name)
		if err != nil {
			return r, err
		}
		r.groups = append(r.groups, *group)
	}
	if len(names) == 0 {
		var list v1alpha1.FailoverGroupList
		err = api.List(ctx, &list)
		r.groups = list.Items
	}
	return r, err
}

// pulse returns the Fleet once a speaker is seen to renew its Lease, and to have
// written the Fleet's status. Otherwise it says why the status is stale. Nothing else is
// written at rest, and watching it change needs no two clocks to agree.
func pulse(ctx context.Context, api client.Client) (r reading, err error) {
	stale := func(why string) (reading, error) { return reading{fleet: r.fleet, stale: why}, nil }
	var first *coordinationv1.LeaseSpec
	for began, tick := time.Now(), time.Tick(pollInterval); ; {
		late := time.Since(began) > pulseTimeout
		if r.fleet, err = getFleet(ctx, api); err != nil {
			return r, err
		}
		var lease coordinationv1.Lease
		switch err := api.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: leader.LeaseName}, &lease); {
		case apierrors.IsNotFound(err):
			return stale("Baton does not run in this cluster, so any status here is out of date")
		case apierrors.IsForbidden(err):
			return stale("the status may be out of date: to tell, you need to be allowed to get Lease " + install.Namespace + "/" + leader.LeaseName)
		case err != nil:
			return r, err
		case first == nil:
			first = &lease.Spec
		}
		holder := lease.Spec.HolderIdentity
		renewed := holder != nil && *holder != "" && lease.Spec.RenewTime != nil && !lease.Spec.RenewTime.Equal(first.RenewTime)
		switch {
		case renewed && (r.fleet == nil || r.fleet.Status.Speaker == *holder):
			r.now = lease.Spec.RenewTime.Time
			return r, nil
		case late && renewed:
			return stale("Baton runs in this cluster but is not writing status, so that is out of date")
		case late && lease.Spec.RenewTime != nil:
			ago := duration.HumanDuration(max(time.Since(lease.Spec.RenewTime.Time), pulseTimeout))
			return stale("Baton has been silent in this cluster for " + ago + ", so the status is out of date")
		case late:
			return stale("Baton is silent in this cluster, so the status is out of date")
		}
		select {
		case <-ctx.Done():
			return r, ctx.Err()
		case <-tick:
		}
	}
}

// getFleet returns the Fleet that Baton uses, or nil.
func getFleet(ctx context.Context, api client.Client) (*v1alpha1.Fleet, error) {
	var list v1alpha1.FleetList
	if err := api.List(ctx, &list); err != nil || len(list.Items) == 0 {
		return nil, err
	}
	if i := slices.IndexFunc(list.Items, func(f v1alpha1.Fleet) bool { return f.Status.Self != "" }); i >= 0 {
		return &list.Items[i], nil
	}
	return &list.Items[0], nil
}

// getGroup names the groups that there are, if this is not one.
func getGroup(ctx context.Context, api client.Client, name string) (*v1alpha1.FailoverGroup, error) {
	if name == "" {
		return nil, errors.New("a name is empty")
	}
	var group v1alpha1.FailoverGroup
	err := api.Get(ctx, client.ObjectKey{Name: name}, &group)
	if apierrors.IsNotFound(err) {
		if names := groupNames(ctx, api); len(names) > 0 {
			err = fmt.Errorf("%w; this cluster has %s", err, policy.Clip(handover.Some(names)))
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

// groupNames and clusterNames are for hints, so they return nothing on an error.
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
