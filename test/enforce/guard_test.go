package enforce

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

const guardKey = "the-key"

// guardSources are what the replicas make guards from.
const guardSources = `
{apiVersion: v1, kind: Service, metadata: {name: baton-guard, namespace: baton-system}, spec: {ports: [{port: 7948, protocol: UDP}]}}
`

func replicaPod(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app.kubernetes.io/name: baton}}, spec: {serviceAccountName: baton,
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [{name: webhook, image: baton, %s}]}}`, name, controlplane.Namespace, confined)
}

const confined = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"

// guard turns the guard on.
func (s *fixture) guard() {
	s.Helper()
	s.verdict.Rules.Guard = true
	s.publish()
}

// podsOf returns the pods with an app label.
func (s *fixture) podsOf(app string) []corev1.Pod {
	return slices.DeleteFunc(s.pods(), func(p corev1.Pod) bool { return p.Labels["app"] != app || p.DeletionTimestamp != nil })
}

func (s *fixture) guardStatus(app string) inject.GuardStatus {
	s.Helper()
	var pods []corev1.Pod
	s.wait("a pod of "+app, func() bool { pods = s.podsOf(app); return len(pods) > 0 })
	return inject.ReadGuardStatus(&pods[0])
}

func (s *fixture) waitGuards(unguarded, rollable int, faults ...string) {
	s.Helper()
	s.wait(fmt.Sprintf("%d unguarded pods, %d of them rollable, for %q", unguarded, rollable, faults), func() bool {
		g := s.report().Guards
		return g.Unguarded == unguarded && len(g.Rollable) == rollable &&
			!slices.ContainsFunc(faults, func(f string) bool { return !strings.Contains(strings.Join(g.Faults, "\n"), f) })
	})
}

func TestWhichPodsGetAGuard(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("adopted", 1))
	before := s.waitPods(1)[0]
	s.guard()
	cron := yearly("cron")
	cron.podAnnotations = longJob
	s.apply(deployment("plain", 1), manifest{kind: "StatefulSet", name: "set"}, manifest{kind: "Job", name: "job", podAnnotations: longJob}, cron,
		deployment("unlabelled", 1).labelled(unlabelled), deployment("blue", 1).annotated("baton.dev/strategy: CreateBeforeDestroy"),
		deployment("declined", 1).annotated(`baton.dev/guard: " False"`), deployment("template", 1).pods(`baton.dev/guard: "false"`),
		deployment("by-template", 1).byTemplate(), s.operated(deployment("operated", 1)), barePod("bare"))
	s.kubectl("", "create", "job", "by-hand", "--from=cronjob/cron")
	for app, want := range map[string]bool{
		"plain": true, "set": true, "job": true, "cron": true, "by-template": true, "operated": true, "bare": true,
		"adopted": false, "unlabelled": false, "blue": false, "declined": false, "template": false,
	} {
		if got := s.guardStatus(app); got.Armed() != want || want && (got.Group != s.name || got.Key != guardKey) {
			t.Errorf("the pod of %s is seen as %+v", app, got)
		}
	}
	s.is("Deployment/plain", "spec template spec initContainers", absent)
	s.refused(deployment("bad", 1).annotated("baton.dev/guard: perhaps"), "baton.dev/guard", `"true" or "false"`)

	s.waitGuards(1, 1)
	if got := s.report().Guards.Rollable[0]; got != s.name+"/"+before.Name {
		t.Errorf("the rollable pod is %s, want the adopted %s", got, before.Name)
	}
	s.deletePods(before.Name)
	s.waitGuards(0, 0)
}

func TestWhatCannotBeGuardedIsRefusedUnlessItOptsOut(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	host := manifest{kind: "Deployment", name: "host", podSpec: "hostPID: true"}
	s.refused(host, "hostPID", "baton.dev/guard=false")
	s.refused(host.byTemplate(), "hostPID", "baton.dev/guard=false")
	s.apply(deployment("host", 1))
	s.refused(host, "hostPID")
	pod := barePod("bare")
	pod.spec = "hostPID: true"
	s.refused(pod, "hostPID", "baton.dev/guard=false")

	s.apply(host.annotated(`baton.dev/guard: "false"`))
	s.wait("it runs with no guard", func() bool { pods := s.podsOf("host"); return len(pods) == 1 && pods[0].Spec.HostPID })
	s.refused(host, "hostPID")

	// An operator's write does not come to admission, so its pods are refused and the status says why.
	host.name = "operated"
	s.apply(s.operated(host))
	s.waitGuards(0, 0, s.key("Deployment/operated")+" cannot be guarded: it sets hostPID")
	s.wait("the refusal", func() bool {
		return strings.Contains(s.field("Deployment/operated", "status conditions"), "cannot be guarded")
	})
	s.mentions(s.report().CannotStart, "hostPID")
}

func TestAStoredExemptionIsAnOptOut(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.apply(deployment("exempt", 0), deployment("copy", 0))
	exemption := fmt.Sprintf(`baton.dev/guard-exemption={"version":1,"uid":%q,"program":"0a1b2c3d4e","cause":"it exited at once"}`, s.get("Deployment/exempt").GetUID())
	s.kubectl("", "annotate", "deployments", "--all", exemption)
	s.wait("only the workload that it names opts out", func() bool {
		return !strings.Contains(s.createPod("Deployment", "exempt", "-oyaml"), "baton-guard") && strings.Contains(s.createPod("Deployment", "copy", "-oyaml"), "baton-guard")
	})
}

func TestTheRestrictedLevelAdmitsAGuardWhetherOrNotThePodNamesItsUser(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.kubectl("", "label", "namespace", s.name, "pod-security.kubernetes.io/enforce=restricted")
	s.guard()
	for name, user := range map[string]string{"named": "runAsUser: 7, ", "nameless": ""} {
		m := manifest{kind: "Deployment", name: name, podSpec: "securityContext: {" + user + "runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"}
		s.apply(yaml(strings.Replace(m.String(), "image: app", "image: app, "+confined, 1)))
	}
	if named, nameless := s.guardStatus("named"), s.guardStatus("nameless"); !named.Armed() || !nameless.Armed() {
		t.Errorf("the pods are seen as %+v and %+v", named, nameless)
	}
}

func TestAGuardFitsItsNamespacesLimitRange(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(yaml(`{apiVersion: v1, kind: LimitRange, metadata: {name: large, namespace: GROUP}, spec: {limits: [{type: Container, min: {memory: 100Mi}}]}}`))
	s.guard()
	s.apply(deployment("app", 1))
	if !s.guardStatus("app").Armed() || s.report().Guards.Faults != nil {
		t.Errorf("the pod is seen as %+v, and the report is %+v", s.guardStatus("app"), s.report().Guards)
	}
}

// refuseOtherImages has a policy refuse the guard's image.
func (s *fixture) refuseOtherImages() (allow func()) {
	s.Helper()
	return s.forbid("only-our-images", `apiGroups: [''], operations: [CREATE], resources: [pods]`,
		"(object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.image == 'app')", "run", "probe", "--image=other")
}

func TestANamespaceThatRefusesGuardsGetsNoUnguardedPod(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	allow := s.refuseOtherImages()
	s.guard()
	s.apply(deployment("app", 1))
	s.wait("the refusal", func() bool {
		return strings.Contains(s.field("Deployment/app", "status conditions"), "only-our-images")
	})
	if pods := s.podsOf("app"); len(pods) > 0 {
		t.Fatalf("pod %s was let in", pods[0].Name)
	}
	allow()
	if !s.guardStatus("app").Armed() {
		t.Error("the pod has no guard")
	}
}

func TestAQuotaWithNoRoomForTheGuardsIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.standby()
	quota := func(memory string) {
		s.apply(yaml(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: exact, namespace: GROUP}, spec: {hard: {requests.memory: ` + memory + `}}}`))
	}
	web := yaml(strings.Replace(deployment("web", 2).String(), "image: app", "image: app, resources: {requests: {memory: 100Mi}}", 1))
	quota("200Mi")
	s.wait("the apply is refused", func() bool {
		out, err := s.try(web.String(), "create", "--dry-run=server", "-f-")
		return err != nil && strings.Contains(out, "ResourceQuota "+s.name+"/exact") && strings.Contains(out, "requests.memory by 32Mi")
	})
	quota("232Mi")
	s.wait("the apply is admitted", func() bool { return s.tryApply(web) == nil })

	quota("200Mi")
	s.waitGuards(0, 0, "requests.memory by 32Mi")
	s.mentions(s.report().CannotStart, "ResourceQuota "+s.name+"/exact")
	quota("232Mi")
	s.activate()
	s.waitPods(2)
	s.wait("the fault ends", func() bool { r := s.report(); return r.CannotStart == "" && r.Guards.Faults == nil })
}

func TestTheStopTimeCoversTheWholeGraceOfPodsWithNoGuard(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	slow := manifest{kind: "Deployment", name: "slow", podSpec: "terminationGracePeriodSeconds: 1200"}
	s.apply(slow.labelled(unlabelled))
	before := s.waitPods(1)[0]
	s.guard()
	// Other tests' workloads add the time that it takes to park them.
	covers := func(want bool) {
		s.Helper()
		s.wait(fmt.Sprint("the stop time covers the grace: ", want), func() bool {
			stop := s.report().StopTime
			return stop >= 30*time.Second && stop > 1200*time.Second == want
		})
	}
	s.apply(slow)
	covers(true)
	s.deletePods(before.Name)
	covers(false)
	s.apply(slow.annotated(`baton.dev/guard: "false"`))
	covers(true)

	slow.podSpec = "terminationGracePeriodSeconds: 7200"
	s.refused(slow.annotated(`baton.dev/guard: "false"`), "at most 30m")
}

func TestAGuardThatIsNoLongerWantedIsReleased(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	changes := map[string][]string{
		"left": {"label", "baton.dev/group-"}, "moved": {"label", "baton.dev/group=another"},
		"declined": {"annotate", "baton.dev/guard=false"}, "blue": {"annotate", "baton.dev/strategy=CreateBeforeDestroy"},
	}
	s.apply(deployment("stays", 1), deployment("left", 1).annotated(leave), deployment("moved", 1).annotated(leave), deployment("declined", 1), deployment("blue", 1))
	s.waitPods(5)
	for app, change := range changes {
		if !s.guardStatus(app).Armed() {
			t.Fatalf("the pod of %s has no guard", app)
		}
		s.kubectl("", change[0], "deployment", app, change[1], "--overwrite")
		s.wait("the release of "+app, func() bool { g := s.guardStatus(app); return g.Group != "" && g.OptedOut })
	}
	if !s.guardStatus("stays").Armed() {
		t.Error("a guard that is wanted was released")
	}
	s.verdict.Rules.Guard = false
	s.publish()
	s.wait("the release of the group's last guard", func() bool { return s.guardStatus("stays").OptedOut })
}

func TestALabelOnAPodDoesNotReleaseItsGuard(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Rules.Overrides = []contract.Override{{Selector: "tier in (cache)", Strategy: contract.CreateOnly}}
	s.guard()
	s.apply(barePod("labelled"), barePod("annotated"))
	s.waitPods(2)
	s.kubectl("", "label", "pod/labelled", "tier=cache", "baton.dev/member-of-")
	s.kubectl("", "annotate", "pod/annotated", "baton.dev/strategy=CreateOnly")
	s.wait("the release of the annotated pod", func() bool { return s.guardStatus("annotated").OptedOut })
	if !s.guardStatus("labelled").Armed() {
		t.Error("a label has released the guard")
	}
}

func TestAPodThatArrivesWhileAReplicaSaysParkWaitsForTheLeader(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Actions.DestroyBeforeCreate = contract.Park
	s.apply(manifest{kind: "StatefulSet", name: "set"})
	before := s.waitPods(1)[0]
	s.publish(follower) // Only the follower has the wrong verdict.
	s.deletePods(before.Name)
	s.waitPods(1)
	s.publish(leader)
	s.waitStopped()
	s.mentions(s.createPod("StatefulSet", "set"), "scheduling gate")
}

// createPod makes a dry run as a controller would, and returns what kubectl printed.
func (s *fixture) createPod(kind, owner string, flags ...string) string {
	out, _ := s.try(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: new, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: u, controller: true}]},
  spec: {containers: [{name: app, image: app}]}}`, apiVersions[kind], kind, owner), append(flags, "create", "--dry-run=server", "-f-")...)
	return out
}

func TestWhileBatonIsDownOnlyThePodsThatNeedItAreRefused(t *testing.T) {
	s := newFixture(t, contract.Run)
	s.guard()
	const declines = `baton.dev/guard: "false"`
	s.apply(deployment("web", 0), manifest{kind: "StatefulSet", name: "set", spec: "replicas: 0"}, yearly("cron"), deployment("web-2", 0).labelled(unlabelled),
		s.operated(deployment("operated", 0).annotated(declines)), deployment("declined", 0).byTemplate().annotated(declines))
	s.wait("the entries that fail closed", func() bool {
		out := s.kubectl("", "get", "mutatingwebhookconfiguration", "baton-derived", "-ojson")
		return !slices.ContainsFunc([]string{"Job/cron-", "ReplicaSet/web-", "StatefulSet/set", "ReplicaSet/operated-", "ReplicaSet/declined-"},
			func(owner string) bool { return !strings.Contains(out, s.name+"/"+owner) })
	})
	s.restartReplicas(func() {
		check := func(what, out string, refused bool) {
			if strings.Contains(out, "failed calling webhook") != refused || strings.Contains(out, "created") == refused {
				t.Errorf("%s: %s", what, out)
			}
		}
		for owner, refused := range map[string]bool{
			"ReplicaSet/web-7d4b9": true, "StatefulSet/set": true, "Job/cron-29000000": true, "ReplicaSet/operated-7d4b9": true,
			"ReplicaSet/web-2-7d4b9": false, "StatefulSet/web": false, "Job/cron": false,
		} {
			kind, name, _ := strings.Cut(owner, "/")
			check("a pod of "+owner, s.createPod(kind, name), refused)
		}
		declined := barePod("declined")
		declined.owner = "{apiVersion: apps/v1, kind: ReplicaSet, name: declined-7d4b9, uid: u, controller: true}"
		for m, refused := range map[manifest]bool{
			barePod("bare"): true, barePod("plain").labelled(unlabelled): false, declined: false,
			deployment("template", 1).byTemplate(): true, yearly("template").byTemplate(): true,
			deployment("plain", 1).labelled(unlabelled): false, yearly("plain").labelled(unlabelled): false,
		} {
			out, _ := s.try(m.String(), "create", "--dry-run=server", "-f-")
			check(m.kind+" "+m.name, out, refused)
		}
	})
}

func TestAReplicaThatIsNotReadyRefusesNoUnlabelledPod(t *testing.T) {
	s := newFixture(t, contract.Run)
	follower.process.Kill()
	follower.gossipDead.Store(true)
	defer func() {
		follower.gossipDead.Store(false)
		s.must(follower.process.Await(t.Context(), host.Answers(follower.url("/readyz"))))
	}()
	s.must(follower.launch())
	s.wait("a labelled pod is refused by the replica itself", func() bool {
		out, _ := s.try(barePod("bare").String(), "create", "--dry-run=server", "-f-")
		return strings.Contains(out, "Baton is still starting")
	})
	s.apply(barePod("plain").labelled(unlabelled))
}

func TestAGuardThatHoldsOrMayBreakItsPodSaysSoAndStays(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	// The test plays the kubelet, as these pods have none.
	statuses := map[string]string{
		"held":     `"initContainerStatuses": [{"name": "baton-guard", "image": "baton", "started": false, "state": {"running": {}}}]`,
		"unpulled": `"initContainerStatuses": [{"name": "baton-guard", "image": "baton", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]`,
		"crashing": `"containerStatuses": [{"name": "app", "image": "app", "restartCount": 9,
			"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}}}]`,
	}
	names := map[string]string{}
	for app, status := range statuses {
		s.apply(manifest{kind: "Deployment", name: app, podSpec: "nodeSelector: {node: none}"})
		s.guardStatus(app)
		names[app] = s.podsOf(app)[0].Name
		s.kubectl("", "patch", "pod", names[app], "--subresource=status", "--type=merge", "-p", `{"status": {`+status+`}}`)
	}
	s.waitGuards(0, 0, s.key("Deployment/held")+" does not run: its guard holds it", s.key("Deployment/unpulled")+" does not run: its guard cannot start")
	s.mentions(strings.Join(s.report().Guards.Hints, "\n"), s.key("Deployment/crashing"), "PID 1", "baton.dev/guard=false")
	for app, reason := range map[string]string{"held": "GuardHolding", "unpulled": "GuardCannotStart", "crashing": "GuardMayInterfere"} {
		s.wait("the event "+reason, func() bool {
			return strings.Contains(s.kubectl("", "get", "events", "--field-selector=involvedObject.name="+names[app]), reason)
		})
		if pods := s.podsOf(app); len(pods) != 1 || pods[0].Name != names[app] || !s.guardStatus(app).Armed() {
			t.Errorf("the pod of %s was replaced, or its guard released", app)
		}
	}
}
