package workload

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
)

func (d doc) owned() doc {
	d = doc{d.kind, d.DeepCopy()}
	d.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Operator", Name: "o", Controller: new(true)}})
	return d
}

// labelled replaces the object's labels.
func (d doc) labelled(labels map[string]string) doc {
	d = doc{d.kind, d.DeepCopy()}
	d.SetLabels(labels)
	return d
}

func (d doc) inGroup(name string) doc { return d.labelled(map[string]string{LabelGroup: name}) }

func (d doc) byTemplate(t tester) doc {
	return d.labelled(nil).with(t, d.kind.template("metadata", "labels", LabelGroup), `"g"`)
}

// rivalOf is a fleet in which the named group may be running every workload.
type rivalOf string

func (r rivalOf) Rival(*Object, contract.Verdict, string) string {
	return "group " + string(r) + " has it"
}

// rivalIfRelabelled is a fleet in which only a workload's former group may be running it.
type rivalIfRelabelled struct{}

func (rivalIfRelabelled) Rival(_ *Object, _ contract.Verdict, from string) string { return from }

func TestWhatMakesAMember(t *testing.T) {
	web := newDoc(t, kind("Deployment"), "1")
	set := newDoc(t, kind("ReplicaSet"), "1").labelled(map[string]string{LabelMember: "g"})
	for name, tc := range map[string]struct {
		doc      doc
		group    string
		parkable bool
	}{
		"its own label":               {web, "g", true},
		"its template's":              {web.byTemplate(t), "g", true},
		"a CronJob's template's":      {newDoc(t, kind("CronJob"), Absent).byTemplate(t), "g", true},
		"its own before the template": {web.byTemplate(t).inGroup("h"), "h", true},
		"none":                        {web.labelled(nil), "", true},
		"an operator's":               {web.owned(), "g", false},
		"one that declines parking":   {web.annotated(t, AnnotationPark, " False"), "g", false},
		"an orphaned ReplicaSet":      {set, "g", false},
		"one that has an owner again": {set.owned(), "", false},
	} {
		if o := tc.doc.read(); o.Group != tc.group || o.Parkable() != tc.parkable {
			t.Errorf("%s: it is in group %q, and parkable is %t", name, o.Group, o.Parkable())
		}
	}
}

func TestWhatBecomesOfANewPod(t *testing.T) {
	now := time.Unix(1e9, 0)
	web := newDoc(t, kind("Deployment"), "1")
	parkable, operated := web.read(), web.owned().read()
	bare := ReadPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "x", Labels: map[string]string{LabelGroup: "g"}}})
	run, hold, park := desired(contract.Run), desired(contract.Hold), desired(contract.Park)
	draining, rivalled, leased := park, run, group(contract.Run)
	draining.Now = now
	draining.Verdict.DrainUntil, rivalled.RemoteCopies, leased.Lease = now.Add(time.Hour), rivalOf("h"), &contract.Lease{RunUntil: 10}
	lapsed, behind := NewDesiredState(leased, Leader, 10), NewDesiredState(leased, Follower, 10)
	for name, tc := range map[string]struct {
		state DesiredState
		o     *Object
		pod   NewPod
		want  PodAction
	}{
		"on the active":                         {run, parkable, NewPod{}, StartPod},
		"guarded, and not parkable":             {run, operated, NewPod{Guarded: true}, StartPod},
		"neither guarded nor parkable":          {run, operated, NewPod{}, GatePod},
		"bare, on the active":                   {run, bare, NewPod{}, StartPod},
		"on a standby":                          {park, operated, NewPod{Guarded: true, Presence: RunsHere}, GatePod},
		"late for a park":                       {park, parkable, NewPod{}, GatePod},
		"bound to a node, on a standby":         {park, operated, NewPod{Bound: true}, RefusePod},
		"bare, on a standby":                    {park, bare, NewPod{}, RefusePod},
		"batch, on a standby":                   {park, operated, NewPod{RunsToCompletion: true}, RefusePod},
		"batch, in a drain":                     {draining, parkable, NewPod{RunsToCompletion: true}, GatePod},
		"after a lapse":                         {lapsed, parkable, NewPod{Guarded: true}, GatePod},
		"batch, after a lapse":                  {lapsed, parkable, NewPod{RunsToCompletion: true}, RefusePod},
		"batch, at a replica that is behind":    {behind, parkable, NewPod{RunsToCompletion: true}, GatePod},
		"undecided, and running":                {hold, operated, NewPod{Presence: RunsHere}, StartPod},
		"undecided, and held by a refusal":      {hold, parkable, NewPod{Presence: HeldHere}, GatePod},
		"undecided, and held batch work":        {hold, operated, NewPod{RunsToCompletion: true, Presence: HeldHere}, RefusePod},
		"running here, with a rival that waits": {rivalled, parkable, NewPod{RunsToCompletion: true}, StartPod},
		"undecided, and new":                    {hold, operated, NewPod{}, GatePod},
		"of no known group, and new":            {DesiredState{}, operated, NewPod{}, GatePod},
		"of no known group, and running":        {DesiredState{}, parkable, NewPod{}, StartPod},
		"running under another group elsewhere": {rivalled, operated, NewPod{Guarded: true}, GatePod},
	} {
		if got, why := tc.state.AdmitPod(tc.o, tc.pod); got != tc.want || got == RefusePod && why == "" {
			t.Errorf("%s: got action %d because %q, want %d", name, got, why, tc.want)
		}
	}
}

func TestGatedPodsAreReleasedOnlyWhereTheGroupMayRun(t *testing.T) {
	operated := newDoc(t, kind("Deployment"), "1").owned().read()
	draining, rivalled := desired(contract.Park), desired(contract.Run)
	draining.Draining, rivalled.RemoteCopies = true, rivalOf("h")
	for name, tc := range map[string]struct {
		state DesiredState
		want  bool
	}{
		"run": {desired(contract.Run), true}, "a drain": {draining, true},
		"park": {desired(contract.Park), false}, "hold": {desired(contract.Hold), false}, "no group": {DesiredState{}, false}, "a rival": {rivalled, false},
	} {
		if got := tc.state.MayUngate(operated, HeldHere); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnOrphanedReplicaSetIsNotRestoredFromItsDeploymentsRecord(t *testing.T) {
	old := newDoc(t, kind("ReplicaSet"), "0").labelled(map[string]string{LabelMember: "g"}).annotated(t, AnnotationParked, `{"version":1,"asked":3,"held":0}`).read()
	if d := Decide(Write{Old: old, New: old}, desired(contract.Run)); d.Changes(old) {
		t.Errorf("an old revision gets %s replicas", d.Value)
	}
}

func TestADrainReleasesThePodsOfAParkedCronJob(t *testing.T) {
	s := desired(contract.Park)
	parked := newDoc(t, kind("CronJob"), Absent).reconcile(t, s).read()
	if s.MayUngate(parked, RunsHere) {
		t.Error("they are released after the drain")
	}
	if s.Draining = true; !s.MayUngate(parked, RunsHere) {
		t.Error("a running Job could not finish")
	}
}

func TestWhatCannotBeParkedIsExclusiveAllTheSame(t *testing.T) {
	db := newDoc(t, kind("StatefulSet"), "1")
	hazard := db.with(t, db.kind.Hazard.Field, `"Delete"`)
	for name, d := range map[string]doc{"an operator's": db.owned(), "one that would lose its volumes": hazard} {
		if o := d.reconcile(t, desired(contract.Park)).read(); o.Value != "1" || !desired(contract.Park).Exclusive(o) {
			t.Errorf("%s: it has %s replicas, or a handover would not wait for its pods", name, o.Value)
		}
	}
}

func TestACronJobThatIsNotSuspendedRepeatsNoSlot(t *testing.T) {
	slot := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	cron := newDoc(t, kind("CronJob"), Absent).with(t, path("spec.schedule"), `"0 * * * *"`).owned()
	cron.SetCreationTimestamp(metav1.NewTime(slot.Add(-24 * time.Hour)))
	s := desired(contract.Run)
	s.Verdict.Remote = []contract.Remote{{Previous: true, Workloads: []contract.Workload{{Key: "CronJob/ns/x", LastSlot: slot}}}}
	if s.AdmitJob(cron.read(), slot, NeverSeen) == "" {
		t.Error("the slot that ran elsewhere is admitted")
	}
	if why := s.AdmitJob(cron.read(), slot.Add(time.Hour), NeverSeen); why != "" {
		t.Errorf("the next slot is refused: %s", why)
	}
	if s.Verdict.Inherited = false; s.AdmitJob(cron.read(), slot.Add(time.Hour), NeverSeen) == "" {
		t.Error("a slot is admitted before the last active has been heard")
	}
}

func TestOnlyAJobThatATakeoverWouldRepeatIsEnded(t *testing.T) {
	job, s := newDoc(t, kind("Job"), Absent), desired(contract.Park)
	if !s.EndsJob(job.owned().read()) || s.EndsJob(job.read()) || s.EndsJob(job.owned().annotated(t, AnnotationRerun, "true").read()) {
		t.Error("only an operator's Job should end, unless it may run again")
	}
	s.Verdict.Remote = []contract.Remote{{Active: true, Workloads: []contract.Workload{{Key: "Job/ns/x", Finished: true}}}}
	if !s.EndsJob(job.read()) {
		t.Error("a Job that has finished on the active would run again")
	}
}

func TestLeavingNeedsTheAnnotationOrAnotherGroupThatEnforces(t *testing.T) {
	web, observing := newDoc(t, kind("Deployment"), "1"), desired(contract.Run)
	observing.Verdict.Rules.Observe = true
	for name, tc := range map[string]struct {
		old, updated  doc
		former, state DesiredState
		refusal       string
	}{
		"the label is removed":             {web, web.labelled(nil), desired(contract.Park), DesiredState{}, AnnotationLeave},
		"on the active":                    {web, web.labelled(nil), desired(contract.Run), DesiredState{}, AnnotationLeave},
		"from the template":                {web.byTemplate(t), web.labelled(nil), desired(contract.Park), DesiredState{}, AnnotationLeave},
		"by an operator":                   {web.owned(), web.owned().labelled(nil), desired(contract.Park), DesiredState{}, AnnotationLeave},
		"it is mistyped":                   {web, web.inGroup("h"), desired(contract.Run), DesiredState{}, "no FailoverGroup h"},
		"the new group observes":           {web, web.inGroup("h"), desired(contract.Run), observing, "only observes"},
		"with the annotation":              {web, web.labelled(nil).annotated(t, AnnotationLeave, "True"), desired(contract.Park), DesiredState{}, ""},
		"the old group is gone":            {web, web.labelled(nil), DesiredState{}, DesiredState{}, ""},
		"the old group observes":           {web, web.labelled(nil), observing, DesiredState{}, ""},
		"the new group enforces, and runs": {web, web.inGroup("h"), desired(contract.Run), desired(contract.Run), ""},
	} {
		got := Decide(Write{Old: tc.old.read(), New: tc.updated.read(), Former: tc.former}, tc.state).Refusal
		if !strings.Contains(got, tc.refusal) || tc.refusal == "" && got != "" {
			t.Errorf("%s: the refusal is %q", name, got)
		}
	}
}

func TestARelabelledWorkloadRemembersItsOldGroup(t *testing.T) {
	parked, run := newDoc(t, kind("Deployment"), "2").admit(t, desired(contract.Park), nil, false), desired(contract.Run)
	run.RemoteCopies = rivalIfRelabelled{}
	relabelled := parked.inGroup("h")
	d := Decide(Write{Old: parked.read(), New: relabelled.read(), Former: desired(contract.Park)}, run)
	relabelled = relabelled.patched(t, valueOf(d.Patch(parked.kind, relabelled.Unstructured)))
	if o := relabelled.reconcile(t, run).read(); o.Value != "0" || o.Record.From != "g" {
		t.Fatalf("it has %s replicas, and the record %q", o.Value, o.Saved)
	}
	if o := relabelled.reconcile(t, desired(contract.Run)).read(); o.Value != "2" {
		t.Fatalf("with no rival it has %s replicas", o.Value)
	}
}

func TestAnObstacleIsRefusedWhenItComesInAndOnlyThen(t *testing.T) {
	web, s := newDoc(t, kind("Deployment"), "1"), desired(contract.Run)
	s.Verdict.Rules.Guard = true
	declined := web.with(t, web.kind.template("metadata", "annotations", AnnotationGuard), `"false"`).read()
	for name, tc := range map[string]struct {
		write   Write
		refused bool
	}{
		"on create":            {Write{New: web.read(), Obstacle: "x"}, true},
		"on update":            {Write{Old: web.read(), New: web.read(), Obstacle: "x"}, true},
		"as the opt-out goes":  {Write{Old: declined, New: web.read(), Obstacle: "x", OldObstacle: "x"}, true},
		"a quota, on create":   {Write{New: web.read(), QuotaFault: "x"}, true},
		"with the opt-out":     {Write{New: declined, Obstacle: "x"}, false},
		"it was there already": {Write{Old: web.read(), New: web.read(), Obstacle: "x", OldObstacle: "x"}, false},
	} {
		if got := Decide(tc.write, s).Refusal; strings.Contains(got, OptOut) != tc.refused {
			t.Errorf("%s: the refusal is %q", name, got)
		}
	}
}

func TestAnAllowanceKeepsAWorkloadRunningUntilItsClusterIsActive(t *testing.T) {
	web := newDoc(t, kind("Deployment"), "1").byTemplate(t)
	web.SetUID("u")
	park, run := desired(contract.Park), desired(contract.Run)
	park.Allowances = map[types.UID]Allowance{"u": {OnStandby: true}}
	run.Allowances = park.Allowances
	if o := web.reconcile(t, park).read(); !o.Running() || park.Controls(o) || !run.Exclusive(o) {
		t.Errorf("it has %s replicas; its pods are held: %t; the active counts it: %t", o.Value, park.Controls(o), run.Exclusive(o))
	}
}
