package enforce

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// newRehearsingStandby returns a standby whose pods get guards.
func newRehearsingStandby(t *testing.T) *fixture {
	s := newFixture(t, contract.Park)
	s.verdict.Rules.Guard, s.verdict.Rehearse = true, true
	s.standby()
	return s
}

// waitRehearsal waits until the group has the outcome, with a first finding that has each of the texts.
func (s *fixture) waitRehearsal(outcome contract.Outcome, texts ...string) {
	s.Helper()
	s.wait(fmt.Sprintf("the rehearsal is %s, with %q", outcome, texts), func() bool {
		r := s.report()
		found := fmt.Sprint(r.Rehearsal.Findings)
		return len(r.Workloads) > 0 && r.Rehearsal.Outcome == outcome && r.Rehearsal.After.Equal(s.verdict.RehearseAfter) &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(found, text) })
	})
}

func (s *fixture) rehearseAgain() {
	s.verdict.RehearseAfter = time.Now()
	s.publish()
}

func requesting(m manifest, requests string) yaml {
	return yaml(strings.Replace(m.String(), "image: app", "image: app, resources: {requests: {"+requests+"}}", 1))
}

func TestWhatAStandbyLacksIsNamedUntilItIsMended(t *testing.T) {
	t.Parallel()
	const (
		account = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: billing, namespace: GROUP}}`
		class   = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: GROUP}, provisioner: example.com/csi, volumeBindingMode: WaitForFirstConsumer}`
		claim   = `{storageClassName: GROUP, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
		level   = `{apiVersion: v1, kind: Namespace, metadata: {name: GROUP, labels: {pod-security.kubernetes.io/enforce: %s}}}`
		quota   = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: GROUP}, spec: {hard: {pods: "%d"}}}`
		egress  = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: locked, namespace: GROUP}, spec: {policyTypes: [Egress], podSelector: {matchLabels: {app: app}}, egress: [%s]}}`
	)
	with := func(podSpec string) manifest { return manifest{kind: "Deployment", name: "app", podSpec: podSpec} }
	cron := yearly("app")
	cron.podSpec = "serviceAccountName: billing"
	for name, c := range map[string]struct {
		broken, mend []fmt.Stringer
		want         string
	}{
		"a ServiceAccount": {
			[]fmt.Stringer{with("serviceAccountName: billing")}, []fmt.Stringer{yaml(account)}, `FailedCreate: error looking up service account GROUP/billing`,
		},
		"a CronJob's ServiceAccount": {[]fmt.Stringer{cron}, []fmt.Stringer{yaml(account)}, `CronJob/GROUP/app: FailedCreate`},
		"Pod Security": {
			[]fmt.Stringer{yaml(fmt.Sprintf(level, "restricted")), with("")}, []fmt.Stringer{yaml(fmt.Sprintf(level, "baseline"))}, `violates PodSecurity "restricted:latest"`,
		},
		"a quota for the whole count": {
			[]fmt.Stringer{yaml(fmt.Sprintf(quota, 4)), deployment("app", 3), deployment("other", 2)}, []fmt.Stringer{yaml(fmt.Sprintf(quota, 5))},
			"ResourceQuota GROUP/small has no room for all of the group's pods; raise its pods by 1",
		},
		"a claim": {
			[]fmt.Stringer{yaml(class), with("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")},
			[]fmt.Stringer{yaml(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: GROUP}, spec: ` + claim + `}`)},
			`persistentvolumeclaim "data" not found`,
		},
		"a StorageClass": {
			[]fmt.Stringer{manifest{kind: "StatefulSet", name: "app", spec: "volumeClaimTemplates: [{metadata: {name: data}, spec: " + claim + "}]"}},
			[]fmt.Stringer{yaml(class)}, `storageclass "GROUP" not found`,
		},
		"a node": {[]fmt.Stringer{with("nodeSelector: {pool: gpu}")}, []fmt.Stringer{with("")}, "Unschedulable: 0/2 nodes are available"},
		"capacity": {
			[]fmt.Stringer{requesting(deployment("app", 3), "cpu: 600")}, []fmt.Stringer{deployment("app", 3)}, "room for 2 of its 3 pods: Insufficient cpu",
		},
		"a NetworkPolicy": {
			[]fmt.Stringer{yaml(fmt.Sprintf(egress, "")), with("")}, []fmt.Stringer{yaml(fmt.Sprintf(egress, "{ports: [{protocol: UDP, port: 7948}]}"))},
			"NetworkPolicy locked keeps its guard from reaching Baton",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRehearsingStandby(t)
			s.apply(c.broken...)
			s.waitRehearsal(contract.Failed, "/"+s.name+"/app: ", strings.ReplaceAll(c.want, "GROUP", s.name))
			s.apply(c.mend...)
			s.waitRehearsal(contract.Passed)
		})
	}
}

func TestWhatARehearsalCannotFindOutIsUnknown(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	s.apply(manifest{kind: "Deployment", name: "app", podSpec: "nodeSelector: {pool: gpu}, schedulerName: serverless"})
	s.waitRehearsal(contract.Unknown, "0/2 nodes are available")

	// The real pod has the label that the policy demands, and the rehearsal pod must not.
	s.forbid("needs-an-app", `apiGroups: [''], operations: [CREATE], resources: [pods]`, "'app' in object.metadata.labels", "run", "probe", "--image=app")
	s.apply(deployment("app", 1))
	s.waitRehearsal(contract.Unknown, "the rehearsal pod was not", "needs-an-app")

	s.apply(deployment("app", 1).annotated(`baton.dev/rehearse: "false"`), manifest{kind: "Deployment", name: "halted", spec: "replicas: 0", podSpec: "serviceAccountName: absent"})
	s.waitRehearsal(contract.Passed)
}

func TestARequestedRehearsalSeesWhatHasBrokenSinceTheLast(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	s.apply(deployment("app", 1))
	s.waitRehearsal(contract.Passed)
	s.refuseOtherImages()
	s.rehearseAgain()
	s.wait("the answer", func() bool { return s.report().Rehearsal.After.Equal(s.verdict.RehearseAfter) })
	s.mentions(fmt.Sprint(s.report().Rehearsal), "Failed", "only-our-images")
}

func TestRehearsalPodsAreFewBoundToANodeAndGoneAfterwards(t *testing.T) {
	const workloads, atOnce = 20, 8
	s := newRehearsingStandby(t)
	api, rehearsalPods := plane.Clientset.CoreV1().Pods(s.name), metav1.ListOptions{LabelSelector: workload.LabelRehearsal}
	events, err := api.Watch(t.Context(), rehearsalPods)
	s.must(err)
	defer events.Stop()
	s.restartReplicas(func() { // A replica that is killed leaves its pod behind.
		s.apply(yaml(`{apiVersion: v1, kind: Pod, metadata: {name: baton-rehearsal-left, namespace: GROUP, labels: {baton.dev/rehearsal: "true"}},
			spec: {nodeName: node-0, containers: [{name: app, image: app}]}}`))
	})
	var all []fmt.Stringer
	for i := range workloads {
		all = append(all, deployment(fmt.Sprint("app-", i), 1))
	}
	s.apply(all...)

	running, deleted := map[string]bool{}, 0
	for timeout := time.After(2 * time.Minute); deleted <= workloads; {
		select {
		case <-timeout:
			t.Fatalf("only %d pods have come and gone", deleted)
		case e := <-events.ResultChan():
			pod, ok := e.Object.(*corev1.Pod)
			if !ok || pod.Spec.NodeName == "" || pod.Labels["app"] != "" {
				t.Fatalf("this could wait for a node, or get traffic: %v", e.Object)
			}
			if delete(running, pod.Name); e.Type == watch.Deleted {
				deleted++
			} else if pod.Status.Phase != corev1.PodSucceeded && pod.Name != "baton-rehearsal-left" {
				running[pod.Name] = true
			}
			if len(running) > atOnce {
				t.Fatalf("%d pods run at once", len(running))
			}
		}
	}
	s.waitRehearsal(contract.Passed)
	if left, err := api.List(t.Context(), rehearsalPods); err != nil || len(left.Items) > 0 {
		t.Errorf("pods are left: %v %v", left, err)
	}
}

// After a restart both replicas may lead for a moment, and each then deletes the other's pods as leftovers.
func TestARehearsalIsRepeatedIfItsPodIsDeletedAtOnce(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	api := plane.Clientset.CoreV1().Pods(s.name)
	events, err := api.Watch(t.Context(), metav1.ListOptions{LabelSelector: workload.LabelRehearsal})
	s.must(err)
	defer events.Stop()
	s.apply(deployment("app", 1))
	select {
	case <-time.After(time.Minute):
		t.Fatal("no rehearsal pod was created")
	case e := <-events.ResultChan():
		pod, ok := e.Object.(*corev1.Pod)
		if !ok {
			t.Fatalf("the watch returned %v", e.Object)
		}
		s.must(client.IgnoreNotFound(api.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))))
	}
	s.waitRehearsal(contract.Passed)
}
