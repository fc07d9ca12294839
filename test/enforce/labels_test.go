package enforce

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

const noEffect = "has no effect"

// groupLabelled returns an object in the fixture's namespace that has the group's label.
func groupLabelled(apiVersion, kind, fields string) string {
	return "apiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata: {name: chart, namespace: GROUP, labels: {baton.dev/group: GROUP}}\n" + fields + "\n---\n"
}

// defineIn installs a CRD with no schema and no controller, and waits until kubectl can use it.
func (s *fixture) defineIn(group, kind string) {
	s.Helper()
	plural := strings.ToLower(kind) + "s"
	s.apply(yaml(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + plural + `.` + group + `}, spec: {
		group: ` + group + `, scope: Namespaced, names: {kind: ` + kind + `, plural: ` + plural + `},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	s.wait(kind+" is served", func() bool { _, err := s.try("", "get", plural+"."+group); return err == nil })
}

// dryRun returns what kubectl prints for a dry run of an apply, which must be admitted.
func (s *fixture) dryRun(objects string) string {
	s.Helper()
	return s.kubectl(objects, "apply", "--server-side", "--validate=false", "--dry-run=server", "-f-")
}

func (s *fixture) quietlyAdmits(objects string) {
	s.Helper()
	if out := s.dryRun(objects); strings.Contains(out, noEffect) {
		s.Fatalf("the apply warns:\n%s", out)
	}
}

// These tests do not run in parallel with others, which could keep the webhook from answering in its one second.

func TestALabelOnAnUnknownKindGetsAWarningUnlessItsPodsHaveIt(t *testing.T) {
	s := newFixture(t, contract.Park)
	controller := func(podLabels string) string {
		return groupLabelled("v1", "ReplicationController", "spec: {template: {metadata: {labels: {"+podLabels+"}}, spec: {containers: [{name: app, image: app}]}}}")
	}
	s.mentions(s.dryRun(controller("app: old")), "Warning: the label baton.dev/group has no effect on ReplicationController chart", "its pod template")
	s.quietlyAdmits(controller("baton.dev/group: GROUP"))

	s.defineIn("labels.example.com", "Database")
	database := groupLabelled("labels.example.com/v1", "Database", "spec: {size: 3}")
	s.mentions(s.dryRun(database), "has no effect on Database chart", "FailoverKind named databases.labels.example.com")
	s.quietlyAdmits(groupLabelled("labels.example.com/v1", "Database", "spec: {podMetadata: {labels: {baton.dev/group: GROUP}}}"))

	s.apply(yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: GROUP},
			rules: [{apiGroups: [labels.example.com], resources: [databases], verbs: [get, list, watch, patch]}]}`),
		yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: GROUP},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: GROUP},
			subjects: [{kind: ServiceAccount, name: baton, namespace: baton-system}]}`),
		yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: databases.labels.example.com}, spec: {field: /spec/size, parkedValue: 0}}`))
	s.wait("the declared kind is parked", func() bool { return strings.Contains(s.dryRun(database), "is parked") })
	s.quietlyAdmits(database)
	s.kubectl("", "delete", "failoverkind", "databases.labels.example.com")
}

func TestALabelOnANamespaceGetsAWarningWhileItHasNoMembers(t *testing.T) {
	s := newFixture(t, contract.Park)
	label := func(group string) string {
		return s.kubectl("", "label", "namespace", s.name, "baton.dev/group="+group, "--dry-run=server")
	}
	s.mentions(label(s.name), "has no effect on a Namespace, and nothing in "+s.name+" is a member of group "+s.name)
	s.apply(deployment("web", 1))
	s.wait("the warning ends", func() bool { return !strings.Contains(label(s.name), noEffect) })
	s.mentions(label("another"), "is a member of group another")
}

func TestLabelsOnAChartsOtherObjectsNeverReachBaton(t *testing.T) {
	s := newFixture(t, contract.Park)
	s.defineIn("monitoring.coreos.com", "ServiceMonitor")
	chart := groupLabelled("v1", "Service", "spec: {ports: [{port: 80}]}") + groupLabelled("v1", "ConfigMap", "") + groupLabelled("v1", "Secret", "") +
		groupLabelled("v1", "ServiceAccount", "") + groupLabelled("rbac.authorization.k8s.io/v1", "Role", "") +
		groupLabelled("autoscaling/v2", "HorizontalPodAutoscaler", "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}") +
		groupLabelled("policy/v1", "PodDisruptionBudget", "spec: {maxUnavailable: 1}") +
		groupLabelled("networking.k8s.io/v1", "Ingress", "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}") +
		groupLabelled("monitoring.coreos.com/v1", "ServiceMonitor", "")
	calls := func() float64 {
		return s.sumOf(follower, `controller_runtime_webhook_requests_total{code="200",webhook="/labels"}`)
	}
	before := calls()
	s.quietlyAdmits(chart)
	s.kubectl("", "label", "namespace", s.name, "baton.dev/group="+s.name, "--dry-run=server")
	s.wait("the Namespace's call is counted", func() bool { return calls() > before })
	if got := calls() - before; got != 1 {
		t.Errorf("the API server called %v times, and should for the Namespace alone", got)
	}

	defer cutWebhook()()
	s.quietlyAdmits(chart)
	s.kubectl("", "label", "namespace", s.name, "baton.dev/group="+s.name, "--dry-run=server")
}

func TestTheManifestLeavesOutTheKindsThatRunNoPods(t *testing.T) {
	want := map[string][]string{"not-a-podless-group": workload.PodlessGroups, "not-a-podless-resource": workload.PodlessResources}
	for _, object := range webhooks {
		var configuration admissionv1.ValidatingWebhookConfiguration
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &configuration); err != nil {
			t.Fatal(err)
		}
		for _, entry := range configuration.Webhooks {
			for _, condition := range entry.MatchConditions {
				var listed []string
				for _, match := range regexp.MustCompile(`'(\w[\w.-]+)'`).FindAllStringSubmatch(condition.Expression, -1) {
					listed = append(listed, match[1])
				}
				if slices.Equal(listed, want[condition.Name]) {
					delete(want, condition.Name)
				}
			}
		}
	}
	for name, list := range want {
		t.Errorf("the condition %s in manifests/base/webhook.yaml must list %q", name, list)
	}
}
