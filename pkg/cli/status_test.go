package cli_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli"
	"github.com/baton-k8s/baton/test/host"
)

// renewLeaderLease renews the leader's Lease as the replica "one", until stop is called or the test ends.
func renewLeaderLease(t *testing.T) (stop func()) {
	must(t, plane.ApplyYAML(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: baton-system}}"))
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "baton-system", Name: "baton-speaker"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("one")}}
	must(t, plane.Client.Create(t.Context(), lease))
	ctx, cancel := context.WithCancel(t.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-time.Hour))) // The leader's clock is an hour slow.
			_ = plane.Client.Update(ctx, lease)                                         // If the updates fail, the command under test reports a stale status.
		}
	})
	stop = func() { cancel(); renewing.Wait() }
	t.Cleanup(func() { stop(); must(t, plane.Client.Delete(context.WithoutCancel(ctx), lease)) })
	return stop
}

// addFleet adds a Fleet of eu alone, whose status the replica "one" wrote. writtenBy changes that writer.
func addFleet(t *testing.T) (writtenBy func(replica string)) {
	fleet := &v1alpha1.Fleet{ObjectMeta: metav1.ObjectMeta{Name: "prod"}, Spec: v1alpha1.FleetSpec{Members: []v1alpha1.Member{{Name: "eu", Address: "eu:1", CABundle: "-"}}}}
	must(t, plane.Client.Create(t.Context(), fleet))
	t.Cleanup(func() { must(t, plane.Client.Delete(context.WithoutCancel(t.Context()), fleet)) })
	writtenBy = func(replica string) {
		fleet.Status = v1alpha1.FleetStatus{
			Self: "eu", Speaker: replica, Members: []v1alpha1.MemberStatus{{Name: "eu", State: "Reachable", Voter: true, ReachesRest: true}},
			Conditions: []metav1.Condition{{Type: "Quorum", Status: "True", Reason: "Reached", ObservedGeneration: 1, LastTransitionTime: metav1.Now()}},
		}
		must(t, plane.Client.Status().Update(t.Context(), fleet))
	}
	writtenBy("one")
	return writtenBy
}

func wantExit(t *testing.T, line string, code int, parts ...string) string {
	t.Helper()
	var out strings.Builder
	root := cli.New(genericclioptions.NewConfigFlags(false))
	root.SetArgs(strings.Fields(line + " --kubeconfig " + plane.Kubeconfig))
	root.SetOut(&out)
	root.SetErr(&out)
	if got := cli.Execute(t.Context(), root); got != code {
		t.Errorf("%s exits with %d, want %d:\n%s", line, got, code, &out)
	}
	for _, part := range parts {
		wantPart(t, out.String(), part)
	}
	return out.String()
}

func TestAStatusCountsOnlyWhileItsWriterIsSeenAlive(t *testing.T) {
	takeTurns(t, &leaderInUse)
	addGroup(t, "shop", v1alpha1.FailoverGroupStatus{
		ObservedGeneration: 1, Phase: "Active", Active: []string{"eu"}, Reason: "it\x1b[2J\tmoved",
		Clusters:   []v1alpha1.ClusterStatus{{Name: "eu", Phase: "Active", Report: &v1alpha1.ClusterReport{Total: 1, Running: 1, Ready: 1}}},
		Conditions: []metav1.Condition{{Type: "Available", Status: "True", Reason: "Running", LastTransitionTime: metav1.Now()}},
	})
	writtenBy := addFleet(t)
	for _, command := range []string{"status", "history", "explain shop", "doctor", "roll shop", "status -o json"} {
		wantExit(t, command, 3, "Baton does not run in this cluster")
	}

	stop := renewLeaderLease(t)
	if out := wantExit(t, "status SHOP", 0, "shop   Running  eu       eu (1/1 ready)", "it [2J moved", "Add a witness"); strings.Contains(out, "\x1b") {
		t.Errorf("an escape reaches a pipe: %q", out)
	}
	wantExit(t, "status shop --strict -o YAML", 2, "version: 1", "decided:\n  - eu", "0 failures and 1 warning")
	wantExit(t, "status shop -o wide", 1, "json or yaml")
	wantExit(t, "status shp", 1, "not found; this cluster has", "shop")
	wantExit(t, "switch shop", 1, "Usage: kubectl baton switch GROUP --to CLUSTER")
	wantExit(t, "doctor", 2, "MutatingWebhookConfiguration baton is missing", "ready replicas of Baton in this cluster: 0", "ValidatingAdmissionPolicy baton-orders is missing")

	must(t, plane.ApplyYAML(t.Context(), `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: [baton.dev], resources: ["*"], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader}, roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`))
	writtenBy("an earlier one")
	wantExit(t, "status shop", 3, "STALE", "was Running", "is not writing status")
	writtenBy("one")
	wantExit(t, "status shop --as reader", 3, "allowed to get Lease")
	stop()
	var waiting sync.WaitGroup
	waiting.Go(func() { wantExit(t, "status shop", 3, "STALE", "was Running", "has been silent") })
	waiting.Go(func() {
		if out := wantExit(t, "doctor", 3, "has been silent"); strings.Contains(out, "every group runs") {
			t.Errorf("doctor believes a stale status:\n%s", out)
		}
	})
	waiting.Wait()
}

func TestDoctorWarnsBeforeTheWebhooksCertificateExpires(t *testing.T) {
	takeTurns(t, &leaderInUse)
	renewLeaderLease(t)
	wantExit(t, "doctor", 2, "skipped  certificates  this cluster has no cert-manager")
	must(t, plane.ApplyYAML(t.Context(), certManagerCRD("Certificate")))
	in := func(days int) string {
		return time.Now().UTC().AddDate(0, 0, days).Add(time.Hour).Format(time.RFC3339)
	}
	for notAfter, want := range map[string]string{
		"":                     "failure  certificates  cert-manager has not issued the webhook's certificate\n",
		"2020-01-02T00:00:00Z": "failure  certificates  the webhook's certificate expired on 2020-01-02\n",
		in(20):                 "warning  certificates  the webhook's certificate expires in 20d\n                       -> See that cert-manager runs",
		in(22):                 "ok       certificates  the webhook's certificate expires on ",
	} {
		must(t, host.Wait(t.Context(), "the Certificate", func(ctx context.Context) error {
			return plane.ApplyYAML(ctx, `{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: baton-webhook, namespace: baton-system}, status: {notAfter: "`+notAfter+`"}}`)
		}))
		wantExit(t, "doctor", 2, want)
	}
}

func TestTheExampleRoleMayReadTheStatus(t *testing.T) {
	takeTurns(t, &leaderInUse)
	wantPart(t, run(t, "", "explain absent"+operatorFlags(t)), `"absent" not found`)
}

func TestStepsDatabasesAndLossesAreShown(t *testing.T) {
	takeTurns(t, &leaderInUse)
	began := time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)
	ended := []v1alpha1.Step{step("us", "promote the databases", began, 8*time.Second), step("us", "start wave 0", began.Add(8*time.Second), 2*time.Second)}
	failed := step("us", "run Job/bank/rewind", time.Now(), 0)
	ended[1].Skipped, failed.Failed, failed.Waiting = true, true, "it failed"
	database := func(fenced bool) []v1alpha1.DatabaseStatus {
		return []v1alpha1.DatabaseStatus{{Key: "Cluster/bank/db", Role: "Primary", Fenced: fenced}}
	}
	addGroup(t, "bank", v1alpha1.FailoverGroupStatus{
		ObservedGeneration: 1, Phase: "Standby", Active: []string{"us"}, Steps: append(ended, failed),
		Clusters: []v1alpha1.ClusterStatus{
			{Name: "us", Phase: "Starting", Data: &v1alpha1.ClusterData{Databases: database(false)},
				Report: &v1alpha1.ClusterReport{Total: 1, NotRunning: []v1alpha1.WorkloadState{{Key: "Deployment/bank/api", State: v1alpha1.WorkloadWaiting}}}},
			{Name: "eu", Phase: "Standby", Data: &v1alpha1.ClusterData{Databases: database(true), Diverged: true}},
		},
		History: []v1alpha1.Move{{Number: 2, At: metav1.NewTime(began), From: "eu", To: "us", Cause: "Lost", Message: "eu died", Outcome: v1alpha1.Outcome{
			Steps: ended, DataLoss: &v1alpha1.DataLoss{To: "us", Accepted: true, Message: "up to 9s of writes"},
		}}},
		Conditions: []metav1.Condition{{Type: "Available", Status: "False", Reason: "NotReady", LastTransitionTime: metav1.Now()}},
	})
	addFleet(t)
	renewLeaderLease(t)
	const stuck, retry, lost = `us cannot get past the step "run Job/bank/rewind": it failed`, "-> To run it again: kubectl baton retry bank", "up to 9s of writes, which an operator accepted"
	t.Log(wantExit(t, "status bank", 2, "NeedsOrder", "us (1 waiting)", "Primary, fenced, diverged", "8.0s", "Skipped", stuck, retry, "kubectl baton rejoin bank --in eu"))
	t.Log(wantExit(t, "explain bank", 0, stuck, retry, "Cluster/bank/db: Primary, fenced, diverged", lost))
	out := wantExit(t, "history bank", 0, "eu died; may have lost "+lost, "Skipped", stuck, retry)
	if t.Log(out); strings.Count(out, "promote the databases") != 1 {
		t.Errorf("a step is not listed once:\n%s", out)
	}
}
