package drill

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// daily has a slot at noon in UTC.
func daily(t *testing.T, since time.Time) Schedule {
	t.Helper()
	s, err := NewSchedule(v1alpha1.DrillSchedule{Schedule: " 0 13 * * * ", TimeZone: "Europe/Berlin"}, since)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func passed(cluster string, at time.Time) event {
	return func(w *world) { w.Drills = append(w.Drills, handover.PassedDrill{Cluster: cluster, At: at.Unix()}) }
}

func TestASlotOrdersADrillOnlyInCalm(t *testing.T) {
	earlier := func(d time.Duration, e event) event { return all(away(-d), e, away(d)) }
	for name, c := range map[string]struct {
		given event
		want  v1alpha1.MemberName
	}{
		"the slot has come":             {all(), "us"},
		"the slot is yet to come":       {away(-time.Second), ""},
		"the slot is long past":         {away(slotWindow), ""},
		"one standby was never drilled": {passed("us", noon.Add(-time.Hour)), "ap"},
		"the oldest pass is next":       {all(passed("ap", noon.Add(-time.Hour)), passed("us", noon.Add(-2*time.Hour))), "us"},
		"an unfit standby is skipped":   {func(w *world) { w.at("us").Unfit = []string{"it is broken"} }, "ap"},
		"this cluster is a standby":     {func(w *world) { w.Self = "ap" }, ""},
		"it has moved since the slot":   {all(away(time.Second), moves("eu", handover.CauseOrder)), ""},
		"it is paused":                  {paused, ""},
		"it is forced":                  {forced, ""},
		"any cluster is drained":        {drained("ap"), ""},
		"it is blocked":                 {func(w *world) { w.Blocked.Message = "the policy fails" }, ""},
		"it is not ready":               {unready("eu"), ""},
		"a cluster is unhealthy":        {unhealthy("ap"), ""},
		"a cluster is silent":           {func(w *world) { w.at("ap").Silent = true }, ""},
		"a witness is silent":           {func(w *world) { w.SilentVoters = []string{"tiebreak"} }, ""},
		"it failed over lately":         {earlier(time.Minute, moves("eu", handover.CauseLost)), ""},
		"it failed over a while ago":    {earlier(calmTime, moves("eu", handover.CauseLost)), "us"},
		"it had an outage lately":       {func(w *world) { w.Outages = []handover.Outage{{EndedAt: noon.UnixMilli()}} }, ""},
		"the last drill is still going": {func(w *world) { w.OlderDrill = "d" }, ""},
	} {
		w, s := newWorld(c.given), daily(t, noon.Add(-time.Hour))
		switch o := s.Order(s.Slot(w.Now), w.Facts); {
		case o == nil && c.want == "":
		case o == nil || o.Spec.Cluster != c.want || o.Name != "drill-g-20300101-120000" || !o.Spec.Drill.Unattended:
			t.Errorf("%s: the order is %+v", name, o)
		}
	}
	if slot := daily(t, noon.Add(time.Second)).Slot(noon.Add(time.Minute)); !slot.IsZero() {
		t.Errorf("a new schedule has the earlier slot %v", slot)
	}
}

func TestABadScheduleIsNamed(t *testing.T) {
	for spec, want := range map[v1alpha1.DrillSchedule]string{
		{Schedule: "weekly"}:                    "expected 5 to 6 fields",
		{Schedule: " "}:                         "empty",
		{Schedule: "TZ=UTC"}:                    "belongs in spec.drill.timeZone",
		{Schedule: "@every 1h"}:                 "no fixed times",
		{Schedule: "0 0 30 2 *"}:                "no date that exists",
		{Schedule: "@daily", TimeZone: "Mars"}:  "is not a time zone",
		{Schedule: "@daily", TimeZone: "Local"}: "is not a time zone",
	} {
		s, err := NewSchedule(spec, noon)
		if err == nil || !strings.Contains(err.Error(), want) || !s.Slot(noon.Add(12*time.Hour)).IsZero() || !s.Overdue(handover.Status{}, "us").Equal(noon) {
			t.Errorf("%+v gives %+v and %v", spec, s, err)
		}
	}
}

func TestAStandbyIsOverdueOnceItHasMissedItsTurnAndOneMore(t *testing.T) {
	const day = 24 * time.Hour
	visit := func(message string) event {
		return all(away(5*day), moves("us", handover.CauseOrder), func(w *world) { w.History[0].Message = message }, moves("eu", handover.CauseOrder))
	}
	for name, c := range map[string]struct {
		given event
		want  time.Duration
	}{
		"it was never drilled":  {all(), 3 * day},
		"it has passed":         {passed("us", noon.Add(day+time.Hour)), 4 * day},
		"it was lately active":  {visit("an operator switched it to us"), 8 * day},
		"its last drill failed": {visit("a drill switched it to us"), 3 * day},
	} {
		if got := daily(t, noon).Overdue(newWorld(c.given).Status, "us"); !got.Equal(noon.Add(c.want + DefaultStay + returnTimeout)) {
			t.Errorf("%s: it is overdue at %v", name, got)
		}
	}
	if got := (Schedule{}).Overdue(newWorld().Status, "us"); !got.IsZero() {
		t.Errorf("without a schedule it is overdue at %v", got)
	}
}

func TestOnlyBatonsOldestReportsAreSurplus(t *testing.T) {
	var drills []*v1alpha1.FailoverOrder
	add := func(name, group string, phase v1alpha1.OrderPhase, labels map[string]string) {
		drills = append(drills, &v1alpha1.FailoverOrder{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: v1alpha1.FailoverOrderSpec{Group: group}, Status: v1alpha1.FailoverOrderStatus{Phase: phase},
		})
	}
	add("passed", "g", v1alpha1.OrderDone, Labels())
	add("running", "g", v1alpha1.OrderRunning, Labels())
	add("applied", "g", v1alpha1.OrderFailed, nil)
	add("elsewhere", "h", v1alpha1.OrderFailed, Labels())
	for i := range keptReports + 1 {
		add(fmt.Sprint(i), "g", v1alpha1.OrderFailed, Labels())
	}
	if surplus := Surplus(drills); len(surplus) != 1 || surplus[0].Name != "0" {
		t.Errorf("the surplus is %+v", surplus)
	}
}
