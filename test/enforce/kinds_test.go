package enforce

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// define installs a CRD with no schema and no controller.
func (s *fixture) define(kind, subresources string) {
	s.Helper()
	group, version, _ := strings.Cut(apiVersions[kind], "/")
	s.apply(yaml(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s}, spec: {
		group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss},
		versions: [{name: %[4]s, served: true, storage: true, subresources: {%[5]s},
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), group, kind, version, subresources)))
}

// grantBaton gives Baton the rights that it needs on a resource in example.com.
func (s *fixture) grantBaton(resource string) {
	s.Helper()
	s.apply(yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: GROUP},
			rules: [{apiGroups: [example.com], resources: [`+resource+`], verbs: [get, list, watch, patch]}]}`),
		yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: GROUP},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: GROUP},
			subjects: [{kind: ServiceAccount, name: baton, namespace: baton-system}]}`))
}

// applySoon waits for the API server to serve a new kind.
func (s *fixture) applySoon(m manifest) {
	s.Helper()
	s.wait(m.kind+" is served", func() bool { return s.tryApply(m) == nil })
}

func TestDaemonSetsAndReplicaSetsParkAndComeBack(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	agent := manifest{kind: "DaemonSet", name: "agent"}
	s.apply(agent, manifest{kind: "ReplicaSet", name: "set", spec: "replicas: 2"})
	s.waitPods(4)
	template := s.field("DaemonSet/agent", "spec template")
	s.setAction(contract.Park)
	s.waitStopped()
	s.apply(agent)
	s.setAction(contract.Run)
	s.waitPods(4)
	s.is("DaemonSet/agent", "spec template", template)
}

func TestKEDAIsPausedAndAUsersOwnPauseSurvives(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.define("ScaledObject", "")
	s.define("ScaledJob", "")
	const pause, pauseJob = "metadata annotations autoscaling.keda.sh/paused-replicas", "metadata annotations autoscaling.keda.sh/paused"
	busy := manifest{kind: "ScaledObject", name: "busy", spec: "scaleTargetRef: {name: consumer}"}
	paused := manifest{kind: "ScaledObject", name: "paused", annotations: `autoscaling.keda.sh/paused-replicas: "2"`, spec: "scaleTargetRef: {name: other}"}
	s.applySoon(busy)
	s.applySoon(manifest{kind: "ScaledJob", name: "jobs", spec: "maxReplicaCount: 1"})
	s.apply(paused, deployment("consumer", 1).labelled(unlabelled))
	s.waitPods(1)

	s.setAction(contract.Park)
	s.becomes("ScaledObject/busy", pause, "0")
	s.becomes("ScaledObject/paused", pause, "0")
	s.becomes("ScaledJob/jobs", pauseJob, "true")
	version := s.field("ScaledObject/busy", "metadata resourceVersion")
	s.waitStopped()
	s.apply(busy, paused)
	s.is("ScaledObject/busy", "metadata resourceVersion", version)

	s.setAction(contract.Run)
	s.becomes("ScaledObject/busy", pause, absent)
	s.becomes("ScaledJob/jobs", pauseJob, absent)
	s.becomes("ScaledObject/paused", pause, "2")
}

func TestArgoRolloutsAndCronWorkflows(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.define("Rollout", rolloutSubresources)
	s.define("CronWorkflow", "")
	s.applySoon(manifest{kind: "Rollout", name: "web", spec: "replicas: 3"})
	s.applySoon(manifest{kind: "CronWorkflow", name: "flow", spec: `schedules: ["0 * * * *"]`})
	s.is("CronWorkflow/flow", suspend, "true")
	s.waitLookups("scale", "rollout/web", "--replicas=9")
	s.kubectl("", "scale", "rollout/web", "--replicas=5")
	s.is("Rollout/web", replicas, "0")

	s.publish()
	s.waitWaiting("the controller of " + s.key("Rollout/web"))
	s.kubectl("", "patch", "rollout/web", "--subresource=status", "--type=merge", "-p", `{"status":{"observedGeneration":"`+s.field("Rollout/web", "metadata generation")+`"}}`)
	s.waitStopped()

	slot := time.Now().Add(time.Hour).Truncate(time.Hour).UTC()
	s.setRemote(contract.Remote{Previous: true}, contract.Workload{Key: "CronWorkflow/flow", LastSlot: slot})
	s.setAction(contract.Run)
	s.becomes("Rollout/web", replicas, "5")
	s.becomes("CronWorkflow/flow", suspend, absent)
	s.is("CronWorkflow/flow", "status lastScheduledTime", slot.Format(time.RFC3339))
}

func TestADeclaredKindIsPickedUpWhenItsCRDAndItsRBACArrive(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: workers.example.com},
		spec: {field: /spec/run/mode, parkedValue: sleep, podLabel: example.com/worker}}`))
	s.define("Worker", "")
	s.wait("the missing rule is named", func() bool { return strings.Contains(s.problem("KindUnusable"), "workers.example.com") })
	s.grantBaton("workers")
	fast := manifest{kind: "Worker", name: "fast", spec: "run: {mode: fast}, unknown: kept"}
	s.applySoon(fast)
	pods := deployment("pods", 1).labelled(unlabelled)
	pods.podLabels = "example.com/worker: fast"
	s.apply(manifest{kind: "Worker", name: "bare", spec: "size: 1"}, pods)
	s.waitPods(1)
	s.wait("it is swept", func() bool { return s.reported("Worker.example.com/fast").Ready && s.problem("KindUnusable") == "" })

	s.setAction(contract.Park)
	s.becomes("Worker/bare", "spec run mode", "sleep")
	s.waitWaiting("has not exited")
	s.wait("its entry is in force", func() bool {
		out, _ := s.try(manifest{kind: "Worker", name: "probe"}.String(), "create", "--dry-run=server", "-f-")
		return strings.Contains(out, "is parked")
	})
	s.becomes("Worker/fast", "spec run mode", "sleep")
	s.apply(fast)
	s.is("Worker/fast", "spec run mode", "sleep")
	s.kubectl("", "delete", "deployment/pods") // Its operator would do this.
	s.waitStopped()
	s.setAction(contract.Run)
	s.becomes("Worker/fast", "spec", "map[run:map[mode:fast] unknown:kept]")
	s.becomes("Worker/bare", "spec run mode", absent)
	s.refusesOtherFieldsOf("Worker/fast", map[string]string{
		"spec: {run: {mode: sleep, command: sh}}": "spec.run.command", "spec: {unknown: null}": "spec.unknown", "metadata: {annotations: {a: b}}": "metadata.annotations.a",
	})
	s.must(s.patchAsBaton("Worker/bare", "spec: {run: {mode: sleep, defaulted: true}}"))
}
