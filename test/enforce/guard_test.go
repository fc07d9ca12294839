package enforce

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/test/controlplane"
)

const guardKey = "the-key"

// supplies are what the replicas make guards from.
const supplies = `
{apiVersion: v1, kind: Service, metadata: {name: baton-guard, namespace: baton-system}, spec: {ports: [{port: 7948, protocol: UDP}]}}
`

func replicaPod(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {serviceAccountName: baton,
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [{name: webhook, image: baton, %s}]}}`, name, controlplane.Namespace, confined)
}

const confined = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"

// guard turns the guard on, and waits for the namespace's canaries.
func (s *scene) guard() {
	s.Helper()
	s.verdict.Rules.Guard = true
	s.publish()
	s.wait("the canaries", func() bool {
		out, _ := s.try("", "get", "configmap", "baton-canaries", "-n", controlplane.Namespace, "-oyaml")
		return strings.Contains(out, s.name+".user") && strings.Contains(out, s.name+".root") && len(s.podsOf("")) == 0
	})
}

// podsOf returns the pods with an app label, or with "" the canaries.
func (s *scene) podsOf(app string) []corev1.Pod {
	return slices.DeleteFunc(s.pods(), func(p corev1.Pod) bool { return p.Labels["app"] != app || p.DeletionTimestamp != nil })
}

func (s *scene) sight(app string) inject.Sight {
	s.Helper()
	var pods []corev1.Pod
	s.wait("a pod of "+app, func() bool { pods = s.podsOf(app); return len(pods) > 0 })
	return inject.Look(&pods[0])
}

func (s *scene) waitGuards(unguarded, rollable int, faults ...string) {
	s.Helper()
	s.wait(fmt.Sprintf("%d unguarded pods, %d of them rollable, for %q", unguarded, rollable, faults), func() bool {
		g := s.report().Guards
		return g.Unguarded == unguarded && len(g.Rollable) == rollable &&
			!slices.ContainsFunc(faults, func(f string) bool { return !strings.Contains(strings.Join(g.Faults, "\n"), f) })
	})
}

func TestWhichPodsGetAGuard(t *testing.T) {
	t.Parallel()
	s := newScene(t, verdict.Run)
	s.apply(deployment("adopted", 1))
	before := s.waitPods(1)[0]
	s.guard()
	cron := yearly("cron")
	cron.podAnnotations = longJob
	s.apply(deployment("plain", 1), manifest{kind: "StatefulSet", name: "set"}, manifest{kind: "Job", name: "job", podAnnotations: longJob}, cron,
		deployment("unlabelled", 1).labelled(unlabelled), deployment("blue", 1).annotated("baton.dev/strategy: CreateBeforeDestroy"),
		deployment("declined", 1).annotated(`baton.dev/guard: " False"`), deployment("template", 1).pods(`baton.dev/guard: "false"`),
		manifest{kind: "Deployment", name: "host", podSpec: "hostPID: true"})
	s.kubectl("", "create", "job", "by-hand", "--from=cronjob/cron")
	for app, want := range map[string]bool{
		"plain": true, "set": true, "job": true, "cron": true,
		"adopted": false, "unlabelled": false, "blue": false, "declined": false, "template": false, "host": false,
	} {
		if got := s.sight(app); got.Armed() != want || want && (got.Group != s.name || got.Key != guardKey) {
			t.Errorf("the pod of %s is seen as %+v", app, got)
		}
	}
	s.is("Deployment/plain", "spec template spec initContainers", absent)
	s.refused(deployment("bad", 1).annotated("baton.dev/guard: perhaps"), "baton.dev/guard", `"true" or "false"`)

	s.waitGuards(2, 1, "host cannot be guarded: it sets hostPID")
	if got := s.report().Guards.Rollable[0]; got != s.name+"/"+before.Name {
		t.Errorf("the rollable pod is %s, want the adopted %s", got, before.Name)
	}
	s.kubectl("", "delete", "pod", before.Name)
	s.waitGuards(1, 0)
}

func TestTheRestrictedLevelAdmitsAGuardWhereThePodNamesItsUser(t *testing.T) {
	t.Parallel()
	s := newScene(t, verdict.Run)
	s.kubectl("", "label", "namespace", s.name, "pod-security.kubernetes.io/enforce=restricted")
	s.guard()
	for name, user := range map[string]string{"named": "runAsUser: 7, ", "nameless": ""} {
		m := manifest{kind: "Deployment", name: name, podSpec: "securityContext: {" + user + "runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"}
		s.apply(yaml(strings.Replace(m.String(), "image: app", "image: app, "+confined, 1)))
	}
	if named, nameless := s.sight("named"), s.sight("nameless"); !named.Armed() || nameless.Armed() {
		t.Errorf("the pods are seen as %+v and %+v", named, nameless)
	}
	s.waitGuards(1, 0, "set runAsUser")
}

func TestANamespaceThatRefusesTheCanaryGetsItsPodsUnguarded(t *testing.T) {
	t.Parallel()
	s := newScene(t, verdict.Run)
	s.apply(yaml(`{apiVersion: v1, kind: LimitRange, metadata: {name: large, namespace: GROUP}, spec: {limits: [{type: Container, min: {memory: 100Mi}}]}}`))
	s.guard()
	s.apply(deployment("app", 1))
	s.waitGuards(1, 0, "its canary was refused", "minimum memory usage")
	s.kubectl("", "delete", "limitrange", "large")
	s.waitGuards(1, 1)
}

func TestAGuardThatIsNoLongerWantedIsReleased(t *testing.T) {
	t.Parallel()
	s := newScene(t, verdict.Run)
	s.guard()
	changes := map[string][]string{
		"left": {"label", "baton.dev/group-"}, "moved": {"label", "baton.dev/group=another"},
		"declined": {"annotate", "baton.dev/guard=false"}, "blue": {"annotate", "baton.dev/strategy=CreateBeforeDestroy"},
	}
	s.apply(deployment("stays", 1), deployment("left", 1), deployment("moved", 1), deployment("declined", 1), deployment("blue", 1))
	s.waitPods(5)
	for app, change := range changes {
		if !s.sight(app).Armed() {
			t.Fatalf("the pod of %s has no guard", app)
		}
		s.kubectl("", change[0], "deployment", app, change[1], "--overwrite")
		s.wait("the release of "+app, func() bool { g := s.sight(app); return g.Group != "" && g.OptedOut })
	}
	if !s.sight("stays").Armed() {
		t.Error("a guard that is wanted was released")
	}
	s.verdict.Rules.Guard = false
	s.publish()
	s.wait("the release of the group's last guard", func() bool { return s.sight("stays").OptedOut })
}

func TestAPodThatArrivesAfterItsWorkloadWasParkedIsRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t, verdict.Run)
	s.guard()
	s.apply(manifest{kind: "StatefulSet", name: "set"})
	s.waitPods(1)
	s.verdict.Actions.DestroyBeforeCreate = verdict.Park
	s.publish(follower) // It alone is wrong.
	s.mentions(s.createPod("StatefulSet", "set"), "pod/new created")
	s.publish(speaker)
	s.waitStopped()
	s.mentions(s.createPod("StatefulSet", "set"), "has been parked")
}

// createPod makes a dry run as a controller would, and returns what kubectl printed.
func (s *scene) createPod(kind, owner string) string {
	out, _ := s.try(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: new, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: u, controller: true}]},
  spec: {containers: [{name: app, image: app}]}}`, apiVersions[kind], kind, owner), "create", "--dry-run=server", "-f-")
	return out
}

func TestWhileBatonIsDownOnlyThePodsThatWantAGuardAreRefused(t *testing.T) {
	s := newScene(t, verdict.Run)
	s.guard()
	s.apply(deployment("web", 0), manifest{kind: "StatefulSet", name: "set", spec: "replicas: 0"}, yearly("cron"), deployment("web-2", 0).labelled(unlabelled))
	s.wait("the entry that fails closed", func() bool {
		out := s.kubectl("", "get", "mutatingwebhookconfiguration", "baton-derived", "-oyaml")
		return strings.Contains(out, s.name+"/Job/cron-") && strings.Contains(out, s.name+"/ReplicaSet/web-") && strings.Contains(out, s.name+"/StatefulSet/set")
	})
	for _, r := range []*replica{speaker, follower} {
		r.process.Kill()
		defer func() { s.must(r.start(t.Context())) }()
	}
	for owner, refused := range map[string]bool{
		"ReplicaSet/web-7d4b9": true, "StatefulSet/set": true, "Job/cron-29000000": true, "ReplicaSet/web-2-7d4b9": false, "StatefulSet/web": false, "Job/cron": false,
	} {
		kind, name, _ := strings.Cut(owner, "/")
		if out := s.createPod(kind, name); strings.Contains(out, "failed calling webhook") != refused || strings.Contains(out, "pod/new created") == refused {
			t.Errorf("a pod of %s: %s", owner, out)
		}
	}
}
