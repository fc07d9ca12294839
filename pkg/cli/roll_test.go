package cli_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// A rollFixture stands in for the pods' controllers, and for a Baton whose status never catches up.
type rollFixture struct {
	*testing.T
	rolling sync.WaitGroup
}

func newRollFixture(t *testing.T) *rollFixture {
	takeTurns(t, &leaderInUse)
	addGroup(t, "shop", v1alpha1.FailoverGroupStatus{
		ObservedGeneration: 1, Phase: "Active",
		Workloads:  &v1alpha1.WorkloadsStatus{UnguardedPods: 3, RollablePods: []string{"shop/db-0", "shop/db-1", "shop/late"}},
		Conditions: []metav1.Condition{{Type: "Guarded", Status: "False", Reason: "UnguardedPods", Message: "the cause", LastTransitionTime: metav1.Now()}},
	})
	renewLeaderLease(t)
	addFleet(t)
	must(t, plane.ApplyYAML(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}"))
	must(t, plane.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("shop")))
	s := &rollFixture{T: t}
	t.Cleanup(s.rolling.Wait)
	s.makeReady(s.add("db-0", "db", false))
	s.makeReady(s.add("db-1", "db", false))
	return s
}

func (s *rollFixture) add(name, owner string, guarded bool) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"baton.dev/guarded": fmt.Sprint(guarded)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: owner, UID: types.UID(owner), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	must(s.T, plane.Client.Create(s.Context(), pod))
	return pod
}

func (s *rollFixture) makeReady(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	must(s.T, plane.Client.Status().Update(s.Context(), pod))
}

func (s *rollFixture) get(name string) error {
	return plane.Client.Get(s.Context(), client.ObjectKey{Namespace: "shop", Name: name}, &corev1.Pod{})
}

func (s *rollFixture) awaitEviction(name string) {
	must(s.T, host.Wait(s.Context(), name+" to be evicted", func(context.Context) error {
		if !apierrors.IsNotFound(s.get(name)) {
			return errors.New("it is there")
		}
		return nil
	}))
}

func TestRollWaitsForEachReplacementAndSparesNewerPods(t *testing.T) {
	s := newRollFixture(t)
	s.rolling.Go(func() {
		wantExit(t, "roll shop --timeout 1m", 2, "1 of 2 pods are Ready", "Replaced 2 pods", "The status says: the cause")
	})
	s.awaitEviction("db-0")
	s.add("late", "other", false)
	replacement := s.add("db-0", "db", true)
	time.Sleep(3 * time.Second) // A roll that did not wait for the replacement would evict db-1 in this time.
	must(t, s.get("db-1"))
	s.makeReady(replacement)
	s.awaitEviction("db-1")
	s.makeReady(s.add("db-1", "db", true))
	s.rolling.Wait()
	must(t, errors.Join(s.get("db-0"), s.get("db-1"), s.get("late")))
}

func TestRollStopsWhenAReplacementHasNoGuard(t *testing.T) {
	s := newRollFixture(t)
	s.rolling.Go(func() { wantExit(t, "roll shop --timeout 1m", 1, "the new pod shop/db-0 has no guard either") })
	s.awaitEviction("db-0")
	s.makeReady(s.add("db-0", "db", false))
	s.rolling.Wait()
	must(t, s.get("db-1"))
}
