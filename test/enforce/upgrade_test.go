package enforce

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/test/controlplane"
)

func TestAnUpgradeStopsNothingAndReportsWhatRunsOnAStandby(t *testing.T) {
	standby, active := newFixture(t, contract.Park), newFixture(t, contract.Run)
	standby.standby()
	active.guard()
	host := manifest{kind: "Deployment", name: "host", podSpec: "hostPID: true"}
	var before []corev1.Pod
	standby.restartReplicas(func() {
		// The earlier release admits all this, and its baton-derived has no annotation.
		for _, name := range []string{"baton", "baton-derived"} {
			standby.kubectl("", "patch", "mutatingwebhookconfiguration", name, "--type=merge", "-p", `{"metadata": {"annotations": null}, "webhooks": null}`)
		}
		standby.wait("admission is off", func() bool { return standby.tryApply(barePod("bare")) == nil && active.tryApply(host) == nil })
		standby.apply(deployment("template", 1).byTemplate(), deployment("leaver", 1).byTemplate(), standby.operated(deployment("operated", 1)))
		active.apply(deployment("template", 1).byTemplate())
		before = standby.waitPods(4)
		active.waitPods(2)
		standby.must(applyWebhooks(t.Context()))
	})
	defer standby.kubectl("", "delete", "configmap", "baton-allowances", "--namespace="+controlplane.Namespace)

	standby.waitPodAdmission()
	standby.wait("the failure", func() bool {
		return standby.report().Stopped && strings.Contains(standby.problem("RunsOnStandby"), "and 1 more")
	})
	if after := standby.pods(); !slices.EqualFunc(before, after, func(a, b corev1.Pod) bool { return a.UID == b.UID && b.DeletionTimestamp == nil }) {
		t.Fatal("the pods on the standby changed")
	}
	if !standby.reported("Deployment/template").Running {
		t.Error("what runs on the standby is not reported as running")
	}
	for _, s := range []*fixture{standby, active} {
		s.deletePods("--selector=app in (template, host)")
	}
	standby.waitPods(4)
	active.waitPods(2)
	active.waitGuards(1, 0, "hostPID")

	// What is new gets no allowance, nor does what ran on the active.
	standby.apply(deployment("new", 1).byTemplate(), deployment("leaver", 1).labelled(unlabelled))
	standby.is("Deployment/new", replicas, "0")
	active.standby()
	active.waitStopped()

	standby.verdict.ParkOrderedAt = time.Now().Add(time.Second)
	standby.publish()
	standby.becomes("Deployment/template", replicas, "0")
	standby.wait("only the workload that left runs", func() bool {
		pods := standby.pods()
		return len(pods) == 1 && pods[0].Labels["app"] == "leaver" && standby.problem("RunsOnStandby") == ""
	})
}
