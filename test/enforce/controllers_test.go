package enforce

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/workload"
)

// These tests play the parts of other projects' controllers. test/apps runs KEDA's and that of Argo Rollouts.

const rolloutSubresources = "status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}"

// ownedBy gives a manifest no group label, and the controller "Kind/name".
func (s *fixture) ownedBy(owner string, m manifest) manifest {
	s.Helper()
	u := s.get(owner)
	m.owner = fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}", u.GetAPIVersion(), u.GetKind(), u.GetName(), u.GetUID())
	return m.labelled("app: " + m.name)
}

// createRun creates an object of one of workload.RunKinds.
func (s *fixture) createRun(owner, kind, name string) manifest {
	s.Helper()
	s.define(kind, "")
	run := s.ownedBy(owner, manifest{kind: kind, name: name})
	s.applySoon(run)
	return run
}

// setRolloutStatus also has the Rollout's controller act on its spec.
func (s *fixture) setRolloutStatus(name, fields string) {
	s.Helper()
	s.kubectl("", "patch", "rollout/"+name, "--subresource=status", "--type=merge",
		"-p", fmt.Sprintf(`{"status":{"observedGeneration":%q,%s}}`, s.field("Rollout/"+name, "metadata generation"), fields))
}

// waitFailsClosed waits until the derived configuration lists some owners, each as "Kind/name".
func (s *fixture) waitFailsClosed(owners ...string) {
	s.Helper()
	s.wait("the entries that fail closed", func() bool {
		derived := s.kubectl("", "get", "mutatingwebhookconfiguration/baton-derived", "--output=jsonpath={.webhooks[*].matchConditions[*].expression}")
		return !slices.ContainsFunc(owners, func(owner string) bool { return !strings.Contains(derived, `"`+s.name+"/"+owner+`"`) })
	})
}

func (s *fixture) requireGuarded(apps ...string) {
	s.Helper()
	for _, app := range apps {
		if got := s.guardStatus(app); got.Group != s.name {
			s.Fatalf("the pod of %s is seen as %+v", app, got)
		}
	}
}

func TestTheTargetOfAScaledObjectIsHeldWithoutKEDAAndResumesAtTheActivesCount(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Rules.StopTimeout = time.Hour // No stall may be what stops the pods.
	s.guard()
	s.define("ScaledObject", "")
	s.applySoon(manifest{kind: "ScaledObject", name: "scaler", spec: "scaleTargetRef: {name: consumer}, maxReplicaCount: 4"})
	s.wait("it is known", func() bool { return s.reported("ScaledObject/scaler").Running })
	s.apply(deployment("consumer", 2).labelled(unlabelled))
	s.requireGuarded("consumer")
	s.wait("the target and its count", func() bool {
		return s.reported("Deployment/consumer").Ready && s.reported("ScaledObject/scaler").Replicas == 2
	})

	s.standby()
	s.waitStopped()
	s.waitGated(2)
	s.kubectl("", "scale", "deployment/consumer", "--replicas=0") // KEDA would do this.
	s.waitGated(0)
	s.publish()
	if target, scaler := s.reported("Deployment/consumer"), s.reported("ScaledObject/scaler"); target.Halted || scaler.Replicas != 2 {
		t.Errorf("after the park, the target is reported as %+v and its scaler as %+v", target, scaler)
	}
	s.becomes("Deployment/consumer", "metadata labels", "map[app:plain baton.dev/member-of:"+s.name+"]")

	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "ScaledObject/scaler", Running: true, Replicas: 5})
	s.publish()
	s.wait("the active's count", func() bool { return s.reported("ScaledObject/scaler").Replicas == 5 })
	s.verdict.Remote = nil
	s.activate()
	s.waitPods(4)
	s.becomes("ScaledObject/scaler", record, absent)

	s.kubectl("", "annotate", "scaledobject/scaler", "baton.dev/leave=true")
	s.becomes("Deployment/consumer", "metadata labels", "map[app:plain]")
	s.kubectl("", "label", "scaledobject/scaler", "baton.dev/group-")
	s.wait("the pods leave with it", func() bool {
		return len(s.report().Workloads) == 0 && !slices.ContainsFunc(s.pods(), func(p corev1.Pod) bool { return p.Labels[workload.LabelMember] != "" })
	})
}

func TestATargetStaysInTheGroupWhenItsScaledObjectIsDeleted(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.define("ScaledObject", "")
	s.applySoon(manifest{kind: "ScaledObject", name: "scaler", spec: "scaleTargetRef: {name: consumer}"})
	s.apply(deployment("consumer", 1).labelled(unlabelled))
	s.waitPods(1)
	s.becomes("Deployment/consumer", "metadata labels baton.dev/member-of", s.name)
	s.kubectl("", "delete", "scaledobject/scaler")
	s.wait("the problem", func() bool { return strings.Contains(s.problem("LabelMissing"), "Deployment/"+s.name+"/consumer") })

	s.standby()
	s.waitStopped()
	s.waitGated(1)
	s.activate()
	s.waitPods(1)

	s.kubectl("", "annotate", "deployment/consumer", "baton.dev/leave=true")
	s.wait("it leaves with its pods", func() bool {
		return len(s.report().Workloads) == 0 && !slices.ContainsFunc(s.pods(), func(p corev1.Pod) bool { return p.Labels[workload.LabelMember] != "" })
	})
}

func TestAScaledObjectIsRefusedIfItsTargetCannotBeGuarded(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.define("ScaledObject", "")
	s.applySoon(manifest{kind: "ScaledObject", name: "early", spec: "scaleTargetRef: {name: absent}"})
	s.apply(deployment("consumer", 0).labelled(unlabelled))
	s.kubectl("", "patch", "deployment/consumer", "--patch", `{"spec":{"template":{"spec":{"shareProcessNamespace":false}}}}`)
	scaler := manifest{kind: "ScaledObject", name: "scaler", spec: "scaleTargetRef: {name: consumer}"}
	s.refused(scaler, "cannot be guarded: in Deployment/"+s.name+"/consumer", "shareProcessNamespace")
	s.apply(scaler.annotated("baton.dev/guard: 'false'"))
}

func TestFlaggersCopyInheritsTheGroupOfALabelledDeployment(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.define("Canary", "")
	s.applySoon(manifest{kind: "Canary", name: "release", labels: unlabelled})
	s.apply(deployment("web", 0), deployment("other", 0).labelled(unlabelled))
	s.wait("it is known", func() bool { return s.reported("Deployment/web").Halted })
	s.apply(s.ownedBy("Canary/release", deployment("web-primary", 1)), s.ownedBy("Canary/release", deployment("other-primary", 1)))
	s.requireGuarded("web-primary")
	s.waitPods(2)
	s.wait("it is reported", func() bool { return s.reported("Deployment/web-primary").Ready })

	s.standby()
	s.wait("the proof", func() bool { return s.report().Stopped })
	if pods := s.pods(); len(pods) != 1 || pods[0].Labels["app"] != "other-primary" || pods[0].Labels[workload.LabelGuarded] != "" {
		t.Fatalf("want only the untouched copy of the unlabelled Deployment, and got %+v", pods)
	}
	s.waitGated(1)
	s.activate()
	s.waitPods(2)
}

func TestALabelOnEitherEndOfAWorkloadRefCoversBoth(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.define("Rollout", rolloutSubresources)
	refTo := func(name string) string {
		return "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: " + name + "}"
	}
	s.applySoon(manifest{kind: "Rollout", name: "labelled", spec: refTo("plain")})
	s.apply(deployment("labelled", 0), manifest{kind: "Rollout", name: "plain", labels: unlabelled, spec: refTo("labelled")})
	s.wait("they are known", func() bool { return len(s.report().Workloads) == 3 })
	s.apply(deployment("plain", 1).labelled(unlabelled), s.ownedBy("Rollout/plain", manifest{kind: "ReplicaSet", name: "plain-abc"}))
	s.waitGated(2)
	s.mentions(s.problem("LabelMissing"), "Rollout/"+s.name+"/plain", "an old version")
	s.activate()
	s.waitPods(2)
}

func TestARolloutsExperimentsAndAnalysesAreStoppedAndItsUpdateIsEnded(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Rules.StopTimeout = time.Hour // No stall may be what stops the pods.
	s.guard()
	s.define("Rollout", rolloutSubresources)
	s.applySoon(manifest{kind: "Rollout", name: "web", spec: "replicas: 3"})
	s.setRolloutStatus("web", `"stableRS":"old","currentPodHash":"new"`)
	s.createRun("Rollout/web", "Experiment", "trial")
	s.createRun("Experiment/trial", "AnalysisRun", "check")
	s.waitFailsClosed("Experiment/trial", "AnalysisRun/check")
	s.apply(s.ownedBy("Experiment/trial", manifest{kind: "ReplicaSet", name: "baseline"}),
		s.ownedBy("AnalysisRun/check", manifest{kind: "Job", name: "probe", podAnnotations: longJob}))
	s.requireGuarded("baseline", "probe")
	s.waitFailsClosed("ReplicaSet/baseline", "Job/probe")
	s.is("Rollout/web", "status promoteFull", absent)

	s.verdict.DrainUntil = time.Now().Add(time.Hour) // An analysis is no work to wait for.
	s.standby()
	s.becomes("Rollout/web", "status promoteFull", "true")
	s.setRolloutStatus("web", `"stableRS":"new"`)
	s.waitStopped()
	s.waitGated(1)
	if problems := s.problem("ControllerStalled"); problems != "" {
		t.Error(problems)
	}
}

func TestTheWorkflowsOfACronWorkflowAreGuardedStoppedAndRefused(t *testing.T) {
	s := newFixture(t, contract.Run)
	s.verdict.Rules.StopTimeout = time.Hour // No stall may be what stops the pods.
	s.guard()
	s.define("CronWorkflow", "")
	s.applySoon(manifest{kind: "CronWorkflow", name: "flow", spec: `schedules: ["0 0 1 1 *"]`})
	s.apply(manifest{kind: "CronWorkflow", name: "other", labels: unlabelled})
	s.waitFailsClosed("CronWorkflow/flow", "Workflow/flow-")
	s.createRun("CronWorkflow/flow", "Workflow", "flow-1767225600")
	s.createRun("CronWorkflow/flow", "Workflow", "flow-x7k2q") // argo submit --from names it so.
	s.createRun("CronWorkflow/other", "Workflow", "other-1767225600")
	podOf := func(workflow, name string) manifest { return s.ownedBy("Workflow/"+workflow, barePod(name)) }
	s.apply(podOf("flow-1767225600", "scheduled"), podOf("flow-x7k2q", "submitted"), podOf("other-1767225600", "other"))
	s.requireGuarded("scheduled", "submitted")
	s.waitPods(3)

	// The schedule is not suspended, as Baton went down while this cluster was active.
	next := s.ownedBy("CronWorkflow/flow", manifest{kind: "Workflow", name: "flow-1767229200"})
	s.restartReplicas(func() {
		s.refused(next, "failed calling webhook")
		s.refused(podOf("flow-1767225600", "next-step"), "failed calling webhook")
		s.apply(s.ownedBy("CronWorkflow/other", manifest{kind: "Workflow", name: "other-1767229200"}))
	})

	s.standby()
	s.wait("the proof", func() bool { return s.report().Stopped })
	if pods := s.pods(); len(pods) != 1 || pods[0].Name != "other" {
		t.Fatalf("%d pods are left, want only the one that is not the CronWorkflow's", len(pods))
	}
	s.refused(podOf("flow-1767225600", "next-step"), "may not run in this cluster")
	s.refused(next, "is parked because")
}

// injectSidecars has a webhook that is called after Baton's give each pod a first init container that is root, and a proxy.
func (s *fixture) injectSidecars() {
	addMutator(s, "mesh", podCreation, func(*corev1.Pod) []jsonpatch.Operation {
		return []jsonpatch.Operation{
			add("/spec/initContainers/0/image", `"mirror/baton"`),
			add("/spec/initContainers/0", `{"name": "mesh-init", "image": "mesh", "securityContext": {"runAsUser": 0}}`),
			add("/spec/containers/-", `{"name": "mesh-proxy", "image": "mesh", "securityContext": {"runAsUser": 1337}}`),
		}
	})
}

func TestContainersThatALaterWebhookInjectsAreGuardedToo(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.guard()
	s.injectSidecars()
	app := barePod("app")
	app.spec += ", securityContext: {runAsUser: 1000}"
	var pod corev1.Pod
	s.wait("the injector is called", func() bool {
		s.must(json.Unmarshal([]byte(s.kubectl(app.String(), "create", "--dry-run=server", "--output=json", "--filename=-")), &pod))
		return len(pod.Spec.Containers) == 2
	})
	inits := pod.Spec.InitContainers
	if len(inits) != 2 || inits[0].Name != "baton-guard" || *inits[0].SecurityContext.RunAsUser != 0 || inits[0].Image != "mirror/baton" {
		t.Fatalf("want one guard first, as root and from the mirror, and got %+v", inits)
	}
	for _, c := range append(pod.Spec.Containers, inits[1]) {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.SubPath == guard.Gate }) {
			t.Errorf("nothing holds container %s back", c.Name)
		}
	}
}
