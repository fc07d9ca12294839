package member

import (
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

var wall = time.Unix(1_800_000_100, 0)

// withNewGroup is a leader that has been given the group "new", and has not stepped it.
func withNewGroup(t *testing.T) *rig {
	r := newLeader(t)
	r.SetGroup(handover.Spec{Name: "new", MaxActive: 1, TTL: 10 * time.Second, Clusters: []handover.Cluster{{Name: "eu"}}}, handover.StoredHistory{})
	return r
}

func TestAGroupDoesNotServeBeforeItsFirstStep(t *testing.T) {
	r := withNewGroup(t)
	g := r.Group("new")
	if permit, _ := g.Permit(); g.Serving(r.now) || g.Holds() || permit.Claim.Holder != "" || len(g.Status().Active) > 0 {
		t.Errorf("it has %+v", g.Status())
	}
}

func TestAnOrderIsRefusedBeforeItsGroupsFirstStep(t *testing.T) {
	r := withNewGroup(t)
	for _, action := range []order.Action{order.Force, order.Switch, order.Park, order.Pause, order.Resume, order.Reset} {
		if err := r.Order(wall, order.Request{ID: "1", Action: action, Group: "new", Cluster: "eu"}); err == nil {
			t.Errorf("%s was accepted", action)
		}
	}
}

func TestO1_AnOrderIsGossipedOnlyOnceItIsStored(t *testing.T) {
	r := newLeader(t)
	r.pass(3 * time.Second)
	has := func(w Work) bool {
		return slices.ContainsFunc(w.Orders, func(d order.Directive) bool { return d.ID == "drain" })
	}
	request := order.Request{ID: "drain", Action: order.Drain, Cluster: "ap"}
	if err := r.Order(wall, request); err != nil {
		t.Fatal(err)
	}
	w := r.Step(r.now, wall)
	if result := r.Progress(r.now, request); has(w) || result.Phase != "" || w.Save == nil {
		t.Fatalf("before the write it gossips %+v, and the result is %+v", w.Orders, result)
	}
	if r.Saved(w.Save); !has(r.Step(r.now, wall)) {
		t.Fatal("it was not gossiped after the write")
	}
}

func TestOrdersNeedASettledLeaderAndMembersOfTheFleet(t *testing.T) {
	r, drain := newLeader(t), order.Request{ID: "1", Action: order.Drain, Cluster: "us"}
	if r.HandlesOrders(r.now) || !r.HandlesOrders(r.now.Add(settleTime)) {
		t.Error("a new leader does not wait exactly until it has settled")
	}
	if err := r.Order(wall, order.Request{ID: "2", Action: order.Drain, Cluster: "mars"}); err == nil || err.Error() != "the Fleet has no member mars" {
		t.Errorf("an order for an unknown cluster gave %v", err)
	}
	if r.StepDown(r.now); r.Order(wall, drain) == nil {
		t.Error("a follower accepted an order")
	}
}

func TestAnOrderThatWaitedUnderAnotherLeaderGivesWayToALaterOne(t *testing.T) {
	for given, refused := range map[time.Time]bool{wall.Add(-time.Minute): true, wall.Add(time.Minute): false, {}: false} {
		r, drain := newLeader(t), order.Request{ID: "drain", Action: order.Drain, Cluster: "ap", WaitingSince: given}
		if err := r.Order(wall, order.Request{ID: "resume", Action: order.Resume, Cluster: "ap"}); err != nil {
			t.Fatal(err)
		}
		waiting := r.Rehearse(r.now, drain)
		if err := r.Order(wall, drain); waiting != "" || (err != nil) != refused {
			t.Errorf("a drain that has waited since %v waits for %q, and gives %v", given, waiting, err)
		}
	}
}
