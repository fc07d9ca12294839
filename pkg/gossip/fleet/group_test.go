package fleet_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
)

func prod() *v1alpha1.Fleet {
	gold := map[string]string{"tier": "gold"}
	return &v1alpha1.Fleet{Spec: v1alpha1.FleetSpec{Members: []v1alpha1.Member{
		{Name: "eu"}, {Name: "us", Labels: gold}, {Name: "ap", Labels: gold}, {Name: "tiebreak", Labels: gold, Witness: true},
	}}}
}

func TestAGroupsClustersComeFromItsListOrItsSelector(t *testing.T) {
	tier := func(value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"tier": value}}
	}
	for _, c := range []struct {
		spec        v1alpha1.FailoverGroupSpec
		want, fault string
	}{
		{want: "eu us ap"},
		{spec: v1alpha1.FailoverGroupSpec{Clusters: []v1alpha1.MemberName{"ap", "eu"}}, want: "ap eu"},
		{spec: v1alpha1.FailoverGroupSpec{Clusters: []v1alpha1.MemberName{"ue", "us"}}, want: "us", fault: "ue, which is not in the Fleet"},
		{spec: v1alpha1.FailoverGroupSpec{Clusters: []v1alpha1.MemberName{"eu", "tiebreak"}}, want: "eu", fault: "which is a witness"},
		{spec: v1alpha1.FailoverGroupSpec{ClusterSelector: tier("gold")}, want: "us ap"},
		{spec: v1alpha1.FailoverGroupSpec{ClusterSelector: tier("tin")}, fault: "matches none"},
		{spec: v1alpha1.FailoverGroupSpec{ClusterSelector: tier("not a value")}, fault: "spec.clusterSelector"},
	} {
		spec, err := fleet.Spec(&v1alpha1.FailoverGroup{Spec: c.spec}, prod(), "eu")
		var names []string
		for _, cluster := range spec.Clusters {
			names = append(names, cluster.Name)
		}
		if got := strings.Join(names, " "); got != c.want || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v: got %q, %v; want %q, %q", c.spec, got, err, c.want, c.fault)
		}
	}
}

func TestFleetsDifferByVotersAndNotByAddresses(t *testing.T) {
	moved, fewer := prod(), prod()
	moved.Spec.Members[0].Address = "10.0.0.1:7946"
	fewer.Spec.Voters = []v1alpha1.MemberName{"eu", "us"}
	if same := fleet.Digest(prod()); fleet.Digest(moved) != same || fleet.Digest(fewer) == same {
		t.Errorf("the digests are %s, %s with another address and %s with other voters", same, fleet.Digest(moved), fleet.Digest(fewer))
	}
}
