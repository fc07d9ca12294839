package uninstall

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/test/pki"
)

// settledFleet returns the clusters of a new fleet, in which eu runs payments.
func settledFleet(t *testing.T) (eu, us, ap *Cluster) {
	t.Helper()
	f := &v1alpha1.Fleet{}
	f.Status.Conditions = []metav1.Condition{{Type: status.VotersSettled, Status: metav1.ConditionTrue}}
	for _, name := range []string{"eu", "us", "ap"} {
		ca, err := pki.NewCA(name)
		if err != nil {
			t.Fatal(err)
		}
		f.Spec.Members = append(f.Spec.Members, v1alpha1.Member{Name: v1alpha1.MemberName(name), CABundle: string(ca.PEM)})
		f.Status.Members = append(f.Status.Members, v1alpha1.MemberStatus{Name: name, State: "Reachable"})
	}
	payments, base := seat.Seat{Group: "payments"}, seat.Base{Term: 1, Holder: "eu/1"}
	cluster := func(name string) *Cluster {
		return &Cluster{
			Context: name, fleet: f.DeepCopy(), groups: []v1alpha1.FailoverGroup{{ObjectMeta: metav1.ObjectMeta{Name: "payments"}}},
			seats: seat.State{Self: seat.MemberID(name + "/1"), Records: []seat.StoredRecord{{Seat: payments, Record: seat.Record{Base: base}}}},
		}
	}
	eu = cluster("eu")
	eu.seats.Holdings = []seat.Holding{{Seat: payments, Base: base}}
	return eu, cluster("us"), cluster("ap")
}

func TestCheck(t *testing.T) {
	noVote := func(c *Cluster) { c.fleet.Spec.Voters = []v1alpha1.MemberName{"eu", "ap"} }
	for _, c := range []struct {
		name, refusal string
		// change edits the cluster us, which is then the only one to be removed.
		change func(us *Cluster)
	}{
		{"a voter", "the others count on its vote", func(*Cluster) {}},
		{"a non-voter", "", noVote},
		{"a non-voter whose status is behind", "VotersSettled", func(us *Cluster) { noVote(us); us.fleet.Generation++ }},
		{"a voter that is being dropped", "VotersSettled", func(us *Cluster) { noVote(us); us.fleet.Status.Conditions[0].Status = metav1.ConditionFalse }},
		{"a non-voter that lacks the group, and so cannot tell", "it votes for payments", func(us *Cluster) { noVote(us); us.groups = nil }},
		{"a voter with no groups", "it votes for payments, which eu runs", func(us *Cluster) { us.groups = nil }},
		{"a voter with no groups and no Fleet", "it votes for payments", func(us *Cluster) { us.groups, us.fleet = nil, nil }},
		{"a voter for a pinned seat", "", func(us *Cluster) { us.groups, us.seats.Records[0].Record.Pinned = nil, true }},
		{"a voter for an observed seat", "", func(us *Cluster) { us.groups, us.seats.Records[0].Seat.Group = nil, "payments~observe" }},
		{"a voter for a cluster that is gone", "", func(us *Cluster) { us.groups, us.fleet.Status.Members[0].State = nil, "Down" }},
		{"a cluster with no Baton", "", func(us *Cluster) { *us = Cluster{} }},
	} {
		_, us, _ := settledFleet(t)
		c.change(us)
		wantRefusal(t, c.name, c.refusal, us)
	}

	eu, us, ap := settledFleet(t)
	_, staging, _ := settledFleet(t)
	wantRefusal(t, "all", "", eu, us, ap)
	wantRefusal(t, "all but one", "Baton would stay in ap", eu, us)
	wantRefusal(t, "one twice", "both the member us", eu, us, us)
	wantRefusal(t, "another fleet's us", "not in the same fleet", eu, staging, ap)
	for _, phase := range []string{"Waiting", "Stopping", "Lapsed", "Forced"} {
		us.groups[0].Status.Phase = phase
		wantRefusal(t, phase, "the group payments is "+phase, eu, us, ap)
	}
}

func wantRefusal(t *testing.T, name, refusal string, clusters ...*Cluster) {
	t.Helper()
	if err := Check(clusters); (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
		t.Errorf("%s: got %v, want refusal %q", name, err, refusal)
	}
}
