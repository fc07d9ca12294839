package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

func TestWhichSeatAStandbyCampaignsFor(t *testing.T) {
	first := decision{campaign: true, byPolicy: true, asks: true}
	for name, c := range map[string]struct {
		given  []change
		waited time.Duration
		want   decision
	}{
		"the first decision":                             {want: first},
		"the first decision awaits a cluster":            {given: []change{dead("c")}},
		"it only asks for a filled seat":                 {given: []change{heldBy(0, "b")}, want: decision{asks: true}},
		"it takes a lost seat":                           {given: []change{lostBy(0, "b")}, want: first},
		"not while it is unready":                        {given: []change{lostBy(0, "b"), func(f *fixture) { f.unready = cannotWrite }}},
		"not while the policy is pending":                {given: []change{lostBy(0, "b"), policyPending}},
		"a pause stops a failover":                       {given: []change{lostBy(0, "b"), paused}, want: decision{asks: true}},
		"a pause does not stop a handover":               {given: []change{handedOver("a"), paused}, want: first},
		"a silent successor gets a turn":                 {given: []change{handedOver("c"), dead("c")}, want: decision{asks: true}},
		"and only one":                                   {given: []change{handedOver("c"), dead("c")}, waited: turn, want: first},
		"it leaves a seat to the wanted one":             {given: []change{lostBy(0, "b"), wants("c")}, waited: turn - 1},
		"until that has neglected it":                    {given: []change{lostBy(0, "b"), wants("c")}, waited: turn, want: decision{campaign: true, byPolicy: true}},
		"the second choice gets the next seat":           {given: []change{maxActive(2), wants("b", "a")}, want: decision{campaign: true, target: 1, byPolicy: true, asks: true}},
		"it rechecks before it asks an unhealthy active": {given: []change{heldBy(0, "b"), unhealthy("b"), withChecks}},
		"it is forced":                                   {given: []change{policyPending, ordered(order.Effect{Force: &order.Directive{Cluster: "a"}})}, want: decision{campaign: true}},
		"another cluster is forced":                      {given: []change{ordered(order.Effect{Force: &order.Directive{Cluster: "b"}})}},
		"an unheard holder may allow one seat": {
			given: []change{maxActive(2), heldBy(0, "b"), wants("b", "a"), func(f *fixture) { f.peers = f.peers[1:] }},
			want:  decision{blocked: Block{ReasonAwaiting, "b may be running the group, and is not known to allow 2 active clusters"}},
		},
	} {
		f := newFixture(c.given...)
		f.apply(after(c.waited))
		if got := (taker{&f.view, &f.plan}).decide(&f.recheck, false); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTheFirstDecisionWaitsForAPreferredClusterToBecomeFit(t *testing.T) {
	first := decision{campaign: true, byPolicy: true, asks: true}
	waits := decision{blocked: Block{ReasonAwaiting, "the first decision waits up to 20s for b to become fit: a check fails"}}
	preferB := func(f *fixture) { f.plan.clusters[0], f.plan.clusters[1] = f.plan.clusters[1], f.plan.clusters[0] }
	for name, c := range map[string]struct {
		given  []change
		waited time.Duration
		want   decision
	}{
		"it waits":                         {given: []change{unhealthy("b"), preferB}, waited: firstDecisionGrace - 1, want: waits},
		"but not for ever":                 {given: []change{unhealthy("b"), preferB}, waited: firstDecisionGrace, want: first},
		"not for a less preferred cluster": {given: []change{unhealthy("b")}, want: first},
		"not if it runs the workloads":     {given: []change{unhealthy("b"), func(f *fixture) { f.plan.clusters[0].Running = 1 }, preferB}, want: first},
		"not for one that is excluded":     {given: []change{unhealthy("b"), func(f *fixture) { f.plan.result.Ranking[1].Eligible = false }, preferB}, want: first},
		"not for one that is drained":      {given: []change{unhealthy("b"), ordered(order.Effect{Drained: []string{"b"}}), preferB}, want: first},
		"not when DNS decides":             {given: []change{unhealthy("b"), func(f *fixture) { f.spec.FollowDNS = true }, preferB}, want: first},
		"a cluster that drops out does not restart the wait": {
			given: []change{unhealthy("b"), preferB, func(f *fixture) { f.apply(after(firstDecisionGrace)); f.seats.all[0].vacantSince = f.env.Now }}, want: first,
		},
		"the unfit cluster does not take a second seat meanwhile": {
			given: []change{maxActive(2), heldBy(0, "b"), unhealthy("a"), wants("b", "c")}, waited: firstDecisionGrace,
		},
		"but does if the wanted one neglects it afterwards": {
			given:  []change{maxActive(2), heldBy(0, "b"), unhealthy("a"), wants("b", "c")},
			waited: firstDecisionGrace + turn, want: decision{campaign: true, target: 1, byPolicy: true},
		},
		"a failover never waits for anyone": {given: []change{lostBy(0, "c"), unhealthy("b"), func(f *fixture) { f.plan.decided = true }, preferB}, want: first},
	} {
		f := newFixture(c.given...)
		f.firstReadyAt = start
		f.apply(after(c.waited))
		if got := (taker{&f.view, &f.plan}).decide(&f.recheck, false); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
