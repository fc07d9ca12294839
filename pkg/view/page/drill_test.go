package page_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/view"
	"github.com/baton-k8s/baton/pkg/view/page"
)

func TestADrillsPageKeepsTextAsTextAndClaimsNoOutageThatItDidNotMeasure(t *testing.T) {
	const markup = "<img src=x>"
	var out strings.Builder
	err := page.WriteDrill(&out, view.NewDrillReport(&v1alpha1.FailoverOrder{
		Spec: v1alpha1.FailoverOrderSpec{Group: markup, Cluster: "us", OrderedBy: markup},
		Status: v1alpha1.FailoverOrderStatus{Phase: v1alpha1.OrderFailed, Message: markup, Drill: &v1alpha1.DrillStatus{
			Steps:  []v1alpha1.DrillStep{{Name: v1alpha1.DrillRehearse}, {Name: v1alpha1.DrillSwitch, Failure: markup, Move: &v1alpha1.Move{To: "us"}}},
			Checks: []v1alpha1.CheckStatus{{Name: markup, Result: markup, Message: markup}},
		}},
	}))
	if err != nil || strings.Contains(out.String(), "<img") {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"<b>Failed</b> &lt;img", "not measured, as the group was not ready in us", "not measured, as the drill recorded no such move"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}

func TestADrillsPageListsTheStepsOfItsMoves(t *testing.T) {
	began := metav1.NewMicroTime(time.Unix(100, 0))
	promoted := v1alpha1.Step{Cluster: "us", Name: "promote the databases", StartedAt: began, EndedAt: new(metav1.NewMicroTime(time.Unix(108, 0)))}
	report := view.NewDrillReport(&v1alpha1.FailoverOrder{Status: v1alpha1.FailoverOrderStatus{Drill: &v1alpha1.DrillStatus{
		Steps: []v1alpha1.DrillStep{{Name: v1alpha1.DrillSwitch, Move: &v1alpha1.Move{To: "us", Outcome: v1alpha1.Outcome{Steps: []v1alpha1.Step{promoted}}}}},
	}}})
	report.Wait = view.WaitOf(&v1alpha1.FailoverGroup{
		ObjectMeta: metav1.ObjectMeta{Name: "payments"},
		Status:     v1alpha1.FailoverGroupStatus{Steps: []v1alpha1.Step{{Cluster: "us", Name: "run Job/a/flush", StartedAt: began, Failed: true}}},
	})
	var out strings.Builder
	if err := page.WriteDrill(&out, report); err != nil {
		t.Fatal(err)
	}
	want(t, out.String(), true, "<td>out</td><td>us</td><td>8.0s</td>", "<td>back</td><td>us</td>", "Loss going out</dt><dd>no writes", "kubectl baton retry payments")
}
