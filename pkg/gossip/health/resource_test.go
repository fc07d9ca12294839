package health_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/test/controlplane"
)

// grant gives Baton's ServiceAccount a rule, written as a check's message writes it.
func grant(t *testing.T, rule string) {
	t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "check-"}, Rules: make([]rbacv1.PolicyRule, 1)}
	must(t, yaml.UnmarshalStrict([]byte(rule), &role.Rules[0]))
	create(t, role)
	create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: controlplane.Namespace, Name: controlplane.ServiceAccount}},
	})
}

// grantAsTold waits for the group's one check to ask for a rule, and grants just that.
func (m *monitor) grantAsTold(group string) {
	m.t.Helper()
	_, rule, _ := strings.Cut(m.await(group, "it=Unknown", "this rule: ").Checks[0].Message, "this rule: ")
	grant(m.t, rule)
}

func TestAKeptnMetricReachesThePolicyOnceRBACAllows(t *testing.T) {
	m := start(t)
	source, err := os.ReadFile("../../../policies/examples/keptn/policy.rego")
	must(t, err)
	m.setPolicy("keptn", strings.ReplaceAll(string(source), "checks.keptn", "checks.it"))
	m.set("g", `policy: keptn, checks: [%s, {name: it, %s,
		resource: {apiVersion: metrics.keptn.sh/v1, kind: KeptnMetric, namespace: default, name: "rate-${cluster}"}}]`, noDefaults, quick)
	m.await("g", "it=Unknown: this cluster has no kind KeptnMetric")

	must(t, plane.ApplyYAML(t.Context(), `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: keptnmetrics.metrics.keptn.sh}
spec:
  group: metrics.keptn.sh
  scope: Namespaced
  names: {kind: KeptnMetric, plural: keptnmetrics}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`))
	m.grantAsTold("g")
	m.await("g", "it=Unknown: KeptnMetric rate-eu does not exist")
	m.neverUnhealthy("g")

	const metric = "{apiVersion: metrics.keptn.sh/v1, kind: KeptnMetric, metadata: {namespace: default, name: rate-eu}, status: {value: %q}}"
	must(t, plane.ApplyYAML(t.Context(), "---\n"+fmt.Sprintf(metric, "0.99")))
	m.await("g", "all is well")
	must(t, plane.ApplyYAML(t.Context(), "---\n"+fmt.Sprintf(metric, "0.5")))
	m.await("g", "unhealthy: under 95% of requests succeed")
}

func TestAResourceCheckReadsObjectsButNeverSecrets(t *testing.T) {
	for name, size := range map[string]int{"one": 1, "two": 1, "large": 300 << 10} {
		create(t, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"size": fmt.Sprint("eu-", size)}},
			Data:       map[string]string{"text": strings.Repeat("x", size)},
		})
	}
	m := start(t)
	m.setPolicy("p", "package baton\nunfit contains o.metadata.name if some o in input.checks.it.objects")
	m.set("g", `policy: p, checks: [%s, {name: it, %s, resource: {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {size: "${cluster}-1"}}}}]`, noDefaults, quick)
	m.grantAsTold("g")
	m.await("g", "unfit: one; unfit: two; |")

	grant(t, `{apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list]}`)
	for fields, want := range map[string]string{
		"kind: ConfigMap, namespace: default, name: large":           "the answer is larger than 256 KiB",
		"kind: ConfigMap, name: one":                                 "needs a namespace",
		"kind: ConfigMap, selector: {matchLabels: {size: none}}":     "no ConfigMap matches",
		"kind: ConfigMap, namespace: default, name: ../secrets/s":    "invalid resource name",
		"kind: ConfigMap, namespace: default/secrets/s/.., name: ok": "invalid namespace",
		"kind: Secret, namespace: default, name: s":                  "never reads Secrets",
		"kind: SECRET, selector: {}":                                 "never reads Secrets",
	} {
		m.setOneCheck(fields, "resource: {apiVersion: v1, %s}", fields)
		m.await(fields, "it=Unknown", want)
		m.RemoveGroup(fields)
	}
	for _, request := range m.requested() {
		if strings.Contains(request, "secrets") {
			t.Errorf("it asked for %s", request)
		}
	}
}
