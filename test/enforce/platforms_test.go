package enforce

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// rewriteSelectors imitates one pass of AKS's admissions enforcer, which excludes some namespaces
// in every webhook configuration that has not opted out. It returns those that it has changed.
func (s *fixture) rewriteSelectors() (changed []string) {
	const exclude = `[{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": [{"key": "control-plane", "operator": "NotIn", "values": ["true"]}]}}]`
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind + "List"}}
		s.must(plane.Client.List(s.Context(), list))
		for _, c := range list.Items {
			if c.GetAnnotations()["admissions.enforcer/disabled"] != "true" && !isAnothers(&c) {
				s.must(plane.Client.Patch(s.Context(), &c, client.RawPatch(types.JSONPatchType, []byte(exclude)), client.FieldOwner("admissionsenforcer")))
				changed = append(changed, kind+"/"+c.GetName())
			}
		}
	}
	return changed
}

// isAnothers reports whether a webhook configuration is one that another test has made.
func isAnothers(c metav1.Object) bool {
	return c.GetName() != "baton" && c.GetName() != "baton-derived"
}

func TestAPlatformThatRewritesSelectorsLeavesBatonsAlone(t *testing.T) {
	s := newFixture(t, contract.Run)
	if changed := s.rewriteSelectors(); len(changed) > 0 {
		t.Errorf("it has changed %v", changed)
	}
	s.must(applyWebhooks(t.Context())) // Like Helm 4, this fails on a field that the platform has taken.
}

const assignedUser = 1000650000

// assignUsers imitates OpenShift's default constraint. It gives the namespace's user to each container that names none,
// before Baton's webhook and again after it, and then refuses any other user and any added capability.
func (s *fixture) assignUsers() {
	addMutator(s, "assign", "reinvocationPolicy: IfNeeded, "+podCreation, func(pod *corev1.Pod) []jsonpatch.Operation {
		// This limit stands for a sidecar's, which counts towards a quota and shows in no template.
		patch := []jsonpatch.Operation{add("/spec/containers/0/resources", `{"requests": {"ephemeral-storage": "0"}, "limits": {"ephemeral-storage": "1Mi"}}`)}
		for list, containers := range map[string][]corev1.Container{"initContainers": pod.Spec.InitContainers, "containers": pod.Spec.Containers} {
			for i, c := range containers {
				if security := cmp.Or(c.SecurityContext, &corev1.SecurityContext{}); security.RunAsUser == nil {
					security.RunAsUser = new(int64(assignedUser))
					patch = append(patch, jsonpatch.NewOperation("add", fmt.Sprintf("/spec/%s/%d/securityContext", list, i), security))
				}
			}
		}
		return patch
	})
	s.wait("users are assigned", func() bool {
		out, _ := s.try("", "run", "probe", "--image=app", "--dry-run=server", "-o", "json")
		return strings.Contains(out, strconv.Itoa(assignedUser))
	})
	s.forbid("assigned-users", `apiGroups: [''], operations: [CREATE], resources: [pods]`,
		fmt.Sprintf("(object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.securityContext.runAsUser == %d && !c.securityContext.?capabilities.?add.hasValue())", assignedUser),
		"run", "probe", "--image=app", `--overrides={"spec": {"containers": [{"name": "a", "image": "a", "securityContext": {"runAsUser": 7}}]}}`)
}

func TestWhereUsersAreAssignedGuardsAndRehearsalPodsAreAdmitted(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	s.assignUsers()
	s.apply(deployment("app", 1), deployment("unguarded", 1).annotated(`baton.dev/guard: "false"`))
	s.waitRehearsal(contract.Passed)

	// A full quota hides the assigned user from a rehearsal, which must not take the guard to be refused.
	s.apply(yaml(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: full, namespace: GROUP}, spec: {hard: {limits.ephemeral-storage: "1"}}}`))
	s.wait("the quota applies", func() bool {
		out, _ := s.try("", "run", "probe", "--image=app", "--dry-run=server")
		return strings.Contains(out, "exceeded quota")
	})
	s.rehearseAgain()
	s.wait("the answer", func() bool { return s.report().Rehearsal.After.Equal(s.verdict.RehearseAfter) })
	if found := fmt.Sprint(s.report().Rehearsal.Findings); strings.Contains(found, "assigned-users") || !strings.Contains(found, "exceeded quota") {
		t.Errorf("with a full quota it finds %s", found)
	}
	s.kubectl("", "delete", "resourcequota", "full")

	s.activate()
	if status := s.guardStatus("app"); !status.Armed() || status.Form != inject.AsUser {
		t.Errorf("the pod is seen as %+v", status)
	}
}
