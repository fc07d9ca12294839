package health

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTimeBehindASchedulingGateIsNotTimeSpentStarting(t *testing.T) {
	created := metav1.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	scheduled := metav1.NewTime(created.Add(48 * time.Hour))
	for status, want := range map[corev1.ConditionStatus]metav1.Time{corev1.ConditionTrue: scheduled, corev1.ConditionFalse: created} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: created},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: status, LastTransitionTime: scheduled}}},
		}
		if got := startingSince(pod); !got.Equal(want.Time) {
			t.Errorf("with PodScheduled %s, the pod has been starting since %v, want %v", status, got, want)
		}
	}
}
