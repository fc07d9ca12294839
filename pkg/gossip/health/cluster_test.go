package health_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/test/controlplane"
)

const quickDefaults = "{name: apiserver, apiserver: {}, " + quick + "}, {name: nodes, nodes: {}, " + quick + "}, {name: pods, pods: {}, " + quick + "}"

func create(t *testing.T, object client.Object) {
	t.Helper()
	must(t, plane.Client.Create(t.Context(), object))
	t.Cleanup(func() { must(t, plane.Client.Delete(context.Background(), object, client.GracePeriodSeconds(0))) })
}

func condition(ready bool) corev1.ConditionStatus {
	if ready {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func setNode(t *testing.T, node *corev1.Node, ready bool) *corev1.Node {
	t.Helper()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: condition(ready)}}
	must(t, plane.Client.Status().Update(t.Context(), node))
	return node
}

func addNode(t *testing.T, name string, ready bool) *corev1.Node {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name[:1]}}}
	create(t, node)
	return setNode(t, node, ready)
}

func setPod(t *testing.T, pod *corev1.Pod, ready bool) *corev1.Pod {
	t.Helper()
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: condition(ready)}}
	must(t, plane.Client.Status().Update(t.Context(), pod))
	return pod
}

// addPod adds a pod of the named application. The application "baton" makes it one of Baton's own pods.
func addPod(t *testing.T, name, application string, hostNetwork, ready bool) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: controlplane.Namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": application}},
		Spec:       corev1.PodSpec{HostNetwork: hostNetwork, ServiceAccountName: controlplane.ServiceAccount, Containers: []corev1.Container{{Name: "c", Image: "c"}}},
	}
	if application != "baton" {
		pod.Namespace, pod.Spec.ServiceAccountName = "default", ""
	} else {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
	}
	must(t, client.IgnoreAlreadyExists(plane.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}})))
	create(t, pod)
	return setPod(t, pod, ready)
}

func TestAnEmptyClusterIsFitAfterOneRunOfTheDefaults(t *testing.T) {
	addNode(t, "a", true)
	addPod(t, "proxy", "proxy", true, true)
	m := start(t)
	m.set("defaults", "")
	m.await("defaults", "all is well", "apiserver=Pass", "nodes=Pass", "pods=Pass")
	m.set("once", "checks: [%s]", strings.ReplaceAll(quickDefaults, "100ms", "1h"))
	m.await("once", "all is well", "apiserver=Pass", "nodes=Pass", "pods=Pass")
}

func TestNoReadyNodeIsUnhealthy(t *testing.T) {
	node, m := addNode(t, "a", true), start(t)
	m.set("g", "checks: [%s]", quickDefaults)
	m.await("g", "all is well")
	setNode(t, node, false)
	m.await("g", "unhealthy: check nodes failed: no node is Ready")
}

func TestOnlyHostNetworkPodsAndBatonsOwnAreNoProof(t *testing.T) {
	addNode(t, "a", true)
	addPod(t, "proxy", "proxy", true, true)
	addPod(t, "baton", "baton", false, true)
	dns, m := addPod(t, "dns", "dns", false, true), start(t)
	m.set("g", "checks: [%s]", quickDefaults)
	m.await("g", "all is well")
	setPod(t, dns, false)
	m.await("g", "unhealthy: check pods failed: only host-network pods are Ready")
	setPod(t, dns, true)
	m.await("g", "all is well")
}

func TestAPodThatIsOnlyStartingIsNoFailure(t *testing.T) {
	addPod(t, "web", "web", false, false)
	m := start(t)
	m.setOneCheck("g", "pods: {}")
	m.await("g", "all is well", "it=Pass")
}

func TestAPodBehindASchedulingGateIsNoEvidence(t *testing.T) {
	addPod(t, "proxy", "proxy", true, true)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/gate"}}, Containers: []corev1.Container{{Name: "c", Image: "c"}}},
	}
	create(t, pod)
	m := start(t)
	m.setOneCheck("gated", "failureThreshold: 1, pods: {}")
	until(t, "the first result", func() error {
		if history := m.history("gated"); len(history) == 0 || history[len(history)-1].Pending {
			return errors.New("the check has not run")
		}
		return nil
	})
	if m.neverUnhealthy("gated"); t.Failed() {
		return
	}
	m.await("gated", "all is well", "it=Pass")

	pod.Spec.SchedulingGates = nil
	must(t, plane.Client.Update(t.Context(), pod))
	setPod(t, pod, false)
	m.await("gated", "it=Fail: only host-network pods are Ready")
}

func TestThePodsCheckReadsOnePodAtRest(t *testing.T) {
	for i := range 25 {
		addPod(t, fmt.Sprintf("web-%02d", i), "web", false, i == 24)
	}
	m, clock := start(t), newApp(t)
	m.setOneCheck("g", "pods: {}")
	m.await("g", "it=Pass")
	before := len(m.requested())
	m.setOneCheck("clock", "http: {url: %q}", clock.URL)
	for len(m.requested()) < before+3 {
		clock.awaitHits(t, 1)
	}
	for _, request := range m.requested()[before:] {
		if !strings.Contains(request, "metadata.name%3Dweb-24") {
			t.Errorf("it asked for %s", request)
		}
	}
}

func TestNodeAndPodChecksApplyTheirMinimums(t *testing.T) {
	for i := range 12 {
		addNode(t, fmt.Sprint("a", i), i < 8)
	}
	addNode(t, "b", true)
	addPod(t, "web-1", "web", false, true)
	addPod(t, "web-2", "web", false, false)
	addPod(t, "web-3", "web", true, true)
	m := start(t)
	for check, want := range map[string]string{
		"nodes: {minReady: 9}":    "Pass",
		"nodes: {minReady: 10}":   "Fail: 9 of 13 nodes are Ready, and the minimum is 10",
		"nodes: {minPercent: 69}": "Pass",
		"nodes: {minPercent: 70}": "Fail: 9 of 13 nodes are Ready, and the minimum is 10",
		"nodes: {minPercent: 100, selector: {matchLabels: {pool: b}}}":                "Pass",
		"nodes: {minPercent: 50, selector: {matchLabels: {pool: c}}}":                 "Fail: 0 of 0 nodes",
		"nodes: {selector: {matchLabels: {pool: 'a,b'}}}":                             "Unknown: bad selector",
		"pods: {selector: {matchLabels: {app.kubernetes.io/name: web}}}":              "Pass",
		"pods: {minReady: 2, selector: {matchLabels: {app.kubernetes.io/name: web}}}": "Fail: 1 of 2 pods are Ready, and the minimum is 2",
		"pods: {namespace: kube-system}":                                              "Fail: 0 of 0 pods",
	} {
		m.setOneCheck(check, "failureThreshold: 1, %s", check)
		m.await(check, "it="+want)
		m.RemoveGroup(check)
	}
}

func TestADeadAPIServerIsUnfitAndNeverUnhealthy(t *testing.T) {
	addNode(t, "a", true)
	m := start(t)
	m.set("g", "checks: [%s]", quickDefaults)
	m.await("g", "all is well")
	plane.StopAPIServer()
	m.await("g", "unfit: check apiserver failed", "nodes=Unknown", "pods=Unknown")
	must(t, plane.StartAPIServer(t.Context()))
	m.await("g", "all is well")
	m.neverUnhealthy("g")
}
