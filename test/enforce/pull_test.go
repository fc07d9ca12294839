package enforce

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// watchPulls watches the pods that pull images. Among a guarded group's rehearsal pods, only they have no guard.
func (s *fixture) watchPulls() <-chan watch.Event {
	s.Helper()
	events, err := plane.Clientset.CoreV1().Pods(s.name).Watch(s.Context(), metav1.ListOptions{LabelSelector: workload.LabelRehearsal + "," + workload.LabelGuarded + "=false"})
	s.must(err)
	s.Cleanup(events.Stop)
	return events.ResultChan()
}

// nextPod returns the pod of the next event of a type.
func (s *fixture) nextPod(events <-chan watch.Event, of watch.EventType) *corev1.Pod {
	s.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case <-timeout:
			s.Fatalf("no pod was %s", of)
		case e := <-events:
			if pod, ok := e.Object.(*corev1.Pod); ok && e.Type == of {
				return pod
			}
		}
	}
}

func withImage(m manifest, image string) yaml {
	return yaml(strings.Replace(m.String(), "image: app", "image: "+image, 1))
}

func (s *fixture) setPull(pull bool) {
	s.verdict.Pull = pull
	s.publish()
}

func TestImagesArePulledOnEveryLikelyNodeButOnlyWithSpareQuota(t *testing.T) {
	t.Parallel()
	const quota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: small, namespace: GROUP}, spec: {hard: {pods: "%d"}}}`
	s := newRehearsingStandby(t)
	pulls := s.watchPulls()
	s.apply(yaml(fmt.Sprintf(quota, 4)), deployment("unrehearsed", 1).annotated(`baton.dev/rehearse: "false"`), withImage(deployment("app", 3), s.name)) // No other test's pod may bring the image.
	s.waitRehearsal(contract.Passed)
	s.setPull(true)
	s.rehearseAgain() // A pull would have begun by the time that this ends.
	s.waitRehearsal(contract.Passed)
	select {
	case e := <-pulls:
		t.Fatalf("a pod took quota that the takeover needs: %v", e.Object)
	default:
	}

	s.setPull(false)
	s.apply(yaml(fmt.Sprintf(quota, 5)))
	s.rehearseAgain() // The answer shows that the first pull has ended.
	s.waitRehearsal(contract.Passed)
	s.setPull(true)
	first, second := s.nextPod(pulls, watch.Deleted), s.nextPod(pulls, watch.Added)
	if first.Spec.NodeName == second.Spec.NodeName || first.Spec.Containers[0].Image != s.name || first.Labels["app"] != "" {
		t.Errorf("the pods are %v and %v", first, second)
	}
}

func TestAPullThatHasNotEndedMakesWayForATakeover(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	pulls := s.watchPulls()
	s.apply(withImage(deployment("app", 1), "endless-pull"))
	s.setPull(true)
	s.nextPod(pulls, watch.Added)
	s.publish()
	s.waitStopped() // The pod is not one of the group's.

	s.verdict.Pull, s.verdict.Rehearse = false, false
	s.activate()
	if gone := s.nextPod(pulls, watch.Deleted); ptr.Deref(gone.DeletionGracePeriodSeconds, 0) != 0 || gone.Status.Phase != corev1.PodPending {
		t.Errorf("the pod that went is %v", gone)
	}
}
