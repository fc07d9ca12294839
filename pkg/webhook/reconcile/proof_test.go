package reconcile

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/workload"
)

func TestAPodWorksOnlyWhileItRunsOnALiveNode(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	status := func(phase corev1.PodPhase, containers, ready corev1.ConditionStatus) corev1.PodStatus {
		return corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.ContainersReady, Status: containers}, {Type: corev1.PodReady, Status: ready}}}
	}
	early := status(corev1.PodPending, no, no)
	early.Conditions = append(early.Conditions, corev1.PodCondition{Type: corev1.PodInitialized, Status: no})
	early.InitContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	for name, tc := range map[string]struct {
		status corev1.PodStatus
		want   bool
	}{
		"ready":                  {status(corev1.PodRunning, yes, yes), true},
		"its probe fails":        {status(corev1.PodRunning, no, no), true},
		"an init container runs": {early, true},
		"its image is missing":   {status(corev1.PodPending, no, no), false},
		"its node died":          {status(corev1.PodRunning, yes, no), false},
	} {
		if got := readPod(&corev1.Pod{Status: tc.status}).working; got != tc.want {
			t.Errorf("%s: working is %t", name, got)
		}
	}
}

// A real controller acts too quickly, and a real pod is overdue too late, for test/enforce to show these.
func TestStoppedNeedsEveryControllerQuietAndEveryPodGone(t *testing.T) {
	now := time.Unix(1e9, 0)
	web := workload.RefTo("apps/v1", "Deployment", "ns", "web")
	ownedBy := func(kind, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "ns", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}}
	}
	set := func(replicas int32, observed int64) child {
		rs := &appsv1.ReplicaSet{ObjectMeta: ownedBy("Deployment", "web")}
		rs.Name, rs.Generation, rs.Spec.Replicas, rs.Status.ObservedGeneration = "web-1", 2, &replicas, observed
		return readReplicaSet(rs)
	}
	podOf := func(owner string, phase corev1.PodPhase, pastGrace time.Duration) *pod {
		p := &corev1.Pod{ObjectMeta: ownedBy("ReplicaSet", owner), Status: corev1.PodStatus{Phase: phase}}
		if p.Name = "pod"; pastGrace != 0 {
			p.DeletionTimestamp = &metav1.Time{Time: now.Add(-pastGrace)}
		}
		return readPod(p)
	}

	for name, tc := range map[string]struct {
		change  func(*workload.Object, *family)
		want    outcome
		waiting string
	}{
		"all is quiet":             {func(*workload.Object, *family) {}, stopped, ""},
		"not parked":               {func(o *workload.Object, _ *family) { o.Value = "1" }, running, "not parked"},
		"the park is unseen":       {func(o *workload.Object, _ *family) { o.Observed = false }, running, "has not acted"},
		"a ReplicaSet wants pods":  {func(_ *workload.Object, f *family) { f.setChild(set(1, 2)) }, running, "web-1"},
		"its scale-down is unseen": {func(_ *workload.Object, f *family) { f.setChild(set(0, 1)) }, running, "web-1"},
		"a pod is pending":         {func(_ *workload.Object, f *family) { f.setPod(podOf("web-1", corev1.PodPending, 0)) }, running, "pod pod"},
		"a pod was evicted":        {func(_ *workload.Object, f *family) { f.setPod(podOf("web-1", corev1.PodFailed, 0)) }, stopped, ""},
		"a pod is another's":       {func(_ *workload.Object, f *family) { f.setPod(podOf("web-2", corev1.PodRunning, 0)) }, stopped, ""},
		"a pod is a little late":   {func(_ *workload.Object, f *family) { f.setPod(podOf("web-1", corev1.PodRunning, time.Second)) }, running, "pod pod"},
		"a pod is on a dead node":  {func(_ *workload.Object, f *family) { f.setPod(podOf("web-1", corev1.PodRunning, overdueAfter)) }, overdue, "pod pod"},
		"a pod is gated": {func(_ *workload.Object, f *family) {
			gated := podOf("web-1", corev1.PodPending, 0)
			gated.gated = true
			f.setPod(gated)
		}, stopped, ""},
		"a pod outlives its ReplicaSet": {func(_ *workload.Object, f *family) {
			f.setPod(podOf("web-1", corev1.PodRunning, 0))
			f.removeChild(set(0, 2))
		}, running, "pod pod"},
	} {
		o, f := &workload.Object{Kind: workload.Kinds[0], Ref: web, Key: web.String(), Value: "0", Observed: true}, newFamily()
		f.setChild(set(0, 2))
		tc.change(o, f)
		m := member{entry: entry{Object: o}, root: web, children: f.under(web), synced: true}
		f.fill(&m)
		if got, waiting, _ := survey([]member{m}, now); got != tc.want || !strings.Contains(waiting, tc.waiting) {
			t.Errorf("%s: got outcome %d, waiting for %q", name, got, waiting)
		}
	}
}

func TestAHeldMemberIsStoppedOnlyOnceAdmissionCoversItAndItsPodsAreGone(t *testing.T) {
	for name, tc := range map[string]struct {
		member member
		want   outcome
	}{
		"covered, with no pod": {member{covered: true}, stopped},
		"covered, with a pod":  {member{covered: true, pods: []*pod{{name: "web-0"}}}, running},
		"not covered":          {member{}, running},
	} {
		m := tc.member
		m.Object, m.held, m.synced = &workload.Object{Kind: workload.Kinds[0], Value: "2"}, true, true
		if got, waiting, _ := survey([]member{m}, time.Now()); got != tc.want {
			t.Errorf("%s: got outcome %d, waiting for %q", name, got, waiting)
		}
	}
}
