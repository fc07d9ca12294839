package workload

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

func TestTheDesiredStateDependsOnTheReplicasRole(t *testing.T) {
	o := newDoc(t, kind("Deployment"), "1").read()
	for _, tc := range []struct {
		name    string
		verdict contract.Action
		role    ReplicaRole
		now     clock.Time
		want    contract.Action
	}{
		{"within the lease", contract.Run, Leader, 9, contract.Run},
		{"responsible at the lapse", contract.Run, Leader, 10, contract.Park},
		{"a hold lapses too", contract.Hold, Leader, 10, contract.Park},
		{"following at the lapse", contract.Run, Follower, 10, contract.Hold},
		{"following a park", contract.Park, Follower, 9, contract.Park},
		{"following, and its own gossip has lapsed", contract.Park, Follower, 10, contract.Hold},
		{"a stale replica with park", contract.Park, Stale, 9, contract.Hold},
		{"a stale replica with run", contract.Run, Stale, 9, contract.Hold},
	} {
		g := group(tc.verdict)
		g.Lease = &contract.Lease{RunUntil: 10, StopBy: 20}
		if got := NewDesiredState(g, tc.role, tc.now).Action(o); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestHoldStartsNothing(t *testing.T) {
	halted := newDoc(t, kind("Deployment"), "0")
	if o := halted.with(t, replicas, "3").admit(t, desired(contract.Hold), &halted, true).read(); !o.Stopped() || o.Record.Requested != "3" {
		t.Fatalf("got %s with record %s", o.Value, o.Saved)
	}
}

func TestAFullClusterRefusesOnlyNewcomers(t *testing.T) {
	d := newDoc(t, kind("Deployment"), "1")
	member := d.read()
	d.SetLabels(nil)
	outsider := d.read()
	for name, tc := range map[string]struct {
		write   Write
		refused bool
	}{
		"the last that fits": {Write{New: member, WorkloadCount: MaxWorkloads - 1}, false},
		"one more":           {Write{New: member, WorkloadCount: MaxWorkloads}, true},
		"one more by label":  {Write{Old: outsider, New: member, WorkloadCount: MaxWorkloads}, true},
		"an update":          {Write{Old: member, New: member, WorkloadCount: MaxWorkloads + 1}, false},
		"one that leaves":    {Write{Old: member, New: outsider, WorkloadCount: MaxWorkloads + 1}, false},
	} {
		if got := Decide(tc.write, desired(contract.Run)).Refusal; strings.Contains(got, "at most 20000") != tc.refused {
			t.Errorf("%s: the refusal is %q", name, got)
		}
	}
}

func TestYieldWaitsForAReadyCopyOnAnActive(t *testing.T) {
	o := newDoc(t, kind("Deployment"), "1").annotated(t, AnnotationStrategy, "CreateBeforeDestroy").read()
	for _, tc := range []struct {
		active, ready bool
		want          contract.Action
	}{{true, true, contract.Park}, {true, false, contract.Hold}, {false, true, contract.Hold}} {
		s := desired(contract.Yield)
		s.Verdict.Remote = []contract.Remote{{Active: tc.active, Previous: true, Workloads: []contract.Workload{{Key: "A", Ready: true}, {Key: o.Key, Ready: tc.ready}}}}
		if got := s.Action(o); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestAFormerActivesHaltCountsOnlyAgainstOlderNews(t *testing.T) {
	park, run := desired(contract.Park), desired(contract.Run)
	run.Verdict.Remote = []contract.Remote{{Previous: true, Workloads: []contract.Workload{{Key: "Deployment/ns/x", Halted: true}}}}
	three := newDoc(t, kind("Deployment"), "3")
	standby := three.admit(t, park, nil, false)
	for name, tc := range map[string]struct {
		parked doc
		want   Value
	}{
		"it never ran here":               {standby, "0"},
		"the same was applied again":      {standby.with(t, replicas, "3").admit(t, park, &standby, true), "0"},
		"another count was applied since": {standby.with(t, replicas, "4").admit(t, park, &standby, true), "4"},
		"it ran here until a lapse":       {three.reconcile(t, park), "3"},
	} {
		if got := tc.parked.reconcile(t, run).read().Value; got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestARecordOfAnotherVersionIsKept(t *testing.T) {
	const future = `{"version":2,"asked":{"replicas":3}}`
	d := newDoc(t, kind("Deployment"), "0").annotated(t, AnnotationParked, future)
	for _, action := range []contract.Action{contract.Run, contract.Park} {
		if o := d.reconcile(t, desired(action)).read(); o.Saved != future || !strings.Contains(o.RecordFault, "version 2") || desired(action).Report(o, false).Halted {
			t.Errorf("%s: got %q, with fault %q", action, o.Saved, o.RecordFault)
		}
	}
	if o := d.with(t, replicas, "4").admit(t, desired(contract.Run), &d, true).read(); o.Value != "4" || o.Saved != "" {
		t.Errorf("a new request gave %s with record %q", o.Value, o.Saved)
	}
}

func TestAnnotationsAreReadAsMeantOrRefusedByName(t *testing.T) {
	for _, tc := range []struct {
		kind, key, value string
		want             Settings
	}{
		{"Deployment", AnnotationFloor, " 3\r\n", Settings{MinActiveReplicas: 3}},
		{"Deployment", AnnotationCeiling, "+02", Settings{MaxStandbyReplicas: 2}},
		{"Deployment", AnnotationStrategy, " createonly", Settings{Strategy: contract.CreateOnly}},
		{"CronJob", AnnotationRerun, "tRUE ", Settings{Rerun: true}},
		{"CronJob", "failovermanager/active-suspend", "False", Settings{WhenActive: "false"}},
		{"Deployment", AnnotationFloor, "three", Settings{Fault: "whole number"}},
		{"Deployment", AnnotationFloor, "4294967297", Settings{Fault: "whole number"}},
		{"Deployment", "failovermanager/inactive-replicas", "-1", Settings{Fault: "whole number"}},
		{"Deployment", AnnotationStrategy, "", Settings{Fault: "CreateOnly"}},
		{"CronJob", AnnotationRerun, "maybe", Settings{Fault: `"true" or "false"`}},
	} {
		got := readSettings(kind(tc.kind), map[string]string{tc.key: tc.value}, false)
		if tc.want.Fault != "" && strings.Contains(got.Fault, tc.want.Fault) && strings.Contains(got.Fault, tc.key) {
			got.Fault = tc.want.Fault
		}
		if got != tc.want {
			t.Errorf("%s=%q: got %+v, want %+v", tc.key, tc.value, got, tc.want)
		}
	}
}

func TestOnlyAnApplyThatNamesTheFieldRestatesIt(t *testing.T) {
	const names, omits = `{"f:spec":{"f:replicas":{}}}`, `{"f:spec":{"f:paused":{}}}`
	managed := func(operation metav1.ManagedFieldsOperationType, fields string, second int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: "tool", Operation: operation, FieldsV1: metav1.NewFieldsV1(fields), Time: new(metav1.Unix(second, 0))}
	}
	type entries = []metav1.ManagedFieldsEntry
	applied, patched := managed("Apply", names, 1), managed("Update", omits, 1)
	for name, tc := range map[string]struct {
		manager, lastApplied string
		entries              entries
		want                 bool
	}{
		"a server-side apply":                 {manager: "tool", entries: entries{applied}, want: true},
		"one that omits it":                   {manager: "tool", entries: entries{managed("Apply", omits, 2)}},
		"someone else's write":                {manager: "other", entries: entries{applied}},
		"a patch by the same tool":            {manager: "tool", entries: entries{applied, patched}},
		"an apply by a tool that patches too": {manager: "tool", entries: entries{managed("Apply", names, 2), patched}, want: true},
		"a client-side apply":                 {lastApplied: `{"spec":{"replicas":0}}`, want: true},
		"a client-side one that omits it":     {lastApplied: `{"spec":{}}`},
		"the parked object's own YAML":        {lastApplied: `{"metadata":{"annotations":{"baton.dev/parked":"x"}},"spec":{"replicas":0}}`},
	} {
		old := newDoc(t, kind("Deployment"), "0")
		old.SetManagedFields(entries{applied})
		updated := old.annotated(t, corev1.LastAppliedConfigAnnotation, tc.lastApplied)
		updated.SetManagedFields(tc.entries)
		if got := Restates(old.kind, old.Unstructured, updated.Unstructured, tc.manager); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestReadyNeedsThreeQuartersOfThePodsAndACurrentStatus(t *testing.T) {
	for _, tc := range []struct {
		wanted, ready, observed Value
		want                    bool
	}{{"1", "0", "2", false}, {"3", "2", "2", false}, {"4", "3", "2", true}, {"100", "74", "2", false}, {"1", "1", "1", false}} {
		d := newDoc(t, kind("Deployment"), tc.wanted).with(t, readyReplicas, tc.ready).with(t, observed, tc.observed)
		d.SetGeneration(2)
		if got := desired(contract.Run).Report(d.read(), false).Ready; got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func TestADrainParksJustWhatStartsJobs(t *testing.T) {
	s := desired(contract.Park)
	s.Draining = true
	for _, k := range Kinds {
		want := k.Kind == "CronJob" || k.Kind == "CronWorkflow" || k.Kind == "ScaledJob"
		if got := newDoc(t, k, Absent).reconcile(t, s).read().Stopped(); got != want {
			t.Errorf("%s: parked is %t, want %t", k.Kind, got, want)
		}
	}
}
